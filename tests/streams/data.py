"""Generated streams, and the score-then-learn loop."""

import numpy as np
import pytest

from stream_boost import (
    OnlineAdaBoostClassifier,
    StreamBoostClassifier,
    WindowedAdaBoostClassifier,
    storage,
)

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


def learned(model):
    """Its file, without the predictions that wait for labels."""
    kind, state = storage.loads(model.to_bytes())
    del state["committee"]["waiting"]
    return storage.dumps(kind, state)


def late_calls(events, delay):
    """`(x, None)` to predict and `(x, y)` to learn, each label after `delay` more predictions."""
    calls = []
    for row, (x, _) in enumerate(events):
        calls += [(x, None), events[row - delay]] if row >= delay else [(x, None)]
    return calls


def sorted_calls(events, size):
    """The same, but `size` events are predicted, and then their labels come sorted by class."""
    calls = []
    for start in range(0, len(events), size):
        day = events[start : start + size]
        calls += [(x, None) for x, _ in day] + sorted(day, key=lambda event: event[1])
    return calls


def call(model, x, y):
    return model.predict_proba_one(x) if y is None else model.learn_one(x, y)


def daily_records(n_days, size, by_class):
    """For `run` and Beam: each day's events, and then a label for each of them."""
    events, records = list(enumerate(slope(n_days * size))), []
    for start in range(0, len(events), size):
        day = events[start : start + size]
        records += [{"id": id, **x} for id, (x, _) in day]
        labels = [{"id": id, "label": y} for id, (_, y) in day]
        records += sorted(labels, key=lambda record: record["label"]) if by_class else labels
    return records
