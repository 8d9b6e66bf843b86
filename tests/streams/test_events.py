"""Events as they come."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from river import preprocessing

from stream_boost import loads
from stream_boost.encoding.labels import MAX_CLASSES
from stream_boost.encoding.vocabulary import MAX_FEATURES
from tests.streams.data import each_model, hits, learned, messy, run, slope, small

pytestmark = each_model


def changed(events, change):
    return [(change(x), y) for x, y in events]


def test_being_missing_is_learned(Model):
    events = [({"b": x["b"]} if x["c"] > 0.5 else x, x["c"] > 0.5) for x, _ in slope(1500)]
    assert hits(Model(), events)[-500:].mean() > 0.98


@pytest.mark.parametrize(
    "nothing", [None, float("nan"), "", pd.NA, pd.NaT, np.datetime64("NaT", "s")]
)
def test_a_feature_that_is_always_missing_changes_nothing(Model, nothing):
    events = slope(400)
    assert run(Model(), changed(events, lambda x: {"_": nothing, **x})) == run(Model(), events)


def test_unknown_categories_and_empty_events_get_a_distribution(Model):
    model = Model()
    run(model, [({"colour": colour}, colour == "red") for colour in ["red", "blue"] * 200])
    assert model.predict_one({"colour": "red"}) is True
    for x in ({"colour": "green"}, {}, {"colour": 3}):
        assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)


def test_the_names_of_categories_and_the_order_of_keys_do_not_matter(Model):
    events = messy(1500)
    renamed = changed(events, lambda x: dict(reversed({**x, "colour": x["colour"][::-1]}.items())))
    assert run(Model(), renamed) == run(Model(), events)


@pytest.mark.parametrize("spell", [str, lambda v: Decimal(str(v)), np.float64])
def test_numbers_mean_the_same_however_they_come(Model, spell):
    events = slope(400)
    spelled = changed(events, lambda x: {name: spell(value) for name, value in x.items()})
    assert run(Model(), spelled) == run(Model(), events)


def test_neighbouring_timestamps_stay_distinct(Model):
    start, rng = dt.datetime(2026, 5, 1), np.random.default_rng(0)
    events = [
        ({"at": start + dt.timedelta(milliseconds=n)}, n % 2)
        for n in rng.integers(0, 2, 600).tolist()
    ]
    assert hits(Model(), events)[-200:].all()


def test_a_numpy_time_after_numbers_is_still_seconds(Model):
    model = Model()
    run(model, [({"a": 0.5, "at": 1e9 + 1e9 * (n % 2)}, n % 2) for n in range(300)])
    as_time = {"a": 0.5, "at": np.datetime64(10**18, "ns")}
    assert model.predict_proba_one(as_time) == model.predict_proba_one({"a": 0.5, "at": 1e9})


def test_numbers_and_strings_in_one_feature_are_both_kept(Model):
    values = np.random.default_rng(0).integers(0, 4, 1500).tolist()
    events = [({"v": [1, 9, "low", "high"][value]}, value % 2) for value in values]
    assert hits(Model(), events)[-300:].mean() > 0.99


def test_extreme_numbers_are_ordered_and_harmless(Model):
    extremes = [-np.inf, -1e308, 5e-324, 1e308, np.inf, 10**400]
    picks = np.random.default_rng(0).integers(0, 6, 1500).tolist()
    events = [({"v": extremes[pick], "w": 1.0}, pick > 2) for pick in picks]
    assert hits(Model(), events)[-300:].mean() > 0.99


def test_nominal_numbers_are_categories(Model):
    codes = np.random.default_rng(0).integers(0, 9, 500).tolist()
    declared = run(Model(nominal_attributes=["zip"]), [({"zip": c}, c % 2) for c in codes])
    assert declared == run(Model(), [({"zip": f"z{c}"}, c % 2) for c in codes])


def test_a_unique_id_costs_under_a_point(Model):
    events = slope(6000)
    with_ids = [({**x, "id": f"id-{n}"}, y) for n, (x, y) in enumerate(events)]
    assert hits(Model(), with_ids).mean() > hits(Model(), events).mean() - 0.01


@pytest.mark.parametrize("novelty", [lambda n: {"id": f"id-{n}"}, lambda n: {f"name-{n}": 1.0}])
def test_memory_levels_off_under_endless_novelty(Model, novelty):
    model, sizes = small(Model), []
    events = [({**x, **novelty(n)}, y) for n, (x, y) in enumerate(slope(20 * 1024))]
    for start in range(0, len(events), 1024):
        accuracy = hits(model, events[start : start + 1024]).mean()
        sizes.append(len(model.to_bytes()))
    assert max(sizes[14:]) < 1.3 * max(sizes[:14])
    assert sum(model.report()["dropped"].values()) > 12_000
    assert accuracy > 0.88
    assert set(list(model.feature_importances)[:2]) == {"a", "b"}


def test_a_reused_code_inherits_no_meaning(Model):
    """Two strangers take the codes of two users who are gone, and must get the same answer."""
    model, rng = small(Model), np.random.default_rng(0)
    for n in range(3000):
        run(model, [({"user": f"user-{n}"}, bool(rng.random() < 0.5))] * 3)
    assert model.report()["dropped"]["categories"] > 1000
    for n in range(40):
        pair = [{"user": f"first-{n}"}, {"user": f"second-{n}"}]
        for stranger in pair:  # this gives each a code, and teaches next to nothing
            model.learn_one(stranger, True, w=1e-9)
        first, second = model.predict_proba_many(pair)
        assert first == pytest.approx(second, abs=1e-4)


def test_classes_come_and_stay(Model):
    model = small(Model)
    run(model, [({"a": n % 2}, "AB"[n % 2]) for n in range(300)])
    model.learn_one({"a": 0}, "C")
    assert list(model.predict_proba_one({"a": 0})) == ["A", "B", "C"]
    run(model, [({"a": n % 2}, "CB"[n % 2]) for n in range(600)])
    assert (model.classes, model.predict_one({"a": 0})) == (["A", "B", "C"], "C")


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: preprocessing.MinMaxScaler() | m])
def test_weights_count(Model, wrap):
    model = wrap(Model())
    for is_heavy in np.random.default_rng(0).random(2000) < 0.5:  # turns could be foreseen
        model.learn_one({"a": 1.0}, "B" if is_heavy else "A", w=99 if is_heavy else 1)
    assert model.predict_proba_one({"a": 1.0})["B"] == pytest.approx(0.99, abs=0.008)


def test_weight_zero_changes_nothing_and_predicting_teaches_nothing(Model):
    model = Model()
    run(model, messy(300))
    before = model.to_bytes()
    model.learn_one({"new": "thing"}, "new class", w=0)
    assert model.to_bytes() == before
    for n in range(1000):
        model.predict_proba_one({f"feature-{n}": n, "colour": f"colour-{n}"})
    assert learned(model) == learned(loads(before))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"w": -1}, "weight"),
        ({"w": float("nan")}, "weight"),
        ({"w": "heavy"}, "weight"),
        ({"y": None}, "label is missing"),
        ({"y": float("nan")}, "label is missing"),
        ({"y": pd.NA}, "label is missing"),
        ({"y": [1]}, "hashable"),
        ({"y": "1"}, "two types"),
        ({"x": {"new": "thing", "tags": [1, 2]}}, "'tags'"),
        ({"x": {"a": 0.1, "b": 0.2, "c": {"d": 1}}}, "'c'"),
        ({"x": {"a": 0.1, "b": 0.2, "c": 1j}}, "'c'"),
        ({"x": [0.1, 0.2]}, "dict"),
        ({"x": dict.fromkeys(range(MAX_FEATURES + 1), 1.0)}, "limit"),
        ({"t": "soon"}, "^t must"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(Model, bad, message):
    model, events = Model(), [(x, int(y)) for x, y in slope(100)]
    run(model, events)
    before = model.to_bytes()
    call = {"x": {"fresh": "value"}, "y": 7, "w": 1.0, "t": 5.0, **bad}
    with pytest.raises((ValueError, TypeError), match=message):
        model.learn_one(**call)
    good = zip(*[(x, y, 1.0, 1.0) for x, y in events], strict=True)
    with pytest.raises((ValueError, TypeError), match=message):
        model.learn_many(
            *([*column, last] for column, last in zip(good, call.values(), strict=True))
        )
    assert model.to_bytes() == before


def test_a_continuous_label_is_refused(Model):
    model = Model()
    with pytest.raises(ValueError, match="looks continuous"):
        model.learn_many([{"a": 1.0}] * (MAX_CLASSES + 1), np.linspace(0, 1, MAX_CLASSES + 1))
    assert model.n_events == 0
