"""Generated streams, a classifier that records what it is shown, and the loop over a stream."""

import heapq
import random
from collections import Counter
from typing import Any, NamedTuple

from river import base

from stream_boost import LiveModel, StreamBoostClassifier

HOUR, DAY = 3600, 86_400
START = 19_675 * DAY  # a midnight
ENTITIES = ["customer", "shop"]
POLICY = {"entities": ENTITIES, "label_wait": DAY, "default_label": "ok"}
ALERTS = {"positive": "fraud", "alerts_per_day": 8}


class Recorder(base.Classifier):
    """Answers with the event's own "p" as the probability of 1, or else with the class shares."""

    def __init__(self):
        self.scored, self.learned, self.shares = [], [], Counter()

    def learn_one(self, x, y):
        self.learned.append((present(x), y))
        self.shares[y] += 1

    def predict_proba_one(self, x):
        self.scored.append(present(x))
        if "p" in x:
            return {0: 1 - x["p"], 1: x["p"]}
        return {label: count / len(self.learned) for label, count in self.shares.items()}

    @property
    def lessons(self):
        """The "n" of each event learned, with its label."""
        return [(int(x["n"]), y) for x, y in self.learned]


class Row(NamedTuple):
    x: dict
    id: Any
    t: Any
    label: Any
    label_time: Any


def present(x):
    return {name: value for name, value in x.items() if value is not None and value == value}


def recording(**options):
    return LiveModel(Recorder(), **options)


def quick_model():
    return StreamBoostClassifier(window_sizes=(16, 32, 64), n_models=2)


def quick(**options):
    return LiveModel(quick_model(), **options)


def payments(count, seed=0, only_fraud=False):
    """About a hundred a day, with gaps and ties. A label takes up to 30 hours, or never comes."""
    rng, rows, time = random.Random(seed), [], float(START)
    for n in range(count):
        time += rng.choice([0, 600, 900, 1950])
        amount, shop = round(rng.lognormvariate(3, 0.6), 2), rng.randrange(8)
        x = {
            "customer": f"c{rng.randrange(25)}" if rng.random() < 0.9 else None,
            "shop": shop,
            "amount": amount,
            "channel": rng.choice(["web", "till", "phone"]),
            "age": rng.gauss(0, 1) if rng.random() < 0.7 else None,
        }
        label = "fraud" if amount > 45 or shop == n // 100 % 8 else "ok"
        if (label == "ok" and only_fraud) or rng.random() < 0.05:
            label = None
        late = 150 * rng.randrange(720)
        rows.append(Row(x, f"e{n}", time, label, None if label is None else time + late))
    return rows


def calls(rows):
    """`("score", x, id, t)` and `("label", id, y, t)`, with each label just before the first later
    event at or after its time.
    """
    made, coming = [], []
    for n, row in enumerate(rows):
        while coming and coming[0][0] <= row.t:
            time, _, id, label = heapq.heappop(coming)
            made.append(("label", id, label, time))
        made.append(("score", row.x, row.id, row.t))
        if row.label is not None and row.label_time is not None:
            heapq.heappush(coming, (row.label_time, n, row.id, row.label))
    return made


def play(live, made):
    """Make the calls, and return the decisions."""
    answers = [(name, getattr(live, name)(*arguments)) for name, *arguments in made]
    return [answer for name, answer in answers if name == "score"]


def replay(live, rows):
    """The same stream through `score_many`."""
    X, ids, t, labels, label_times = map(list, zip(*rows, strict=True))
    return live.score_many(X, t=t, ids=ids, labels=labels, label_times=label_times)


def numbered(labels, delay_of):
    """Events a second apart. `delay_of(n, label)` is in seconds, or None if no label comes."""
    rows = []
    for n, label in enumerate(labels):
        delay = delay_of(n, label)
        rows.append(Row({"n": n}, n, float(n), label, None if delay is None else n + delay))
    return rows


def coins(count, share, seed=0):
    rng = random.Random(seed)
    return [int(rng.random() < share) for _ in range(count)]


def served(decisions):
    """Each event's probabilities above 0, from a `Decisions` or from a list of `Decision`."""
    if isinstance(decisions, list):
        pairs = [each.probabilities.items() for each in decisions]
    else:
        pairs = [zip(decisions.classes, p, strict=True) for p in decisions.probabilities.tolist()]
    return [{label: p for label, p in each if p} for each in pairs]


def accounted(live):
    """The events that have met each possible fate, together."""
    return sum(live.counts[name] for name in ("learned", "waiting", "lost", "expired"))
