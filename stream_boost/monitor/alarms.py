"""The record of alarms."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

KINDS = ("concept", "feature", "missing", "prediction", "label")
MAX_KEPT = 1000

Alarm = dict[str, Any]


class Finding(NamedTuple):
    """An alarm, before it has a row and a time."""

    kind: str
    feature: str | None
    message: str


@dataclass
class AlarmLog:
    kept: list[Alarm] = field(default_factory=list)
    unreported: list[Alarm] = field(default_factory=list)  # by a snapshot
    active: list[Alarm] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))

    def add(self, finding: Finding, row: int, time: float | None) -> Alarm:
        kind, feature, _ = finding
        alarm = {"row": row, "time": time, **finding._asdict()}
        self.close(lambda *other: other == (kind, feature))
        self.active.append({"kind": kind, "feature": feature, "row": row})
        self.counts[kind] += 1
        for alarms in (self.kept, self.unreported):
            alarms.append(dict(alarm))
            del alarms[:-MAX_KEPT]
        return alarm

    def close(self, is_over: Callable[[str, Any], bool]) -> None:
        self.active = [a for a in self.active if not is_over(a["kind"], a["feature"])]
