"""What the dashboard remembers of each key's snapshots, in bounded memory."""

import json
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from stream_boost.dashboard.names import short_name
from stream_boost.dashboard.records import Alarm, Snapshot
from stream_boost.dashboard.snapshots import parse
from stream_boost.dashboard.timeline import Timeline
from stream_boost.dashboard.version_1 import look_back

MAX_KEYS = 10_000
MAX_STEPS = 160  # along one chart: about five pixels each
MIN_STEPS = 5
STEP_BUDGET = 16_000  # over all keys, so that many keys get coarser charts and not more memory
ALARMS_PER_STEP = 4
DIGESTS_PER_STEP = 25


class Origin(NamedTuple):
    """The file that a snapshot was read from, and when that was last written."""

    path: Path
    written_at: float


@dataclass(slots=True)
class Episode:
    """An alarm, and the last row at which it was still active."""

    alarm: Alarm
    last_active: int


class KeyHistory:
    """One monitor's run: all of it in coarse steps, and its latest snapshots whole.

    Each snapshot counts once, in whatever order they come. One that differs from an earlier one
    of the same index starts a newer run, which replaces the old one from there on.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.timeline = Timeline()
        self.episodes: dict[tuple[int, str, str], Episode] = {}
        self.restarted_at: int | None = None
        self.has_version_1 = False
        self.origin: Origin | None = None  # of the latest snapshot, as are the next four
        self.index = -1
        self.run_id: str | None = None
        self._seen_at: float | None = None
        self._latest_line = b""
        self._recent_lines: dict[int, bytes] = {}  # those with events or labels, by index
        self._digests: OrderedDict[int, int] = OrderedDict()

    @cached_property
    def latest(self) -> Snapshot:
        """The latest snapshot, without its bulky features and booster: see `newest_first`."""
        latest = replace(parse(self._latest_line), features={}, booster=None)
        if latest.version == 1:
            earlier = takewhile(lambda snapshot: snapshot.version == 1, self.newest_first())
            latest.recent, latest.pace = look_back(earlier)
            latest.active = [
                self.episodes.get(a.identity, Episode(a, 0)).alarm for a in latest.active
            ]
            if last := max(self.episodes.values(), key=lambda e: e.last_active, default=None):
                ended_row = None if latest.active else last.last_active
                latest.last_alarm = replace(last.alarm, ended_row=ended_row)
        return latest

    @cached_property
    def latest_fields(self) -> dict[str, Any]:
        """`latest` as plain data, which is what the monitor's `health` reads."""
        return msgspec.to_builtins(self.latest)

    def newest_first(self) -> Iterator[Snapshot]:
        """The latest snapshots that have events or labels."""
        return (parse(line) for _, line in sorted(self._recent_lines.items(), reverse=True))

    def add(self, snapshot: Snapshot, line: bytes, origin: Origin | None) -> None:
        index, digest = snapshot.index, hash(line)
        if self._digests.get(index) == digest:  # a retry wrote it twice
            self.origin = origin if index == self.index else self.origin
            return
        if index in self._digests or self._is_from_a_later_run(snapshot):
            self._rewind_to(snapshot)
        self._digests[index] = digest
        self.has_version_1 |= snapshot.version == 1
        if index > self.index:
            self.index, self._latest_line, self.origin = index, line, origin
            self.run_id, self._seen_at = snapshot.run.id, snapshot.run.seen_at
        if snapshot.events or snapshot.judged:  # a night of heartbeats must not crowd the charts
            self._recent_lines[index] = line
            self.timeline.add(snapshot)
        for alarm in snapshot.alarms:
            self._episode(alarm).alarm = alarm
        for alarm in snapshot.active:
            episode = self._episode(alarm)
            episode.last_active = max(episode.last_active, snapshot.row)
        for cached in ("latest", "latest_fields"):
            vars(self).pop(cached, None)

    def shrink_to(self, steps: int) -> None:
        self.timeline.shrink_to(steps)
        while len(self._recent_lines) > steps:
            del self._recent_lines[min(self._recent_lines)]
        while len(self.episodes) > steps * ALARMS_PER_STEP:
            del self.episodes[min(self.episodes, key=lambda k: (self.episodes[k].last_active, k))]
        while len(self._digests) > steps * DIGESTS_PER_STEP:
            index, digest = self._digests.popitem(last=False)
            if index == 0:  # kept for ever: it tells a new run from the old one
                self._digests[index] = digest

    def _episode(self, alarm: Alarm) -> Episode:
        return self.episodes.setdefault(alarm.identity, Episode(alarm, alarm.row))

    def _is_from_a_later_run(self, snapshot: Snapshot) -> bool:
        """An earlier index at a later hour, though the snapshot that it replaces is not at hand."""
        before, now = self._seen_at, snapshot.run.seen_at
        return (
            snapshot.index < self.index and before is not None and now is not None and now > before
        )

    def _rewind_to(self, snapshot: Snapshot) -> None:
        """Forget the run that `snapshot` replaces: its monitor resumed from an earlier point."""
        index, start = snapshot.index, snapshot.row - snapshot.events
        self.restarted_at, self.index = start, -1
        self._digests = OrderedDict(item for item in self._digests.items() if item[0] < index)
        self._recent_lines = {n: line for n, line in self._recent_lines.items() if n < index}
        self.episodes = {
            identity: Episode(episode.alarm, min(episode.last_active, start))
            for identity, episode in self.episodes.items()
            if episode.alarm.row <= start
        }
        first_dropped = self.timeline.drop_from(index)
        for earlier, line in sorted(self._recent_lines.items()):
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

    def add_line(self, line: bytes, origin: Origin | None = None) -> None:
        snapshot = parse(line)
        history = self._history_of(snapshot.key)
        is_relaunch = history.run_id is not None and snapshot.run.id not in (None, history.run_id)
        if is_relaunch and snapshot.index <= history.index:
            self._forget_launch(history.run_id)
            history = self._history_of(snapshot.key)
            history.restarted_at = 0
        history.add(snapshot, line.strip(), origin)
        history.shrink_to(self._steps)

    def _forget_launch(self, run_id: str | None) -> None:
        """A pipeline has started over, perhaps with fewer keys."""
        self.keys = {name: key for name, key in self.keys.items() if key.run_id != run_id}
        self._by_json = {text: key for text, key in self._by_json.items() if key.run_id != run_id}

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
