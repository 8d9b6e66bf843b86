"""The metrics of the current period, and of the whole stream."""

from typing import Any

import numpy as np

from stream_boost.monitor.snapshot import tidy
from stream_boost.monitor.tally import UNIT, Tally

_MAX_UNCOUNTED = 16  # arrays of outcomes; counting many at once is quicker


class Ledger:
    def __init__(self) -> None:
        self.periods = 0
        self.events = 0  # in the current period, as are the next two
        self.labels = 0
        self._confidence = 0
        self._total = Tally()
        self._before_period = Tally()
        self._uncounted: list[np.ndarray] = []

    def add_scored(self, outcomes: np.ndarray) -> None:
        self.events += len(outcomes)
        self._confidence += int(np.rint(outcomes["confidence"] / UNIT).sum())

    def add_judged(self, outcomes: np.ndarray) -> None:
        self.labels += len(outcomes)
        self._uncounted.append(outcomes)
        if len(self._uncounted) >= _MAX_UNCOUNTED:
            self._count()

    def totals(self, classes: list[str]) -> dict[str, Any]:
        self._count()
        return self._total.metrics(classes, self._total.positive_class(classes))

    def close_period(self, classes: list[str]) -> dict[str, Any]:
        """Return the period's part of a snapshot, and start the next."""
        self._count()
        period = self._total - self._before_period
        summary = {
            "index": self.periods,
            "events": self.events,
            "performance": period.metrics(classes, self._total.positive_class(classes)),
            "estimated_accuracy": self._confidence * UNIT / self.events if self.events else None,
            "totals": self._total.headline(),
        }
        self._before_period = self._total.copy()
        self.periods += 1
        self.events = self.labels = self._confidence = 0
        return tidy(summary)

    def to_state(self) -> dict[str, Any]:
        self._count()
        return {
            "counts": [self.periods, self.events, self.labels, self._confidence],
            "total": self._total.to_state(),
            "period": (self._total - self._before_period).to_state(),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.periods, self.events, self.labels, self._confidence = state["counts"]
        self._total = Tally.from_state(state["total"])
        self._before_period = self._total - Tally.from_state(state["period"])

    def _count(self) -> None:
        if self._uncounted:
            self._total.add(np.concatenate(self._uncounted))
            self._uncounted = []
