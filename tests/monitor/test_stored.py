import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from stream_boost import storage
from stream_boost.dashboard.snapshots import parse
from stream_boost.estimators.blended import StreamBoostClassifier
from stream_boost.monitor import DriftMonitor
from tests.monitor.streams import eventful, feed, named

FIXTURES, SAVED_AT = Path(__file__).parent / "fixtures", 2520  # of `eventful`, by version 1


def with_late_labels(monitor, rows, span):
    snapshots = []
    for row in span:
        snapshots += monitor.observe(*rows[row][:2], id=row, t=row)
        if row >= 40:
            snapshots += monitor.label(row - 40, rows[row - 40][2])
    return snapshots


def test_a_monitor_that_is_saved_and_opened_goes_on_as_if_it_never_stopped():
    rows = eventful().rows()
    expected = with_late_labels(DriftMonitor(key="k"), rows, range(6000))
    monitor, snapshots = DriftMonitor(key="k"), []
    for start in range(0, 6000, 375):
        snapshots += with_late_labels(monitor, rows, range(start, start + 375))
        saved = monitor.to_bytes()
        monitor = DriftMonitor.from_bytes(saved)
        assert monitor.to_bytes() == saved
    assert snapshots == expected


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda monitor: pickle.loads(pickle.dumps(monitor)),
        lambda monitor: DriftMonitor.from_state(monitor.to_state()),
    ],
)
def test_a_copy_shares_nothing(duplicate):
    rows, monitor = eventful().rows(), DriftMonitor()
    feed(monitor, rows[:2220])
    twin = duplicate(monitor)
    assert feed(twin, rows[2220:]) == feed(monitor, rows[2220:])


def test_state_is_small_at_first_and_levels_off():
    monitor, sizes = DriftMonitor(max_waiting=100), []
    for row in range(30_001):
        monitor.observe({"id": f"u{row:06}", f"word{row}": 1, f"era{row // 500}": 1}, {}, id=row)
        if row in (5, 10_000, 30_000):
            sizes.append(len(monitor.to_bytes()))
    assert sizes[0] < 8000
    assert sizes[2] < 1.1 * sizes[1]


def test_the_version_1_state_opens_and_goes_on():
    monitor = DriftMonitor.from_bytes((FIXTURES / "monitor_v1.bin").read_bytes())
    assert (monitor.rows, monitor.totals()["labels"]) == (SAVED_AT, SAVED_AT)
    snapshots = feed(monitor, eventful().rows()[SAVED_AT:])
    assert snapshots[0]["frozen_accuracy"] > 0.8
    assert named(monitor.alarms) == [("feature", "x1"), ("missing", "x2"), ("concept", None)]


def test_state_that_is_newer_damaged_or_of_another_kind_is_refused():
    monitor = DriftMonitor()
    feed(monitor, eventful().rows()[:1000])
    state = monitor.to_state()
    with pytest.raises(storage.ModelFileError, match="upgrade"):
        DriftMonitor.from_state(state | {"version": 3})
    state["recorder"]["suite"]["tests"]["labels"]["last_learned"] = np.ones(1, np.uint8)
    with pytest.raises(storage.ModelFileError, match="damaged"):
        DriftMonitor.from_state(state)
    with pytest.raises(storage.ModelFileError, match="not a DriftMonitor"):
        DriftMonitor.from_bytes(storage.dumps("Model", {}))


def fields(value, path=""):
    """Return the path to every key in nested data."""
    if isinstance(value, list):
        return {field for item in value for field in fields(item, path)}
    if isinstance(value, dict):
        return {field for key in value for field in fields(value[key], f"{path}/{key}")}
    return {path}


def test_snapshots_keep_every_field_of_version_1():
    lines = (FIXTURES / "snapshots_v1.jsonl").read_text().splitlines()
    stored = [json.loads(line) for line in lines]
    assert {parse(line.encode()).version for line in lines} == {1}
    model = StreamBoostClassifier()
    monitor, fresh = DriftMonitor(model, period=1000), []
    for x, _, y in eventful().rows():
        fresh += monitor.observe(x, model.predict_proba_one(x), y)
        model.learn_one(x, y)
    assert json.loads(json.dumps(fresh, allow_nan=False)) == fresh
    # What was null then, such as a fit still to come, may have fields of its own now.
    for field in fields(stored) - fields(fresh):
        assert "importances" in field or any(new.startswith(f"{field}/") for new in fields(fresh))
