"""The contract with river, and the mini-batch methods."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import (
    checks,
    datasets,
    drift,
    evaluate,
    feature_extraction,
    metrics,
    preprocessing,
    tree,
)

from stream_boost import OnlineAdaBoostClassifier, WindowedAdaBoostClassifier
from tests.streams.data import MODELS, each_model, learned, messy, run, slope, small

VARIANTS = [
    WindowedAdaBoostClassifier(100, drift_detector=drift.ADWIN(), algorithm="real", seed=None),
    OnlineAdaBoostClassifier(tree.HoeffdingTreeClassifier(), n_models=2),
]


@pytest.mark.parametrize("model", [Model() for Model in MODELS] + VARIANTS, ids=str)
def test_rivers_checks_with_no_skips(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@each_model
def test_in_a_pipeline_with_late_labels(Model):
    pipeline = preprocessing.StandardScaler() | Model()
    score = evaluate.progressive_val_score(
        datasets.Phishing(), pipeline, metrics.Accuracy(), delay=50
    )
    assert score.get() > 0.82


@each_model
def test_behind_a_bag_of_words(Model):
    rng, pipeline, right = np.random.default_rng(0), feature_extraction.BagOfWords() | Model(), []
    for _ in range(2500):
        spam = bool(rng.random() < 0.4)
        words = [f"word{n}" for n in rng.zipf(1.3, 12)] + [rng.choice(["prize", "free"])] * spam
        right.append(pipeline.predict_one(" ".join(words)) == spam)
        pipeline.learn_one(" ".join(words), spam)
    assert np.mean(right[-500:]) > 0.95


@each_model
def test_a_bag_of_words_in_batches_equals_the_loop(Model):
    labels = (np.random.default_rng(0).random(400) < 0.5).tolist()
    texts = pd.Series(["good day" if label else "bad day" for label in labels])
    one, many = (feature_extraction.BagOfWords() | Model() for _ in range(2))
    run(one, zip(texts, labels, strict=True))
    many.learn_many(texts, pd.Series(labels))
    assert many[-1].to_bytes() == one[-1].to_bytes()
    assert one.predict_many(texts).tolist() == labels


def as_columns(events):
    columns = {name: [x[name] for x, _ in events] for name in events[0][0]}
    return {**columns, "mixed": [str(value) for value in columns["mixed"]]}


@each_model
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, None])
def test_frames_equal_the_loop_bit_for_bit(Model, frame):
    events = messy(2600)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(events))
    one, many = small(Model, class_weight="balanced"), small(Model, class_weight="balanced")
    expected = []
    for (x, y), w in zip(events, weights, strict=True):
        expected.append([*one.predict_proba_one(x).values(), 0, 0, 0][:3])
        one.learn_one(x, y, w)
    for part in (slice(0, 5), slice(5, 700), slice(700, None)):
        X = frame(as_columns(events[part])) if frame else [x for x, _ in events[part]]
        table = many.predict_learn_many(X, [y for _, y in events[part]], weights[part])
        assert table.tolist() == [row[: table.shape[1]] for row in expected[part]]
    assert many.to_bytes() == one.to_bytes()
    singly = [list(one.predict_proba_one(x).values()) for x, _ in events[700:]]
    assert many.predict_proba_array(X).tolist() == singly


@each_model
def test_answers_come_in_the_callers_kind_of_frame(Model):
    model, events = Model(), slope(200)
    X = pd.DataFrame([x for x, _ in events], index=range(500, 700))
    model.learn_many(X, pd.Series([y for _, y in events]))
    assert model.predict_proba_many(X).loc[500].to_dict() == model.predict_proba_one(events[0][0])
    labels = [model.predict_one(x) for x, _ in events]
    assert model.predict_many(pl.from_pandas(X)).to_list() == labels
    assert model.predict_proba_many(pl.from_pandas(X)).columns == [str(c) for c in model.classes]
    model.learn_many(X[:0], [])
    assert (model.n_events, len(model.predict_proba_many(X[:0]))) == (200, 0)


@each_model
def test_a_seed_fixes_the_results(Model):
    events = slope(600)
    assert run(Model(seed=3), events) == run(Model(seed=3), events) != run(Model(seed=4), events)


@each_model
def test_learning_need_not_follow_its_own_prediction(Model):
    events, scoring, silent = slope(500), Model(), Model()
    reused = {}
    for x, y in events:
        reused.update(x, a=-1000.0)
        scoring.predict_one(reused)
        reused.update(x)
        scoring.learn_one(reused, y)
        silent.learn_one(x, y)
    assert learned(scoring) == learned(silent)
