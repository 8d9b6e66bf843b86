"""Sample weights and class weights."""

import warnings

import numpy as np
import pandas as pd
import pytest
from river import drift, naive_bayes

from stream_boost import (
    OnlineAdaBoostClassifier,
    StreamBoostClassifier,
    WindowedAdaBoostClassifier,
    loads,
)
from tests.streams.data import MODELS, each_model, run, slope


@each_model
@pytest.mark.parametrize("reloaded", [False, True])
def test_weights_of_zero_straight_after_a_batch_or_a_load_have_no_effect(Model, reloaded):
    events, model, plain = slope(800), Model(), Model()
    for each in (model, plain):
        each.learn_many(*zip(*events[:500], strict=True))
    model = loads(model.to_bytes()) if reloaded else model
    for x, y in events[:3]:
        model.learn_one(x, y, w=0)
    assert run(model, events[500:]) == run(plain, events[500:])


@pytest.mark.parametrize(
    "make",
    [
        *MODELS,
        lambda: WindowedAdaBoostClassifier(drift_detector=drift.ADWIN()),
        lambda: OnlineAdaBoostClassifier(naive_bayes.GaussianNB(), 2),
    ],
)
def test_a_weight_of_zero_does_not_fill_in_a_sparse_batch(make):
    rng = np.random.default_rng(0)
    cells = rng.integers(1, 4, (300, 3)) * (rng.random((300, 3)) < 0.5)
    X = pd.DataFrame(cells, columns=list("abc")).astype(pd.SparseDtype(int, 0))
    events = [{name: n for name, n in zip("abc", row, strict=True) if n} for row in cells.tolist()]
    y, model, plain = (cells[:, 0] > 0).tolist(), make(), make()
    model.learn_many(X, y, [0, *[1] * 299])
    run(plain, zip(events[1:], y[1:], strict=True))
    assert model.predict_proba_many(events[:20]) == plain.predict_proba_many(events[:20])


@each_model
def test_the_effect_of_one_weighted_event_fades(Model):
    """While weights differ, the blend follows the balance of the classes by itself."""
    X, y = map(list, zip(*slope(30_000), strict=True))
    model = Model()
    model.learn_many(X[:3000], y[:3000], [1] * 1000 + [2] + [1] * 1999)
    assert np.abs(model._engine.committee.blend.scorer.prompt.offsets).max() > 1e-4
    model.learn_many(X[3000:], y[3000:])
    assert not model._engine.committee.blend.scorer.prompt.offsets.any()


@pytest.mark.parametrize("key", ["Fraud", "1"])
def test_a_class_weight_for_no_label_is_said_once(key):
    model = StreamBoostClassifier(class_weight={key: 50})
    with pytest.warns(UserWarning, match=f"class_weight has '{key}'") as said:
        run(model, [(x, "fraud" if y else 1) for x, y in slope(400)])
    assert len(said) == 1


def test_a_class_weight_for_a_label_that_is_only_slow_to_come_is_not_doubted():
    model = StreamBoostClassifier(class_weight={"fraud": 50})
    with warnings.catch_warnings(action="error"):
        run(model, [({"a": n}, "fraud" if n == 350 else "ok") for n in range(400)])
    assert model.classes == ["ok", "fraud"]
