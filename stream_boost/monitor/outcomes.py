"""Predictions and labels as arrays, with one numbering of the classes."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from stream_boost.encoding.values import interpret

MAX_CLASSES = 1024
NONE = -1  # the code of an absent label or prediction
_MOST_PROBABILITY = 1.01  # their sum; leaves room for probabilities that were rounded

# All that the monitor needs of an event, however many classes there are.
OUTCOME = np.dtype(
    [
        ("label", np.int64),
        ("last_label", np.int64),  # what the no-change baseline predicted
        ("predicted", np.int64),
        ("confidence", np.float64),
        ("of_label", np.float64),  # the probabilities of the true class and of classes 0 and 1
        ("of_first", np.float64),
        ("of_second", np.float64),
    ]
)


class Debut(NamedTuple):
    """A class's first appearance in a batch."""

    step: int
    column: int  # orders the classes of one step; its label comes last
    label: Any


def as_list(values: Any) -> list[Any]:
    """Return a sequence, an array or a series as a list of Python values."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def check_probabilities(probabilities: Mapping[Any, float]) -> None:
    total = 0.0
    for probability in probabilities.values():
        total += probability if probability >= 0 else math.inf
    if total > _MOST_PROBABILITY:
        raise ValueError(
            f"probabilities must be at least 0 and sum to at most 1; got {probabilities}"
        )


def checked_matrix(probabilities: Any, rows: int, classes: Sequence[Any]) -> np.ndarray:
    matrix = np.asarray(probabilities, np.float64)
    if matrix.shape != (rows, len(classes)):
        raise ValueError(
            f"probabilities must have {rows} rows and {len(classes)} columns, one for each class; "
            f"got the shape {matrix.shape}"
        )
    if len(set(classes)) < len(classes):
        raise ValueError(f"classes must be distinct; got {classes}")
    sound = (matrix >= 0).all(axis=1) & (matrix.sum(axis=1) <= _MOST_PROBABILITY)
    if not sound.all():
        check_probabilities(dict(zip(classes, matrix[sound.argmin()].tolist(), strict=True)))
    return matrix


def is_absent(label: Any) -> bool:
    if isinstance(label, str):
        return False
    try:
        return math.isnan(float(interpret("label", label)))
    except TypeError:  # such as a tuple, which makes a sound label
        return False


def check_label(label: Any) -> None:
    if is_absent(label):
        raise ValueError(f"a label cannot be missing; got {label!r}")


class Classes:
    """Numbers the classes in the order in which they first get a label or any probability."""

    def __init__(self, labels: Iterable[Hashable] = ()) -> None:
        self.codes: dict[Any, int] = {}
        self.known: set[Hashable] = set()  # quicker than the keys of `codes` to test many against
        self.names: list[str] = []
        self.register(labels)

    def __len__(self) -> int:
        return len(self.codes)

    def check(self, labels: Iterable[Hashable]) -> list[Hashable]:
        """Return those of `labels` that are new, or raise if they cannot all be classes."""
        new = [label for label in dict.fromkeys(labels) if label not in self.codes]
        if len(self) + len(new) > MAX_CLASSES:
            raise ValueError(f"there are over {MAX_CLASSES} classes; is the label continuous?")
        names = set(self.names) if new else set()
        for label in new:
            check_label(label)
            if str(label) in names:
                raise ValueError(f"label {label!r} is spelled like a label of another type")
            names.add(str(label))
        return new

    def register(self, labels: Iterable[Hashable]) -> None:
        for label in self.check(labels):
            self.codes[label] = len(self.codes)
            self.known.add(label)
            self.names.append(str(label))

    def read_dicts(
        self, served: Sequence[Any], labels: Sequence[Any], last_labels: Sequence[Any]
    ) -> np.ndarray:
        """Return the outcomes of events whose classes are all registered."""
        matrix = np.zeros((len(served), max(len(self), 2)))
        for label, code in self.codes.items():
            matrix[:, code] = np.fromiter(map(dict.get, served, repeat(label), repeat(0.0)), float)
        outcomes = _outcomes(matrix, self.encode(labels))
        outcomes["last_label"] = self.encode(last_labels)
        return outcomes

    def find_debuts(
        self, matrix: np.ndarray, classes: Sequence[Any], labels: Sequence[Any], steps: np.ndarray
    ) -> list[Debut]:
        """Return where unknown classes first appear, given the step at which each row comes."""
        served = matrix > 0
        debuts = [
            Debut(int(steps[served[:, column].argmax()]), column, label)
            for column, label in enumerate(classes)
            if label not in self.codes and served[:, column].any()
        ]
        return debuts + [
            Debut(int(steps[row]), len(classes), label)
            for label, row in _first_rows(labels, self.codes).items()
            if not is_absent(label)
        ]

    def register_debuts(self, debuts: list[Debut]) -> list[int]:
        """Register new classes in order of appearance, and return the step of each."""
        first_steps: dict[Any, int] = {}
        for step, _, label in sorted(debuts):
            first_steps.setdefault(label, step)
        self.register(first_steps)
        return list(first_steps.values())

    def read_matrix(
        self, matrix: np.ndarray, classes: Sequence[Any], labels: Sequence[Any]
    ) -> np.ndarray:
        """Return the outcomes of rows whose classes are all registered."""
        ordered = np.zeros((len(matrix), max(len(self), 2)))
        for column, label in enumerate(classes):
            if label in self.codes:
                ordered[:, self.codes[label]] = matrix[:, column]
        return _outcomes(ordered, self.encode(labels))

    def encode(self, labels: Sequence[Any]) -> np.ndarray:
        return np.fromiter(map(self.codes.get, labels, repeat(NONE)), np.int64, len(labels))


def follow_labels(outcomes: np.ndarray, last_label: int) -> None:
    """Give each labelled outcome the label before it."""
    labelled = outcomes["label"] != NONE
    chain = np.concatenate([[last_label], outcomes["label"][labelled]])
    outcomes["last_label"][labelled] = chain[:-1]


def _first_rows(labels: Sequence[Any], known: Mapping[Any, int]) -> dict[Any, int]:
    """Return where each label that is not yet known first stands."""
    if set(labels) <= known.keys():
        return {}
    first = dict(zip(reversed(labels), reversed(range(len(labels))), strict=True))
    return {label: row for label, row in first.items() if label not in known}


def _outcomes(matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    rows, likeliest = np.arange(len(matrix)), matrix.argmax(axis=1)
    outcomes = np.zeros(len(matrix), OUTCOME)
    outcomes["label"] = labels
    outcomes["confidence"] = confidence = matrix[rows, likeliest]
    outcomes["predicted"] = np.where(confidence > 0, likeliest, NONE)
    outcomes["of_label"] = matrix[rows, labels]
    outcomes["of_first"], outcomes["of_second"] = matrix[:, 0], matrix[:, 1]
    return outcomes
