import pytest

from stream_boost.estimators.online import OnlineAdaBoostClassifier
from stream_boost.monitor import DriftMonitor
from stream_boost.serving.live import LiveModel
from tests.monitor.streams import eventful, named


def test_each_event_is_judged_once_against_the_prediction_of_its_time():
    monitor = DriftMonitor()
    for id, predicted in enumerate("abab", start=1):
        monitor.observe({}, {predicted: 1.0}, id=id)
    for id, label in [(3, "a"), (1, "b"), (2, "b"), (1, "a")]:
        monitor.label(id, label)
    (snapshot,) = monitor.flush()
    assert snapshot["performance"]["confusion"] == [[1, 0], [1, 1]]
    assert (snapshot["waiting"], snapshot["totals"]["duplicates"]) == (1, 1)


def test_a_label_may_come_first_or_with_its_event_again():
    monitor = DriftMonitor()
    monitor.label("early", "a")
    monitor.observe({}, {"a": 1.0}, id="early")
    monitor.observe({}, {"a": 1.0}, id="again")
    monitor.observe({}, {"b": 1.0}, "a", id="again")
    monitor.observe({}, {"b": 1.0}, "a", id="again")
    assert (monitor.rows, monitor.totals()["labels"], monitor.totals()["accuracy"]) == (2, 2, 1.0)


def test_only_the_latest_events_wait():
    monitor = DriftMonitor(max_waiting=10)
    for id in range(100):
        monitor.observe({}, {"a": 1.0}, id=id)
    for id in range(100):
        monitor.label(id, "a")
    assert monitor.totals()["labels"] == 10


def test_what_the_caller_changes_afterwards_does_not_count():
    monitor, x, served = DriftMonitor(), {"a": 1}, {"yes": 1.0}
    monitor.observe(x, served, id=1)
    x["a"], served["yes"] = None, 0.0
    monitor.label(1, "yes")
    (snapshot,) = monitor.flush()
    assert (snapshot["performance"]["accuracy"], snapshot["features"]["a"]["missing"]) == (1, 0)


def test_the_no_change_baseline_knows_only_the_labels_that_had_come():
    monitor, labels = DriftMonitor(), [row // 10 % 2 for row in range(1000)]
    for row in range(1000):
        monitor.observe({}, {0: 1.0}, id=row)
        if row >= 9:
            monitor.label(row - 9, labels[row - 9])
    assert monitor.totals()["no_change_accuracy"] == 0  # it would be 0.9 with prompt labels


def test_labels_that_trail_their_events_still_raise_alarms_and_end_periods():
    rows, delay, snapshots = eventful().rows(), 730, []
    monitor = DriftMonitor(on_snapshot=snapshots.append)
    for row in range(len(rows) + delay):
        if row < len(rows):
            monitor.observe(*rows[row][:2], id=row)
        if (due := row - delay) >= 0:
            monitor.label(due, rows[due][2])
    monitor.flush()
    assert sum(s["performance"]["labels"] for s in snapshots) == len(rows)
    assert [s["events"] for s in snapshots[-3:]] == [500, 0, 0]
    assert named(monitor.alarms) == [("feature", "x1"), ("missing", "x2"), ("concept", None)]
    assert monitor.alarms[-1]["row"] == pytest.approx(4000 + delay, abs=200)


def test_a_forgotten_id_names_a_new_event():
    monitor = DriftMonitor()
    monitor.observe({}, {"a": 1.0}, "a", id=7)
    monitor.forget(7)
    monitor.observe({}, {"a": 1.0}, "a", id=7)
    assert monitor.rows == 2


def test_under_a_live_model_the_monitor_holds_no_waiting_event():
    live, monitor = LiveModel(OnlineAdaBoostClassifier(), max_wait=10), DriftMonitor()
    live.monitor = monitor
    live.score({"x": 1}, id=7, t=0)  # no class is known, so no prediction
    live.score({"x": 1}, id=8, t=1, label="a")
    live.advance(100)
    live.score({"x": 1}, id=7, t=100)
    assert monitor.to_state()["join"]["events"] == []
    live.label(7, "a", t=101)
    assert (monitor.rows, monitor.totals()["labels"], monitor.totals()["unanswered"]) == (3, 2, 1)
