"""A committee's latest fits and its blend, as plain data."""

from typing import Any

from stream_boost.core.state import State
from stream_boost.core.stream.committee import Committee
from stream_boost.core.stream.oza import Booster


def describe_committee(committee: Committee, classes: list[Any]) -> State:
    online, linear = committee.online, committee.linear
    return {
        "windows": [
            {
                "size": window.plan.size,
                "share": committee.share(window.forest),
                "fit": window.summary and _describe_fit(window.summary, classes),
            }
            for window in committee.windows
        ],
        "online": online and describe_booster(online.booster, committee.share(online), classes),
        "linear": linear and {"share": committee.share(linear)},
    }


def describe_booster(booster: Booster, share: float, classes: list[Any]) -> State:
    return {"share": share, "errors": booster.errors(), "votes": booster.votes(len(classes))}


def _describe_fit(summary: State, classes: list[Any]) -> State:
    return {
        "rows": summary["rows"],
        "at_event": summary["at_event"],
        "errors": list(summary["errors"]),
        "edges": [summary["chance"] - error for error in summary["errors"]],
        "training_error": summary["training_error"],
        "bound": summary["bound"],
        "margins": list(summary["margins"]),
        "suspects": [
            {"event": event, "label": classes[label], "weight": weight}
            for event, label, weight in summary["suspects"]
        ],
    }
