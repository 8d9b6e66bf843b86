"""Labels, so that a class is the same one in every file format."""

import collections
import logging
import math
import re
import shlex
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

from stream_boost.cli.files.spellings import MISSING_WORDS

_WHOLE_NUMBER = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:\.0+|,00?)?")  # not 007
_SCIENTIFIC = re.compile(r"-?[0-9](\.[0-9]+)?[eE][+-][0-9][0-9]")  # as numpy saves
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")
_TRUTHS = {"true": True, "false": False}
_MAX_REMEMBERED = 10_000  # spellings; more than any model takes classes

log = logging.getLogger("stream_boost")


class Labels:
    """Turns 1, 1.0 and "1" into one class: the one that the model knows, or else the number."""

    def __init__(self, column: str | None, classes: Sequence[Any], nominal: bool) -> None:
        self._column = column
        self._missing = {""} if nominal else MISSING_WORDS.difference(classes) | {""}
        self._unlabelled: collections.Counter[str] = collections.Counter()  # rows, by spelling
        self._known = {_canonical(label, self._missing): label for label in classes}
        self._known.update((label, label) for label in classes)
        self._known[None] = None
        self._folded = {str(label).casefold(): label for label in classes}

    def read(self, raw: Any, rows: int = 1) -> Any:
        """Return the class that `raw` stands for in so many rows, or None if it is missing."""
        if isinstance(raw, list | dict):
            raise ValueError("the label is nested; it must be a number, a string, true or false")
        if raw in self._known:
            return self._known[raw]
        label = _canonical(raw, self._missing)
        if label is None and isinstance(raw, str) and raw.strip():
            self._unlabelled[raw.strip()] += rows
            return None
        label = self._known.get(label, label)
        if len(self._known) < _MAX_REMEMBERED and raw == raw:
            self._known[raw] = label
            if isinstance(label, str) and len(label) > 1:
                twin = self._folded.setdefault(label.casefold(), label)
                if twin != label:
                    log.warning("the labels %r and %r are different classes", twin, label)
        return label

    def report(self) -> None:
        """Name the words taken for no label since the last report: "NA" may be North America."""
        for word, rows in self._unlabelled.items():
            log.warning(
                "the label %r was taken as missing in %s, which the model did not learn; "
                "if it is a class, pass --nominal %s",
                word,
                "1 row" if rows == 1 else f"{rows:,} rows",
                shlex.quote(self._column or ""),
            )
        self._unlabelled.clear()


def _canonical(raw: Any, missing: Collection[str]) -> Any:
    if isinstance(raw, float):
        if math.isinf(raw):
            raise ValueError("a label cannot be infinite")
        return None if raw != raw else int(raw) if raw.is_integer() else raw
    if raw is None or isinstance(raw, int):
        return raw
    text = unicodedata.normalize("NFC", str(raw).strip())
    if text in missing:
        return None
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return int(whole[1])
    if _SCIENTIFIC.fullmatch(text):
        return _canonical(float(text), missing)
    if _FRACTION.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return _TRUTHS.get(text.lower(), text)
