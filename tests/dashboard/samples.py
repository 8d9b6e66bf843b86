"""Snapshots with chosen values, and ways to write and read them."""

import json

import msgspec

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


def snapshot(index, *, accuracy=0.9, labels=PERIOD, active=(), **changes):
    mix = {"state": "steady", "distance": 0.0, "reference": [0.5, 0.5], "current": [0.5, 0.5]}
    scores = {"accuracy": accuracy, "no_change_accuracy": 0.5, "majority_accuracy": 0.6}
    row = (index + 1) * PERIOD
    return {
        "version": 1,
        "key": None,
        "index": index,
        "row": row,
        "time": None,
        "events": PERIOD,
        "waiting": 0,
        "status": "alarm" if active else "ok",
        "classes": ["no", "yes"],
        "performance": {
            "labels": labels,
            "log_loss": 0.3,
            "calibration": [[0.92, 0.9, labels]],
            "confusion": [[40, 7], [3, 50]],
            **scores,
        },
        "estimated_accuracy": 0.92,
        "frozen_accuracy": 0.85,
        "totals": {"labels": row, "alarms": len(active), **scores},
        "features": {"price": feature(), "size": feature(0.01)},
        "features_omitted": 0,
        "predictions": mix,
        "labels": mix,
        "booster": None,
        "alarms": [raised for raised in active if raised["row"] > row - PERIOD],
        "active": [{name: a[name] for name in ("kind", "feature", "row")} for a in active],
    } | changes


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
    return json.loads(msgspec.json.encode(view(history.keys[key])))


def catch_up(follower):
    for _ in follower.read_new():
        pass
    return follower
