"""Decides, block by block, whether a histogram has moved further than is its habit."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_boost.monitor.evidence import compare, scatter
from stream_boost.monitor.habits import Dispersion, Fatigue

BLOCK = 500  # events examined together: the delay of an alarm, against its sensitivity and cost
SLICES = 10  # of a block; how they differ shows whether neighbouring events are alike
SLICE_OF_ROW = np.arange(BLOCK) * SLICES // BLOCK

THRESHOLD = 27.0  # evidence for an alarm on independent events; about 5.2 standard errors
WARM_UP_BLOCKS = 2
REFERENCE_BLOCKS = 16  # a steady reference then stops growing, lest it follow a slow drift
SETTLING_BLOCKS = 2  # after an alarm, before the new state of things becomes the reference
RESTLESS_WARM_UP_BLOCKS = 8
RESTLESS_CAUTION = 12.0  # over the blocks seen: a few say little of how far a season goes


class Shift(NamedTuple):
    """The probe that moved most, and its share of the values before and after."""

    strength: float  # the evidence, as a multiple of what an alarm needs
    probe: int
    before: float
    after: float

    def words(self) -> str:
        verb = "rose" if self.after > self.before else "fell"
        return f"{verb} from {self.before:.0%} to {self.after:.0%}"


def tabulate(bins: np.ndarray, n_bins: int) -> np.ndarray:
    """Count a block's values by slice and bin."""
    cells = SLICE_OF_ROW[: len(bins)] * n_bins + bins
    return np.bincount(cells, minlength=SLICES * n_bins).reshape(SLICES, n_bins)


@dataclass
class ShiftTest:
    """Compares each block's histogram with a reference.

    A test of significance would ring all day on real data, where neighbouring events are alike.
    So this one measures how the histogram varies within blocks, between neighbouring blocks and
    around the reference. If that is more than chance, the signal is *restless*, and its evidence
    is discounted by how far it usually wanders.
    """

    reference: np.ndarray | None = None
    current: np.ndarray | None = None
    distance: float | None = None
    blocks: int = 0  # in the reference
    settling: int = 0  # blocks until the latest alarm is over
    outdated: bool = False  # the next block starts a new reference
    # A block is learned only once the next has raised no alarm, as it may hold a change's start.
    unlearned: np.ndarray | None = None
    last_learned: np.ndarray | None = None
    within: Dispersion = field(default_factory=Dispersion)
    between: Dispersion = field(default_factory=Dispersion)
    around: Dispersion = field(default_factory=Dispersion)
    fatigue: Fatigue = field(default_factory=Fatigue)
    restless: bool = False

    @property
    def state(self) -> str:
        if self.settling or self.outdated:
            return "drifted"
        if self.restless:
            return "restless"
        return "steady" if self.blocks >= WARM_UP_BLOCKS else "warming_up"

    def update(self, table: np.ndarray, ordered: bool, least_change: float) -> Shift | None:
        """Take a block's counts by slice and bin, and return the shift if it earns an alarm."""
        if self.outdated:
            self.restart()
        self._widen(table.shape[1])
        self.fatigue.rest()
        self.current, self.distance = table.sum(axis=0), None
        strength, probe = 0.0, 0
        has_values = np.count_nonzero(self.current)
        if has_values and self.reference is not None:
            self.distance, found, probe = compare(
                self.reference, self.current, ordered, least_change
            )
            strength = found / THRESHOLD

        if self.settling:
            self.settling -= 1
            self.outdated = not self.settling and strength > 1  # else it was a passing burst
        elif has_values and self.blocks < WARM_UP_BLOCKS:
            self._learn(table, ordered)
        elif strength > 1 and strength > self._discount():
            self.raise_alarm()
            shares = (_share(counts, probe, ordered) for counts in (self.reference, self.current))
            return Shift(strength / self._discount(), probe, *shares)
        elif has_values:
            if self.unlearned is not None:
                self._learn(self.unlearned, ordered)
            self.unlearned = table
        return None

    def raise_alarm(self) -> None:
        self.settling = SETTLING_BLOCKS
        self.fatigue.recent_alarms += 1
        self.unlearned = self.last_learned = None

    def restart(self) -> None:
        """Forget the reference, and keep the habits."""
        self.reference = self.unlearned = self.last_learned = None
        self.blocks, self.outdated = 0, False

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "ShiftTest":
        _check_counts(state)
        parts: dict[str, Any] = {"fatigue": Fatigue(**state["fatigue"])}
        parts |= {name: Dispersion(**state[name]) for name in ("within", "between", "around")}
        return cls(**state | parts)

    def _discount(self) -> float:
        if not self.restless:
            return max(1.0, self.within.ratio) * self.fatigue.factor
        if self.around.freedom < RESTLESS_WARM_UP_BLOCKS:
            return np.inf
        wander = max(self.within.ratio, self.between.ratio, self.around.ratio)
        return wander * (1 + RESTLESS_CAUTION / self.around.freedom) * self.fatigue.factor

    def _learn(self, table: np.ndarray, ordered: bool) -> None:
        counts = table.sum(axis=0)
        self.within.add(*scatter(table, counts, ordered))
        if self.last_learned is not None:
            self.between.add(*_scatter_of_pair(self.last_learned, counts, ordered))
        if self.reference is None:
            self.reference = counts
        else:
            self.around.add(*_scatter_of_pair(self.reference, counts, ordered))
            if self.restless or self.blocks < REFERENCE_BLOCKS:
                self.reference = self.reference + counts
        self.restless = self.within.excessive or self.between.excessive
        self.last_learned = counts
        self.blocks += 1

    def _widen(self, n_bins: int) -> None:
        """Make room for classes that are new."""
        if self.reference is None or len(self.reference) == n_bins:
            return
        self.reference = np.pad(self.reference, (0, n_bins - len(self.reference)))
        if self.last_learned is not None:
            self.last_learned = np.pad(self.last_learned, (0, n_bins - len(self.last_learned)))
        if self.unlearned is not None:
            self.unlearned = np.pad(self.unlearned, ((0, 0), (0, n_bins - self.unlearned.shape[1])))


def _scatter_of_pair(a: np.ndarray, b: np.ndarray, ordered: bool) -> tuple[float, float, int]:
    return scatter(np.array([a, b]), a + b, ordered)


def _share(counts: Any, probe: int, ordered: bool) -> float:
    return float((counts[: probe + 1].sum() if ordered else counts[probe]) / counts.sum())


def _check_counts(state: dict[str, Any]) -> None:
    """Kernels check neither types nor bounds, so stored counts must be what they expect."""
    shapes = {"reference": (), "last_learned": (), "unlearned": (SLICES,)}
    for name, rows in shapes.items():
        counts = state[name]
        if counts is None:
            continue
        if counts.dtype != np.int64 or counts.shape != (*rows, len(state["reference"])):
            raise ValueError(f"the counts in {name} are misshapen")
