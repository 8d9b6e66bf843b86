import pytest

from stream_boost.estimators.online import OnlineAdaBoostClassifier
from stream_boost.monitor import DriftMonitor
from stream_boost.monitor.watched import serve
from stream_boost.serving.step import ScoreThenLearn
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


def test_an_id_that_the_step_has_let_go_names_a_new_event_for_the_monitor_too():
    step, monitor = ScoreThenLearn(OnlineAdaBoostClassifier(), max_wait=10), DriftMonitor()
    serve(step, monitor, {"x": 1}, None, id=7, time=0)  # no class is known, so no prediction
    serve(step, monitor, {"x": 1}, "a", id=8, time=1)
    serve(step, monitor, {"x": 1}, None, id=7, time=100)
    serve(step, monitor, None, "a", id=7, time=101)
    assert (monitor.rows, monitor.totals()["labels"], monitor.totals()["unanswered"]) == (3, 2, 1)
