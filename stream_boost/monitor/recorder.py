"""Takes checked events, and makes the alarms and snapshots that fall due."""

import copy
import math
from collections.abc import Hashable, Mapping
from dataclasses import asdict
from operator import is_
from typing import Any

import numpy as np

from stream_boost.monitor.alarms import Alarm, AlarmLog
from stream_boost.monitor.errors import STEP
from stream_boost.monitor.ledger import Ledger
from stream_boost.monitor.outcomes import NONE, Classes
from stream_boost.monitor.reading import Event, Piece, take_rows
from stream_boost.monitor.snapshot import SNAPSHOT_VERSION, Snapshot
from stream_boost.monitor.tables import BLOCK
from stream_boost.monitor.watcher import Watcher

Served = Mapping[Any, float]
Entry = tuple[Event, Served, Any, Any]  # an event, its probabilities, its label, the last label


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

    def add_rows(
        self, events: Piece, outcomes: np.ndarray, times: np.ndarray | None, debuts: list[int]
    ) -> None:
        """Take any number of events. `debuts` are the rows at which the newest classes appear."""
        labelled = outcomes["label"] != NONE
        start = 0
        while start < len(outcomes):
            rows = slice(start, start + self.room_for_events())
            with_label = labelled[rows].nonzero()[0][: self.room_for_labels()] + start
            if len(with_label) == self.room_for_labels():
                rows = slice(start, int(with_label[-1]) + 1)
            piece, its_outcomes = take_rows(events, rows), outcomes[rows].copy()
            self._add_scored(piece, its_outcomes)
            if len(with_label) == len(its_outcomes):
                self._add_judged(piece, its_outcomes)
            else:
                self._add_judged(take_rows(events, with_label), outcomes[with_label])
            if times is not None:
                self.see_time(float(times[rows].max()))
            start += len(its_outcomes)
            to_come = sum(row >= start for row in debuts)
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
