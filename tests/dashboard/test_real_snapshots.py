"""The dashboard reads what the monitor really writes."""

from pathlib import Path

import pytest
from river import datasets, naive_bayes

from stream_boost import (
    DriftMonitor,
    OnlineAdaBoostClassifier,
    StreamBoostClassifier,
    WindowedAdaBoostClassifier,
)
from stream_boost.dashboard.follow import Follower
from stream_boost.dashboard.history import History
from tests.dashboard.runs import real_run
from tests.dashboard.samples import catch_up, history_of, shown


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
        right.append(max(probabilities, key=probabilities.get, default=None) == y)
        monitor.observe(x, probabilities, y)
        model.learn_one(x, y)
    now = shown(history)["now"]
    assert now["labels"] == 192
    assert now["accuracy"] == pytest.approx(sum(right) / 192, abs=1e-3)


def test_the_blend_shows_every_member():
    members = shown(history_of(real_run()))["spans"]["whole"]["shares"]
    assert sum(member["values"][-1] for member in members) == pytest.approx(1, abs=1e-3)


def test_a_version_1_file_opens_whole():
    path = Path(__file__).parents[1] / "monitor" / "fixtures" / "snapshots_v1.jsonl"
    follower = catch_up(Follower(path))
    [span] = [shown(follower.history, key)["spans"]["whole"] for key in follower.history.keys]
    assert len(span["rows"]) == len(path.read_text().splitlines())
