"""What every stream model must learn, and how it explains itself."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, recall_score

from stream_boost import OnlineAdaBoostClassifier, StreamBoostClassifier, WindowedAdaBoostClassifier
from tests.streams.data import each_model, hits, messy, run, slope, small


@each_model
def test_it_predicts_from_the_first_event(Model):
    model = Model()
    assert (model.predict_proba_one({"a": 1}), model.predict_one({"a": 1})) == ({}, None)
    model.learn_one({"a": 1}, "A")
    assert model.predict_proba_one({"a": 2}) == {"A": 1.0}


@each_model
def test_a_window_of_one_class(Model):
    model = small(Model)
    run(model, [(x, "AB"[y]) for x, y in slope(400)] + [(x, "A") for x, _ in slope(400, seed=1)])
    answer = model.predict_proba_one({"a": 0.9, "b": 0.9, "c": 0.5})
    assert set(answer) == {"A", "B"}
    assert answer["A"] > 0.97


@each_model
def test_probabilities_settle_on_the_truth(Model):
    rng = np.random.default_rng(0)
    xs = rng.integers(0, 2, 5000)
    events = [({"x": x}, bool(rng.random() < 0.2 + 0.6 * x)) for x in xs.tolist()]
    said = np.array([answer[True] for answer in run(Model(), events)[-1000:]])
    assert [said[xs[-1000:] == x].mean() for x in (0, 1)] == pytest.approx([0.2, 0.8], abs=0.05)


@each_model
def test_it_recovers_from_flipped_labels_within_500_events(Model):
    right = hits(Model(), [(x, y != (n >= 5000)) for n, (x, y) in enumerate(slope(5700))])
    assert right[5500:].mean() > 0.95 * right[4000:5000].mean()


@each_model
def test_balanced_class_weights_find_the_rare_class(Model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(15_000, 3)))
    y = rng.random(15_000) < 1 / (1 + np.exp(5 - 1.5 * X[0].to_numpy()))

    def recall(model):
        said = model.predict_learn_many(X, y)[5000:, model.classes.index(True)] > 0.5
        return recall_score(y[5000:], said)

    assert recall(Model(class_weight="balanced")) > 0.55 > 0.2 > recall(Model())


@pytest.mark.parametrize("seed", range(3))
def test_the_blend_does_not_chase_each_heavy_event(seed):
    rng, model = np.random.default_rng(seed), StreamBoostClassifier(class_weight="balanced")
    X = pd.DataFrame(rng.normal(size=(15_000, 3)))
    y = rng.random(15_000) < 1 / (1 + np.exp(5 - 1.5 * X[0].to_numpy()))
    said, y = model.predict_learn_many(X, y)[5000:, model.classes.index(True)] > 0.5, y[5000:]
    assert min(said[y].mean(), 1 - said[~y].mean()) > 0.65  # the best rule gets 0.76 of each


@each_model
@pytest.mark.parametrize("class_weight", ["balanced", {True: 100}])
@pytest.mark.parametrize("seed", range(4))
def test_heavy_class_weights_never_turn_the_model_around(Model, class_weight, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(8000, 2)))
    y = (X[0].to_numpy() > 2.3) != (rng.random(8000) < 0.002 * (seed % 2))
    model = Model(class_weight=class_weight)
    said = model.predict_learn_many(X, y)[:, model.classes.index(True)] > 0.5
    assert (said == y)[2000:].reshape(6, -1).mean(axis=1).min() > 0.8
    assert said[2000:][X[0][2000:] > 2.4].mean() > 0.85


@each_model
@pytest.mark.parametrize("weight", [50, 1e4, 1e12])
def test_one_heavy_wrong_label_does_no_lasting_harm(Model, weight):
    model, values = Model(), np.random.default_rng(0).normal(size=5000).tolist()
    events = [({"a": a}, a > 0) for a in values]
    run(model, events[:1000])
    model.learn_one({"a": 2.0}, False, w=weight)
    right = hits(model, events[1000:])
    assert right[-1000:].mean() > 0.95
    assert weight > 50 or right[:1000].mean() > 0.9


@each_model
def test_labels_that_take_turns_do_not_hide_a_plain_feature(Model):
    model = Model()
    for turn in range(150):
        run(model, [({"a": 1}, "p"), ({"a": -2}, "q")])
        assert turn < 25 or model.predict_many([{"a": 1}, {"a": -2}]) == ["p", "q"]


def test_the_default_ranks_rare_events():
    ratios = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100_000, 10))
        truth = 1 / (1 + np.exp(12 - 2.2 * (X[:, 0] + 0.7 * X[:, 1] * X[:, 2] + abs(X[:, 3]))))
        y, model = rng.random(100_000) < truth, StreamBoostClassifier()
        said = model.predict_learn_many(pd.DataFrame(X), y)[:, model.classes.index(True)]
        ratios.append([average_precision_score(y[50_000:], p[50_000:]) for p in (said, truth)])
    ours, best = np.mean(ratios, axis=0)
    assert ours >= 0.65 * best


def test_the_default_is_calibrated_under_label_noise():
    rng, events = np.random.default_rng(0), slope(20_000)
    y = np.array([y for _, y in events]) != (rng.random(20_000) < 0.1)
    model = StreamBoostClassifier()
    said = model.predict_learn_many([x for x, _ in events], y)[:, model.classes.index(True)]
    gaps = [abs(said[rows].mean() - y[rows].mean()) for rows in np.array_split(said.argsort(), 10)]
    assert np.mean(gaps) < 0.02


@each_model
def test_a_column_of_several_hundred_categories_is_learned(Model):
    rng = np.random.default_rng(0)
    truth, shops = (rng.random(300) < 0.5).tolist(), rng.integers(0, 300, 4000).tolist()
    events = [({"shop": f"shop-{shop}", "noise": rng.random()}, truth[shop]) for shop in shops]
    assert hits(Model(), events)[3000:].mean() > 0.85


@each_model
@pytest.mark.parametrize("infinity", [math.inf, -math.inf])
def test_a_column_that_is_infinite_or_missing_is_learned(Model, infinity):
    events = [({"ratio": infinity if y else None, "c": x["c"]}, y) for x, y in slope(1500)]
    assert hits(Model(), events)[1000:].mean() > 0.95


@pytest.mark.parametrize(
    "model",
    [
        StreamBoostClassifier(),
        WindowedAdaBoostClassifier(),
        WindowedAdaBoostClassifier(refresh_rates=None, algorithm="discrete"),
        OnlineAdaBoostClassifier(),
        OnlineAdaBoostClassifier(adaptive=False),
    ],
    ids=str,
)
def test_contributions_add_up_to_the_log_odds(model):
    events = messy(2500)
    for row, (x, y) in enumerate(events):
        if row % 50 == 49:
            answer, why = model.predict_proba_one(x), model.explain_one(x)
            assert why.label == model.predict_one(x)
            assert why.score == pytest.approx(math.log(answer[why.label] / answer[why.rival]))
            assert why.baseline + sum(why.contributions.values()) == pytest.approx(
                why.score, abs=1e-4
            )
        model.learn_one(x, y)
    frozen = model.freeze()
    for x, _ in messy(20, seed=1):
        answer, why = frozen.predict_proba_one(x), frozen.explain_one(x)
        total = why.baseline + sum(why.contributions.values())
        assert total == pytest.approx(math.log(answer[why.label] / answer[why.rival]), abs=1e-4)


@each_model
def test_importances_and_contributions_follow_the_label(Model):
    model = Model()
    for seed, name in enumerate("ab"):
        run(model, [(x, x[name] > 0.5) for x, _ in slope(3000, seed)])
        x = {"a": 0.9, "b": 0.9, "c": 0.9}
        assert next(iter(model.feature_importances)) == name
        assert sum(model.feature_importances.values()) == pytest.approx(1)
        assert next(iter(model.explain_one(x).contributions)) == name
        assert model.explain_one(x, label=False).contributions[name] < 0
        assert model.debug_one(x).splitlines()[5].split()[:2] == [name, "0.9"]


@each_model
def test_an_alert_can_be_explained_though_it_is_not_the_likeliest_label(Model):
    model, x = Model(), {"a": 0.2, "b": 0.3, "c": 0.5}
    run(model, slope(500))
    assert "Log-odds of False against True" in model.debug_one(x)
    assert "Log-odds of True against False" in model.debug_one(x, label=True)


def test_the_report_is_plain_data_about_the_fits():
    events, model = slope(4000), StreamBoostClassifier()
    run(model, events)
    wrong = model.report()["windows"][-1]["fit"]["at_event"] - 10  # so that the last fit has it
    events[wrong], model = ({"a": 0.95, "b": 0.95, "c": 0.5}, False), StreamBoostClassifier()
    run(model, events)
    report = json.loads(json.dumps(model.report(), allow_nan=False))
    parts = [*report["windows"], report["online"], report["linear"]]
    others = report["shares"]["neighbours"] + report["shares"]["runs"]
    assert sum(part["share"] for part in parts) + others == pytest.approx(1)
    assert sum(report["shares"].values()) == pytest.approx(1)
    for window in report["windows"]:
        fit = window["fit"]
        assert sum(fit["margins"]) == fit["rows"] <= window["size"]
        assert fit["training_error"] <= fit["bound"]
    assert wrong in [suspect["event"] for suspect in report["windows"][-1]["fit"]["suspects"]]


@pytest.mark.parametrize(
    ("Model", "bad"),
    [
        (StreamBoostClassifier, {"window_sizes": (100,)}),
        (StreamBoostClassifier, {"window_sizes": (0, 1, 2)}),
        (StreamBoostClassifier, {"class_weight": {"a": -1}}),
        (StreamBoostClassifier, {"nominal_attributes": "city"}),
        (StreamBoostClassifier, {"seed": "one"}),
        (OnlineAdaBoostClassifier, {"n_models": 0}),
        (OnlineAdaBoostClassifier, {"model": "tree"}),
        (WindowedAdaBoostClassifier, {"window_size": 1.5}),
        (WindowedAdaBoostClassifier, {"max_age": -1}),
        (WindowedAdaBoostClassifier, {"refresh_rates": [-1]}),
        (WindowedAdaBoostClassifier, {"half_life": 0}),
        (WindowedAdaBoostClassifier, {"drift_detector": "adwin"}),
    ],
)
def test_a_bad_parameter_is_named(Model, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Model(**bad)
