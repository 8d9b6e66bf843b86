"""Which label an event is learned with, and when."""

import datetime as dt
import random

import pytest

from tests.live.streams import accounted, calls, coins, numbered, play, recording


def scored(count, **options):
    """Event `n` has the id `n`, and comes at `n` seconds."""
    live = recording(**options)
    for n in range(count):
        live.score({"n": n}, id=n, t=n)
    return live


def test_without_a_wait_events_are_learned_as_their_labels_come():
    live = scored(3)
    assert [live.label(2, "b"), live.label(0, "a")] == ["accepted", "accepted"]
    assert live.model.lessons == [(2, "b"), (0, "a")]
    assert (live.counts["learned"], live.counts["waiting"]) == (2, 1)


@pytest.mark.parametrize("default", [None, 0])
def test_each_event_is_learned_when_its_wait_ends_with_the_label_given_by_then(default):
    rng, live = random.Random(0), recording(label_wait=50, default_label=default)
    rows = numbered(coins(700, 0.4), lambda *_: rng.randrange(50) if rng.random() < 0.7 else None)
    labels = [default if row.label_time is None else row.label for row in rows]
    for call in calls(rows):
        play(live, [call])
        n_over = max(0, live.counts["scored"] - 50)
        assert len(live.model.learned) == sum(y is not None for y in labels[:n_over])
    assert live.model.lessons == [(n, y) for n, y in enumerate(labels[:650]) if y is not None]
    n_silent = sum(row.label_time is None for row in rows[:650])
    expected = (n_silent, 0) if default is None else (0, n_silent)
    assert (live.counts["expired"], live.counts["defaulted"]) == expected
    assert (live.counts["waiting"], accounted(live)) == (50, 700)


def test_advance_ends_the_waits_that_are_over_and_no_others():
    live = scored(5, label_wait=dt.timedelta(minutes=1), default_label="ok")
    live.advance(62)
    assert live.model.lessons == [(0, "ok"), (1, "ok"), (2, "ok")]
    live.advance(0)
    assert live.counts["waiting"] == 2
    live.advance(1e9)
    assert (live.counts["waiting"], live.counts["learned"]) == (0, 5)


def test_an_event_that_brings_its_label_waits_like_the_others():
    live = recording(label_wait=10, default_label="ok")
    live.score({"n": 0}, t=0, label="fraud")
    assert live.model.lessons == []
    live.advance(10)
    assert live.model.lessons == [(0, "fraud")]


def test_an_event_with_neither_id_nor_label_is_only_scored():
    live = recording(label_wait=10, default_label="ok")
    live.score({"n": 0}, t=0)
    live.advance(100)
    assert (live.model.lessons, live.counts["scored"], accounted(live)) == ([], 1, 0)


def test_a_correction_within_the_wait_replaces_the_label():
    live = scored(1, label_wait=10, default_label="ok")
    outcomes = [live.label(0, y) for y in ("fraud", "fraud", "ok", "refund")]
    assert outcomes == ["accepted", "repeated", "corrected", "corrected"]
    live.advance(10)
    assert live.model.lessons == [(0, "refund")]
    assert (live.counts["corrected"], live.counts["defaulted"]) == (2, 0)


def test_a_label_after_the_wait_corrects_the_default():
    live = scored(2, label_wait=10, default_label="ok")
    live.advance(20)
    assert [live.label(0, "fraud"), live.label(1, "ok")] == ["corrected", "repeated"]
    assert live.model.lessons == [(0, "ok"), (1, "ok"), (0, "fraud")]
    assert (live.counts["learned"], live.counts["corrected"]) == (2, 1)


def test_a_correction_of_a_learned_label_is_learned_once():
    live = scored(1)
    assert [live.label(0, y) for y in "aabb"] == ["accepted", "repeated", "corrected", "repeated"]
    assert live.model.lessons == [(0, "a"), (0, "b")]


def test_a_first_label_after_the_wait_is_counted_once():
    live = scored(1, label_wait=10)
    live.advance(20)
    assert (live.counts["expired"], live.label(0, "a")) == (1, "accepted")
    assert live.model.lessons == [(0, "a")]
    assert accounted(live) == 1


def test_what_is_counted_as_learned_reached_the_model_however_late_its_label():
    live = scored(30_000, label_wait=10)
    play(live, [("label", n, n % 2) for n in range(200)])
    assert live.counts["learned"] == len(live.model.learned)


@pytest.mark.parametrize("options", [{}, {"label_wait": 5, "default_label": "ok"}])
def test_a_label_that_comes_before_its_event_is_kept_for_it(options):
    live = recording(**options)
    assert [live.label(7, y) for y in "aab"] == ["unmatched", "repeated", "unmatched"]
    assert 7 not in live
    assert live.score({"n": 7}, id=7, t=0).probabilities == {}
    live.advance(5)
    assert live.model.lessons == [(7, "b")]


def test_labels_whose_events_never_come_are_given_up_and_counted():
    live = recording(max_waiting=40)
    play(live, [("label", n, n % 2) for n in range(500)])
    play(live, [("score", {"n": n}, n) for n in range(500)])
    assert [n for n, _ in live.model.lessons[-40:]] == list(range(460, 500))
    assert live.counts["unmatched"] == 500 - len(live.model.lessons) > 400


@pytest.mark.parametrize("spelling", [7, "7", 7.0])
def test_a_known_id_is_a_duplicate_in_any_spelling(spelling):
    live = scored(8)
    for outcome in ("accepted", "repeated"):  # while it waits, and once it is learned
        assert spelling in live
        with pytest.raises(ValueError, match=r"duplicate.*7"):
            live.score({"n": 0}, id=spelling, t=8)
        assert live.label(spelling, "a") == outcome
    assert (live.model.lessons, live.counts["scored"]) == ([(7, "a")], 8)


def test_max_wait_forgets_an_event_and_frees_its_id():
    live = scored(30, max_wait=10)
    assert (0 in live, 25 in live) == (False, True)
    assert (live.counts["expired"], live.counts["waiting"]) == (19, 11)
    assert live.label(1, "a", t=30) == "unmatched"
    live.score({"n": 100}, id=0, t=30)
    assert live.label(0, "b", t=31) == "accepted"
    assert live.model.lessons == [(100, "b")]


def test_a_forgotten_event_is_unmatched_for_a_label_without_a_time_too():
    live = scored(30, max_wait=10)
    assert 1 not in live
    assert live.label(1, "a") == "unmatched"


@pytest.mark.parametrize("max_waiting", [30, 10_000])
@pytest.mark.parametrize(
    "options", [{}, {"max_wait": 60}, {"label_wait": 60}, {"label_wait": 60, "default_label": 0}]
)
def test_the_counts_add_up_whatever_comes(options, max_waiting):
    rng, live = random.Random(1), recording(max_waiting=max_waiting, **options)
    for n in range(1500):
        live.score({"n": n}, id=n, t=n, label=rng.choice([None, None, None, 0, 1]))
        if rng.random() < 0.8:
            live.label(n - rng.randrange(-5, 100), rng.randrange(2), t=n)
        assert accounted(live) == live.counts["scored"] == n + 1
    assert live.counts["learned"] == len({n for n, _ in live.model.lessons}) > 300
    assert min(live.counts.values()) >= 0
