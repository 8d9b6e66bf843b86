"""What a signal does when nothing is wrong, which sets how much evidence an alarm needs."""

import math
from dataclasses import dataclass

DISPERSION_MEMORY = 0.98  # a block: longer suits slow seasons, shorter forgets a rough patch sooner
DEPENDENCE_MARGIN = 6.0  # standard errors by which dispersion must pass 1 to be believed
RESTLESS_CAUTION = 12.0  # over the blocks seen: a few say little of how far a signal wanders
FATIGUE_MEMORY = 0.99  # a block


@dataclass
class Dispersion:
    """The variance of a signal over what independent events would give it, as a fading mean."""

    seen: float = 0.0
    expected: float = 0.0
    freedom: float = 0.0

    def add(self, seen: float, expected: float, freedom: float) -> None:
        """Add a measurement. One of a constant signal has no freedom, and only calms the ratio."""
        self.seen = DISPERSION_MEMORY * self.seen + seen
        if freedom:
            self.expected = DISPERSION_MEMORY * self.expected + expected
            self.freedom = DISPERSION_MEMORY * self.freedom + freedom

    @property
    def ratio(self) -> float:
        return self.seen / self.expected if self.expected else 1.0

    @property
    def excessive(self) -> bool:
        return self.freedom > 0 and self.ratio > 1 + DEPENDENCE_MARGIN / math.sqrt(self.freedom)


@dataclass
class Fatigue:
    """Asks more of a signal that keeps raising alarms. A change and its undoing cost nothing."""

    recent_alarms: float = 0.0

    def rest(self, blocks: float = 1.0) -> None:
        self.recent_alarms *= FATIGUE_MEMORY**blocks

    @property
    def factor(self) -> float:
        return max(1.0, self.recent_alarms) ** 2
