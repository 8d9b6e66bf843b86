"""A key's history as the data that the page draws.

Users' names travel in lists, never as keys of objects, where JavaScript gives some a meaning.
"""

from collections import Counter
from typing import Any

import msgspec

from stream_boost.dashboard.health import describe, health
from stream_boost.dashboard.history import History, KeyHistory
from stream_boost.dashboard.snapshots import Snapshot
from stream_boost.dashboard.timeline import SCORES, Cell, Source, Step, Timeline

MAX_MAP_FEATURES = 50
MAX_IMPORTANCES = 6
RECENT_LABELS = 2_000  # enough for a calibration curve that is not mostly noise

View = dict[str, Any]


def list_keys(history: History) -> list[tuple[str, str]]:
    return [(key.name, key.status) for key in history.by_urgency()]


def view(history: KeyHistory) -> View:
    recent = history.recent()
    latest = recent[-1]
    labelled, now = _latest_labelled(recent)
    estimate = next((s.estimated_accuracy for s in reversed(recent) if s.events), None)
    spans = {"whole": _span(history.timeline)}
    if history.timeline.width > 1:
        detailed = Timeline()
        for snapshot in recent:
            detailed.add(snapshot)
        spans["recent"] = _span(detailed)
    return {
        "key": history.name,
        "health": health(history, latest, now),
        "row": latest.row,
        "time": latest.time,
        "waiting": latest.waiting,
        "totals": latest.totals,
        "features_omitted": latest.features_omitted,
        "restarted_at": history.restarted_at,
        "now": _pooled(labelled, now) | {"estimated_accuracy": estimate},
        "alarms": _alarms(history, latest),
        "windows": next((s.booster.windows for s in reversed(recent) if s.booster), []),
        "spans": spans,
    }


def _latest_labelled(recent: list[Snapshot]) -> tuple[list[Snapshot], Step]:
    """The snapshots that hold the latest labels, newest first, and the same merged."""
    labelled, step = [], Step(start=0)
    for snapshot in reversed(recent):
        if snapshot.performance.labels and step.labels < RECENT_LABELS:
            labelled.append(snapshot)
            step.add(snapshot)
    return labelled, step


def _pooled(labelled: list[Snapshot], step: Step) -> View:
    """Scores, calibration and confusion over the latest labels."""
    calibration: dict[int, tuple[float, float, int]] = {}
    confusion: Counter[tuple[str, str]] = Counter()
    for snapshot in labelled:
        for confidence, accuracy, count in snapshot.performance.calibration or []:
            tenth = int(min(max(confidence, 0) * 10, 9))
            sure, right, seen = calibration.get(tenth, (0.0, 0.0, 0))
            calibration[tenth] = sure + confidence * count, right + accuracy * count, seen + count
        for true, row in zip(snapshot.classes, snapshot.performance.confusion or [], strict=False):
            for predicted, count in zip(snapshot.classes, row, strict=False):
                confusion[true, predicted] += count
    classes = list(dict.fromkeys(true for true, _ in confusion))
    return {
        "labels": step.labels,
        "row": step.row,
        **{score: step.mean(score) for score in SCORES},
        "calibration": [
            (sure / seen, right / seen, seen)
            for _, (sure, right, seen) in sorted(calibration.items())
            if seen
        ],
        "classes": classes,
        "confusion": [[confusion[true, predicted] for predicted in classes] for true in classes],
    }


def _alarms(history: KeyHistory, latest: Snapshot) -> list[View]:
    active = {alarm.identity for alarm in latest.active}
    return [
        msgspec.structs.asdict(episode.alarm)
        | {
            "message": describe(episode.alarm),
            "active": identity in active,
            "last_active": episode.last_active,
        }
        for identity, episode in sorted(history.episodes.items(), reverse=True)
    ]


def _span(timeline: Timeline) -> View:
    steps = timeline.steps
    return {
        "snapshots_per_step": timeline.width,
        "start": steps[0].start,
        "rows": [step.row for step in steps],
        "times": [step.time for step in steps],
        "scores": {
            score: [step.mean(score) for step in steps]
            for score in (*SCORES, "estimated_accuracy", "frozen_accuracy")
        },
        "drift": _drift_map(steps),
        "shares": _series([step.shares for step in steps]),
        "importances": _importances([step.importances for step in steps]),
    }


def _drift_map(steps: list[Step]) -> list[View]:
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


def _cell(cell: Cell | None) -> View | None:
    if cell is None:
        return None
    shift = cell.severity.shift
    return {
        "shift": round(shift, 4) if shift >= 0 else None,
        "row": cell.severity.row,
        "detail": msgspec.Raw(cell.distribution),
    }


def _importances(steps: list[dict[str, float | None]]) -> list[View]:
    totals: dict[str, float] = {}
    for importances in steps:
        for name, share in importances.items():
            totals[name] = totals.get(name, 0.0) + (share or 0.0)
    leaders = sorted(totals, key=lambda name: (-totals[name], name))[:MAX_IMPORTANCES]
    return _series([{name: step.get(name, 0.0) for name in leaders if step} for step in steps])


def _series(steps: list[dict[str, float | None]]) -> list[View]:
    names = dict.fromkeys(name for step in steps for name in step)
    return [{"name": name, "values": [step.get(name) for step in steps]} for name in names]
