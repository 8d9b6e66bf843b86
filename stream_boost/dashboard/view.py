"""A key's history as the data that the page draws.

Users' names travel in lists, never as keys of objects, where JavaScript gives some a meaning.
"""

from typing import Any

from msgspec.structs import asdict

from stream_boost.dashboard.charts import charts
from stream_boost.dashboard.history import KeyHistory
from stream_boost.dashboard.records import Scores
from stream_boost.dashboard.timeline import Timeline

View = dict[str, Any]


def view(history: KeyHistory) -> View:
    latest, recent = history.latest, list(history.newest_first())
    with_events = next((snapshot for snapshot in recent if snapshot.events), latest)
    timelines = {"whole": history.timeline}
    if history.timeline.width > 1:
        timelines["recent"] = Timeline()
        for snapshot in reversed(recent):
            timelines["recent"].add(snapshot)
    return {
        "key": history.name,
        "row": latest.row,
        "time": latest.time,
        "waiting": latest.waiting,
        "classes": latest.classes,
        "positive": latest.positive,
        "recent": _scores(latest.recent or latest.performance),
        "totals": _scores(latest.totals),
        "estimated_accuracy": with_events.estimated_accuracy,
        "features_omitted": with_events.features_omitted,
        "restarted_at": history.restarted_at,
        "has_version_1": history.has_version_1,
        "notices": latest.run.notices,
        "alarms": _alarms(history),
        "windows": next((s.booster.windows for s in recent if s.booster), []),
        "spans": {
            name: span
            for name, timeline in timelines.items()
            if (span := charts(timeline, latest.positive))
        },
    }


def _scores(scores: Scores) -> View:
    by_class = [
        {"name": name, "labels": labels, "right": right, "predicted": predicted}
        for name, (labels, right, predicted) in scores.by_class.items()
    ]
    return asdict(scores) | {"by_class": by_class}


def _alarms(history: KeyHistory) -> list[View]:
    """The newest first. The latest snapshot adds those whose own snapshots are gone."""
    latest = history.latest
    known = {identity: (e.alarm, e.last_active) for identity, e in history.episodes.items()}
    if last := latest.last_alarm:
        known.setdefault(last.identity, (last, last.row))
    active = {alarm.identity: (alarm, latest.row) for alarm in latest.active}
    return [
        asdict(alarm) | {"id": identity, "active": identity in active, "last_active": last_active}
        for identity, (alarm, last_active) in sorted((known | active).items(), reverse=True)
    ]
