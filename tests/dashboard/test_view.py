import time

import pytest

from tests.dashboard.samples import alarm, feature, history_of, shown, snapshot

DAY = 86_400


def test_an_alarm_is_listed_from_its_start_and_after_its_end():
    run = [snapshot(index, active=[alarm(250)] * (index in (2, 3))) for index in range(5)]
    pages = [shown(history_of(run[:length])) for length in range(2, 6)]
    listed = [[(a["active"], a["last_active"]) for a in page["alarms"]] for page in pages]
    assert listed == [[], [(True, 300)], [(True, 400)], [(False, 400)]]


def test_alarms_raised_before_the_file_begins_are_still_listed():
    over = alarm(20, feature="size", message="Size fell.") | {"ended_row": 900}
    page = shown(history_of([snapshot(50, active=[alarm(10)], last_alarm=over)]))
    assert [a["message"] for a in page["alarms"]] == ["Size fell.", "The median of price rose."]


def test_an_active_alarm_outlasts_any_number_of_others(monkeypatch):
    monkeypatch.setattr("stream_boost.dashboard.history.MAX_STEPS", 2)
    first = alarm(5, "ranking", None)
    run = [snapshot(n, active=[first, alarm(100 * n + 50)]) for n in range(30)]
    assert shown(history_of(run))["alarms"][-1]["kind"] == "ranking"


@pytest.mark.parametrize(("behind", "status"), [(60, "ok"), (3 * DAY, "silent"), (1e6 * DAY, "ok")])
def test_a_key_far_behind_the_others_is_silent_unless_their_time_is_absurd(behind, status):
    start = time.time() - 30 * DAY
    run = [snapshot(0, key="a", time=start), snapshot(0, key="b", time=start + behind)]
    assert shown(history_of(run), "a")["health"]["status"] == status


def test_one_absurd_time_does_not_stretch_the_axis():
    times = [100, 200, 1e15, 400, 500, -1e15, 700, 800]
    span = shown(history_of(snapshot(n, time=t) for n, t in enumerate(times)))["spans"]["whole"]
    assert span["times"] == sorted(span["times"])
    assert (span["times"][0], span["times"][-1]) == (0, 800)


def test_the_map_is_blank_where_no_labels_came():
    run = [snapshot(0), snapshot(1, performance={"labels": 0}, judged=[])]
    *_, labels = shown(history_of(run))["spans"]["whole"]["drift"]
    assert [cell is not None for cell in labels["cells"]] == [True, False]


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
