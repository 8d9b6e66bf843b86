import json
import uuid

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_boost.serving.join import DuplicateError, LabelJoin, identifier


def test_labels_find_their_events_in_any_order_and_only_once():
    join = LabelJoin()
    for id in (1, 2, 3, 4):
        join.add_event(id, f"event {id}")
    assert [join.add_label(id, "y") for id in (3, 1, 2)] == ["event 3", "event 1", "event 2"]
    with pytest.raises(DuplicateError, match="'1' already has a label"):
        join.add_label(1, "y")
    with pytest.raises(DuplicateError, match="'4' already has an event"):
        join.add_event(4, "again")
    assert len(join) == 1


def test_a_false_label_that_came_first_is_handed_to_its_event():
    join = LabelJoin()
    assert join.add_label("a", False) is None
    assert join.add_event("a", {}) is False
    assert len(join) == 0


def test_the_oldest_go_when_too_many_wait():
    join = LabelJoin(max_waiting=10)
    for n in range(100):
        join.add_event(f"e{n}", n)
        join.add_label(f"l{n}", n)
        join.finish(f"f{n}")
    state = join.to_state()
    assert [len(state[part]) for part in ("events", "labels", "finished_ids")] == [10, 10, 10]
    assert (join.expired_events, join.expired_labels) == (90, 90)
    assert (join.event_for("e89"), join.event_for("e90")) == (None, 90)


def test_nothing_waits_longer_than_max_wait():
    join = LabelJoin(max_wait=10)
    join.add_event("untimed", "u")
    join.add_event("a", "a", time=100)
    join.add_event("b", "b", time=101)
    assert join.add_label("a", 1, time=111) is None
    assert join.add_label("b", 1, time=111) == "b"
    assert (join.expired_events, len(join)) == (2, 0)
    assert join.add_event("b", "reused", time=122) is None
    assert join.expired_labels == 1


def test_spellings_of_an_id_agree():
    assert {identifier(id) for id in (7, 7.0, "7", np.int64(7))} == {"7"}
    assert identifier(2**63 + 1) != identifier(2**63)
    assert identifier(uuid.UUID(int=1)) == str(uuid.UUID(int=1))


@pytest.mark.parametrize("id", [None, "", float("nan"), [1], {}])
def test_a_bad_id_is_refused(id):
    with pytest.raises(ValueError, match="id must be"):
        LabelJoin().add_event(id, "x")


@pytest.mark.parametrize("limit", [{"max_waiting": 0}, {"max_wait": -1}, {"max_wait": np.nan}])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(ValueError, match=next(iter(limit))):
        LabelJoin(**limit)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["event", "label"]), st.integers(0, 5))))
def test_it_pairs_first_arrivals_and_survives_json_at_every_step(arrivals):
    join, first = LabelJoin(), {}
    for position, (kind, id) in enumerate(arrivals):
        add = getattr(join, f"add_{kind}")
        if (kind, id) in first:
            with pytest.raises(DuplicateError):
                add(id, position)
        else:
            first[kind, id] = position
            assert add(id, position) == first.get(("label" if kind == "event" else "event", id))
        state, join = json.dumps(join.to_state()), LabelJoin()
        join.load_state(json.loads(state))
