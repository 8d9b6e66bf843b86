import json
import uuid

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_boost.serving.join import DuplicateError, LabelJoin, identifier


def waiting(join):
    return [id for id, _, _ in join.to_state()["events"]]


def test_labels_find_their_events_in_any_order_and_only_once():
    join = LabelJoin()
    for id in (1, 2, 3, 4):
        join.add(id, f"event {id}", None)
    assert [join.add(id, None, "y")[0] for id in (3, 1, 2)] == ["event 3", "event 1", "event 2"]
    with pytest.raises(DuplicateError, match="'1' already has a label"):
        join.add(1, None, "y")
    with pytest.raises(DuplicateError, match="'4' already has an event"):
        join.add(4, "again", None)
    assert waiting(join) == ["4"]


def test_a_false_label_that_came_first_is_handed_to_its_event():
    join = LabelJoin()
    assert join.add("a", None, False) == (None, False)
    assert join.add("a", {}, None) == ({}, False)
    assert waiting(join) == []


def test_a_waiting_event_that_comes_again_only_delivers_its_label():
    join = LabelJoin()
    join.add("a", "first", None)
    assert join.add("a", "second", "y") == ("first", "y")
    with pytest.raises(DuplicateError):
        join.add("a", "second", "y")


def test_the_oldest_go_when_too_many_wait():
    join = LabelJoin(max_waiting=10)
    for n in range(100):
        join.add(f"e{n}", n, None)
        join.add(f"l{n}", None, n)
        join.add(f"f{n}", n, n)
    state = join.to_state()
    assert [len(state[part]) for part in ("events", "labels", "finished_ids")] == [10, 10, 10]
    assert (join.expired_events, join.expired_labels) == (90, 90)
    assert waiting(join)[0] == "e90"


def test_nothing_waits_longer_than_max_wait():
    join = LabelJoin(max_wait=10)
    join.add("untimed", "u", None)
    join.add("a", "a", None, time=100)
    join.add("b", "b", None, time=101)
    assert join.add("a", None, 1, time=111) == (None, 1)
    assert join.add("b", None, 1, time=111) == ("b", 1)
    assert (join.expired_events, waiting(join)) == (2, [])
    assert join.add("b", "reused", None, time=122) == ("reused", None)
    assert join.expired_labels == 1


def test_spellings_of_an_id_agree():
    assert {identifier(id) for id in (7, 7.0, "7", np.int64(7))} == {"7"}
    assert identifier(2**63 + 1) != identifier(2**63)
    assert identifier(uuid.UUID(int=1)) == str(uuid.UUID(int=1))


@pytest.mark.parametrize("id", [None, "", float("nan"), [1], {}])
def test_a_bad_id_is_refused(id):
    with pytest.raises(ValueError, match="id must be"):
        LabelJoin().add(id, "x", None)


@pytest.mark.parametrize("limit", [{"max_waiting": 0}, {"max_wait": -1}, {"max_wait": np.nan}])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(ValueError, match=next(iter(limit))):
        LabelJoin(**limit)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["event", "label"]), st.integers(0, 5))))
def test_it_pairs_first_arrivals_and_survives_json_at_every_step(arrivals):
    join, first = LabelJoin(), {}
    for position, (kind, id) in enumerate(arrivals):
        given = (position, None) if kind == "event" else (None, position)
        if (kind, id) in first:
            with pytest.raises(DuplicateError):
                join.add(id, *given)
        else:
            first[kind, id] = position
            assert join.add(id, *given) == (first.get(("event", id)), first.get(("label", id)))
        state, join = json.dumps(join.to_state()), LabelJoin()
        join.load_state(json.loads(state))
