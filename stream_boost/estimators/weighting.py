"""Sample weights and class weights on a stream, where no total is ever known."""

import sys
from collections.abc import Mapping
from typing import Any

from stream_boost.core import state as check
from stream_boost.core import tuning
from stream_boost.core.state import State
from stream_boost.estimators import parameters


class Weighting:
    def __init__(self, class_weight: Any) -> None:
        self._by_label: dict[Any, float] = {}
        self._balanced = isinstance(class_weight, str) and class_weight == "balanced"
        if isinstance(class_weight, Mapping):
            self._by_label = {
                label: parameters.positive(f"class_weight[{label!r}]", weight, 1e6)
                for label, weight in class_weight.items()
            }
        elif class_weight is not None and not self._balanced:
            raise ValueError(
                f"class_weight must be None, 'balanced' or a dict by label; got {class_weight!r}"
            )
        self._mean = 1.0
        self._class_counts: list[float] = []
        self.is_idle = class_weight is None  # while true, an event of weight 1 needs no `weigh`

    def weigh(self, weight: float, label: Any, code: int, n_events: int) -> tuple[float, float]:
        """An event's full weight, and that relative to the recent mean."""
        self.is_idle = self.is_idle and weight == 1
        weight *= self._balance(code, n_events) if self._balanced else self._by_label.get(label, 1)
        weight = max(weight, sys.float_info.min)
        # One freak weight must not make all that follow look like nothing.
        capped = min(weight, tuning.WEIGHT_MEMORY * self._mean) if n_events else weight
        if capped != self._mean:
            share = 1 / min(n_events + 1, tuning.WEIGHT_MEMORY)
            self._mean = (1 - share) * self._mean + share * capped
        return weight, capped / self._mean

    def to_state(self) -> State:
        return {"mean": self._mean, "class_counts": self._class_counts, "is_idle": self.is_idle}

    def restore(self, state: State) -> None:
        self._mean = check.number(state["mean"], "mean", 5e-324, 1e308)
        self._class_counts = [
            check.number(n, "class_counts", 0, 1e9) for n in state["class_counts"]
        ]
        self.is_idle = bool(state["is_idle"])

    def _balance(self, code: int, n_events: int) -> float:
        counts = self._class_counts
        counts += [0.0] * (code + 1 - len(counts))
        if n_events % (tuning.CLASS_MEMORY // 2) == 0:
            counts[:] = [count / 2 for count in counts]
        counts[code] += 1
        return sum(counts) / (len(counts) * counts[code])
