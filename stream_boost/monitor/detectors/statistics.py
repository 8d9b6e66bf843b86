"""The statistics behind every alarm, on counts.

Two samples are compared through probes. A probe is the share of values in one bin or, if the bins
are ordered, the share at or below one edge. Counts are contiguous int64 arrays.
"""

import math
from dataclasses import dataclass

import numpy as np

from stream_boost.core.jit import inner, kernel
from stream_boost.monitor import tuning


@dataclass
class Dispersion:
    """The variance of a signal over what independent events would give it, as a fading mean."""

    seen: float = 0.0
    expected: float = 0.0
    freedom: float = 0.0

    def add(self, seen: float, expected: float, freedom: float) -> None:
        """Add a measurement. One of a constant signal has no freedom, and only calms the ratio."""
        self.seen = tuning.DISPERSION_MEMORY * self.seen + seen
        if freedom:
            self.expected = tuning.DISPERSION_MEMORY * self.expected + expected
            self.freedom = tuning.DISPERSION_MEMORY * self.freedom + freedom

    @property
    def ratio(self) -> float:
        return self.seen / self.expected if self.expected else 1.0

    @property
    def excessive(self) -> bool:
        if self.freedom <= 0:
            return False
        return self.ratio > 1 + tuning.DEPENDENCE_MARGIN / math.sqrt(self.freedom)


@dataclass
class AlarmBackoff:
    """Asks more of a signal that keeps raising alarms. A change and its undoing cost nothing."""

    recent_alarms: float = 0.0

    def fade(self, blocks: float = 1.0) -> None:
        self.recent_alarms *= tuning.BACKOFF_MEMORY**blocks

    @property
    def factor(self) -> float:
        return max(1.0, self.recent_alarms) ** 2


def share_evidence(part_a: float, size_a: float, part_b: float, size_b: float) -> float:
    """Return the G statistic of two shares."""
    a, b = np.array([[part_a, size_a - part_a], [part_b, size_b - part_b]], np.int64)
    return compare(a, b, True, 0.0)[1]


@kernel
def compare(
    before: np.ndarray, after: np.ndarray, ordered: bool, least_change: float
) -> tuple[float, float, int]:
    """Return the distance between two histograms, and the strongest evidence with its probe.

    The distance is Kolmogorov and Smirnov's for ordered bins, and otherwise the total variation.
    A probe that moved by less than `least_change` is no evidence.
    """
    size_before, size_after = _size(before), _size(after)
    distance, strongest, strongest_probe = 0.0, 0.0, 0
    part_before, part_after = 0.0, 0.0
    for probe in range(len(before)):
        part_before = before[probe] + (part_before if ordered else 0.0)
        part_after = after[probe] + (part_after if ordered else 0.0)
        change = abs(part_before / size_before - part_after / size_after)
        distance = max(distance, change) if ordered else distance + change / 2
        if change >= least_change:
            strength = _g_statistic(part_before, size_before, part_after, size_after)
            if strength > strongest:
                strongest, strongest_probe = strength, probe
    return distance, strongest, strongest_probe


@kernel
def scatter(table: np.ndarray, totals: np.ndarray, ordered: bool) -> tuple[float, float, int]:
    """Return how much the probes vary between the rows of a table, given its column totals.

    The results are the variation seen, that expected of independent values, and the degrees of
    freedom.
    """
    total = _size(totals)
    seen, expected, rows = 0.0, 0.0, 0
    for row in range(len(table)):
        size = _size(table[row])
        if size == 0:
            continue
        part, pooled_part = 0.0, 0.0
        for probe in range(len(totals)):
            part = table[row, probe] + (part if ordered else 0.0)
            pooled_part = totals[probe] + (pooled_part if ordered else 0.0)
            pooled = pooled_part / total
            seen += (part - size * pooled) ** 2 / size
            if rows:  # the first row's freedom went into the pooled share
                expected += pooled * (1 - pooled)
        rows += 1
    return seen, expected, rows - 1 if expected > 0 else 0


@kernel
def scatter_of_pair(a: np.ndarray, b: np.ndarray, ordered: bool) -> tuple[float, float, int]:
    """Return the `scatter` of a table of two rows, neither of them empty."""
    size_a, size_b = _size(a), _size(b)
    seen, expected, part_a, part_b = 0.0, 0.0, 0.0, 0.0
    for probe in range(len(a)):
        part_a = a[probe] + (part_a if ordered else 0.0)
        part_b = b[probe] + (part_b if ordered else 0.0)
        pooled = (part_a + part_b) / (size_a + size_b)
        seen += (part_a / size_a - part_b / size_b) ** 2 / (1 / size_a + 1 / size_b)
        expected += pooled * (1 - pooled)
    return seen, expected, 1 if expected > 0 else 0


@inner
def _size(counts: np.ndarray) -> float:
    size = 0.0
    for count in counts:
        size += count
    return size


@inner
def _surprise(part: float, expected: float) -> float:
    return part * math.log(part / expected) if part > 0 else 0.0


@inner
def _g_statistic(part_a: float, size_a: float, part_b: float, size_b: float) -> float:
    """Return the evidence that two shares differ: about z², but sound for rare events too."""
    pooled = (part_a + part_b) / (size_a + size_b)
    inside = _surprise(part_a, size_a * pooled) + _surprise(part_b, size_b * pooled)
    outside = _surprise(size_a - part_a, size_a * (1 - pooled))
    outside += _surprise(size_b - part_b, size_b * (1 - pooled))
    return 2 * (inside + outside)
