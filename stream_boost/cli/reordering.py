"""Hold a file's batches in bounded memory, and hand their rows out in another order."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from stream_boost.cli.files.request import Batch

MOST_KEPT_BYTES = 500_000_000

_BYTES_PER_ROW = 80  # its label, its line number and its place in the new order
_BYTES_PER_VALUE = 90  # in a dict, with its key


class Held:
    """The first batches of a file."""

    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size > MOST_KEPT_BYTES

    def add(self, batch: Batch) -> None:
        self.batches.append(batch)
        self._size += _size(batch)

    def release(self) -> Iterator[Batch]:
        """Yield the batches as they came, and let each go."""
        while self.batches:
            yield self.batches.pop(0)

    def in_order(self, order: np.ndarray) -> Iterator[Batch]:
        """Yield batches of the rows that `order` lists, by their places among all the rows."""
        batches = self.batches
        starts, length = np.cumsum([0, *map(len, batches)]), max(map(len, batches))
        labels = _objects(batch.labels for batch in batches)
        lines = np.concatenate([batch.lines for batch in batches])
        kept = {name: _objects(batch.kept[name] for batch in batches) for name in batches[0].kept}
        measures = {
            name: np.concatenate([batch.measures[name] for batch in batches])
            for name in batches[0].measures
        }
        for start in range(0, len(order), length):
            rows = order[start : start + length]
            sources = starts.searchsorted(rows, side="right") - 1
            yield Batch(
                _gathered(batches, sources, rows - starts[sources]),
                labels[rows].tolist(),
                lines[rows].tolist(),
                {name: values[rows].tolist() for name, values in kept.items()},
                is_reordered=True,
                **{name: values[rows] for name, values in measures.items()},
            )


def too_large() -> str:
    return f"too large to reorder in {MOST_KEPT_BYTES / 1e6:,.0f} MB of memory"


def _size(batch: Batch) -> int:
    """About how many bytes it holds."""
    if isinstance(batch.events, list):
        texts = (value for x in batch.events for value in x.values() if isinstance(value, str))
        size = _BYTES_PER_VALUE * sum(map(len, batch.events)) + sum(map(len, texts))
        size += sum(map(sys.getsizeof, batch.events))
    else:
        size = batch.events.nbytes
    size += 2 * sum(values.nbytes for values in batch.measures.values())  # and a joined copy
    return size + (_BYTES_PER_ROW + _BYTES_PER_VALUE * len(batch.kept)) * len(batch)


def _objects(lists: Iterable[list[Any]]) -> np.ndarray:
    return np.fromiter(itertools.chain.from_iterable(lists), object)


def _gathered(batches: list[Batch], sources: np.ndarray, rows: np.ndarray) -> Any:
    """The event in row `rows[i]` of batch `sources[i]`, for each i."""
    if isinstance(batches[0].events, list):
        places = zip(sources.tolist(), rows.tolist(), strict=True)
        return [batches[at].events[row] for at, row in places]
    parts = [batches[at].events.take(rows[sources == at]) for at in np.unique(sources)]
    back = sources.argsort(kind="stable").argsort()
    if all(part.schema == parts[0].schema for part in parts):
        return pa.concat_tables(parts).take(back)
    # As when a column has only numbers in one batch, and words too in another.
    dicts = [x for part in parts for x in part.to_pylist()]
    return [dicts[at] for at in back]
