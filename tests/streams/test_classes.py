"""Classes that come and go."""

import numpy as np
import pandas as pd
import pytest

from stream_boost import StreamBoostClassifier, loads
from stream_boost.core.tuning import ROOMY_CLASSES
from stream_boost.encoding.labels import MAX_CLASSES
from tests.streams.data import each_model, hits, run, small


def churning(n_classes, life=60):
    """Five classes are alive at a time, and each has its own range of `a`."""
    places = np.random.default_rng(0).integers(0, 5, n_classes * life).tolist()
    labels = [row // life + place for row, place in enumerate(places)]
    return [({"a": label % 5}, label) for label in labels]


def n_active(model):
    """Only these cost any time."""
    return len(model._engine.scorer.classes.active)


@each_model
def test_new_classes_can_replace_old_ones_for_ever(Model):
    model, events, most = small(Model), churning(MAX_CLASSES + 100), 0
    for start in range(0, len(events), 3000):
        right = hits(model, events[start : start + 3000])
        most = max(most, n_active(model))
    assert right.mean() > 0.5
    assert most < 2 * ROOMY_CLASSES
    assert 0 not in model.classes
    assert sum(model.predict_proba_one({"a": 1}).values()) == pytest.approx(1)


@each_model
def test_batches_retire_classes_as_the_loop_does_and_keep_a_column_for_each(Model):
    events, one, many = churning(100), small(Model), small(Model)
    answers = run(one, events)
    table = many.predict_learn_many(pd.DataFrame([x for x, _ in events]), [y for _, y in events])
    assert n_active(many) < len(many.classes) == len({y for _, y in events})
    assert table.tolist() == [[answer.get(y, 0) for y in many.classes] for answer in answers]
    assert many.to_bytes() == one.to_bytes()


def test_a_batch_with_more_labels_than_the_limit_still_has_a_column_for_each():
    X, y = map(list, zip(*churning(MAX_CLASSES + 50, life=30), strict=True))
    model = small(StreamBoostClassifier)
    table = model.predict_learn_many(X, y)
    assert model.classes == list(dict.fromkeys(y))
    assert table[1:].sum(axis=1) == pytest.approx(1)


def test_saving_between_retirements_changes_nothing():
    steady, events = StreamBoostClassifier(), churning(90)
    reloaded = loads(steady.to_bytes())
    for start in range(0, len(events), 47):
        assert run(reloaded, events[start : start + 47]) == run(steady, events[start : start + 47])
        reloaded = loads(reloaded.to_bytes())
    assert n_active(steady) < len(steady.classes)


def test_a_rare_class_outlasts_the_churn():
    model, events = small(StreamBoostClassifier), churning(150)
    for row in range(0, 5000, 500):
        events[row] = ({"a": 9}, "rare")
    run(model, events)
    assert model.predict_proba_one({"a": 9})["rare"] > 0 == model.predict_proba_one({"a": 9})[1]


def test_many_classes_that_take_long_turns_end_up_all_kept():
    model = small(StreamBoostClassifier)
    y = [label for label in range(70) for _ in range(60)]
    model.learn_many([{"a": label} for label in y], y)
    assert n_active(model) < 70
    model.learn_many([{"a": label} for label in y * 2], y * 2)
    assert n_active(model) == 70


def test_a_batch_that_reaches_the_limit_only_late_changes_nothing():
    model = small(StreamBoostClassifier, window_sizes=(16, None, None), n_models=1)
    run(model, churning(3))
    before, y = model.to_bytes(), [0] * 3000 + list(range(MAX_CLASSES + 1))
    with pytest.raises(ValueError, match="looks continuous"):
        model.learn_many([{"a": 1}] * len(y), y)
    assert model.to_bytes() == before
