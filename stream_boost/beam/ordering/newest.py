"""How far a key's records have come in time, when one of them may be absurd."""

from collections import deque
from collections.abc import Iterable, Sequence

from stream_boost.beam.outputs import UNTIMED

# A time is a stray if so many records after it are all so many seconds before it.
RECORDS_TO_OVERRULE, STRAY_SECONDS = 8, 600


class NewestTime:
    """The greatest time that it was given, leaving out strays.

    `time` takes a leap at once, and gives it up if the records that follow do not. `reached` moves
    only when a run of records agrees, and never goes back. Sorted times have no strays.
    """

    def __init__(
        self,
        time: float = UNTIMED,
        reached: float = UNTIMED,
        stray: float = UNTIMED,
        recent: Iterable[float] = (),
    ) -> None:
        self.time, self.reached = time, reached
        self.stray = stray  # the greatest that was given up
        self._recent = deque(recent, RECORDS_TO_OVERRULE)

    @property
    def is_doubted(self) -> bool:
        """Whether `time` may be about to be given up."""
        latest = max(self.reached, self._recent[-1]) if self._recent else self.time
        return latest < self.time - STRAY_SECONDS

    def add(self, time: float) -> None:
        recent = self._recent
        recent.append(time)
        is_full = len(recent) == RECORDS_TO_OVERRULE
        if is_full and (earliest := min(recent)) > self.reached:
            self.reached = earliest
        if time >= self.time:
            self.time = time
        elif is_full and (believed := max(self.reached, *recent)) < self.time - STRAY_SECONDS:
            self.stray, self.time = max(self.stray, self.time), believed

    def add_sorted(self, times: Sequence[float]) -> None:
        for time in times[-RECORDS_TO_OVERRULE:]:
            self.add(time)

    def to_state(self) -> list:
        """The arguments from which the constructor makes an equal one."""
        return [self.time, self.reached, self.stray, list(self._recent)]
