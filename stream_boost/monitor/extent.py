"""Catches the faults that a restless feature's wandering would hide."""

import math
from dataclasses import dataclass

import numpy as np

LEAST_BLOCKS = 8
LEAST_VALUES = 100
MARGIN = 0.6  # of the range so far; a clock or a counter gains far less in a block
_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)


@dataclass
class Extent:
    """The range that a numeric feature has covered, and how long it has varied without pause."""

    low: float = math.inf
    high: float = -math.inf
    latest: tuple[float, ...] = ()  # the last block's range waits, as it may hold a fault's start
    blocks: int = 0
    varied: int = 0

    def update(self, numbers: np.ndarray) -> str | None:
        """Take a block's values, and say so if they are stuck or far outside all earlier ones."""
        ascending = np.sort(numbers)
        size = int(ascending.searchsorted(math.nan))  # NaN sorts last
        if size < LEAST_VALUES:
            return None
        low, first, median, third, high = [ascending.item(int(q * size)) for q in _QUANTILES]
        fault, margin = None, MARGIN * (self.high - self.low)
        if self.blocks >= LEAST_BLOCKS and self.varied:
            if not self.low - margin <= median <= self.high + margin:
                usual = f"{self.low:.4g} to {self.high:.4g}"
                fault = f"left its usual range, {usual}: its median is now {median:.4g}"
            elif low == high and self.varied >= LEAST_BLOCKS:
                fault = f"is stuck at {median:.6g}"
        self.low, self.high = min((self.low, *self.latest)), max((self.high, *self.latest))
        self.latest = (low, high)
        self.blocks += 1
        if low < first < median < third < high:
            self.varied += 1
        elif low == high:
            self.varied = 0
        return fault
