"""Any number of snapshots, in any order, as a bounded number of steps along a chart."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from stream_boost.dashboard.snapshots import Distribution, Snapshot

SCORES = (
    "accuracy",
    "no_change_accuracy",
    "majority_accuracy",
    "balanced_accuracy",
    "log_loss",
    "auc",
    "average_precision",
    "calibration_error",
)
MAX_NAMES_IN_A_STEP = 64  # above a snapshot's 50 features, so only a churn of names reaches it
MAX_CATEGORY_LENGTH = 60

Source = tuple[str, str]  # ("feature", its name), ("prediction", "") or ("label", "")


class Severity(NamedTuple):
    """Orders the cells of the drift map. The row settles ties, whatever the order of arrival."""

    drifted: bool
    unexpected: bool
    shift: float
    row: int


class Cell(NamedTuple):
    severity: Severity
    distribution: bytes  # as JSON, which takes a fifth of the memory of the objects


@dataclass(slots=True)
class Step:
    """Neighbouring snapshots: their mean scores, and each feature at its most shifted."""

    start: int
    row: int = 0
    time: float | None = None
    index: int = -1
    labels: int = 0
    sums: dict[str, tuple[float, int]] = field(default_factory=dict)
    cells: dict[Source, Cell] = field(default_factory=dict)
    booster_index: int = -1
    shares: dict[str, float | None] = field(default_factory=dict)
    importances: dict[str, float | None] = field(default_factory=dict)

    def mean(self, score: str) -> float | None:
        total, weight = self.sums.get(score, (0.0, 0))
        return round(total / weight, 5) if weight else None

    def add(self, snapshot: Snapshot) -> None:
        performance = snapshot.performance
        self._extend(snapshot.row - snapshot.events, snapshot, performance.labels)
        for score in SCORES:
            self._weigh(score, getattr(performance, score), performance.labels)
        self._weigh("frozen_accuracy", snapshot.frozen_accuracy, performance.labels)
        self._weigh("estimated_accuracy", snapshot.estimated_accuracy, snapshot.events)
        for source, distribution in _distributions(snapshot):
            severity = _severity(distribution, snapshot.row)
            if source not in self.cells or severity > self.cells[source].severity:
                self.cells[source] = Cell(severity, _pack(distribution, snapshot.classes))
        self._trim()
        if snapshot.booster and snapshot.index > self.booster_index:
            self.booster_index = snapshot.index
            self.shares, self.importances = snapshot.booster.shares, snapshot.booster.importances

    def absorb(self, later: "Step") -> None:
        self._extend(later.start, later, later.labels)
        for score, (total, weight) in later.sums.items():
            self._weigh(score, total / weight, weight)
        for source, cell in later.cells.items():
            self.cells[source] = max(cell, self.cells.get(source, cell))
        self._trim()
        if later.booster_index > self.booster_index:
            self.booster_index = later.booster_index
            self.shares, self.importances = later.shares, later.importances

    def _extend(self, start: int, end: "Snapshot | Step", labels: int) -> None:
        self.start = min(self.start, start)
        self.labels += labels
        if end.index > self.index:
            self.index, self.row, self.time = end.index, end.row, end.time

    def _weigh(self, score: str, value: float | None, weight: int) -> None:
        if value is not None and weight:
            total, earlier_weight = self.sums.get(score, (0.0, 0))
            self.sums[score] = total + value * weight, earlier_weight + weight

    def _trim(self) -> None:
        if len(self.cells) > MAX_NAMES_IN_A_STEP:
            self.cells = dict(
                heapq.nlargest(
                    MAX_NAMES_IN_A_STEP,
                    self.cells.items(),
                    key=lambda item: (item[0][0] != "feature", item[1]),
                )
            )


class Timeline:
    """Step n holds the snapshots whose `index // width` is n. The width doubles as needed."""

    def __init__(self) -> None:
        self.width = 1
        self._steps: dict[int, Step] = {}

    @property
    def steps(self) -> list[Step]:
        return [self._steps[position] for position in sorted(self._steps)]

    def add(self, snapshot: Snapshot) -> None:
        position = snapshot.index // self.width
        if position not in self._steps:
            self._steps[position] = Step(start=snapshot.row)
        self._steps[position].add(snapshot)

    def shrink_to(self, capacity: int) -> None:
        while len(self._steps) > capacity:
            narrow, self._steps = self.steps, {}
            self.width *= 2
            for step in narrow:
                wide = self._steps.setdefault(step.index // self.width, step)
                if wide is not step:
                    wide.absorb(step)

    def drop_from(self, index: int) -> int:
        """Drop the step that holds `index` and the later ones; return the first index dropped."""
        position = index // self.width
        first_dropped = position * self.width
        self._steps = {n: step for n, step in self._steps.items() if n < position}
        if not self._steps:
            self.width = 1
        return first_dropped


def _distributions(snapshot: Snapshot) -> Iterator[tuple[Source, Distribution]]:
    yield ("prediction", ""), snapshot.predictions
    yield ("label", ""), snapshot.labels
    for name, distribution in snapshot.features.items():
        yield ("feature", name), distribution


def _severity(distribution: Distribution, row: int) -> Severity:
    # A feature that goes missing has shifted too, even if its other values stay as they were.
    shift = -1.0 if distribution.distance is None else distribution.distance
    if distribution.missing is not None and distribution.reference_missing is not None:
        shift = max(shift, abs(distribution.missing - distribution.reference_missing))
    state = distribution.state
    return Severity(state == "drifted", state != "restless", shift, row)


def _pack(distribution: Distribution, classes: list[str]) -> bytes:
    names = classes if distribution.kind == "classes" else distribution.categories
    if names:
        short_names = [name[:MAX_CATEGORY_LENGTH] for name in names]
        distribution = msgspec.structs.replace(distribution, categories=short_names)
    return msgspec.json.encode(distribution)
