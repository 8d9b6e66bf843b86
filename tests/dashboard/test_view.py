import pytest

from tests.dashboard.samples import alarm, feature, history_of, shown, snapshot


def test_health_follows_an_alarm_from_warm_up_to_recovery():
    run = [
        snapshot(0, status="warming_up"),
        snapshot(1),
        snapshot(2, active=[alarm(250)]),
        snapshot(3, active=[alarm(250)]),
        snapshot(4),
    ]
    pages = [shown(history_of(run[:length])) for length in range(1, 6)]
    assert [(page["health"]["headline"], page["health"]["text"]) for page in pages] == [
        ("Warming up", "The monitor is building its reference, 100 events in."),
        ("Healthy", "No alarm has been raised."),
        ("Alarm", "The median of price rose. Active since event 250."),
        ("Alarm", "The median of price rose. Active since event 250."),
        ("Healthy", "No alarm has been active since event 400."),
    ]
    assert [[a["active"] for a in page["alarms"]] for page in pages[2:]] == [
        [True],
        [True],
        [False],
    ]


def test_concept_drift_leads_the_health_line():
    active = [alarm(10, "concept", None, "The error rose."), alarm(90)]
    text = shown(history_of([snapshot(0, active=active)]))["health"]["text"]
    assert text == "The error rose. Active since event 10, with 1 more."


def test_an_alarm_raised_before_the_file_begins_is_still_named():
    text = shown(history_of([snapshot(50, active=[alarm(10)])]))["health"]["text"]
    assert text == "A feature alarm on price. Active since event 10."


def test_a_model_with_no_labels_is_not_called_healthy():
    unlabelled = snapshot(0, performance={"labels": 0}, totals={"labels": 0, "alarms": 0})
    page = shown(history_of([unlabelled]))
    assert page["health"]["headline"] == "No drift"
    assert (page["now"]["accuracy"], page["now"]["estimated_accuracy"]) == (None, 0.92)


def test_a_model_below_a_baseline_is_not_called_healthy():
    def health(accuracy, length):
        return shown(history_of(snapshot(n, accuracy=accuracy) for n in range(length)))["health"]

    assert health(0.55, 30)["text"] == (
        "No alarm is active, but accuracy over the last 2,000 labels is 55.0%, "
        "below the majority baseline's 60.0%."
    )
    assert health(0.59, 30)["headline"] == health(0.55, 3)["headline"] == "Healthy"


def test_the_latest_labels_are_pooled_by_class_name_and_confidence():
    three_classes = {
        "labels": 300,
        "accuracy": 0.5,
        "calibration": [[0.55, 0.3, 200], [0.98, 0.8, 100]],
        "confusion": [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
    }
    later = snapshot(1, classes=["maybe", "no", "yes"], performance=three_classes)
    now = shown(history_of([snapshot(0), later]))["now"]
    assert now["accuracy"] == 0.6
    assert now["confusion"] == [[1, 2, 3], [4, 45, 13], [7, 11, 59]]
    assert now["calibration"][1] == pytest.approx([0.95, 0.85, 200])


def test_the_map_puts_drift_first_and_restless_features_last():
    features = {
        "clock": feature(0.5, state="restless"),
        "calm": feature(0.03),
        "gone": feature(0.01, missing=0.5, state="drifted"),
        "moved": feature(0.2, state="drifted"),
    }
    drift = shown(history_of([snapshot(0, features=features)]))["spans"]["whole"]["drift"]
    assert [(line["name"], line["cells"][0]["shift"]) for line in drift[:4]] == [
        ("gone", 0.5),
        ("moved", 0.2),
        ("calm", 0.03),
        ("clock", 0.5),
    ]
