"""Watches the rate of something rare: alerts among events, or positives among labels."""

from dataclasses import dataclass, field

import numpy as np

from stream_boost.monitor import tuning
from stream_boost.monitor.detectors.statistics import AlarmBackoff, share_evidence

# A history has a column for each block.
_COUNT, _SIZE, _TIME = range(3)
_LEAST_CHUNKS = 6  # from which to measure dispersion

Counts = tuple[np.ndarray, np.ndarray]  # before and after, each as occurrences and the rest


def _no_history() -> np.ndarray:
    return np.empty((3, 0))


@dataclass
class RateTest:
    """Compares the latest blocks with those before them, over spans long enough for a low rate.

    An alarm lasts until the rate is back, or until enough positives have been judged since the
    change for the other tests to speak. Unless it has collapsed, a lasting rate becomes the usual.
    """

    history: np.ndarray = field(default_factory=_no_history)
    before_alarm: np.ndarray | None = None  # the history, while an alarm is active
    alarm_row: int = 0
    judged_since: int = 0  # positives among the events from `alarm_row` on
    backoff: AlarmBackoff = field(default_factory=AlarmBackoff)

    @property
    def is_active(self) -> bool:
        return self.before_alarm is not None

    def update(self, count: int, size: int, time: float, row: int) -> Counts | None:
        """Take a block's occurrences, and return the change that earns an alarm."""
        self.backoff.fade()
        if not size:
            return None
        block = [[count], [size], [time]]
        self.history = np.concatenate([self.history[:, 1 - tuning.RATE_HISTORY :], block], axis=1)
        if self.before_alarm is not None:
            self._check_recovery(self.before_alarm)
            return None
        counts, sizes = self.history[:_TIME, ::-1].cumsum(axis=1)
        whole = counts.item(-1), sizes.item(-1)
        for span in tuning.RATE_SPANS:
            if 2 * span > len(counts):
                break
            now = counts.item(span - 1), sizes.item(span - 1)
            earlier = whole[0] - now[0], whole[1] - now[1]
            if self._has_changed(earlier, now, span):
                self.before_alarm, self.history = self.history[:, :-span], self.history[:, -1:]
                self.alarm_row, self.judged_since = row, 0
                self.backoff.recent_alarms += 1
                before, after = (np.array([part, n - part]) for part, n in (earlier, now))
                return before, after
        return None

    def _has_changed(
        self, earlier: tuple[float, float], now: tuple[float, float], span: int
    ) -> bool:
        usual, rate = earlier[0] / earlier[1], now[0] / now[1]
        if earlier[0] < tuning.RATE_REFERENCE or _is_near(rate, usual, tuning.RATE_FACTOR):
            return False
        strength = share_evidence(*earlier, *now) / (tuning.RATE_EVIDENCE * self.backoff.factor)
        return (
            strength > 1
            and strength > self._dispersion(usual, span)
            and not self._is_seasonal(usual, now, span)
        )

    def _dispersion(self, usual: float, span: int) -> float:
        """How much more than chance the earlier counts have varied, over such spans."""
        earlier = self.history[:_TIME, :-span]
        width = max(1, min(span, earlier.shape[1] // _LEAST_CHUNKS))
        n_chunks = earlier.shape[1] // width
        counts, sizes = earlier[:, -n_chunks * width :].reshape(2, n_chunks, width).sum(axis=2)
        ratio = ((counts - usual * sizes) ** 2 / (usual * sizes)).sum() / max(n_chunks - 1, 1)
        # Only what is beyond the estimate's own noise may grow with the span.
        return float(ratio + max(0, ratio - 1 - 2 * (2 / n_chunks) ** 0.5) * (span / width - 1))

    def _is_seasonal(self, usual: float, now: tuple[float, float], span: int) -> bool:
        """Whether the rate was much the same at this time a day or a week ago."""
        counts, sizes, times = self.history
        for cycle in (tuning.DAY, tuning.WEEK):
            then = (times > times[-span - 1] - cycle) & (times <= times[-1] - cycle)
            if then.any() and not then[-span:].any():
                past = counts[then].sum(), sizes[then].sum()
                progress = (past[0] / past[1] - usual) / (now[0] / now[1] - usual)
                if progress > 0.5 and share_evidence(*past, *now) < tuning.RATE_EVIDENCE / 3:
                    return True
        return False

    def _check_recovery(self, before: np.ndarray) -> None:
        usual = before[_COUNT].sum() / before[_SIZE].sum()
        counts, sizes = self.history[:_TIME, ::-1].cumsum(axis=1)
        last = int((usual * sizes).searchsorted(tuning.RATE_REFERENCE))
        is_lasting = len(counts) >= tuning.RATE_HISTORY // 2 and counts[-1] > usual * sizes[-1] / 10
        if last < len(counts) and _is_near(
            counts[last] / sizes[last], usual, tuning.RATE_FACTOR**0.5
        ):
            self.before_alarm, self.history = None, before
        elif is_lasting or self.judged_since >= tuning.RATE_SETTLED:
            self.before_alarm = None


def _is_near(rate: float, usual: float, factor: float) -> bool:
    return usual / factor < rate < usual * factor
