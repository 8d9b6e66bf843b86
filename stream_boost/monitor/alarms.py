"""Alarms: their evidence, their wording, and the record of them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_boost.monitor import tuning
from stream_boost.monitor.snapshot import tidy
from stream_boost.monitor.state import to_data

OUTSIDE_KINDS = ("input", "learning")
_OWN_KINDS = ("concept", "feature", "missing", "prediction", "label", "ranking", "recall", "alerts")
KINDS = (*_OWN_KINDS, *OUTSIDE_KINDS)

Alarm = dict[str, Any]


class Evidence(NamedTuple):
    """Two histograms, and the bins whose share an alarm is about. Its sentence comes from them."""

    measure: str
    unit: str
    bins: list[str]
    reference: np.ndarray
    current: np.ndarray
    moved: list[int]

    def sentence(self) -> str:
        before, after = share(self.reference, self.moved), share(self.current, self.moved)
        verb = "rose" if after > before else "fell"
        return f"{self.measure} {verb} from {percent(before)} to {percent(after)}"

    def describe(self) -> dict[str, Any]:
        reference, current = self.reference, self.current
        described = {
            "before": share(reference, self.moved),
            "after": share(current, self.moved),
            "n_before": round(reference.sum()),
            "n_after": round(current.sum()),
            "reference": reference / reference.sum(),
            "current": current / current.sum(),
        }
        return tidy(self._asdict() | described)


class Finding(NamedTuple):
    """An alarm, before it has a row and a time."""

    kind: str
    feature: str | None
    message: str
    evidence: Evidence | None = None


@dataclass
class AlarmLog:
    """Its alarms are never changed, so lists and stored states share them. Callers get copies."""

    kept: list[Alarm] = field(default_factory=list)
    unreported: list[Alarm] = field(default_factory=list)  # by a snapshot
    active: list[Alarm] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))
    ended_row: int | None = None  # when the last active one ended

    def add(self, finding: Finding, row: int, time: float | None) -> Alarm:
        kind, feature, _, evidence = finding
        alarm = {"row": row, "time": time, **finding._asdict()}
        alarm["evidence"] = evidence and evidence.describe()
        self.close(lambda *other: other == (kind, feature), row)
        self.counts[kind] += 1
        self.ended_row = None
        for alarms in (self.active, self.kept, self.unreported):
            alarms.append(alarm)
            del alarms[: -tuning.MAX_ALARMS]
        return to_data(alarm)

    def close(self, is_over: Callable[[str, Any], bool], row: int) -> None:
        if self.active:
            self.active = [a for a in self.active if not is_over(a["kind"], a["feature"])]
            self.ended_row = None if self.active else row

    def close_period(self) -> dict[str, Any]:
        """Return the alarms' part of a snapshot."""
        raised, self.unreported, last = self.unreported, [], None
        if self.kept:
            last = {name: value for name, value in self.kept[-1].items() if name != "evidence"}
            last["ended_row"] = self.ended_row
        return {"alarms": to_data(raised), "active": to_data(self.active), "last_alarm": last}

    def to_state(self) -> dict[str, Any]:
        return {name: copy.copy(value) for name, value in vars(self).items()}


def share(counts: np.ndarray, bins: list[int]) -> float:
    return float(counts[bins].sum() / counts.sum())


def percent(share: float) -> str:
    """With the decimals that a share near 0 or 1 needs."""
    distance = min(share, 1 - share)
    decimals = 0 if distance >= 0.095 else 1 if distance >= 0.001 else 2
    return f"{round(100 * share, decimals):g}%"


def listed(names: Sequence[str]) -> str:
    more = len(names) - tuning.SHOWN_NAMES
    return ", ".join(names[: tuning.SHOWN_NAMES]) + (f" and {more} more" if more > 0 else "")
