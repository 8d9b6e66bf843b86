"""The dashboard reads what the monitor really writes."""

import pytest
from river import datasets, naive_bayes

from stream_boost import (
    DriftMonitor,
    OnlineAdaBoostClassifier,
    StreamBoostClassifier,
    WindowedAdaBoostClassifier,
)
from stream_boost.dashboard.history import History
from stream_boost.monitor.health import STATUSES
from tests.dashboard.runs import STATES, fraud_run, plain_run, real_run
from tests.dashboard.samples import history_of, shown


@pytest.mark.parametrize(
    "make_model",
    [
        StreamBoostClassifier,
        WindowedAdaBoostClassifier,
        OnlineAdaBoostClassifier,
        naive_bayes.GaussianNB,
    ],
)
def test_every_snapshot_from_the_first_event_on_adds_up_to_the_true_accuracy(make_model):
    model, history, right = make_model(), History(), []
    monitor = DriftMonitor(model, period=3, on_snapshot=history.add)
    for x, y in datasets.ImageSegments().take(192):
        probabilities = model.predict_proba_one(x)
        if probabilities:
            right.append(max(probabilities, key=probabilities.get) == y)
        monitor.observe(x, probabilities, y)
        model.learn_one(x, y)
    span = shown(history)["spans"]["whole"]
    steps = zip(span["labels"], span["scores"]["accuracy"], strict=True)
    assert sum(span["labels"]) == len(right)
    assert sum(n * accuracy for n, accuracy in steps if n) == pytest.approx(sum(right), abs=0.01)


def test_the_blend_shows_every_member():
    members = shown(history_of(real_run()))["spans"]["whole"]["shares"]
    assert sum(member["values"][-1] for member in members) == pytest.approx(1, abs=1e-3)


def test_every_status_has_a_run():
    assert list(STATES) == list(STATUSES)


@pytest.mark.parametrize("status", STATES)
def test_a_report_gives_the_monitors_own_health_at_every_snapshot(status):
    history = History()
    for snapshot in STATES[status]():
        history.add(snapshot)
        assert shown(history)["health"] == snapshot["health"]


def test_each_bar_holds_the_frauds_and_alerts_of_its_own_events():
    snapshots, payments = fraud_run()
    span = shown(history_of(snapshots))["spans"]["whole"]
    assert len(span["bars"]) == 8
    for bar in span["bars"]:
        start, end = span["rows"][bar["start"]], span["rows"][bar["end"]]
        kinds = [(each.is_fraud, each.has_alert) for each in payments[start:end]]
        truth = [kinds.count(kind) for kind in [(True, True), (True, False), (False, True)]]
        drawn = [bar["caught"], bar["missed"], bar["false_alerts"]]
        assert drawn == (truth if end <= 7000 else [None] * 3)
        assert span["times"][bar["end"]] == payments[end - 1].time
        if start:  # which class is positive is known only once labels have come
            assert bar["alerts"] == truth[0] + truth[2]


def test_a_batch_of_labels_is_spread_over_the_events_that_it_judges():
    history = History()
    monitor = DriftMonitor(on_snapshot=history.add)
    for row in range(3000):
        monitor.observe({}, {"a": 0.9, "b": 0.1}, id=row)
    for row in range(3000):
        monitor.label(row, "b" if 1000 <= row < 1500 else "a")
    monitor.flush()
    assert shown(history)["spans"]["whole"]["scores"]["accuracy"] == [1, 1, 0, 1, 1, 1]


def test_forty_classes_have_their_confusions_lately_and_over_the_run():
    page = shown(history_of(plain_run(4000, accuracy=0.5, classes=range(40))))
    for window in (page["recent"], page["totals"]):
        assert len(window["by_class"]) == 40 and window["confusions"]
        assert all(int(said) == (int(true) + 1) % 40 for true, said, _ in window["confusions"])
    assert page["recent"]["errors"] < page["totals"]["errors"]
