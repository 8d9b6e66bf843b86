"""Generated streams, and the score-then-learn loop."""

import numpy as np
import pytest

from stream_boost import OnlineAdaBoostClassifier, StreamBoostClassifier, WindowedAdaBoostClassifier

MODELS = [StreamBoostClassifier, WindowedAdaBoostClassifier, OnlineAdaBoostClassifier]
each_model = pytest.mark.parametrize("Model", MODELS)


def small(Model, **options):
    """With short windows, so that a few thousand events pass through them many times."""
    if Model is StreamBoostClassifier:
        options.setdefault("window_sizes", (32, 100, 200))
    if Model is WindowedAdaBoostClassifier:
        options.setdefault("window_size", 200)
    return Model(**options)


def slope(n, seed=0, width=3):
    rows = np.random.default_rng(seed).random((n, width)).tolist()
    return [(dict(zip("abcdefghij", row, strict=False)), row[0] + row[1] > 1) for row in rows]


def messy(n, seed=0):
    """Categories, IDs, gaps, mixed kinds, and a feature and a class that come late."""
    rng, events = np.random.default_rng(seed), []
    for row in range(n):
        a, colour = rng.random(), str(rng.choice(["red", "blue", "green", "grey"]))
        x = {
            "id": f"id-{row}",
            "a": a,
            "colour": colour,
            "gappy": rng.normal() if rng.random() < 0.6 else None,
            "mixed": "none" if rng.random() < 0.3 else int(rng.integers(5)),
            "late": rng.random() if row > n // 3 else None,
        }
        label = "up" if (a > 0.5) != (colour in ("red", "grey")) else "down"
        events.append((x, "third" if row > n // 2 and a < 0.1 else label))
    return events


def run(model, events):
    answers = []
    for x, y in events:
        answers.append(model.predict_proba_one(x))
        model.learn_one(x, y)
    return answers


def hits(model, events):
    answers = run(model, events)
    return np.array(
        [bool(p) and max(p, key=p.get) == y for p, (_, y) in zip(answers, events, strict=True)]
    )
