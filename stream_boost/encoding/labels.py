"""Labels to class numbers, in order of first appearance."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_boost.encoding.values import interpret

MAX_CLASSES = 512


def check_class_count(n_classes: int, label: Any) -> None:
    """Raise if `label` cannot join so many classes."""
    if n_classes >= MAX_CLASSES:
        raise ValueError(
            f"label {label!r} is one more than the limit of {MAX_CLASSES} classes; "
            "the label looks continuous, and this is a classifier"
        )


class Labels:
    """Distinct labels. Without `limited`, there may be more of them than a model has classes."""

    def __init__(self, classes: Iterable[Any] = (), limited: bool = True) -> None:
        self._limited = limited
        self.classes: list[Any] = []
        self.codes: dict[Any, int] = {}
        self._by_meaning: dict[Any, Any] = {}
        for label in classes:
            self.add(label)

    def copy(self) -> "Labels":
        twin = copy.copy(self)
        twin.classes, twin.codes = self.classes.copy(), self.codes.copy()
        twin._by_meaning = self._by_meaning.copy()
        return twin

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
        if self._limited:
            check_class_count(len(self.classes), label)
        return None

    def add(self, label: Any) -> int:
        code = self.find(label)
        if code is None:
            label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
            code = self.codes[label] = len(self.classes)
            self.classes.append(label)
            self._by_meaning[_meaning(label)] = label
        return code

    def add_all(self, labels: list[Any]) -> Iterable[Any]:
        """Add those that are new, and return the distinct ones."""
        try:
            distinct: Iterable[Any] = dict.fromkeys(labels)
        except TypeError:
            distinct = labels  # `add` will name the culprit
        for label in distinct:
            self.add(label)
        return distinct

    def codes_of(self, labels: list[Any]) -> np.ndarray:
        """Class numbers, adding the new classes."""
        self.add_all(labels)
        return np.fromiter(map(self.codes.__getitem__, labels), np.uint32, len(labels))


def _meaning(label: Any) -> Any:
    try:
        return interpret("label", label)
    except TypeError:
        return label
