import copy
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from river import drift, tree
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from stream_boost import (
    AdaBoostClassifier,
    OnlineAdaBoostClassifier,
    StreamBoostClassifier,
    WindowedAdaBoostClassifier,
    load,
    loads,
)
from tests.streams.data import each_model, messy, run, slope, small

FIXTURES = Path(__file__).parent / "fixtures"


@each_model
def test_saving_at_any_event_changes_nothing(Model):
    steady = small(Model, seed=None)
    reloaded = loads(steady.to_bytes())
    for row, (x, y) in enumerate(messy(1100)):
        assert reloaded.predict_proba_one(x) == steady.predict_proba_one(x)
        for model in (steady, reloaded):
            model.learn_one(x, y, w=1 + row % 3)
        if row < 30 or row % 13 == 0:
            reloaded = loads(reloaded.to_bytes())
    assert reloaded.to_bytes() == steady.to_bytes()


def test_a_model_saved_in_mid_refit_goes_on_in_another_process(tmp_path):
    events, model, swaps = messy(3000), StreamBoostClassifier(), {}
    for x, y in events:
        model.learn_one(x, y)
        if fit := model.report()["windows"][-1]["fit"]:
            swaps.setdefault(fit["at_event"], model.n_events)
    began, ended = max(swaps.items())
    assert ended - began > 2
    middle, model = (began + ended) // 2, StreamBoostClassifier()
    run(model, events[:middle])
    model.save(tmp_path / "model.sb")

    program = (
        "import json, sys, stream_boost; from tests.streams.data import messy, run;"
        f"print(json.dumps(run(stream_boost.load(sys.argv[1]), messy(3000)[{middle}:])))"
    )
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model.sb"])
    assert json.loads(output) == run(model, events[middle:])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize(
    "make",
    [
        lambda: small(StreamBoostClassifier),
        lambda: WindowedAdaBoostClassifier(100, drift_detector=drift.ADWIN()),
        lambda: OnlineAdaBoostClassifier(tree.HoeffdingTreeClassifier(), 2),
    ],
)
def test_pickle_and_deepcopy(duplicate, make):
    events, model = [(x, y != (n > 500)) for n, (x, y) in enumerate(slope(800))], make()
    run(model, events[:400])
    twin = duplicate(model)
    assert run(twin, events[400:]) == run(model, events[400:])


def test_a_model_around_a_foreign_part_asks_for_pickle(tmp_path):
    for model in (
        OnlineAdaBoostClassifier(tree.HoeffdingTreeClassifier()),
        WindowedAdaBoostClassifier(drift_detector=drift.ADWIN()),
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=2).fit(
            [[0], [1]], [0, 1]
        ),
    ):
        with pytest.raises(TypeError, match="pickle"):
            model.save(tmp_path / "model.sb")
    assert not list(tmp_path.iterdir())


def test_names_and_labels_keep_their_types():
    model = StreamBoostClassifier(class_weight={1: 2.0}, nominal_attributes={3})
    for label in (1, "one", 2.5, False, ("a", 1)):
        model.learn_one({3: 1, ("two", "words"): 1.0, "$array": "\udcff"}, label)
    reloaded = loads(model.to_bytes())
    assert repr((reloaded.classes, reloaded.features)) == repr((model.classes, model.features))
    assert reloaded.class_weight == {1: 2.0}


def test_the_batch_estimator(tmp_path):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = AdaBoostClassifier(max_depth=2).fit(X, y.astype(str))
    model.save(tmp_path / "model.sb")
    reloaded = load(tmp_path / "model.sb")
    assert np.array_equal(reloaded.predict_proba(X), model.predict_proba(X))
    assert (reloaded.diagnostics(), reloaded.get_params()) == (
        model.diagnostics(),
        model.get_params(),
    )
    assert np.array_equal(model.freeze().predict_proba_array(X), model.predict_proba(X))


def test_the_file_holds_no_pickle(tmp_path):
    StreamBoostClassifier().save(tmp_path / "model.sb")
    with zipfile.ZipFile(tmp_path / "model.sb") as archive:
        assert archive.namelist() == ["model.json", "arrays.bin"]
        assert json.loads(archive.read("model.json"))["kind"] == "blended"


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("v*/*.sb")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_every_released_format_opens_whole(path):
    model, expected = load(path), json.loads((path.parent / "expected.json").read_text())
    scorer = model if hasattr(model, "predict_proba_array") else model.freeze(min_events=1)
    answers = scorer.predict_proba_array(expected["events"])
    assert answers == pytest.approx(np.array(expected["answers"][path.stem]), abs=1e-9)
    if hasattr(model, "learn_one"):
        run(model, messy(100, seed=2))
        assert model.n_events == 220
