"""Snapshots with chosen values, and ways to write and read them."""

import json

import msgspec

from stream_boost.dashboard.health import health_of_keys
from stream_boost.dashboard.history import History
from stream_boost.dashboard.view import view

PERIOD = 100


def feature(distance=0.02, **changes):
    return {
        "kind": "numeric",
        "state": "steady",
        "distance": distance,
        "missing": 0.0,
        "reference_missing": 0.0,
        "new_categories": 0,
        "edges": [1.5],
        "reference": [0.5, 0.5],
        "current": [0.5 - distance, 0.5 + distance],
    } | changes


def alarm(row, kind="feature", feature="price", message="The median of price rose."):
    return {"row": row, "time": None, "kind": kind, "feature": feature, "message": message}


def judged(from_row, to_row, *, accuracy=0.9, labels=PERIOD, **changes):
    sums = {"right": accuracy * labels, "unchanged": labels / 2, "loss": 0.3 * labels}
    support = {"no": labels // 2, "yes": labels - labels // 2}
    span = {"from_row": from_row, "to_row": to_row}
    return {**span, "labels": labels, **sums, "support": support} | changes


def snapshot(index, *, accuracy=0.9, labels=PERIOD, active=(), **changes):
    mix = {"state": "steady", "distance": 0.0, "reference": [0.5, 0.5], "current": [0.5, 0.5]}
    scores = {
        "accuracy": accuracy,
        "no_change_accuracy": 0.5,
        "majority_accuracy": 0.53,
        "log_loss": 0.3,
        "calibration": [[0.92, 0.9, labels]],
        "confusion": [[40, 7], [3, 50]],
    }
    row = (index + 1) * PERIOD
    return {
        "version": 2,
        "key": None,
        "index": index,
        "row": row,
        "time": None,
        "events": PERIOD,
        "waiting": 0,
        "status": "alarm" if active else "ok",
        "classes": ["no", "yes"],
        "performance": {"labels": labels, **scores},
        "recent": {"labels": 2000, **scores},
        "totals": {"labels": row, "alarms": len(active), **scores},
        "judged": [judged(row - PERIOD + 1, row, accuracy=accuracy, labels=labels)],
        "estimated_accuracy": 0.92,
        "frozen_accuracy": 0.85,
        "features": {"price": feature(), "size": feature(0.01)},
        "features_omitted": 0,
        "predictions": mix,
        "labels": mix,
        "booster": None,
        "alarms": [raised for raised in active if raised["row"] > row - PERIOD],
        "active": list(active),
    } | changes


def version_1(index, **changes):
    old = snapshot(index, version=1, **changes)
    del old["recent"], old["judged"]
    old["active"] = [{name: a[name] for name in ("kind", "feature", "row")} for a in old["active"]]
    return old


def lines(snapshots):
    return "".join(json.dumps(each) + "\n" for each in snapshots)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def history_of(snapshots):
    history = History()
    for each in snapshots:
        history.add(each)
    return history


def shown(history, key="default"):
    """The data that the page gets."""
    [health] = [health for each, health in health_of_keys(history) if each.name == key]
    return json.loads(msgspec.json.encode(view(history.keys[key]) | {"health": health}))


def catch_up(follower):
    for _ in follower.read_new():
        pass
    return follower
