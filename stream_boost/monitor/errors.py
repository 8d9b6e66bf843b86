"""Decides, step by step, whether an error rate has risen."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from stream_boost.monitor.evidence import compare
from stream_boost.monitor.habits import RESTLESS_CAUTION, Dispersion, Fatigue
from stream_boost.monitor.tables import BLOCK

STEP = 100  # labels between tests
SLICE = 10  # labels whose errors are counted together
BURST_SLICES = 3  # a quick model unlearns a rule in about so many errors, wherever in a step
RECENT_STEPS = (1, 2, 4, 8, 16, 32)  # short spans catch a large rise soon; long ones a small rise
HISTORY_STEPS = 128
LEAST_EARLIER_STEPS = 3
THRESHOLD = 22.0  # evidence for an alarm on independent errors; about 4.7 standard errors
LEAST_CHANGE = 0.02
LARGEST_JUMP = 9.0  # times the usual; beyond it a jump is a change, and says nothing of habits


class Change(NamedTuple):
    """The errors among some recent labels, and among those before them."""

    errors: int
    labels: int
    earlier_errors: int
    earlier_labels: int

    @property
    def before(self) -> float:
        return self.earlier_errors / self.earlier_labels

    @property
    def after(self) -> float:
        return self.errors / self.labels

    def strength(self) -> float:
        """Return the evidence, as a multiple of what an alarm needs."""
        before = np.array(
            [self.earlier_errors, self.earlier_labels - self.earlier_errors], np.int64
        )
        after = np.array([self.errors, self.labels - self.errors], np.int64)
        return compare(before, after, True, LEAST_CHANGE)[1] / THRESHOLD


@dataclass
class ErrorTest:
    """Compares the latest errors with those before them, over several spans.

    Errors that always come in bursts are less evidence than independent ones, and are discounted.
    """

    history: list[int] = field(default_factory=list)  # errors in each step since the last change
    slices: list[int] = field(default_factory=list)  # errors in each slice of the last two steps
    within: Dispersion = field(default_factory=Dispersion)
    between: Dispersion = field(default_factory=Dispersion)
    fatigue: Fatigue = field(default_factory=Fatigue)

    def update(self, slices: list[int]) -> Change | None:
        """Take a step's errors, by slice, and return their rise if it earns an alarm."""
        self.fatigue.rest(STEP / BLOCK)
        self.history.append(sum(slices))
        del self.history[:-HISTORY_STEPS]
        self.slices = self.slices[-len(slices) :] + slices
        for change in self._candidates():
            strength = change.strength() / self._discount(change.labels)
            if change.after > change.before and strength > self.fatigue.factor:
                self.fatigue.recent_alarms += 1
                return change
            if change.after < change.before and strength > 1:  # this is the new level to hold
                del self.history[: -(change.labels // STEP)]
                break
        self._learn()
        return None

    def restart(self) -> None:
        """Forget the errors, and keep the habits."""
        self.history, self.slices = [], []

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "ErrorTest":
        within, between = Dispersion(**state["within"]), Dispersion(**state["between"])
        fatigue = Fatigue(**state["fatigue"])
        return cls(list(state["history"]), list(state["slices"]), within, between, fatigue)

    def _candidates(self) -> Iterator[Change]:
        history, slices = self.history, self.slices
        total, steps = sum(history), len(history)
        rate = total / (steps * STEP)
        for span in RECENT_STEPS:
            if steps - span < max(LEAST_EARLIER_STEPS, span / 2):
                break
            errors, labels = sum(history[-span:]), span * STEP
            if _stands_out(errors, labels, rate):
                yield Change(errors, labels, total - errors, (steps - span) * STEP)
        if steps - 2 >= LEAST_EARLIER_STEPS:
            errors = max(map(sum, zip(*(slices[i:] for i in range(BURST_SLICES)), strict=False)))
            labels = BURST_SLICES * SLICE
            if errors > rate * labels and _stands_out(errors, labels, rate):
                yield Change(errors, labels, total - sum(slices), (steps - 2) * STEP)

    def _discount(self, labels: int) -> float:
        if not (self.within.excessive or self.between.excessive):
            return 1.0
        ratio = max(self.within.ratio, self.between.ratio)
        # Bursts outlast a step, and the first few say little of the largest.
        return (
            ratio
            * max(1.0, labels / STEP) ** 0.5
            * (1 + RESTLESS_CAUTION / max(1.0, self.between.freedom))
        )

    def _learn(self) -> None:
        """The latest step waits, as it may hold the start of a change."""
        if len(self.history) < 3:
            return
        first, second = self.history[-3:-1]
        rate = (first + second) / (2 * STEP)
        _add(self.between, (first - second) ** 2 / 2, STEP * rate * (1 - rate), 1)
        slices, rate = self.slices[: STEP // SLICE], second / STEP
        seen = sum(map(mul, slices, slices)) - second * SLICE * rate
        _add(self.within, seen, SLICE * rate * (1 - rate), len(slices) - 1)


def _stands_out(errors: int, labels: int, rate: float) -> bool:
    """A quick look that spares most spans the test: are they two standard errors off?"""
    return (errors - rate * labels) ** 2 > 4 * labels * rate * (1 - rate)


def _add(dispersion: Dispersion, seen: float, variance: float, freedom: int) -> None:
    expected = variance * freedom
    largest = LARGEST_JUMP * max(1.0, dispersion.ratio) * expected
    dispersion.add(min(seen, largest), expected, freedom if expected else 0)
