"""Takes checked events, and makes the alarms and snapshots that fall due."""

import copy
import math
import sys
from collections.abc import Hashable, Mapping
from dataclasses import asdict
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from stream_boost.monitor.alarms import Alarm, AlarmLog
from stream_boost.monitor.errors import STEP
from stream_boost.monitor.ledger import Ledger
from stream_boost.monitor.outcomes import Classes
from stream_boost.monitor.reading import Event, Piece, take_rows
from stream_boost.monitor.snapshot import SNAPSHOT_VERSION, Snapshot
from stream_boost.monitor.tables import BLOCK
from stream_boost.monitor.watcher import Watcher

Served = Mapping[Any, float]
Entry = tuple[Event, Served, Any, Any]  # an event, its probabilities, its label, the last label


class Part(NamedTuple):
    """A batch's scored events, or its judged ones.

    A step is one call of the loop that the batch stands for. An event that comes with its label is
    in both parts, at the same step.
    """

    events: Piece
    outcomes: np.ndarray
    steps: np.ndarray  # ascending

    def step_of(self, row: int) -> int:
        return int(self.steps[row]) if row < len(self.steps) else sys.maxsize

    def until(self, step: int, start: int) -> slice:
        return slice(start, int(self.steps.searchsorted(step, "right")))

    def take(self, rows: slice) -> tuple[Piece, np.ndarray]:
        return take_rows(self.events, rows), self.outcomes[rows].copy()


class Recorder:
    """Works at fixed counts of events and labels, however the stream is cut into calls."""

    def __init__(self, period: int, key: Any, nominal: frozenset[Hashable]) -> None:
        self.period = period
        self.key = key
        self.rows = 0
        self.time: float | None = None
        self.duplicates = 0
        self.classes = Classes()
        self.ledger = Ledger()
        self.watcher = Watcher(nominal)
        self.log = AlarmLog()
        self.new_alarms: list[Alarm] = []
        self.new_snapshots: list[Snapshot] = []

    def room_for_events(self) -> int:
        return min(BLOCK - len(self.watcher.scored), self.period - self.rows % self.period)

    def room_for_labels(self) -> int:
        return min(STEP - len(self.watcher.wrong), self._labels_to_period_end())

    def see_time(self, time: float) -> None:
        if time > (-math.inf if self.time is None else self.time):
            self.time = time

    def add_entries(self, scored: list[Entry], judged: list[Entry]) -> None:
        """Take single events and labels, no more than there is room for."""
        if scored:
            read = self._read(scored)
            self._add_scored(*read)
        if judged:
            same = len(scored) == len(judged) and all(map(is_, scored, judged))
            self._add_judged(*(read if same else self._read(judged)))
        self._advance(self.classes.names)

    def add_batch(
        self, scored: Part, judged: Part, times: np.ndarray | None, debuts: list[int]
    ) -> None:
        """Take any number of events and labels. `debuts` are the steps of the newest classes."""
        rows = pairs = slice(0, 0)
        while rows.stop < len(scored.steps) or pairs.stop < len(judged.steps):
            last_step = min(
                scored.step_of(rows.stop + self.room_for_events() - 1),
                judged.step_of(pairs.stop + self.room_for_labels() - 1),
            )
            rows, pairs = scored.until(last_step, rows.stop), judged.until(last_step, pairs.stop)
            taken = scored.take(rows)
            self._add_scored(*taken)
            # The watcher reads a block only once if it gets the very same pieces both ways.
            self._add_judged(*(taken if judged is scored else judged.take(pairs)))
            if times is not None:
                self.see_time(float(times[rows].max(initial=-math.inf)))
            to_come = sum(step > last_step for step in debuts)
            self._advance(self.classes.names[: len(self.classes) - to_come])

    def take_news(self) -> tuple[list[Alarm], list[Snapshot]]:
        news = self.new_alarms, self.new_snapshots
        self.new_alarms, self.new_snapshots = [], []
        return news

    def close_period(self, classes: list[str]) -> None:
        log, quiet = self.log, "warming_up" if self.watcher.warming_up else "ok"
        period = self.ledger.close_period(classes)
        period["totals"] |= {
            "alarms": sum(log.counts.values()),
            "alarms_by_kind": dict(log.counts),
            "duplicates": self.duplicates,
        }
        self.new_snapshots.append(
            {
                "version": SNAPSHOT_VERSION,
                "key": copy.deepcopy(self.key),
                "row": self.rows,
                "time": self.time,
                "status": "alarm" if log.active else quiet,
                "waiting": max(0, self.rows - period["totals"]["labels"]),
                "classes": list(classes),
                **period,
                **self.watcher.describe(len(classes), with_features=period["events"] > 0),
                "booster": None,
                "alarms": log.unreported,
                "active": [dict(alarm) for alarm in log.active],
            }
        )
        log.unreported = []

    def to_state(self) -> dict[str, Any]:
        return {
            "position": [self.rows, self.time, self.duplicates],
            "classes": list(self.classes.codes),
            "ledger": self.ledger.to_state(),
            "watcher": self.watcher.to_state(),
            "alarms": asdict(self.log),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.rows, self.time, self.duplicates = state["position"]
        self.classes = Classes(state["classes"])
        self.ledger.load_state(state["ledger"])
        self.watcher.load_state(state["watcher"])
        self.log = AlarmLog(**copy.deepcopy(state["alarms"]))

    def _read(self, entries: list[Entry]) -> tuple[Piece, np.ndarray]:
        events, served, labels, last_labels = zip(*entries, strict=True)
        return list(events), self.classes.read_dicts(served, labels, last_labels)

    def _add_scored(self, events: Piece, outcomes: np.ndarray) -> None:
        self.rows += len(outcomes)
        self.ledger.add_scored(outcomes)
        self.watcher.add_scored(events, outcomes)

    def _add_judged(self, events: Piece, outcomes: np.ndarray) -> None:
        self.ledger.add_judged(outcomes)
        self.watcher.add_judged(events, outcomes)

    def _advance(self, classes: list[str]) -> None:
        for finding in self.watcher.examine(classes):
            self.new_alarms.append(self.log.add(finding, self.rows, self.time))
        if self.log.active:
            self.log.close(self.watcher.is_over)
        full = self.ledger.events > 0 and self.rows % self.period == 0
        if full or self._labels_to_period_end() <= 0:
            self.close_period(classes)

    def _labels_to_period_end(self) -> int:
        """Labels that catch up after their events have stopped end periods too."""
        return self.period + self.ledger.events - self.ledger.labels
