"""Events wait in compact form."""

import subprocess
import sys

import pytest

PROGRAM = """
import numpy as np, pandas as pd, resource, stream_boost

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

rng, size = np.random.default_rng(0), 10_000
live = stream_boost.LiveModel(entities=["customer", "shop"], label_wait=1e9, default_label=0)
for start in range(0, 1_000_000, size):
    X = pd.DataFrame(rng.random((size, 3)), columns=["amount", "distance", "age"])
    X["customer"], X["shop"] = rng.integers(5000, size=size), rng.integers(10_000, size=size)
    X["channel"] = rng.choice(["web", "till"], size)
    ids = list(range(start, start + size))
    live.score_many(X, t=ids, ids=ids, labels=[None if n % 100 else 1 for n in ids])
    before = before if start else peak()
print(live.counts["waiting"], peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in other units elsewhere")
def test_a_million_waiting_events_fit_in_a_few_hundred_megabytes():
    result = subprocess.run([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE, check=True)
    n_waiting, megabytes = map(float, result.stdout.split())
    assert n_waiting == 1_000_000
    assert megabytes < 700
