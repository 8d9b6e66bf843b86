"""Decides, block by block, whether a histogram has moved further than is its habit."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_boost.monitor.evidence import compare, scatter, scatter_of_pair
from stream_boost.monitor.habits import RESTLESS_CAUTION, Dispersion, Fatigue
from stream_boost.monitor.tables import column_totals

THRESHOLD = 27.0  # evidence for an alarm on independent events; about 5.2 standard errors
WARM_UP_BLOCKS = 2
REFERENCE_BLOCKS = 16  # a steady reference then stops growing, lest it follow a slow drift
SETTLING_BLOCKS = 2  # after an alarm, before the new state of things becomes the reference
BACK_TO_NORMAL = 0.25  # with less of an alarm's evidence left by then, the old reference stays
RESTLESS_WARM_UP_BLOCKS = 9
OLDEST = 50  # blocks; habits fade, so more add no certainty

_COUNTS = ("reference", "unlearned", "last_learned")

Scatter = tuple[float, float, int]


class Shift(NamedTuple):
    """The probe that moved most, and its share of the values before and after."""

    strength: float  # the evidence, as a multiple of what an alarm needs
    probe: int
    before: float
    after: float

    def words(self) -> str:
        verb = "rose" if self.after > self.before else "fell"
        return f"{verb} from {self.before:.0%} to {self.after:.0%}"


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
    age: int = 0  # blocks from which the habits were learned
    settling: int = 0  # blocks until the latest alarm is over
    outdated: bool = False  # the next block starts a new reference
    # A block is learned only once the next has raised no alarm, as it may hold a change's start.
    unlearned: np.ndarray | None = None
    unlearned_scatter: Scatter = (0.0, 0.0, 0)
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

    def update(
        self, table: np.ndarray, ordered: bool, least_change: float, caution: float = 1.0
    ) -> Shift | None:
        """Take a block's counts by slice and bin, and return the shift if it earns an alarm.

        `caution` multiplies the evidence that an alarm needs.
        """
        if self.outdated:
            self.restart()
        self._widen(table.shape[1])
        self.fatigue.rest()
        self.current = counts = column_totals(table)
        self.distance, strength = None, 0.0
        has_values = np.count_nonzero(counts)
        if has_values and self.reference is not None:
            self.distance, strength, _ = compare(self.reference, counts, ordered, least_change)

        if self.settling:
            self.settling -= 1
            self.outdated = not self.settling and strength > BACK_TO_NORMAL * THRESHOLD
        elif has_values and self.blocks < WARM_UP_BLOCKS:
            self._learn(counts, scatter(table, counts, ordered), ordered)
        elif has_values:
            if strength > THRESHOLD / 2 and (shift := self._test(ordered, least_change, caution)):
                return shift
            if self.unlearned is not None:
                self._learn(self.unlearned, self.unlearned_scatter, ordered)
            self.unlearned, self.unlearned_scatter = counts, scatter(table, counts, ordered)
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

    def _test(self, ordered: bool, least_change: float, caution: float) -> Shift | None:
        reference, current = self.reference, self.current
        assert reference is not None and current is not None
        for counts, discount in self._samples(current):
            _, found, probe = compare(reference, counts, ordered, least_change)
            strength = found / (THRESHOLD * discount * self.fatigue.factor)
            if strength > caution:
                if self.fatigue.recent_alarms > 1:  # such changes are a habit, then
                    self.between.add(*scatter_of_pair(reference, current, ordered))
                    self.around.add(*scatter_of_pair(reference, current, ordered))
                self.raise_alarm()
                before, after = _share(reference, probe, ordered), _share(current, probe, ordered)
                return Shift(strength, probe, before, after)
        return None

    def _samples(self, current: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """Yield the counts to test, each with how many events count as one independent event."""
        quick = max(1.0, self.within.ratio)
        if not self.restless:
            yield current, quick
        elif self.age >= RESTLESS_WARM_UP_BLOCKS:
            slow = max(0.0, self.between.ratio - quick, self.around.ratio - quick)
            slow *= 1 + RESTLESS_CAUTION / (self.age - 1)
            yield current, quick + slow
            if self.unlearned is not None:  # two blocks average out quick wandering, but not slow
                yield self.unlearned + current, quick + 2 * slow

    def _learn(self, counts: np.ndarray, within: Scatter, ordered: bool) -> None:
        self.within.add(*within)
        if self.last_learned is not None:
            self.between.add(*scatter_of_pair(self.last_learned, counts, ordered))
        if self.reference is None:
            self.reference = counts
        else:
            self.around.add(*scatter_of_pair(self.reference, counts, ordered))
            if self.restless or self.blocks < REFERENCE_BLOCKS:
                self.reference = self.reference + counts
        self.restless = self.within.excessive or self.between.excessive
        self.last_learned = counts
        self.blocks += 1
        self.age = min(self.age + 1, OLDEST)

    def _widen(self, n_bins: int) -> None:
        """Make room for classes that are new."""
        if self.reference is None or len(self.reference) == n_bins:
            return
        for name in _COUNTS:
            if (counts := getattr(self, name)) is not None:
                setattr(self, name, np.pad(counts, (0, n_bins - len(counts))))


def _share(counts: np.ndarray, probe: int, ordered: bool) -> float:
    return float((counts[: probe + 1].sum() if ordered else counts[probe]) / counts.sum())


def _check_counts(state: dict[str, Any]) -> None:
    """Kernels check neither types nor bounds, so stored counts must be what they expect."""
    for name in _COUNTS:
        counts = state[name]
        if counts is None:
            continue
        if counts.dtype != np.int64 or counts.shape != (len(state["reference"]),):
            raise ValueError(f"the counts in {name} are misshapen")
