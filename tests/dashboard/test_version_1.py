"""Snapshots of version 1 open whole, alone or before newer ones."""

import json
import lzma
from pathlib import Path

import pytest

from stream_boost.dashboard.follow import Follower
from tests.dashboard.samples import (
    alarm,
    catch_up,
    feature,
    history_of,
    lines,
    shown,
    snapshot,
    version_1,
)

RELEASED = Path(__file__).parents[1] / "released" / "v1" / "snapshots.jsonl.xz"


@pytest.mark.parametrize("n_newer", [0, 2])
def test_the_released_file_opens_whole(tmp_path, n_newer):
    text = lzma.decompress(RELEASED.read_bytes()).decode()
    old = [json.loads(line) for line in text.splitlines()]
    last = old[-1]
    newer = [
        snapshot(last["index"] + n, key="north", row=last["row"] + 100 * n, judged=[])
        for n in range(1, n_newer + 1)
    ]
    (tmp_path / "mixed.jsonl").write_text(text + lines(newer))
    follower = catch_up(Follower(tmp_path / "mixed.jsonl"))
    page = shown(follower.history, "north")
    span = page["spans"]["whole"]
    assert follower.n_skipped == 0
    assert span["rows"][1:] == [each["row"] for each in old + newer]
    for score in ("accuracy", "no_change_accuracy", "log_loss", "auc", "balanced_accuracy"):
        assert span["scores"][score][: len(old)] == [each["performance"][score] for each in old]
    raised = {alarm["message"] for each in old for alarm in each["alarms"]}
    assert {alarm["message"] for alarm in page["alarms"]} == raised
    assert page["health"]["status"] == "ok"


def test_health_follows_an_alarm_from_warm_up_to_recovery():
    run = [version_1(0, status="warming_up"), version_1(1)]
    run += [version_1(2, active=[alarm(250)]), version_1(3, active=[alarm(250)]), version_1(4)]
    healths = [shown(history_of(run[:length]))["health"] for length in range(1, 6)]
    assert [each["status"] for each in healths] == ["warming_up", "ok", "alarm", "alarm", "ok"]
    assert healths[3]["text"] == "The median of price rose. Active since event 250."
    assert "No alarm has been active since event 400." in healths[4]["text"]


def test_a_file_that_begins_late_makes_true_sentences():
    calm = [version_1(n, totals={"labels": 5000, "alarms": 2}) for n in (50, 51)]
    assert shown(history_of(calm))["health"]["text"].endswith("No alarm is active.")
    [active] = shown(history_of([version_1(50, active=[alarm(10)])]))["alarms"]
    assert active["message"] == "A feature alarm on price."


def test_labels_that_stop_are_noticed():
    unlabelled = [version_1(n, performance={"labels": 0}) for n in range(5, 40)]
    health = shown(history_of([*map(version_1, range(5)), *unlabelled]))["health"]
    assert health["status"] == "labels_stopped"


def test_a_model_that_catches_no_fraud_is_not_healthy():
    scores = {"accuracy": 0.99, "no_change_accuracy": 0.98, "majority_accuracy": 0.99}
    period = {"labels": 100, "confusion": [[99, 0], [1, 0]], "positive_class": "yes", **scores}
    period |= {"auc": 0.5, "average_precision": 0.05}
    run = [version_1(n, performance=period, totals={"labels": 9000, **scores}) for n in range(90)]
    page = shown(history_of(run))
    assert page["positive"]["leads"] and page["health"]["status"] == "weak"
    assert (page["recent"]["caught"], page["recent"]["missed"]) == (0, 50)


def test_labels_that_had_no_prediction_leave_a_rare_class_unjudged():
    scores = {"accuracy": 0.0, "majority_accuracy": 0.99}  # they counted as wrong
    period = {"labels": 500, "confusion": [[0, 0], [0, 0]], "positive_class": "yes", **scores}
    page = shown(history_of([version_1(0, performance=period, totals={"labels": 500, **scores})]))
    assert (page["health"]["status"], page["recent"]["caught"]) == ("unjudged", 0)


def test_the_latest_labels_are_pooled_by_class_name_and_confidence():
    three_classes = {
        "labels": 45,
        "accuracy": 15 / 45,
        "calibration": [[0.55, 0.3, 20], [0.98, 0.8, 25]],
        "confusion": [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
    }
    later = version_1(1, classes=["maybe", "no", "yes"], performance=three_classes)
    recent = shown(history_of([version_1(0), later]))["recent"]
    assert recent["accuracy"] == pytest.approx(105 / 145, abs=1e-5)
    assert recent["majority_accuracy"] == pytest.approx(77 / 145, abs=1e-5)
    assert recent["confusion"] == [[1, 2, 3], [4, 45, 13], [7, 11, 59]]
    assert recent["confusions"][:2] == [["no", "yes", 13], ["yes", "no", 11]]
    assert recent["calibration"][1] == pytest.approx([0.932, 0.88, 125])


def test_an_alarm_keeps_the_distribution_that_raised_it_when_steps_merge():
    def at(index):
        features = {"price": feature(0.2 if index == 300 else -0.4, missing=0.5)}
        return version_1(index, features=features, active=[alarm(30_100)] * (index in (300, 301)))

    [raised] = shown(history_of(map(at, range(400))))["alarms"]
    assert raised["distribution"]["current"] == [0.3, 0.7]
    assert "missing" not in raised["distribution"]  # its sentence is about the values present
