"""Events, as dicts or frames, to columns of interpreted values."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from stream_boost.encoding import frames
from stream_boost.encoding.tables import Column, Table, read_column
from stream_boost.encoding.values import interpret, seconds

MAX_FEATURES = 1024
LEAST_PRESENCE = 0.02  # of a block; a name in fewer of its events, as most words are, is not read
LONGEST_CATEGORY = 100  # characters

Event = dict[Any, Any]
# A column is float64, or holds objects (floats and strings) if it may have categories.
Columns = dict[Hashable, np.ndarray]
Piece = list[Event] | Columns  # some events, in either form


def plain(event: Event, nominal: frozenset[Hashable]) -> Event:
    """Return an event that can be stored, and that reads just as this one does."""
    return {name: _read_value(value, name in nominal) for name, value in event.items()}


def read_events(events: Sequence[Event], nominal: frozenset[Hashable]) -> Columns:
    try:
        table = Table.from_events(events, nominal) if len(events[0]) <= MAX_FEATURES else None
        return _from_table(table) if table else _read_sparse(events, nominal)
    except TypeError:  # a value such as a list
        return read_events([plain(event, nominal) for event in events], nominal)


def read_frame(frame: Any, nominal: frozenset[Hashable]) -> tuple[Piece, int]:
    """Return a frame's events, and how many they are."""
    try:
        table = frames.read_frame(frame, nominal)
    except TypeError:  # a column such as one of lists
        events = frames.frame_events(frame)
        return events, len(events)
    return _from_table(table), table.n_rows


def read_times(values: list[Any]) -> np.ndarray:
    """Return times as seconds, with -inf for None."""
    return np.array([-math.inf if t is None else read_time(t) for t in values])


def read_time(t: Any) -> float:
    return t if type(t) is float and math.isfinite(t) else seconds("t", t)


def join_columns(pieces: Sequence[tuple[int, Columns]]) -> Columns:
    """Stack pieces, each given with its number of rows. A column that one lacks is missing."""
    if len(pieces) == 1:
        return pieces[0][1]
    names = dict.fromkeys(chain.from_iterable(columns for _, columns in pieces))
    return {
        name: np.concatenate([c[name] if name in c else np.full(n, np.nan) for n, c in pieces])
        for name in names
    }


def split_column(column: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a column's numbers, with NaN in place of categories, and how many those were."""
    if column.dtype != object:
        return column, 0
    is_text = np.fromiter(map(isinstance, column, repeat(str)), bool, len(column))
    return np.where(is_text, np.nan, column).astype(np.float64), int(is_text.sum())


def _read_value(value: Any, nominal: bool) -> float | str:
    try:
        return interpret("", value, nominal)
    except TypeError:
        return math.nan  # refusing it is the model's job


def _from_table(table: Table) -> Columns:
    return {column.name: _flatten(column) for column in table.columns[:MAX_FEATURES]}


def _read_sparse(events: Sequence[Event], nominal: frozenset[Hashable]) -> Columns:
    common = Counter(chain.from_iterable(events)).most_common(MAX_FEATURES)
    found: dict[Hashable, tuple[list[int], list[Any]]] = {
        name: ([], []) for name, count in common if count >= LEAST_PRESENCE * len(events)
    }
    for row, event in enumerate(events):
        for name, value in event.items():
            if name in found:
                rows, values = found[name]
                rows.append(row)
                values.append(value)
    columns = {}
    for name, (rows, values) in found.items():
        present = _flatten(read_column(name, values, name in nominal))
        columns[name] = np.full(len(events), np.nan, present.dtype)
        columns[name][rows] = present
    return columns


def _flatten(column: Column) -> np.ndarray:
    if column.which is None:
        return column.numbers.copy()  # the caller may change its frame
    texts = [text[:LONGEST_CATEGORY] for text in column.texts]
    values = np.array([*texts, math.nan], object)[column.which]
    is_number = ~np.isnan(column.numbers)
    values[is_number] = column.numbers[is_number]
    return values
