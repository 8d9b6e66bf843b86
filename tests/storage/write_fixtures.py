"""Write a new format version's fixtures: python -m tests.storage.write_fixtures"""

import json
from pathlib import Path

import pandas as pd

from stream_boost import (
    AdaBoostClassifier,
    OnlineAdaBoostClassifier,
    StreamBoostClassifier,
    WindowedAdaBoostClassifier,
)
from stream_boost.storage import FORMAT_VERSION
from tests.streams.data import messy, run

FIXTURES = Path(__file__).parent / "fixtures"


def small_models():
    events = messy(120)
    models = {
        "blended": StreamBoostClassifier(window_sizes=(16, 32, 48), n_models=2),
        "windowed": WindowedAdaBoostClassifier(60, n_models=3, nominal_attributes=["mixed"]),
        "online": OnlineAdaBoostClassifier(n_models=2, class_weight="balanced"),
    }
    for model in models.values():
        run(model, events)
    batch = AdaBoostClassifier(n_estimators=4, max_depth=2)
    batch.fit(pd.DataFrame([x for x, _ in events]), [y for _, y in events])
    return {**models, "frozen": models["blended"].freeze(), "batch": batch}


if __name__ == "__main__":
    folder = FIXTURES / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True)  # a released version's fixtures are never rewritten
    probes, answers = [x for x, _ in messy(6, seed=1)], {}
    for kind, model in small_models().items():
        model.save(folder / f"{kind}.sb")
        answers[kind] = model.freeze().predict_proba_array(probes).tolist()
    (folder / "expected.json").write_text(json.dumps({"events": probes, "answers": answers}) + "\n")
