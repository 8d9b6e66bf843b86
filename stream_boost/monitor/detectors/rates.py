"""Watches the rate of something rare: alerts among events, or positives among labels."""

from dataclasses import dataclass, field

import numpy as np

from stream_boost.monitor import tuning
from stream_boost.monitor.detectors.cycles import StreamClock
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
    past: np.ndarray = field(default_factory=_no_history)  # with the blocks of alarms too
    before_alarm: np.ndarray | None = None  # the history, while an alarm is active
    alarm_row: int = 0
    judged_since: int = 0  # positives among the events from `alarm_row` on
    backoff: AlarmBackoff = field(default_factory=AlarmBackoff)

    @property
    def is_active(self) -> bool:
        return self.before_alarm is not None

    @property
    def rate(self) -> float:
        count, size = self.past[:_TIME].sum(axis=1)
        return count / size if size else 1.0

    @property
    def is_sharper(self) -> bool:
        """Whether it would find any change that the test of the labels' histogram would."""
        count, size = self.history[:_TIME].sum(axis=1)
        return tuning.RATE_REFERENCE <= count < tuning.LEAST_CHANGE["label"] * size

    def update(self, count: int, size: int, clock: StreamClock, row: int) -> Counts | None:
        """Take a block's occurrences, and return the change that earns an alarm."""
        self.backoff.fade()
        if not size:
            return None
        block = [[count], [size], [clock.now]]
        self.history, self.past = (
            np.concatenate([blocks[:, 1 - tuning.RATE_HISTORY :], block], axis=1)
            for blocks in (self.history, self.past)
        )
        if self.before_alarm is not None:
            self._check_recovery(self.before_alarm)
            return None
        counts, sizes = self.history[:_TIME, ::-1].cumsum(axis=1)
        whole = counts.item(-1), sizes.item(-1)
        # Until a day has been seen, a moderate change may be the night.
        factor = tuning.RATE_FACTOR ** (2 if 2 * tuning.HOUR <= clock.age < tuning.DAY else 1)
        for span in tuning.RATE_SPANS:
            if 2 * span > len(counts):
                break
            now = counts.item(span - 1), sizes.item(span - 1)
            earlier = whole[0] - now[0], whole[1] - now[1]
            is_large = not _is_near(now[0] / now[1], earlier[0] / earlier[1], factor)
            if (
                is_large
                and earlier[0] >= tuning.RATE_REFERENCE
                and self._has_changed(earlier, now, span)
            ):
                self.before_alarm, self.history = self.history[:, :-span], self.history[:, -1:]
                self.alarm_row, self.judged_since = row, 0
                self.backoff.recent_alarms += 1
                before, after = (np.array([part, n - part]) for part, n in (earlier, now))
                return before, after
        return None

    def _has_changed(
        self, earlier: tuple[float, float], now: tuple[float, float], span: int
    ) -> bool:
        usual = earlier[0] / earlier[1]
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
        """Whether the rate was much the same a day or a week ago, and has been back since."""

        def progress(blocks: np.ndarray) -> float:
            rate = blocks[_COUNT].sum() / blocks[_SIZE].sum()
            return (rate - usual) / (now[0] / now[1] - usual)

        earlier, times = self.past[:, :-span], self.past[_TIME]
        for cycle in (tuning.DAY, tuning.WEEK):
            is_later = earlier[_TIME] > times[-1] - cycle
            then = earlier[:, (earlier[_TIME] > earlier[_TIME, -1] - cycle) & ~is_later]
            if not (then.size and is_later.any() and progress(then) > 0.5):
                continue
            evidence = share_evidence(then[_COUNT].sum(), then[_SIZE].sum(), *now)
            since = np.array_split(earlier[:, is_later], min(_LEAST_CHUNKS, is_later.sum()), axis=1)
            if evidence < tuning.RATE_EVIDENCE / 2 and min(map(progress, since)) < 0.25:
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
