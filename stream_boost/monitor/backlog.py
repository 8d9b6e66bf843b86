"""Holds events until there are enough to examine together."""

from collections.abc import Hashable
from itertools import chain
from operator import is_
from typing import Any

import numpy as np

from stream_boost.monitor.columns import Columns, as_values, join_columns
from stream_boost.monitor.reading import Event, Piece, plain, read_events


class Backlog:
    """The events of an unfinished block, as dicts or as slices of frames, each with a class."""

    def __init__(self, nominal: frozenset[Hashable]) -> None:
        self.nominal = nominal
        self.codes = np.empty(0, np.int64)
        self._pieces: list[tuple[int, Piece]] = []

    def __len__(self) -> int:
        return len(self.codes)

    def extend(self, events: Piece, codes: np.ndarray) -> None:
        if len(codes):
            self._pieces.append((len(codes), events))
            self.codes = np.concatenate([self.codes, codes])

    def holds_same_as(self, other: "Backlog") -> bool:
        mine, theirs = ([events for _, events in log._pieces] for log in (self, other))
        return len(mine) == len(theirs) and all(map(is_, mine, theirs))

    def columns(self) -> Columns:
        frames = [(size, piece) for size, piece in self._pieces if isinstance(piece, dict)]
        if len(frames) == len(self._pieces) and len({tuple(piece) for _, piece in frames}) <= 1:
            return join_columns(frames)
        return read_events(self._events(), self.nominal)

    def to_state(self) -> dict[str, Any]:
        events = [plain(event, self.nominal) for event in self._events()]
        return {"codes": self.codes, "events": events}

    def load_state(self, state: dict[str, Any]) -> None:
        self.extend(state["events"], state["codes"])

    def _events(self) -> list[Event]:
        return list(chain.from_iterable(_as_events(*piece) for piece in self._pieces))


def _as_events(size: int, piece: Piece) -> list[Event]:
    if isinstance(piece, list):
        return piece
    values = {name: as_values(column) for name, column in piece.items()}
    return [{name: column[row] for name, column in values.items()} for row in range(size)]
