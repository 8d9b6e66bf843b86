"""What the dashboard remembers of each key's snapshots, in bounded memory."""

import hashlib
import json
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

from stream_boost.dashboard.snapshots import Alarm, Snapshot, Status, parse
from stream_boost.dashboard.timeline import Timeline

MAX_KEYS = 10_000
MAX_STEPS = 160  # along one chart: about five pixels each
MIN_STEPS = 5
STEP_BUDGET = 16_000  # over all keys, so that many keys get coarser charts and not more memory
ALARMS_PER_STEP = 4
DIGESTS_PER_STEP = 25
MAX_NAME_LENGTH = 100


@dataclass(slots=True)
class Episode:
    """An alarm, and the last row at which it was still active."""

    alarm: Alarm
    last_active: int


class KeyHistory:
    """One monitor's run: all of it in coarse steps, and its latest snapshots whole."""

    status: Status
    row: int
    n_alarms: int

    def __init__(self, name: str) -> None:
        self.name = name
        self.timeline = Timeline()
        self.episodes: dict[tuple[int, str, str], Episode] = {}
        self.restarted_at: int | None = None
        self._recent_lines: dict[int, bytes] = {}
        self._digests: OrderedDict[int, int] = OrderedDict()

    def latest(self) -> Snapshot:
        return parse(self._recent_lines[max(self._recent_lines)])

    def recent(self) -> list[Snapshot]:
        return [parse(line) for _, line in sorted(self._recent_lines.items())]

    def add(self, snapshot: Snapshot, line: bytes) -> None:
        digest = hash(line)
        if snapshot.index in self._digests:
            if self._digests[snapshot.index] == digest:
                return  # a retry wrote it twice
            self._rewind_to(snapshot)
        self._digests[snapshot.index] = digest
        self._recent_lines[snapshot.index] = line
        if snapshot.index == max(self._recent_lines):
            self.status, self.row = snapshot.status, snapshot.row
            self.n_alarms = snapshot.totals.alarms
        self.timeline.add(snapshot)
        for alarm in snapshot.alarms:
            self._episode(alarm).alarm = alarm
        for alarm in snapshot.active:
            episode = self._episode(alarm)
            episode.last_active = max(episode.last_active, snapshot.row)

    def shrink_to(self, steps: int) -> None:
        self.timeline.shrink_to(steps)
        while len(self._recent_lines) > steps:
            del self._recent_lines[min(self._recent_lines)]
        while len(self.episodes) > steps * ALARMS_PER_STEP:
            del self.episodes[min(self.episodes)]
        while len(self._digests) > steps * DIGESTS_PER_STEP:
            index, digest = self._digests.popitem(last=False)
            if index == 0:  # kept for ever: it tells a new run from the old one
                self._digests[index] = digest

    def _episode(self, alarm: Alarm) -> Episode:
        return self.episodes.setdefault(alarm.identity, Episode(alarm, alarm.row))

    def _rewind_to(self, snapshot: Snapshot) -> None:
        """Forget the run that `snapshot` replaces: its monitor resumed from an earlier point."""
        index, start = snapshot.index, snapshot.row - snapshot.events
        self.restarted_at = start
        self._digests = OrderedDict(item for item in self._digests.items() if item[0] < index)
        self._recent_lines = {n: line for n, line in self._recent_lines.items() if n < index}
        self.episodes = {key: kept for key, kept in self.episodes.items() if key[0] <= start}
        first_dropped = self.timeline.drop_from(index)
        for earlier, line in self._recent_lines.items():
            if earlier >= first_dropped:
                self.timeline.add(parse(line))


class History:
    """Every key's history. Snapshots may come in any order, and more than once."""

    def __init__(self) -> None:
        self.keys: dict[str, KeyHistory] = {}  # by the name shown, in order of first appearance
        self._by_json: dict[str, KeyHistory] = {}
        self._steps = MAX_STEPS

    def add(self, snapshot: dict[str, Any]) -> None:
        """Take a snapshot as `DriftMonitor` gives it. A bad one raises and changes nothing."""
        self.add_line(json.dumps(snapshot).encode())

    def add_line(self, line: bytes) -> None:
        snapshot = parse(line)
        history = self._history_of(snapshot.key)
        history.add(snapshot, line.strip())
        history.shrink_to(self._steps)

    def by_urgency(self) -> list[KeyHistory]:
        """The keys in alarm first, then those with the most alarms, then the busiest."""
        return sorted(
            self.keys.values(), key=lambda key: (key.status != "alarm", -key.n_alarms, -key.row)
        )

    def _history_of(self, key: Any) -> KeyHistory:
        text = json.dumps(key, sort_keys=True, ensure_ascii=False)
        if text not in self._by_json:
            if len(self.keys) >= MAX_KEYS:
                raise ValueError(f"the dashboard shows at most {MAX_KEYS:,} keys")
            name = short_name("default" if key is None else key if type(key) is str else text)
            while not name or name in self.keys:  # 1 and "1" are two keys
                name += "′"
            self.keys[name] = self._by_json[text] = KeyHistory(name)
            self._share_budget()
        return self._by_json[text]

    def _share_budget(self) -> None:
        if self._steps > MIN_STEPS and self._steps * len(self.keys) > STEP_BUDGET:
            self._steps //= 2
            for history in self.keys.values():
                history.shrink_to(self._steps)


def short_name(name: str) -> str:
    """Cut a long name, keeping it apart from others that begin alike."""
    if len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{name[: MAX_NAME_LENGTH - 9]}…{hashlib.sha256(name.encode()).hexdigest()[:8]}"
