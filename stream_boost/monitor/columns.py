"""Events, as dicts or frames, to columns of interpreted values."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from functools import reduce
from itertools import chain, repeat
from operator import iadd, itemgetter
from typing import Any

import narwhals as nw
import numpy as np

from stream_boost.encoding.values import interpret, seconds

MAX_FEATURES = 1024
LEAST_PRESENCE = 0.02  # of a block; a name in fewer of its events, as most words are, is not read
LONGEST_CATEGORY = 100  # characters

_NUMBER_TYPES = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64})

Event = dict[Any, Any]
# A column is float64, or holds objects (floats and strings) if it may have categories.
Columns = dict[Hashable, np.ndarray]
Piece = list[Event] | Columns  # some events, in either form


def read_value(value: Any, nominal: bool) -> float | str:
    try:
        meaning = interpret("", value, nominal)
    except TypeError:
        return math.nan  # refusing it is the model's job
    if isinstance(meaning, str):
        return meaning[:LONGEST_CATEGORY]
    return meaning if meaning == meaning else math.nan  # always the same NaN, so it can be a key


def read_events(events: Sequence[Event], nominal: Collection[Hashable]) -> Columns:
    values = _transpose_alike(events)
    if values is None:
        common = Counter(chain.from_iterable(events)).most_common(MAX_FEATURES)
        names = [name for name, count in common if count >= LEAST_PRESENCE * len(events)]
        return _read_sparse(events, names, nominal)
    return {name: _read_column(column, name in nominal) for name, column in values.items()}


def read_frame(frame: nw.DataFrame, nominal: Collection[Hashable]) -> Columns:
    columns: Columns = {}
    for name, dtype in list(frame.schema.items())[:MAX_FEATURES]:
        series = frame.get_column(name)
        if name not in nominal and (dtype.is_float() or dtype.is_integer()):
            columns[name] = np.array(series.to_numpy(), np.float64)
        else:
            columns[name] = _read_column(series.to_list(), name in nominal)
    return columns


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


def _transpose_alike(events: Sequence[Event]) -> dict[Hashable, list] | None:
    """Return the values by name, if every event has the same names."""
    names = list(events[0])
    if not 1 < len(names) <= MAX_FEATURES or len(set(map(len, events))) > 1:
        return None
    try:
        flat: list[Any] = reduce(iadd, map(itemgetter(*names), events), [])
    except KeyError:
        return None
    return {name: flat[start :: len(names)] for start, name in enumerate(names)}


def _read_sparse(
    events: Sequence[Event], names: list[Hashable], nominal: Collection[Hashable]
) -> Columns:
    found: dict[Hashable, tuple[list[int], list[Any]]] = {name: ([], []) for name in names}
    for row, event in enumerate(events):
        for name, value in event.items():
            if name in found:
                rows, values = found[name]
                rows.append(row)
                values.append(value)
    columns = {}
    for name, (rows, values) in found.items():
        present = _read_column(values, name in nominal)
        columns[name] = np.full(len(events), np.nan, present.dtype)
        columns[name][rows] = present
    return columns


def _read_column(values: Sequence[Any], nominal: bool) -> np.ndarray:
    types = set(map(type, values))
    if not nominal and types <= _NUMBER_TYPES:
        try:
            return np.fromiter(values, np.float64, len(values))
        except OverflowError:  # an integer too large for a float
            pass
    if types <= {str, int, type(None)}:  # where equal values mean the same, read each once
        meanings = {value: read_value(value, nominal) for value in set(values)}
        read = list(map(meanings.__getitem__, values))
    else:
        read = [read_value(value, nominal) for value in values]
    return np.fromiter(read, object if str in map(type, read) else np.float64, len(read))
