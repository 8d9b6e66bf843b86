import copy
import datetime as dt
from decimal import Decimal

import numpy as np
import pytest
from river import datasets, linear_model

from stream_boost import storage
from stream_boost.encoding.values import interpret
from stream_boost.estimators.blended import StreamBoostClassifier
from stream_boost.serving.join import DuplicateError
from stream_boost.serving.step import ScoreThenLearn, plain

EVENTS = list(datasets.Phishing().take(60))


def test_late_labels_give_the_delayed_loop_across_a_save():
    loop, step = (
        linear_model.LogisticRegression(),
        ScoreThenLearn(linear_model.LogisticRegression()),
    )
    for n, (x, _) in enumerate(EVENTS):
        assert step.event(x, id=n) == loop.predict_proba_one(x)
        if n >= 5:
            assert step.label(n - 5, EVENTS[n - 5][1])
            loop.learn_one(*EVENTS[n - 5])
        if n == 30:
            saved = storage.dumps("step", step.to_state())
            step = ScoreThenLearn(copy.deepcopy(step.model))
            step.load_state(storage.loads(saved)[1])
    assert (step.scored, step.learned, len(step.join)) == (60, 55, 5)


def test_early_and_immediate_labels_are_learned_after_scoring():
    loop, step = (
        linear_model.LogisticRegression(),
        ScoreThenLearn(linear_model.LogisticRegression()),
    )
    for n, (x, y) in enumerate(EVENTS):
        if n % 2:
            assert not step.label(n, y)
        assert step.event(x, None if n % 2 else y, id=n) == loop.predict_proba_one(x)
        loop.learn_one(x, y)


def test_nothing_is_learned_twice():
    step = ScoreThenLearn(linear_model.LogisticRegression())
    x, y = EVENTS[0]
    step.event(x, id="a")
    assert step.event(x, y, id="a") is None
    step.event(x, y, id="b")
    for id in "ab":
        with pytest.raises(DuplicateError):
            step.event(x, y, id=id)
        with pytest.raises(DuplicateError):
            step.event(x, id=id)
        with pytest.raises(DuplicateError):
            step.label(id, y)
    assert (step.scored, step.learned) == (2, 2)


def test_an_event_still_waits_after_a_label_that_the_model_refused():
    step = ScoreThenLearn(linear_model.LogisticRegression())
    step.event({"a": 1.0}, id=1)
    with pytest.raises((ValueError, TypeError)):
        step.label(1, "yes")
    assert step.label(1, True)


def test_a_bad_early_label_does_not_cost_the_event():
    step = ScoreThenLearn(linear_model.LogisticRegression())
    step.label(1, "yes")
    assert step.event({"a": 1.0}, id=1) == {False: 0.5, True: 0.5}
    assert (step.join.expired_labels, step.learned) == (1, 0)
    assert step.label(1, True)


def test_a_waiting_event_is_safe_from_its_caller():
    step, x = ScoreThenLearn(linear_model.LogisticRegression()), {"a": 1.0}
    step.event(x, id=1)
    x.clear()
    step.label(1, True)
    assert step.model.weights["a"] > 0


@pytest.mark.parametrize("nominal", [False, True])
@pytest.mark.parametrize(
    "value",
    [
        dt.datetime(2024, 5, 1, 12),
        Decimal("1.5"),
        np.int64(2**60 + 1),
        np.True_,
        np.str_("007"),
        np.float32(0.1),
        np.datetime64("2024-05-01"),
    ],
)
def test_a_stored_value_means_what_it_did(value, nominal):
    stored = storage.loads(storage.dumps("x", {"a": plain("a", value)}))[1]["a"]
    assert interpret("a", stored, nominal) == interpret("a", value, nominal)


def test_our_model_is_served_as_in_the_delayed_loop_across_a_save():
    loop, step = StreamBoostClassifier(), ScoreThenLearn(StreamBoostClassifier())
    for n, (x, _) in enumerate(EVENTS):
        assert step.event(x, id=n) == loop.predict_proba_one(x)
        if n >= 5:
            step.label(n - 5, EVENTS[n - 5][1])
            loop.learn_one(*EVENTS[n - 5])
        step.load_state(storage.loads(storage.dumps("step", step.to_state()))[1])


@pytest.mark.parametrize("max_wait", [None, 10])
def test_many_labelled_events_leave_the_join_as_one_at_a_time_would(max_wait):
    steps = [
        ScoreThenLearn(StreamBoostClassifier(), max_waiting=20, max_wait=max_wait) for _ in "ab"
    ]
    events, labels = zip(*EVENTS, strict=True)
    ids, times = [str(n) if n % 3 else None for n in range(60)], list(map(float, range(60)))
    table = steps[0].labelled_events(list(events), labels, ids, times)
    last = [steps[1].event(*each) for each in zip(events, labels, ids, times, strict=True)][-1]
    assert table[-1].tolist() == list(last.values())
    many, single = (step.to_state() for step in steps)
    assert many["join"]["finished_ids"] == single["join"]["finished_ids"]
    assert many["learned"] == single["learned"] == 60
