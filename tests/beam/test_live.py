"""Unbounded input: order, retries and expiry."""

import apache_beam as beam
import pytest

from stream_boost.beam import ScoreAndLearn, journal
from stream_boost.beam.ordering import unbounded
from stream_boost.estimators.blended import StreamBoostClassifier
from tests.beam.running import STREAMING, live, run, watermarked
from tests.beam.streams import (
    FIELDS,
    by_id,
    chunks,
    events,
    jittered,
    plain_loop,
    with_late_labels,
)

FAILURES = []


def faster(records):
    """Sixteen events a second, so that few timers fire."""
    return [record | {"time": record["time"] / 16} for record in records]


@pytest.mark.parametrize("runner", ["BundleBasedDirectRunner", "DirectRunner"])
def test_by_default_the_watermark_puts_records_in_order(runner):
    records = faster(with_late_labels(events(300), delay=10.5))
    source = watermarked(chunks(jittered(records, 2), 50), lag=2)
    out = run(ScoreAndLearn("online", **FIELDS), source, ["--streaming", f"--runner={runner}"])
    assert by_id(out.predictions) == plain_loop(records)
    assert [row.labels for row in out.models] == [150, 150]


def test_predictions_that_are_not_held_are_on_time_for_windows_downstream():
    def count_by_window(records):
        predictions = (records | ScoreAndLearn("online", **FIELDS, max_disorder=0)).predictions
        windowed = predictions | beam.WindowInto(beam.window.FixedWindows(1))
        return {"sizes": windowed | beam.combiners.Count.Globally().without_defaults()}

    source = watermarked(chunks(jittered(faster(events(160)), 2), 30), lag=2)
    assert run(count_by_window, source, STREAMING).sizes == [16] * 10


@pytest.mark.parametrize("lag", [0, 10_000])
def test_max_disorder_holds_whether_the_watermark_is_hasty_or_stuck(lag):
    records = events(300)
    source = watermarked(chunks(jittered(records, 15), 40), lag)
    out = run(ScoreAndLearn("online", **FIELDS, max_disorder=15), source, STREAMING)
    assert by_id(out.predictions) == plain_loop(records)


def test_max_disorder_holds_on_the_embedded_runner_whose_timers_fire_at_once(monkeypatch):
    monkeypatch.setattr(unbounded, "QUIET_SECONDS", 0.05)
    records = with_late_labels(events(300), delay=10.5)
    source = live(chunks(jittered(records, 15), 25))
    out = run(ScoreAndLearn(**FIELDS, max_disorder=15), source)
    assert by_id(out.predictions) == plain_loop(records, StreamBoostClassifier)


def test_a_later_event_is_still_scored_and_counted():
    records = events(100, shops=["north"])
    arrival = [*records[:5], *records[6:], records[5]]
    source = live([*chunks(arrival[:-1], 20), [arrival[-1], "not JSON"]])
    out = run(ScoreAndLearn("online", **FIELDS), source)
    assert by_id(out.predictions) == plain_loop(arrival)
    assert (out.counts["late"], len(out.rejected)) == (1, 1)


def test_one_record_from_the_future_does_not_spoil_the_order_of_the_rest():
    records = events(200, shops=["north"])
    future = records[0] | {"id": "future", "time": 10**9}
    bundles = [[future], *chunks(jittered(records, 15), 20)]
    source = beam.testing.test_stream.TestStream()
    for bundle in bundles:
        source.add_elements(bundle)
    out = run(ScoreAndLearn("online", **FIELDS, max_disorder=15), source, STREAMING)
    assert by_id(out.predictions) == plain_loop([*records, future])


def test_no_more_than_the_limit_is_held(monkeypatch):
    monkeypatch.setattr(unbounded, "MAX_HELD", 10)
    records = events(60, shops=["north"])
    source = watermarked([records[1:], records[:1]], lag=10_000)
    out = run(ScoreAndLearn("online", **FIELDS), source, STREAMING)
    assert [int(row.id) for row in out.predictions] == [*range(1, 50), 0, *range(50, 60)]


def test_a_repeated_bundle_does_not_train_twice(monkeypatch):
    monkeypatch.setattr(journal, "SMALLEST_LOG_BYTES", 3000)
    records = with_late_labels(events(300), delay=10.5)
    learn = ScoreAndLearn(**FIELDS, monitor={"period": 50})
    once = run(learn, live(chunks(records, 40)))
    twice = run(learn, live(chunks(records, 40)), ["--direct_runner_bundle_repeat=1"])
    # The collector has seen both attempts at each bundle.
    assert len(twice.predictions) == 600
    expected = plain_loop(records, StreamBoostClassifier)
    assert all(row.probabilities == expected[row.id] for row in twice.predictions)
    assert set(twice.snapshots) == set(once.snapshots) != set()


def test_a_worker_that_fails_mid_stream_loses_nothing_and_learns_nothing_twice(monkeypatch):
    save = journal.Journal.commit

    def commit_then_fail(self, *step, **options):
        save(self, *step, **options)
        FAILURES.append(len(FAILURES) % 5 == 3)
        if FAILURES[-1]:
            raise ConnectionError("the worker is gone")

    FAILURES.clear()
    monkeypatch.setattr(journal.Journal, "commit", commit_then_fail)
    records = faster(events(400, shops=["north"]))
    source = watermarked(chunks(jittered(records, 1), 40), lag=0)
    out = run(ScoreAndLearn("online", **FIELDS, max_disorder=1), source, STREAMING)
    assert sum(FAILURES) >= 2
    assert by_id(out.predictions) == plain_loop(records)
    assert [row.labels for row in out.models] == [400]


def test_the_watermark_expires_an_idle_key(monkeypatch):
    cleared, clear = [], journal.Journal.clear
    monkeypatch.setattr(journal.Journal, "clear", lambda self: cleared.append(clear(self)))
    north, south = events(20, shops=["north"]), events(1, shops=["south"])[0]
    ticks = [[south | {"id": f"s{time}", "time": time}] for time in (50, 100, 150)]
    back = [record | {"id": 100 + record["id"], "time": 160} for record in north]
    source = watermarked([north, *ticks, back], lag=0)
    out = run(ScoreAndLearn("online", **FIELDS, expire_after=60), source, STREAMING)
    served = by_id([row for row in out.predictions if row.key == "north"])
    assert served == plain_loop(north) | plain_loop(back)
    assert sorted(row.labels for row in out.models if row.key == "north") == [20, 20]
    assert len(cleared) == 3  # north in mid-stream, then both at the end
