"""The feature names and categories that a model knows, and their columns and codes."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from stream_boost.core import state as check
from stream_boost.core.rows import Held
from stream_boost.core.state import State

MAX_FEATURES = 100_000  # in one event
SWEEP_EVERY = 1024  # events between looks at whether to sweep
_ROOMY = 512  # names, or categories; fewer are never swept


class Feature(NamedTuple):
    column: int  # of its numbers; its categories have the next
    codes: dict[str, int]


def name_order(name: Hashable) -> tuple[str, str]:
    return str(name), type(name).__name__


def check_width(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(f"an event has {n_features:,} features; the limit is {MAX_FEATURES:,}")


class _Numbering:
    """Hands out 0, 1, 2, ..., and takes back those no longer held."""

    def __init__(self) -> None:
        self.size = 0
        self.free: list[int] = []
        self.dropped = 0
        self._sweep_above = _ROOMY

    @property
    def is_crowded(self) -> bool:
        return self.size - len(self.free) > self._sweep_above

    def take(self) -> int:
        if self.free:
            return self.free.pop()
        self.size += 1
        return self.size - 1

    def keep(self, held: np.ndarray) -> None:
        free = (~held).nonzero()[0][::-1].tolist()
        self.dropped += len(free) - len(self.free)
        self.free = free
        self._sweep_above = max(_ROOMY, (self.size - len(free)) * 3 // 2)

    def to_state(self) -> State:
        free = np.array(self.free, np.int64)
        return {"free": free, "dropped": self.dropped, "sweep_above": self._sweep_above}

    def restore(self, state: State, taken: list[int]) -> None:
        self.free = check.array(state, "free", np.int64, None).tolist()
        self.size = len(taken) + len(self.free)
        check.require(sorted(taken + self.free) == list(range(self.size)), "the vocabulary")
        self.dropped = check.integer(state["dropped"], "dropped")
        self._sweep_above = check.integer(state["sweep_above"], "sweep_above")


class Vocabulary:
    def __init__(self, nominal: Iterable[Hashable] | None = None) -> None:
        self.nominal = frozenset(nominal or ())
        self.features: dict[Hashable, Feature] = {}
        self._slots, self._codes = _Numbering(), _Numbering()

    @property
    def n_columns(self) -> int:
        return 2 * self._slots.size

    @property
    def n_codes(self) -> int:
        return self._codes.size

    @property
    def is_crowded(self) -> bool:
        return self._slots.is_crowded or self._codes.is_crowded

    @property
    def dropped(self) -> dict[str, int]:
        return {"features": self._slots.dropped, "categories": self._codes.dropped}

    def add(self, name: Hashable, value: float | str) -> None:
        """Make sure that a value which is not missing can be encoded."""
        feature = self.features.get(name)
        if feature is None:
            feature = self.features[name] = Feature(2 * self._slots.take(), {})
        if isinstance(value, str) and value not in feature.codes:
            feature.codes[value] = self._codes.take()

    def keep(self, held: Held) -> None:
        """Drop the rest. Nothing refers to them, so their numbers are safe to use again."""
        columns, codes = held.columns.tolist(), held.codes.tolist()
        self.features = {
            name: Feature(column, {text: code for text, code in known.items() if codes[code]})
            for name, (column, known) in self.features.items()
            if columns[column]
        }
        self._slots.keep(held.columns[::2])
        self._codes.keep(held.codes)

    def by_name(self, by_column: np.ndarray) -> dict[Hashable, float]:
        """Sum each feature's two columns."""
        sums = (by_column[::2] + by_column[1::2]).tolist()
        return {name: sums[feature.column // 2] for name, feature in self.features.items()}

    def to_state(self) -> State:
        features = self.features.values()
        return {
            "nominal": sorted(self.nominal, key=name_order),
            "names": list(self.features),
            "slots": np.array([feature.column // 2 for feature in features], np.int64),
            "categories": [list(feature.codes) for feature in features],
            "codes": np.array(
                [c for feature in features for c in feature.codes.values()], np.int64
            ),
            "slot_numbering": self._slots.to_state(),
            "code_numbering": self._codes.to_state(),
        }

    @staticmethod
    def from_state(state: State) -> "Vocabulary":
        vocabulary = Vocabulary(state["nominal"])
        slots = check.array(state, "slots", np.int64, None).tolist()
        codes = check.array(state, "codes", np.int64, sum(map(len, state["categories"]))).tolist()
        vocabulary._slots.restore(state["slot_numbering"], slots)
        vocabulary._codes.restore(state["code_numbering"], codes)
        unassigned = iter(codes)
        for name, slot, texts in zip(state["names"], slots, state["categories"], strict=True):
            check.require(name not in vocabulary.features, "names")
            check.require(all(isinstance(text, str) for text in texts), "categories")
            vocabulary.features[name] = Feature(
                2 * slot, {text: next(unassigned) for text in texts}
            )
        return vocabulary
