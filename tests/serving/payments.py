"""A small stream of card payments whose only labels are chargebacks, and the plain loop over it."""

import random

from stream_boost import LiveModel

DAY = 86_400
START = 1_700_000_000
OPTIONS = {
    "entities": ["customer", "terminal"],
    "label_wait": 2 * DAY,
    "default_label": 0,
    "positive": 1,
    "alerts_per_day": 8,
}
FLAGS = [
    *("--time", "time", "--entity", "customer", "--entity", "terminal", "--label-wait", "2d"),
    *("--default-label", "0", "--positive", "1", "--alerts-per-day", "8"),
]


def payments(count):
    """A hundred a day. Each day one terminal is stolen, and its chargebacks come within a day."""
    rng, rows = random.Random(0), []
    for n in range(count):
        time, terminal = START + n * DAY // 100, rng.randrange(12)
        amount = round(rng.lognormvariate(3, 0.6), 2)
        is_fraud = terminal == n // 100 % 12 or amount > 70
        row = {"id": n, "time": time, "customer": f"c{rng.randrange(30)}"}
        row |= {"terminal": f"t{terminal}", "amount": amount, "label": int(is_fraud)}
        # An odd second, so that no label comes at the very time of a payment.
        chargeback = time + 2 * rng.randrange(DAY // 2) + 1
        rows.append(row | {"chargeback": chargeback if is_fraud else None})
    return rows


def as_they_come(rows):
    """The payments without labels, and the chargebacks, in order of time."""
    events = [{k: v for k, v in row.items() if k not in ("label", "chargeback")} for row in rows]
    labels = [{"id": r["id"], "time": r["chargeback"], "label": 1} for r in rows if r["label"]]
    return sorted(events + labels, key=lambda record: record["time"])


def live_loop(records, live=None):
    """Return each event's decision."""
    live, decisions = LiveModel(**OPTIONS) if live is None else live, []
    for record in records:
        x = dict(record)
        id, time = x.pop("id"), x.pop("time")
        if "label" in x:
            live.label(id, x["label"], t=time)
        else:
            decisions.append(live.score(x, id=id, t=time))
    return decisions
