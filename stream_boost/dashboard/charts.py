"""A timeline as the series that the page draws along it, one value for each step."""

import math
from itertools import accumulate, pairwise
from statistics import median
from typing import Any

import msgspec

from stream_boost.dashboard.records import Positive
from stream_boost.dashboard.sums import Outcomes
from stream_boost.dashboard.timeline import Cell, Source, Step, Timeline

MAX_MAP_FEATURES = 50
MAX_IMPORTANCES = 6
POSITIVES_PER_BAR = 20  # fewer make a bar that is mostly chance
MIN_BARS, MAX_BARS = 8, 60

Series = dict[str, Any]


def charts(timeline: Timeline, positive: Positive | None) -> Series | None:
    """Step n runs from `rows[n]` to `rows[n + 1]`, and likewise in `times`."""
    pairs = zip(timeline.steps, timeline.outcomes(), strict=True)
    with_events = [(step, known) for step, known in pairs if step.events]
    if not with_events:
        return None
    steps, outcomes = map(list, zip(*with_events, strict=True))
    names = sorted({"majority_accuracy", *(name for known in outcomes for name in known.means)})
    scores = {name: [known.score(name) for known in outcomes] for name in names}
    scores["estimated_accuracy"] = [step.means.mean("estimated_accuracy") for step in steps]
    return {
        "snapshots_per_step": timeline.width,
        "rows": [steps[0].start, *(step.row for step in steps)],
        "times": _times(steps),
        "labels": [known.labels for known in outcomes],
        "scores": scores,
        "bars": _bars(steps, outcomes, positive.name) if positive else [],
        "drift": _drift_map(steps),
        "shares": _series([step.shares for step in steps]),
        "importances": _importances([step.importances for step in steps]),
    }


def _times(steps: list[Step]) -> list[float] | None:
    """The times at which steps begin and end, never going back; None unless all have one."""
    ends = [step.time for step in steps if step.time is not None]
    if len(ends) < max(len(steps), 2):
        return None
    # The median of three neighbours removes a lone absurd time, and keeps times that are in order.
    inner = [median(ends[n - 1 : n + 2]) for n in range(1, len(ends) - 1)]
    ends = list(accumulate([ends[0], *inner, ends[-1]], max))
    # No snapshot says when the first step began, so it is taken to have had the usual pace.
    durations = (later - earlier for earlier, later in pairwise(ends))
    pace = median(seconds / step.events for seconds, step in zip(durations, steps[1:], strict=True))
    return [ends[0] - pace * steps[0].events, *ends]


def _bars(steps: list[Step], outcomes: list[Outcomes], positive: str) -> list[Series]:
    """Caught, missed and alerts, pooled over as many steps as a fair number of positives takes."""
    catches = [known.catches.get(positive) for known in outcomes]
    positives = [caught + missed for caught, missed, _ in filter(None, catches)]
    wanted = POSITIVES_PER_BAR * len(positives) / max(sum(positives), 1)
    size = math.ceil(max(min(wanted, len(steps) / MIN_BARS), len(steps) / MAX_BARS))
    bars = []
    for start in range(0, len(steps), size):
        end = min(start + size, len(steps))
        known = [*filter(None, catches[start:end])]
        caught, missed, false_alerts = map(sum, zip(*known, strict=True)) if known else [None] * 3
        bars.append(
            {
                "start": start,
                "end": end,
                "caught": caught,
                "missed": missed,
                "false_alerts": false_alerts,
                "alerts": _alerts(steps[start:end], positive),
            }
        )
    return bars


def _alerts(steps: list[Step], positive: str) -> float | None:
    """None unless they were counted on all the events, since a part would look like a lull."""
    counts = [step.alerts.get(positive, (0, 0)) for step in steps]
    alerts, counted = map(sum, zip(*counts, strict=True))
    return alerts if counted == sum(step.events for step in steps) else None


def _drift_map(steps: list[Step]) -> list[Series]:
    """The features, the most shifted first, and then the predictions and the labels."""
    worst: dict[Source, Cell] = {}
    for step in steps:
        for source, cell in step.cells.items():
            worst[source] = max(cell, worst.get(source, cell))
    features = [source for source in worst if source[0] == "feature"]
    features.sort(key=lambda source: (worst[source].severity, source), reverse=True)
    return [
        {"kind": kind, "name": name, "cells": [_cell(s.cells.get((kind, name))) for s in steps]}
        for kind, name in [*features[:MAX_MAP_FEATURES], ("prediction", ""), ("label", "")]
    ]


def _cell(cell: Cell | None) -> Series | None:
    if cell is None:
        return None
    shift = cell.severity.shift
    return {
        "shift": round(shift, 4) if shift >= 0 else None,
        "row": cell.severity.row,
        "detail": msgspec.Raw(cell.distribution),
    }


def _importances(steps: list[dict[str, float | None]]) -> list[Series]:
    totals: dict[str, float] = {}
    for importances in steps:
        for name, share in importances.items():
            totals[name] = totals.get(name, 0.0) + (share or 0.0)
    leaders = sorted(totals, key=lambda name: (-totals[name], name))[:MAX_IMPORTANCES]
    return _series([{name: step.get(name, 0.0) for name in leaders if step} for step in steps])


def _series(steps: list[dict[str, float | None]]) -> list[Series]:
    names = dict.fromkeys(name for step in steps for name in step)
    return [{"name": name, "values": [step.get(name) for step in steps]} for name in names]
