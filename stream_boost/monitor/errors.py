"""Decides, step by step, whether an error rate has risen."""

from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from stream_boost.monitor.evidence import compare
from stream_boost.monitor.habits import Dispersion, Fatigue
from stream_boost.monitor.tables import BLOCK

STEP = 100  # labels between tests
RECENT_STEPS = (1, 2, 4, 8, 16, 32)  # short spans catch a large rise soon; long ones a small rise
HISTORY_STEPS = 128
LEAST_EARLIER_STEPS = 3
THRESHOLD = 24.0  # evidence for an alarm on independent errors; about 4.9 standard errors
LEAST_CHANGE = 0.02
LARGEST_JUMP = 9.0  # times the usual; beyond it a jump is a change, and says nothing of habits


class Rise(NamedTuple):
    before: float
    after: float
    labels: int  # over which `after` was measured


@dataclass
class ErrorTest:
    """Compares the latest errors with those before them, over several spans.

    Errors that come in bursts are less evidence than independent ones, and are discounted.
    """

    history: list[int] = field(default_factory=list)  # errors in each step since the last change
    jumps: Dispersion = field(default_factory=Dispersion)
    fatigue: Fatigue = field(default_factory=Fatigue)

    def update(self, errors: int) -> Rise | None:
        """Take the errors among `STEP` labels, and return the rise if it earns an alarm."""
        self.fatigue.rest(STEP / BLOCK)
        self.history.append(errors)
        del self.history[:-HISTORY_STEPS]
        rise = self._find_change()
        if rise is None:
            self._learn()
        return rise

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "ErrorTest":
        jumps, fatigue = Dispersion(**state["jumps"]), Fatigue(**state["fatigue"])
        return cls(list(state["history"]), jumps, fatigue)

    def _find_change(self) -> Rise | None:
        total, steps = sum(self.history), len(self.history)
        latest = list(accumulate(self.history[: -RECENT_STEPS[-1] - 1 : -1]))
        for span in RECENT_STEPS:
            if steps - span < max(LEAST_EARLIER_STEPS, span / 2):
                break
            recent, n_recent = latest[span - 1], span * STEP
            earlier, n_earlier = total - recent, steps * STEP - n_recent
            change = recent / n_recent - earlier / n_earlier
            if abs(change) < LEAST_CHANGE:
                continue
            before = np.array([earlier, n_earlier - earlier], np.int64)
            after = np.array([recent, n_recent - recent], np.int64)
            strength = compare(before, after, True, 0.0)[1] / THRESHOLD
            if strength < 1 or strength < self._discount(span):
                continue
            if change < 0:  # an improvement is the new level to hold
                del self.history[:-span]
                return None
            if strength > self._discount(span) * self.fatigue.factor:
                return Rise(earlier / n_earlier, recent / n_recent, span * STEP)
        return None

    def _discount(self, span: int) -> float:
        if not self.jumps.excessive:
            return max(1.0, self.jumps.ratio) ** 0.5
        return self.jumps.ratio * span**0.5  # bursts outlast a step

    def _learn(self) -> None:
        if len(self.history) < 3:
            return
        # The latest step waits, as it may hold the start of a change.
        first, second = self.history[-3:-1]
        rate = (first + second) / (2 * STEP)
        expected = 2 * STEP * rate * (1 - rate)
        largest = LARGEST_JUMP * max(1.0, self.jumps.ratio) * expected
        self.jumps.add(min((first - second) ** 2, largest), expected, 1 if expected else 0)
