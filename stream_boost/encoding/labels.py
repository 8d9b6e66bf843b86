"""Labels to class numbers, in order of first appearance."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_boost.encoding.values import interpret

MAX_CLASSES = 512


class Labels:
    def __init__(self, classes: Iterable[Any] = ()) -> None:
        self.classes: list[Any] = []
        self.codes: dict[Any, int] = {}
        self._by_meaning: dict[Any, Any] = {}
        for label in classes:
            self.add(label)

    def copy(self) -> "Labels":
        return Labels(self.classes)

    def find(self, label: Any) -> int | None:
        """The label's class number, or None if it is new. Raises if it cannot be a class."""
        try:
            code = self.codes.get(label)
        except TypeError:
            raise TypeError(f"a label must be hashable, such as a string; got {label!r}") from None
        if code is not None:
            return code
        meaning = _meaning(label)
        if meaning != meaning and not (isinstance(label, str) and label.strip()):
            raise ValueError(f"the label is missing; got {label!r}")
        twin = self._by_meaning.get(meaning, label)
        if isinstance(twin, str) != isinstance(label, str):
            raise ValueError(
                f"the labels {twin!r} and {label!r} are one value in two types; use one type"
            )
        if len(self.classes) == MAX_CLASSES:
            raise ValueError(
                f"label {label!r} is one more than the limit of {MAX_CLASSES} classes; "
                "the label looks continuous, and this is a classifier"
            )
        return None

    def add(self, label: Any) -> int:
        code = self.find(label)
        if code is None:
            label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
            code = self.codes[label] = len(self.classes)
            self.classes.append(label)
            self._by_meaning[_meaning(label)] = label
        return code

    def codes_of(self, labels: list[Any]) -> np.ndarray:
        """Class numbers, adding the new classes."""
        try:
            distinct: Iterable[Any] = dict.fromkeys(labels)
        except TypeError:
            distinct = labels  # `add` will name the culprit
        for label in distinct:
            self.add(label)
        return np.fromiter(map(self.codes.__getitem__, labels), np.uint32, len(labels))


def _meaning(label: Any) -> Any:
    try:
        return interpret("label", label)
    except TypeError:
        return label
