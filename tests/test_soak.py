import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stream_boost import StreamBoostClassifier

BATCH = 50_000


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.slow
def test_ten_million_drifting_events_with_churning_categories():
    """Run with -s to see the speed, which no test asserts."""
    rng, model, memory = np.random.default_rng(0), StreamBoostClassifier(), []
    for start in range(0, 10_000_000, BATCH):
        rows = np.arange(start, start + BATCH)
        X = pd.DataFrame(rng.normal(size=(BATCH, 4)), columns=list("abcd"))
        shops = rows // 1000 + rng.integers(0, 30, BATCH)
        X = X.assign(clock=rows * 60.0, shop=[f"s{n}" for n in shops], id=[f"e{n}" for n in rows])
        turn = rows / 100_000
        y = X.a * np.cos(turn) + X.b * np.sin(turn) + shops % 2 - 0.5 > rng.normal(0, 0.2, BATCH)
        began = time.process_time()
        said = model.predict_learn_many(X, y)
        speed = BATCH / (time.process_time() - began)
        assert np.isfinite(said).all()
        assert np.mean((said[:, model.classes.index(True)] > 0.5) == y) > 0.9
        memory.append((len(model.to_bytes()), resident_bytes()))
        if len(memory) % 20 == 0:
            print(f"{start + BATCH:,}: {speed:,.0f} a second; file and process bytes {memory[-1]}")
    assert (np.max(memory[100:], axis=0) < 1.1 * np.max(memory[:100], axis=0)).all()
