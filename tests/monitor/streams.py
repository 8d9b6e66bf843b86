"""Generated streams whose changes are known, and ways to feed them to a monitor."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

from stream_boost.monitor import DriftMonitor

CLASSES = [False, True]


class Stream(NamedTuple):
    columns: dict
    probabilities: np.ndarray
    labels: np.ndarray

    def rows(self):
        events = pa.table(self.columns).to_pylist()
        served = [dict(zip(CLASSES, row, strict=True)) for row in self.probabilities.tolist()]
        return list(zip(events, served, self.labels.tolist(), strict=True))


def steady(size, seed=0, n_features=3):
    """Normal features, labels that follow x0, and the true probabilities as predictions."""
    rng = np.random.default_rng(seed)
    columns = {f"x{i}": rng.normal(size=size) for i in range(n_features)}
    chance = 1 / (1 + np.exp(-4 * columns["x0"]))
    return Stream(columns, np.column_stack([1 - chance, chance]), rng.random(size) < chance)


def eventful(size=6000):
    """A stream with every kind of value, in which three things change."""
    stream, rng = steady(size), np.random.default_rng(1)
    stream.columns["x1"][size // 3 :] += 1
    stream.columns["x2"][size // 2 :: 2] = np.nan
    stream.columns["city"] = rng.choice(["Oslo", "Lima", "<script>", "", "7"], size)
    stream.columns["clock"] = np.datetime64("2024-01-01T00:00:00") + np.arange(size)
    stream.columns["flag"] = rng.random(size) < 0.3
    stream.columns["notes"] = pa.nulls(size)
    stream.labels[2 * size // 3 :] ^= True
    return stream


def watch(stream, **options):
    """Return a monitor that has seen `stream`, and its snapshots."""
    monitor = DriftMonitor(**options)
    table = pa.table(stream.columns)
    snapshots = monitor.observe_many(table, stream.probabilities, CLASSES, stream.labels)
    return monitor, snapshots + monitor.flush()


def watch_feature(values, t=None, name="a"):
    """Return the alarms and the snapshots for one feature, with no predictions."""
    monitor = DriftMonitor()
    snapshots = monitor.observe_many(pa.table({name: values}), np.empty((len(values), 0)), [], t=t)
    return monitor.alarms, snapshots


def feed(monitor, rows):
    return [snapshot for row in rows for snapshot in monitor.observe(*row)]


def named(alarms):
    return [(alarm["kind"], alarm["feature"]) for alarm in alarms]


def assert_agrees_with_its_evidence(alarm):
    evidence = alarm["evidence"]
    said = re.search(r"(rose|fell) from ([\d.]+)% to ([\d.]+)%", alarm["message"])
    assert evidence["measure"][1:] in alarm["message"]
    assert (said[1] == "rose") == (evidence["after"] > evidence["before"])
    for text, figure, shares in ((said[2], "before", "reference"), (said[3], "after", "current")):
        assert len(evidence[shares]) == len(evidence["bins"])
        moved = sum(evidence[shares][place] for place in evidence["moved"])
        assert moved == pytest.approx(evidence[figure], abs=1e-3)
        assert float(text) == pytest.approx(100 * moved, abs=0.6 if moved > 0.09 else 0.06)


def autoregressive(rng, size, memory):
    values = rng.normal(size=size)
    for row in range(1, size):
        values[row] = memory * values[row - 1] + (1 - memory**2) ** 0.5 * values[row]
    return values


FRAUD_CLASSES = ["ok", "fraud"]


def frauds(size, seed=0, rate=0.006, separation=3.3, noise=slice(0)):
    """Whether each event is a fraud, and its calibrated probability, which in `noise` is noise."""
    rng = np.random.default_rng(seed)
    is_fraud = rng.random(size) < rate
    shows = is_fraud.copy()
    shows[noise] = False
    log_odds = separation * (rng.normal(size=size) + separation * (shows - 0.5))
    return is_fraud, 1 / (1 + np.exp(-log_odds) / np.mean(rate))


def watch_frauds(is_fraud, chances, labelled=slice(None), monitor=None, **given):
    """Return a monitor that has seen these predictions and some labels, and its snapshots."""
    monitor, labels = monitor or DriftMonitor(), np.full(len(chances), None)
    labels[labelled] = np.array(FRAUD_CLASSES)[is_fraud.astype(int)][labelled].tolist()
    table = np.column_stack([1 - chances, chances])
    return monitor, monitor.observe_many([{}] * len(table), table, FRAUD_CLASSES, labels, **given)


def active(snapshot):
    return {alarm["kind"] for alarm in snapshot["active"]}
