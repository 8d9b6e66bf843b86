"""Generated streams whose changes are known, and ways to feed them to a monitor."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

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


def watch_feature(values):
    """Return the alarms and the snapshots for one feature, named `a`, with no predictions."""
    monitor = DriftMonitor()
    snapshots = monitor.observe_many(pa.table({"a": values}), np.empty((len(values), 0)), [])
    return monitor.alarms, snapshots


def feed(monitor, rows):
    return [snapshot for row in rows for snapshot in monitor.observe(*row)]


def named(alarms):
    return [(alarm["kind"], alarm["feature"]) for alarm in alarms]


def autoregressive(rng, size, memory):
    values = rng.normal(size=size)
    for row in range(1, size):
        values[row] = memory * values[row - 1] + (1 - memory**2) ** 0.5 * values[row]
    return values
