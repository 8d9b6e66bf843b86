import math

import numpy as np
import pytest

from stream_boost.encoding.tables import Table
from stream_boost.monitor import DriftMonitor
from stream_boost.serving.judged import Judged
from tests.monitor.streams import CLASSES, eventful, named


def table(events):
    return Table.from_events(events, frozenset()) or Table([], 0)


def one_by_one(monitor, events, matrix, classes, labels, after):
    """Label i comes once after[i] events have been scored."""
    served = [dict(zip(classes, row, strict=True)) for row in matrix.tolist()]
    snapshots, due = [], 0
    for row in range(len(events) + 1):
        while due < len(after) and after[due] == row:
            snapshots += monitor.judge(events[due], served[due], labels[due], labels[due - 1])
            due += 1
        if row < len(events):
            snapshots += monitor.observe(events[row], served[row], t=row)
    return snapshots + monitor.flush()


def in_batches(monitor, events, matrix, classes, labels, after, step):
    """The last batch has no rows, only the labels that came after the last event."""
    snapshots, size, last_labels = [], len(events), labels[-1:] + labels[:-1]
    edges = [*range(0, size, step), size]
    cuts = [*after.searchsorted(edges), len(after)]
    for at, start in enumerate(edges):
        rows, due = slice(start, start + step), slice(cuts[at], cuts[at + 1])
        judged = Judged(
            table(events[due]), matrix[due], labels[due], last_labels[due], after[due] - start
        )
        snapshots += monitor.observe_many(
            table(events[rows]), matrix[rows], classes, t=range(size)[rows], judged=judged
        )
    return snapshots + monitor.flush()


ARRIVALS = {
    "at once": lambda rows: rows + 1,
    "late": lambda rows: rows + 730,
    "in bursts": lambda rows: (rows // 1300 + 1) * 1300,
}


@pytest.mark.parametrize("arrival", ARRIVALS)
@pytest.mark.parametrize(("step", "period"), [(6000, 500), (333, 170)])
def test_judged_batches_give_the_snapshots_of_the_loop(arrival, step, period):
    stream = eventful()
    events = [x | {"shop": row % 3} for row, (x, _, _) in enumerate(stream.rows())]
    after = np.minimum(ARRIVALS[arrival](np.arange(len(events))), len(events))
    given = events, stream.probabilities, CLASSES, stream.labels.tolist(), after
    looped, monitor = (DriftMonitor(period=period, nominal_attributes=["shop"]) for _ in "ab")
    assert in_batches(monitor, *given, step) == one_by_one(looped, *given)
    assert monitor.totals() == looped.totals()
    assert monitor.totals()["labels"] == len(events)
    assert sorted(named(monitor.alarms)) == [
        ("concept", None),
        ("feature", "x1"),
        ("missing", "x2"),
    ]


@pytest.mark.parametrize("seed", range(10))
def test_classes_appear_in_a_judged_batch_when_they_would_in_the_loop(seed):
    rng, size = np.random.default_rng(seed), 60
    matrix = np.eye(12)[rng.integers(1 + np.arange(size) // 5)] * (rng.random((size, 1)) < 0.8)
    labels = rng.integers(2 + np.arange(size) // 4).tolist()
    after = np.maximum.accumulate(np.minimum(np.arange(size) + rng.integers(1, 9, size), size))
    given = [{"x": 1}] * size, matrix, list(range(12)), labels, after
    assert in_batches(DriftMonitor(period=3), *given, 25) == one_by_one(
        DriftMonitor(period=3), *given
    )


def test_judging_is_what_a_late_label_does():
    joined, judged = DriftMonitor(), DriftMonitor()
    for monitor, id in ((joined, 1), (judged, None)):
        monitor.observe({"x": 0}, {}, "a")
        monitor.observe({"x": 1}, {"a": 0.7, "b": 0.3}, id=id)
        monitor.observe({"x": 2}, {"a": 1.0}, "b")
    joined.label(1, "a")
    judged.judge({"x": 1}, {"a": 0.7, "b": 0.3}, "a", "a", ago=1)
    assert judged.flush() == joined.flush()


def pair(label=2, last_label=None, after=0):
    return Judged(table([{"a": 1}]), np.ones((1, 1)), [label], [last_label], np.array([after]))


BAD_CALLS = {
    "missing; got None": lambda m: m.judge({}, {2: 1.0}, None, None),
    "missing; got nan": lambda m: m.observe_many([{}], [[1.0]], [2], judged=pair(math.nan)),
    "unhashable type: 'list'": lambda m: m.judge({}, {2: 1.0}, 2, []),
    "unhashable type: 'dict'": lambda m: m.observe_many([{}], [[1]], [2], judged=pair(2, {})),
    "from 0 to 1": lambda m: m.observe_many([{}], [[1.0]], [2], judged=pair(after=2)),
    "not both": lambda m: m.observe_many([{}], [[1.0]], [2], [2], judged=pair()),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_bad_pair_is_refused_and_changes_nothing(message):
    monitor = DriftMonitor()
    before = monitor.to_bytes()
    with pytest.raises((ValueError, TypeError), match=message):
        BAD_CALLS[message](monitor)
    assert monitor.to_bytes() == before
