"""Files that are sorted by label. Learned in that order, they teach only their last class."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from stream_boost.cli.files.request import Batch
from stream_boost.cli.reordering import Held, too_large

log = logging.getLogger("stream_boost")


def in_learning_order(batches: Iterable[Batch], seed: int) -> Iterator[Batch]:
    """Yield the batches as they are, unless they turn out to be sorted by label."""
    batches, runs, held = iter(batches), _Runs(), Held()
    for batch in batches:
        held.add(batch)
        runs.add(batch.labels)
        if runs.has_repeat or held.is_full:
            break
    else:
        if runs.is_sorted:
            log.warning("the file is sorted by label, so its classes are learned interleaved")
            yield from _interleaved(held, seed)
            return
    yield from held.release()
    for batch in batches:
        runs.add(batch.labels)
        yield batch
    if runs.is_sorted:
        raise ValueError(
            f"the file is sorted by label, and {too_large()}; "
            "sort its rows by time, or shuffle them, and train again"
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


def _interleaved(held: Held, seed: int) -> Iterator[Batch]:
    """The labelled rows, with the classes mixed at random and each still in its own order."""
    codes: dict[Any, int] = {}
    labels = (label for batch in held.batches for label in batch.labels)
    by_row = np.fromiter(
        (-1 if y is None else codes.setdefault(y, len(codes)) for y in labels), int
    )
    labelled = (by_row >= 0).nonzero()[0]
    turns = np.random.default_rng(abs(seed)).permutation(by_row[labelled])
    order = np.empty_like(labelled)
    order[turns.argsort(kind="stable")] = labelled
    return held.in_order(order)
