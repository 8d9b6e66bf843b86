import numpy as np
import pytest

from stream_boost.monitor import DriftMonitor
from stream_boost.monitor.health import health
from stream_boost.serving.live import LiveModel
from tests.monitor.streams import feed, frauds, named, steady, watch, watch_frauds

DAY = 86_400


@pytest.fixture
def healthy():
    """A monitor of a good model, with an event a second."""
    return watch_frauds(*frauds(4000, rate=0.02), t=np.arange(4000.0))


def test_healthy_gives_its_evidence_from_the_figures_of_lately(healthy):
    last = healthy[1][-1]
    caught, missed = last["recent"]["caught"], last["recent"]["missed"]
    assert last["status"] == "ok" and last["health"] == health(last)
    assert (
        f'caught {caught} of the last {caught + missed} cases of "fraud"' in last["health"]["text"]
    )
    assert last["health"]["text"].endswith("No alarm has been raised.")


WEAK = {
    "caught none": lambda chances: chances / 100,
    "alerts are no better than chance": lambda chances: 0.51 + 0.49 * chances,
    "no better than chance": np.random.default_rng(0).permutation,
}


@pytest.mark.parametrize("words", WEAK)
def test_a_rare_class_must_be_ranked_and_caught(words):
    is_fraud, chances = frauds(10_000)
    _, snapshots = watch_frauds(is_fraud, WEAK[words](chances))
    assert snapshots[-1]["status"] == "weak" and words in snapshots[-1]["health"]["text"]
    assert sum(snapshot["status"] == "ok" for snapshot in snapshots) == 0


@pytest.mark.parametrize(
    ("label_of", "words"),
    [
        (lambda row: row % 3 == 0, "majority"),
        (lambda row: row // 50 % 2 == 0, "below the no-change"),
    ],
)
def test_a_model_must_beat_both_baselines(label_of, words):
    last = feed(DriftMonitor(), [({}, {False: 1.0}, label_of(row)) for row in range(1500)])[-1]
    assert last["status"] == "weak" and words in last["health"]["text"]


@pytest.mark.parametrize(
    ("labelled", "words"),
    [(slice(0), "No recent"), (slice(None, None, 50), "Only 30"), (slice(None), "it takes 10")],
)
def test_without_enough_labels_or_positives_it_is_not_judged(labelled, words):
    last = watch_frauds(*frauds(1500, rate=0.002), labelled)[1][-1]
    assert last["status"] == "unjudged" and words in last["health"]["text"]


def test_a_model_that_stops_answering_is_not_healthy(healthy):
    (last,) = feed(healthy[0], [({}, {})] * 500)
    assert last["status"] == "unjudged" and "no prediction for 500" in last["health"]["text"]


@pytest.mark.parametrize(("every", "words"), [(9000, "No label has come"), (400, "Under 100")])
def test_labels_that_stop_or_dwindle_are_said_until_they_are_back(healthy, every, words):
    labelled = slice(every, None, every)
    last = watch_frauds(*frauds(4000, 1, 0.02), labelled, healthy[0])[1][-1]
    assert last["status"] == "labels_stopped" and words in last["health"]["text"]
    assert (last["labels"]["current"] is None) == (not last["performance"]["labels"])
    assert watch_frauds(*frauds(500, 2, 0.02), monitor=healthy[0])[1][-1]["status"] == "ok"


def test_labels_that_always_come_in_batches_have_not_stopped():
    in_batch = np.arange(30_000) % 6000 < 1000
    _, snapshots = watch_frauds(*frauds(30_000, rate=0.05), in_batch)
    assert {snapshot["status"] for snapshot in snapshots[13:]} == {"ok"}
    assert "the latest 5,000 events are not judged yet" in snapshots[-1]["health"]["text"]


@pytest.mark.parametrize(("delay", "status"), [(0, "labels_stopped"), (4000, "ok")])
def test_labels_may_be_late_but_must_not_fall_behind(delay, status):
    """Those that start promptly slow to one in five events, the oldest first."""
    monitor, due = DriftMonitor(), 0
    for row in range(8000):
        snapshots = monitor.observe({}, {row % 2: 1.0}, id=row)
        if row >= delay and (delay or row < 2000 or row % 5 == 0):
            monitor.label(due, due % 2)
            due += 1
    assert snapshots[-1]["status"] == status


def test_a_key_is_silent_when_the_others_have_gone_on_or_nothing_is_written(healthy):
    last = healthy[1][-1]
    assert health(last, now=last["time"] + 600, age=600)["status"] == "ok"
    assert (
        health(last, now=last["time"] + 3 * DAY)["text"] == "No event has been reported for 3 days."
    )
    assert health(last, age=7200)["status"] == "silent"


def test_a_slow_key_is_silent_a_day_after_its_snapshot_was_due():
    last = watch_frauds(*frauds(4000, rate=0.02), t=np.arange(4000) * DAY / 500)[1][-1]
    statuses = [health(last, now=last["time"] + days * DAY)["status"] for days in (1.5, 2.5)]
    assert statuses == ["ok", "silent"]


def test_heartbeats_tell_an_idle_service_from_a_dead_one(healthy):
    monitor = healthy[0]
    (busy,) = monitor.heartbeat(1000, every=60)
    assert health(busy, wall_time=1100)["status"] == "ok"
    assert "dead or stuck" in health(busy, wall_time=1300)["text"]
    (idle,) = monitor.heartbeat(1000 + 7200, every=60)
    assert (idle["status"], idle["health"]["text"]) == (
        "silent",
        "No event has been reported for 2 hours.",
    )
    monitor.observe({}, {"ok": 1.0})
    assert monitor.heartbeat(1000 + 7260, every=60)[0]["status"] == "ok"


def test_a_stop_and_a_resume_are_said_at_once(healthy):
    (stopped,) = healthy[0].note("stopped", at=5)
    (resumed,) = DriftMonitor.from_bytes(healthy[0].to_bytes()).note("resumed", at=9)
    assert (stopped["status"], resumed["status"]) == ("stopped", "ok")
    assert [notice["message"] for notice in resumed["run"]["notices"]] == [
        "Stopped at event 4,000.",
        "Resumed at event 4,000.",
    ]


def test_a_live_model_that_has_paused_says_so():
    live, snapshots = LiveModel(), []
    live.monitor = DriftMonitor(on_snapshot=snapshots.append)
    for row in range(6000):
        live.score({"x": row % 7}, id=row)
        if row % 50 == 49:
            live.label(row - 20, "fraud")
    assert live.paused and snapshots[-1]["status"] == "paused"


def test_every_active_alarm_is_named():
    stream = steady(4500)
    stream.labels[3000:] ^= True
    stream.columns["x1"][4000:] += 1
    monitor, snapshots = watch(stream)
    assert named(monitor.alarms) == [("concept", None), ("feature", "x1")]
    assert all(alarm["message"] in snapshots[-1]["health"]["text"] for alarm in monitor.alarms)


def test_an_alarm_from_outside_lasts_while_it_is_raised(healthy):
    monitor, raised = healthy[0], []
    monitor.on_alarm, seen = raised.append, []
    for seed in range(6):
        if seed < 3:
            monitor.raise_alarm("input", "zip", "zip is now text.")
        monitor = DriftMonitor.from_bytes(monitor.to_bytes(), on_alarm=raised.append)
        seen += watch_frauds(*frauds(500, seed, 0.02), monitor=monitor)[1]
    assert [snapshot["status"] for snapshot in seen] == ["alarm"] * 3 + ["ok"] * 3
    assert seen[-1]["health"]["text"].endswith("No alarm has been active since event 6,000.")
    assert named(raised) == [("input", "zip")]

    monitor.raise_alarm("learning", None, "Labels were lost.")
    monitor.end_alarm("learning")
    (last,) = monitor.flush()
    assert (named(last["alarms"]), last["active"]) == ([("learning", None)], [])
