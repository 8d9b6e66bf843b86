"""Watches one feature: how often it is missing, and how its values are spread."""

from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from stream_boost.monitor.alarms import Finding
from stream_boost.monitor.bins import numeric_edges, shorten, top_categories
from stream_boost.monitor.columns import split_column
from stream_boost.monitor.extent import Extent
from stream_boost.monitor.shift import Shift, ShiftTest, tabulate
from stream_boost.monitor.snapshot import shares

LEAST_CHANGE = 0.04  # of a share; less is not worth an alarm, however certain
LEAST_SPARSE_CHANGE = 0.25  # of the missing share of a feature that is mostly absent, as a word is
MAX_KNOWN_CATEGORIES = 1000

Ranked = tuple[float, Finding]  # with its strength


@dataclass
class FeatureWatch:
    name: str
    kind: str = "empty"
    edges: np.ndarray = field(default_factory=lambda: np.empty(0))
    shown_edges: list[float] = field(default_factory=list)
    categories: list[Any] = field(default_factory=list)
    known: dict[Any, None] = field(default_factory=dict)
    new_categories: int = 0
    values: ShiftTest = field(default_factory=ShiftTest)
    presence: ShiftTest = field(default_factory=ShiftTest)
    extent: Extent = field(default_factory=Extent)
    absent_blocks: int = 0

    def update(self, column: np.ndarray) -> list[Ranked]:
        """Take a block of values, and return what deserves an alarm."""
        if self.kind == "empty" or self.values.outdated or self.presence.outdated:
            self._choose_bins(column)
        fault = None
        if self.kind == "categorical":
            table = self._count_categories(column.tolist())
        else:
            numbers, _ = split_column(column)
            table = self._count_numbers(numbers)
            present = len(column) - table[:, -1].sum()
            fault = self.extent.update(np.sort(numbers)[:present])

        found = []
        counts, presence = table[:, :-1].copy(), table[:, -2:].copy()
        presence[:, 0] = counts.sum(axis=1)
        sparse = (self._missing(self.presence.reference) or 0) > 0.5
        least = LEAST_SPARSE_CHANGE if sparse else LEAST_CHANGE
        if shift := self.presence.update(presence, True, least):
            what = "missing or not a number" if self._has_stray_text(column) else "missing"
            words = shift._replace(before=1 - shift.before, after=1 - shift.after).words()
            message = f"The share of events in which {self.name} is {what} {words}."
            found.append((shift.strength, Finding("missing", self.name, message)))
        was_drifted = self.values.state == "drifted"
        if shift := self.values.update(counts, self.kind != "categorical", LEAST_CHANGE):
            found.append((shift.strength, Finding("feature", self.name, self._explain(shift))))
        elif fault and not was_drifted:
            self.values.raise_alarm()
            found.append((np.inf, Finding("feature", self.name, f"{self.name} {fault}.")))
        return found

    @property
    def state(self) -> str:
        if self.kind == "empty" or self.presence.state == "drifted":
            return self.presence.state
        return self.values.state

    def describe(self) -> dict[str, Any]:
        values, missing = self.values, self._missing(self.presence.current)
        described: dict[str, Any] = {
            "kind": self.kind,
            "state": self.state,
            "distance": None if values.distance is None else round(values.distance, 3),
            "missing": missing,
            "reference_missing": self._missing(self.presence.reference),
            "new_categories": self.new_categories,
            "reference": shares(values.reference),
            "current": shares(values.current),
        }
        if self.kind == "numeric":
            described["edges"] = list(self.shown_edges)
        elif self.kind == "categorical":
            described["categories"] = list(map(_spell, self.categories))
        return described

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FeatureWatch":
        parts: dict[str, Any] = {"extent": Extent(**state["extent"]), "known": dict(state["known"])}
        parts |= {name: ShiftTest.from_state(state[name]) for name in ("values", "presence")}
        return cls(**state | parts)

    def _choose_bins(self, column: np.ndarray) -> None:
        numbers, n_texts = split_column(column)
        numbers = np.sort(numbers[~np.isnan(numbers)])
        if not n_texts and not len(numbers):
            return
        kind = "categorical" if n_texts > len(numbers) else "numeric"
        if kind == self.kind and not self.values.outdated:
            return
        self.kind = kind
        self.values.restart()
        self.extent = Extent()
        if kind == "categorical":
            self.categories = top_categories(column.tolist())
        else:
            self.edges = numeric_edges(numbers)
            self.shown_edges = shorten(self.edges)

    def _count_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """Return counts by slice and bin; the last bin is for missing values."""
        bounds = np.concatenate([self.edges, [np.inf]])  # NaN sorts after even this
        return tabulate(bounds.searchsorted(numbers), len(bounds) + 1)

    def _count_categories(self, values: list[Any]) -> np.ndarray:
        """Return counts by slice and bin; the last two bins are for other and missing values."""
        other = len(self.categories)
        bin_of = dict(zip(self.categories, range(other), strict=True))
        new = []
        for value in dict.fromkeys(values):
            if value != value:
                bin_of[value] = other + 1
            elif value not in self.known:
                new.append(value)
        self.new_categories = len(new) if self.known else 0
        self.known.update(dict.fromkeys(new[: MAX_KNOWN_CATEGORIES - len(self.known)]))
        bins = np.fromiter(map(bin_of.get, values, repeat(other)), np.int64, len(values))
        return tabulate(bins, other + 2)

    def _has_stray_text(self, column: np.ndarray) -> bool:
        return self.kind == "numeric" and split_column(column)[1] > 0

    def _explain(self, shift: Shift) -> str:
        if self.kind == "numeric":
            where = f"above {_spell(self.shown_edges[shift.probe])}"
            shift = shift._replace(before=1 - shift.before, after=1 - shift.after)
        elif shift.probe < len(self.categories):
            where = f'"{_spell(self.categories[shift.probe])}"'
        else:
            where = "a rare or new category"
        return f"The share of events in which {self.name} is {where} {shift.words()}."

    @staticmethod
    def _missing(counts: np.ndarray | None) -> float | None:
        both = shares(counts)
        return both[1] if both else None


def _spell(value: float | str) -> str:
    return value if isinstance(value, str) else repr(value).removesuffix(".0")
