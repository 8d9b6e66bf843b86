"""Watches for concept drift: a rise in the errors of the live model, or of a frozen one."""

from dataclasses import asdict
from typing import Any

import numpy as np

from stream_boost.monitor.alarms import Finding
from stream_boost.monitor.columns import Columns
from stream_boost.monitor.errors import LEAST_CHANGE, SLICE, STEP, Change, ErrorTest
from stream_boost.monitor.witness import Witness

RECOVERY_STEPS = 5
# A new concept may be harder than the old. After this long, so much more error is the new normal.
PATIENCE_STEPS = 50
TOLERATED_RISE = 0.1


class ConceptWatch:
    def __init__(self) -> None:
        self.live = ErrorTest()
        self.frozen = ErrorTest()
        self.witness = Witness()
        self.frozen_accuracy: float | None = None
        self.error_to_regain: float | None = None  # while an alarm is active
        self.steps_since_alarm = PATIENCE_STEPS

    def add_errors(self, wrong: np.ndarray) -> list[Finding]:
        """Take which of `STEP` predictions the live model got wrong."""
        self.steps_since_alarm += 1
        if rise := self.live.update(wrong.reshape(-1, SLICE).sum(axis=1).tolist()):
            return self._alarm(rise.before, f"The model's error {_words(rise)}.")
        recent = self.live.history[-RECOVERY_STEPS:]
        if self.error_to_regain is not None and self.steps_since_alarm >= RECOVERY_STEPS:
            slack = LEAST_CHANGE if self.steps_since_alarm < PATIENCE_STEPS else TOLERATED_RISE
            if _rate(recent) <= self.error_to_regain + slack:
                self.error_to_regain = None
        return []

    def add_block(self, columns: Columns, labels: np.ndarray) -> list[Finding]:
        """Take a block of labelled events, on which the frozen model is fitted or tested."""
        wrong = self.witness.mistakes(columns, labels)
        self.frozen_accuracy = None if wrong is None else float(1 - wrong.mean())
        if wrong is None:
            return []
        for slices in wrong.reshape(-1, STEP // SLICE, SLICE).sum(axis=2).tolist():
            if rise := self.frozen.update(slices):
                message = f"Labels follow a new rule: a frozen model's error {_words(rise)}."
                return self._alarm(_rate(self.live.history), message)
        return []

    def to_state(self) -> dict[str, Any]:
        tests = {"live": asdict(self.live), "frozen": asdict(self.frozen)}
        return vars(self) | tests | {"witness": self.witness.to_state()}

    def load_state(self, state: dict[str, Any]) -> None:
        self.live = ErrorTest.from_state(state["live"])
        self.frozen = ErrorTest.from_state(state["frozen"])
        self.witness.load_state(state["witness"])
        self.frozen_accuracy = state["frozen_accuracy"]
        self.error_to_regain = state["error_to_regain"]
        self.steps_since_alarm = state["steps_since_alarm"]

    def _alarm(self, earlier_error: float, message: str) -> list[Finding]:
        # Both tests start again, or the slower one would report the same change.
        self.live.restart()
        self.frozen.restart()
        self.witness.retire()
        self.steps_since_alarm = 0
        if self.error_to_regain is None:
            self.error_to_regain = earlier_error
        return [Finding("concept", None, message)]


def _rate(steps: list[int]) -> float:
    return sum(steps) / (len(steps) * STEP)


def _words(rise: Change) -> str:
    return f"rose from {rise.before:.0%} to {rise.after:.0%} over {rise.labels:,} labels"
