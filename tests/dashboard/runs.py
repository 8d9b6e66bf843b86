"""Snapshots from the real monitor around the default model."""

import random
from functools import cache

from stream_boost.estimators.blended import StreamBoostClassifier
from stream_boost.monitor import DriftMonitor


@cache
def real_run():
    """`price` shifts at event 4,000, and the labels flip at event 7,000."""
    rng, model, snapshots = random.Random(0), StreamBoostClassifier(), []
    monitor = DriftMonitor(model, on_snapshot=snapshots.append)
    for row in range(10_000):
        x = {
            "price": rng.gauss(2 if row >= 4000 else 0, 1),
            "size": rng.gauss(0, 1),
            "city": rng.choice(["Oslo", "Lima", "Pune"]),
        }
        y = (x["size"] + rng.gauss(0, 0.3) > 0) != (row >= 7000)
        monitor.observe(x, model.predict_proba_one(x), y, t=1_700_000_000 + 60 * row)
        model.learn_one(x, y)
    return snapshots
