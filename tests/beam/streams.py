"""Generated records, and the plain loop that the transforms must agree with."""

import random
from collections import defaultdict

from stream_boost.estimators.online import OnlineAdaBoostClassifier

FIELDS = {"key": "shop", "id": "id", "time": "time"}


def events(count, shops=("north", "south")):
    """One labelled event a second. The rule flips every 150, so that order matters."""
    rng, records = random.Random(0), []
    for n in range(count):
        x = {"price": rng.random(), "colour": rng.choice(["red", "blue"])}
        label = "yes" if (x["price"] > 0.5) == (n // 150 % 2 == 0) else "no"
        records.append({"shop": shops[n % len(shops)], "id": n, "time": n, "label": label, **x})
    return records


def features(record):
    return {k: v for k, v in record.items() if k not in ("shop", "id", "time", "label")}


def with_late_labels(records, delay):
    split = []
    for record in records:
        split.append({name: value for name, value in record.items() if name != "label"})
        late = {name: record[name] for name in ("shop", "id", "label")}
        split.append(late | {"time": record["time"] + delay})
    return sorted(split, key=lambda record: record["time"])


def shuffled(records):
    return random.Random(1).sample(records, len(records))


def jittered(records, seconds):
    rng = random.Random(2)
    return sorted(records, key=lambda record: record["time"] + rng.uniform(0, seconds))


def chunks(records, size):
    return [records[start : start + size] for start in range(0, len(records), size)]


def plain_loop(records, new_model=OnlineAdaBoostClassifier):
    """Return {id: probabilities} from a model for each shop, fed `records` as they stand."""
    models, seen, served = defaultdict(new_model), {}, {}
    for record in records:
        model, x = models[record.get("shop")], features(record)
        if x:
            seen[record["id"]] = x
            served[str(record["id"])] = {str(c): p for c, p in model.predict_proba_one(x).items()}
        if "label" in record:
            model.learn_one(seen[record["id"]], record["label"])
    return served


def by_id(predictions):
    served = {row.id: dict(row.probabilities) for row in predictions}
    assert len(served) == len(predictions), "an event was scored twice"
    return served
