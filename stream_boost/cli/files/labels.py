"""A column of labels, and the notes that it calls for."""

import collections
import functools
import logging
import shlex
from collections.abc import Sequence
from typing import Any

from stream_boost.encoding.labels import MAX_CLASSES, Labels
from stream_boost.encoding.spellings import folded

log = logging.getLogger("stream_boost")


class LabelColumn:
    """Reads cells as labels of a model with these `classes`."""

    def __init__(self, name: str | None, classes: Sequence[Any], nominal: bool) -> None:
        self._name, self._nominal, self._classes = name, nominal, Labels(classes, limited=False)
        self._unlabelled: collections.Counter[str] = collections.Counter()  # rows, by word
        self._by_folded = {folded(str(label)): label for label in classes}
        self._cached = functools.lru_cache(4 * MAX_CLASSES, typed=True)(self._read)

    def read(self, cell: Any, rows: int = 1) -> Any:
        """Return the class that `cell` stands for in so many rows, or None if it is missing."""
        label = self._read(cell) if isinstance(cell, list | dict) else self._cached(cell)
        if label is None and isinstance(cell, str) and cell.strip():
            self._unlabelled[cell.strip()] += rows
        return label

    def report(self) -> None:
        """Name the words taken for no label since the last report: "NA" may be North America."""
        for word, rows in self._unlabelled.items():
            log.warning(
                "the label %r was taken as missing in %s, which the model did not learn; "
                "if it is a class, pass --nominal %s",
                word,
                "1 row" if rows == 1 else f"{rows:,} rows",
                shlex.quote(self._name or ""),
            )
        self._unlabelled.clear()

    def _read(self, cell: Any) -> Any:
        label = self._classes.read(cell, self._nominal)
        if isinstance(label, str) and len(label) > 1 and len(self._by_folded) < 4 * MAX_CLASSES:
            twin = self._by_folded.setdefault(folded(label), label)
            if twin != label:
                log.warning("the labels %r and %r are different classes", twin, label)
        return label
