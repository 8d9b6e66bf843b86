"""Files that are sorted by label. Learned in that order, they teach only their last class."""

import itertools
import logging
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from stream_boost.cli.files.request import Batch

MOST_KEPT_BYTES = 500_000_000

_BYTES_PER_ROW = 80  # its label, its line number and its place in the new order
_BYTES_PER_VALUE = 90  # in a dict, with its key

log = logging.getLogger("stream_boost")


def in_learning_order(batches: Iterable[Batch], seed: int) -> Iterator[Batch]:
    """Yield the batches as they are, unless they turn out to be sorted by label."""
    batches, runs, size = iter(batches), _Runs(), 0
    kept: list[Batch] = []
    for batch in batches:
        kept.append(batch)
        runs.add(batch.labels)
        size += _size(batch)
        if runs.has_repeat or size > MOST_KEPT_BYTES:
            break
    else:
        if runs.is_sorted:
            log.warning("the file is sorted by label, so its classes are learned interleaved")
            yield from _interleaved(kept, seed)
            return
    while kept:
        yield kept.pop(0)
    for batch in batches:
        runs.add(batch.labels)
        yield batch
    if runs.is_sorted:
        raise ValueError(
            f"the file is sorted by label, and too large to reorder in {MOST_KEPT_BYTES / 1e6:,.0f}"
            " MB of memory; sort its rows by time, or shuffle them, and train again"
        )


class _Runs:
    """Whether any class has come back after another."""

    def __init__(self) -> None:
        self.has_repeat = False
        self._seen: set[Any] = set()
        self._latest: Any = None

    @property
    def is_sorted(self) -> bool:
        return len(self._seen) > 1 and not self.has_repeat

    def add(self, labels: list[Any]) -> None:
        for label, _ in itertools.groupby(labels):
            if self.has_repeat:
                return
            if label is not None and label != self._latest:
                self.has_repeat, self._latest = label in self._seen, label
                self._seen.add(label)


def _size(batch: Batch) -> int:
    """About how many bytes it holds."""
    if isinstance(batch.events, list):
        texts = (value for x in batch.events for value in x.values() if isinstance(value, str))
        size = _BYTES_PER_VALUE * sum(map(len, batch.events)) + sum(map(len, texts))
        size += sum(map(sys.getsizeof, batch.events))
    else:
        size = batch.events.nbytes
    return size + _BYTES_PER_ROW * len(batch)


def _interleaved(batches: list[Batch], seed: int) -> Iterator[Batch]:
    """The labelled rows, with the classes mixed at random and each still in its own order."""
    codes: dict[Any, int] = {}
    labels = (label for batch in batches for label in batch.labels)
    by_row = np.fromiter(
        (-1 if y is None else codes.setdefault(y, len(codes)) for y in labels), int
    )
    labelled = (by_row >= 0).nonzero()[0]
    turns = np.random.default_rng(abs(seed)).permutation(by_row[labelled])
    order = np.empty_like(labelled)
    order[turns.argsort(kind="stable")] = labelled
    starts, length = np.cumsum([0, *map(len, batches)]), max(map(len, batches))
    for start in range(0, len(order), length):
        rows = order[start : start + length]
        sources = starts.searchsorted(rows, side="right") - 1
        yield _gathered(batches, sources, rows - starts[sources])


def _gathered(batches: list[Batch], sources: np.ndarray, rows: np.ndarray) -> Batch:
    """Row `rows[i]` of batch `sources[i]`, for each i."""
    places = [(batches[at], row) for at, row in zip(sources.tolist(), rows.tolist(), strict=True)]
    events: Any
    if isinstance(batches[0].events, list):
        events = [batch.events[row] for batch, row in places]
    else:
        parts = [batches[at].events.take(rows[sources == at]) for at in np.unique(sources)]
        back = sources.argsort(kind="stable").argsort()
        if all(part.schema == parts[0].schema for part in parts):
            events = pa.concat_tables(parts).take(back)
        else:  # as when a column has only numbers in one batch, and words too in another
            dicts = [x for part in parts for x in part.to_pylist()]
            events = [dicts[at] for at in back]
    labels = [batch.labels[row] for batch, row in places]
    return Batch(events, labels, [batch.lines[row] for batch, row in places])
