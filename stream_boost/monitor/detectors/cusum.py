"""Page's CUSUM on the ranks of a feature's values, which finds a shift well before a block ends."""

from dataclasses import dataclass, field

import numpy as np

from stream_boost.core.jit import kernel
from stream_boost.core.records import require
from stream_boost.monitor import tuning

_SUM, _TREND, _TREND_BEFORE_RUN = range(3)
_NO_SIDE = -1


@dataclass
class RankCusum:
    """Two sums, for a rise and for a fall. A *run* is the values since a sum was last at zero."""

    scores: np.ndarray  # by bin: its mid-rank in the reference, standardised
    threshold: float
    runs: np.ndarray  # by side, the counts of its run by bin
    sums: np.ndarray = field(default_factory=lambda: np.zeros((2, 3)))
    crossed: int = _NO_SIDE  # it takes no more values once a side has

    def __post_init__(self) -> None:
        self.scores, self.sums = self.scores.astype(float).ravel(), self.sums.astype(float)
        self.runs = self.runs.astype(np.int64).reshape(2, len(self.scores))
        require(self.sums.shape == (2, 3), "sums")

    @staticmethod
    def against(
        reference: np.ndarray, caution: float, earlier: "RankCusum | None"
    ) -> "RankCusum | None":
        """Go on from `earlier` with this reference, unless its values are nearly all alike."""
        shares = reference / reference.sum()
        ranks = shares.cumsum() - shares / 2 - 0.5
        if (variance := shares @ ranks**2) < tuning.CUSUM_LEAST_VARIANCE:
            return None
        scores, threshold = ranks / variance**0.5, tuning.CUSUM_THRESHOLD * caution
        if earlier is None:
            return RankCusum(scores, threshold, np.zeros((2, len(scores)), np.int64))
        earlier.scores, earlier.threshold = scores, threshold
        return earlier

    def add(self, numbers: np.ndarray, edges: np.ndarray) -> None:
        if self.crossed == _NO_SIDE:
            limits = tuning.CUSUM_SLACK, self.threshold, 1 / tuning.CUSUM_TREND_MEMORY
            numbers = np.ascontiguousarray(numbers)
            self.crossed = _accumulate(numbers, edges, self.scores, self.sums, self.runs, *limits)

    @property
    def has_crossed(self) -> bool:
        return self.crossed != _NO_SIDE

    def crossing_run(self) -> tuple[np.ndarray, bool]:
        """Return the counts of the run that crossed, and whether its shift came gradually."""
        trend = self.sums[self.crossed, _TREND_BEFORE_RUN]
        return self.runs[self.crossed], bool(trend > tuning.CUSUM_TREND)


@kernel
def _accumulate(
    numbers: np.ndarray,
    edges: np.ndarray,
    scores: np.ndarray,
    sums: np.ndarray,
    runs: np.ndarray,
    slack: float,
    threshold: float,
    trend_rate: float,
) -> int:
    for number in numbers:
        if number != number:
            continue
        place = 0
        for edge in edges:
            place += number > edge
        for side in range(2):
            score = -scores[place] if side else scores[place]
            sums[side, _SUM] += score - slack
            sums[side, _TREND] += trend_rate * (score - sums[side, _TREND])
            runs[side, place] += 1
            if sums[side, _SUM] > threshold:
                return side
            if sums[side, _SUM] <= 0:
                sums[side, _SUM], sums[side, _TREND_BEFORE_RUN] = 0.0, sums[side, _TREND]
                for each in range(len(scores)):
                    runs[side, each] = 0
    return _NO_SIDE
