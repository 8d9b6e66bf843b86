"""Snapshots from the real monitor."""

import math
import random
from functools import cache
from typing import NamedTuple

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


class Payment(NamedTuple):
    time: float
    is_fraud: bool
    has_alert: bool


@cache
def fraud_run(length=8000, delay=1000, fails_at=math.inf):
    """Snapshots of a scorer beside a weaker incumbent, and what truly happened at each event.

    Frauds are 3% of the events. From `fails_at` on, the scorer is noise.
    """
    rng, snapshots, payments = random.Random(0), [], []
    monitor = DriftMonitor(incumbent_name="old rule", on_snapshot=snapshots.append)
    for row in range(length):
        is_fraud, time = rng.random() < 0.03, 1_700_000_000 + 60 * row
        p = 1 / (1 + math.exp(-rng.gauss(0.5 if is_fraud and row < fails_at else -3.5, 1.5)))
        x, incumbent = {"amount": rng.gauss(0, 1)}, rng.gauss(is_fraud, 1)
        monitor.observe(x, {"ok": 1 - p, "fraud": p}, id=row, t=time, incumbent=incumbent)
        payments.append(Payment(time, is_fraud, p > 0.5))
        if row >= delay:
            monitor.label(row - delay, "fraud" if payments[row - delay].is_fraud else "ok")
    monitor.flush()
    return snapshots, payments


def plain_run(length=2000, *, accuracy=0.9, labelled=math.inf, classes="ab", end=None):
    """A scorer with a given accuracy, whose mistakes are the next class. `end` gets the monitor."""
    rng, snapshots = random.Random(0), []
    monitor = DriftMonitor(on_snapshot=snapshots.append)
    for row in range(length):
        code = rng.randrange(len(classes))
        said = classes[(code + (rng.random() > accuracy)) % len(classes)]
        monitor.observe({"x": rng.random()}, {said: 1.0}, classes[code] if row < labelled else None)
    if end:
        end(monitor)
    monitor.flush()
    return snapshots


def _pause(monitor):
    monitor.paused = "learning is paused"
    monitor.note("resumed")


# A real run that ends in each status. The silent one promised a heartbeat in 1970.
STATES = {
    "alarm": lambda: fraud_run(fails_at=4000)[0],
    "stopped": lambda: plain_run(end=lambda monitor: monitor.note("stopped")),
    "silent": lambda: plain_run(end=lambda monitor: monitor.heartbeat(at=1, every=60)),
    "paused": lambda: plain_run(end=_pause),
    "labels_stopped": lambda: plain_run(4500, labelled=1500),
    "weak": lambda: plain_run(accuracy=0.4),
    "warming_up": lambda: plain_run(300),
    "unjudged": lambda: plain_run(labelled=0),
    "ok": plain_run,
}
