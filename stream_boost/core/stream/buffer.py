"""The recent labelled events, which all of a model's windows share.

Rows are only ever appended. When the arrays fill, the rows still needed move to new ones, so a fit
that is under way keeps reading the old arrays undisturbed.
"""

from typing import NamedTuple

import numpy as np

from stream_boost.core import state as check
from stream_boost.core import tuning
from stream_boost.core.jit import inner, kernel, unsigned
from stream_boost.core.random import uniform
from stream_boost.core.rows import Rows, Sizes, entries
from stream_boost.core.state import State
from stream_boost.core.stream.chunk import Chunk

_ROWS, _COLUMNS, _VALUES = range(3)


class Store(NamedTuple):
    used: np.ndarray  # how many rows, columns and values
    rows: Rows
    labels: np.ndarray
    weights: np.ndarray
    times: np.ndarray
    serials: np.ndarray  # how many events were learned before this one
    chances: np.ndarray  # with which a thinned window kept the row; 0 if it did not

    @staticmethod
    def empty(n_rows: int, n_columns: int, n_values: int) -> "Store":
        return Store(
            np.zeros(3, np.int64),
            Rows.empty(n_rows, n_columns, n_values),
            *(np.zeros(n_rows, dtype) for dtype in (np.uint32, float, float, np.int64, float)),
        )


class Buffer:
    def __init__(self) -> None:
        self.store = Store.empty(0, 0, 0)

    def __len__(self) -> int:
        return int(self.store.used[_ROWS])

    def position(self, serial: int) -> int:
        """Where the first row from this serial on lies."""
        return int(self.store.serials[: len(self)].searchsorted(serial))

    def between(self, first: int, stop: int, thinned: bool = False) -> np.ndarray:
        """The positions of the rows in a range of serials."""
        start, end = self.position(first), self.position(stop)
        if thinned:
            return start + self.store.chances[start:end].nonzero()[0]
        return np.arange(start, end)

    def make_room(self, needed: np.ndarray, incoming: Rows) -> None:
        """Keep only the rows at the `needed` positions, with room for `incoming` and some more."""
        held, lengths = self._size_of(needed), incoming.spans[:, 2]
        spare_rows = max(
            min(len(needed), tuning.BUFFER_SPARE_ROWS), len(needed) * tuning.BUFFER_SLACK
        )
        spare = (held * ((spare_rows + 8) / max(len(needed), 1))).astype(int)
        self.store = self._copy(needed, held + spare + (len(lengths), lengths.sum(), lengths.sum()))

    def to_state(self, needed: np.ndarray) -> State:
        store = self._copy(needed, self._size_of(needed))
        return {
            "spans": store.rows.spans,
            "columns": store.rows.columns[: store.used[_COLUMNS]],
            "values": store.rows.values,
            **{field: getattr(store, field) for field in Store._fields[2:]},
        }

    def restore(self, state: State, sizes: Sizes, n_events: int) -> None:
        columns = check.indices(state, "columns", np.uint32, sizes.columns, None)
        values = check.array(state, "values", float, None)
        spans = check.indices(state, "spans", np.int64, len(values) + 1, None, 3)
        n_rows, (columns_at, values_at, lengths) = len(spans), spans.T
        check.require((columns_at + lengths <= len(columns)).all(), "spans")
        check.require(lengths.sum() == len(values), "spans")
        check.require((values_at == lengths.cumsum() - lengths).all(), "spans")
        owners = columns[np.arange(len(values)) + (columns_at - values_at).repeat(lengths)]
        codes = values[owners & 1 == 1]
        check.require(((codes >= 0) & (codes < sizes.codes)).all(), "a category code")
        check.require(not np.isnan(values).any(), "values")
        serials = check.indices(state, "serials", np.int64, n_events, n_rows)
        check.require((np.diff(serials) > 0).all(), "serials")
        weights = check.array(state, "weights", float, n_rows)
        check.require(((weights > 0) & (weights < np.inf)).all(), "weights")
        chances = check.floats(state, "chances", n_rows, low=0)
        check.require(((chances == 0) | (chances > 1e-6)).all(), "chances")
        self.store = Store(
            np.array([n_rows, len(columns), len(values)]),
            Rows(spans, columns, values),
            check.indices(state, "labels", np.uint32, sizes.classes, n_rows),
            weights,
            check.array(state, "times", float, n_rows),
            serials,
            chances,
        )

    def _size_of(self, positions: np.ndarray) -> np.ndarray:
        """The rows, columns and values that a copy needs, with room to lay out one more row."""
        columns_at, _, lengths = self.store.rows.spans[positions].T
        starts_a_run = np.diff(columns_at, prepend=-1) | np.diff(lengths, prepend=-1) != 0
        n_columns = lengths[starts_a_run].sum() + lengths.max(initial=0)
        return np.array([len(positions), n_columns, lengths.sum()])

    def _copy(self, positions: np.ndarray, capacity: np.ndarray) -> Store:
        store = Store.empty(*capacity)
        _copy_rows(self.store.rows, positions, store)
        for field in Store._fields[2:]:
            getattr(store, field)[: len(positions)] = getattr(self.store, field)[positions]
        return store


@kernel
def append(store: Store, chunk: Chunk, start: int, stop: int, serial: int, seed: int) -> int:
    """Append events until they end or the arrays fill, and return where that was."""
    for event in range(start, stop):
        at, length = store.used[_ROWS], chunk.rows.spans[event, 2]
        if (
            at == len(store.labels)
            or store.used[_COLUMNS] + length > len(store.rows.columns)
            or store.used[_VALUES] + length > len(store.rows.values)
        ):
            return event
        _append_row(store, chunk.rows, event)
        store.labels[at], store.weights[at] = chunk.labels[event], chunk.weights[event]
        store.times[at], store.serials[at] = chunk.times[event], serial + event - start

        # Events that the model foresaw teach little, so a few of them can stand for all.
        chance = (1.0 - chunk.blended[event, chunk.labels[event]]) / tuning.SURPRISE_ALWAYS_KEPT
        chance = (
            1.0 if chance > 1.0 else chance if chance > tuning.LEAST_KEPT else tuning.LEAST_KEPT
        )
        store.chances[at] = chance * (uniform(seed, store.serials[at]) < chance)
    return stop


@kernel
def _copy_rows(rows: Rows, positions: np.ndarray, store: Store) -> None:
    for position in positions:
        _append_row(store, rows, position)


@inner
def _append_row(store: Store, source: Rows, row: int) -> None:
    """Copy the values that are present. Their columns are shared with the last row, if the same."""
    spans, used = store.rows.spans, store.used
    at, (columns, values) = used[_ROWS], entries(source, row)
    new_columns, new_values = (
        store.rows.columns[used[_COLUMNS] :],
        store.rows.values[used[_VALUES] :],
    )
    length = unsigned(0)
    for entry in range(len(columns)):
        if values[entry] == values[entry]:
            new_columns[length], new_values[length] = columns[entry], values[entry]
            length += unsigned(1)
    spans[at, 0], spans[at, 1], spans[at, 2] = used[_COLUMNS], used[_VALUES], length
    differences = 1
    if at and spans[at - 1, 2] == spans[at, 2]:
        last_columns, differences = entries(store.rows, at - 1)[0], 0
        for entry in range(len(last_columns)):
            differences += last_columns[entry] != new_columns[entry]
    if differences:
        used[_COLUMNS] += spans[at, 2]
    else:
        spans[at, 0] = spans[at - 1, 0]
    used[_ROWS] += 1
    used[_VALUES] += spans[at, 2]
