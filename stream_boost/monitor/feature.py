"""Watches one feature: how often it is missing, and how its values are spread."""

from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from stream_boost.encoding.tables import Column
from stream_boost.monitor.alarms import Finding
from stream_boost.monitor.bins import numeric_edges, shorten, top_categories
from stream_boost.monitor.columns import as_categories, spell
from stream_boost.monitor.extent import Extent
from stream_boost.monitor.shift import Shift, ShiftTest
from stream_boost.monitor.snapshot import shares
from stream_boost.monitor.tables import tabulate_codes, tabulate_numbers, tabulate_presence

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
    categories: list[str] = field(default_factory=list)
    known: dict[str, None] = field(default_factory=dict)
    new_categories: int = 0
    values: ShiftTest = field(default_factory=ShiftTest)
    presence: ShiftTest = field(default_factory=ShiftTest)
    extent: Extent = field(default_factory=Extent)
    absent_blocks: int = 0

    def update(self, column: Column, caution: float) -> list[Ranked]:
        """Take a block of values, and return what deserves an alarm."""
        if self.kind == "empty" or self.values.outdated or self.presence.outdated:
            self._choose_bins(column)
        if self.kind == "categorical":
            table, fault = self._tabulate_categories(*as_categories(column)), None
        else:
            numbers = column.numbers
            table, fault = tabulate_numbers(numbers, self.edges), self.extent.update(numbers)
        found = self._test_presence(table, column, caution)

        if shift := self.values.update(table, self.kind != "categorical", LEAST_CHANGE, caution):
            found.append((shift.strength, Finding("feature", self.name, self._explain(shift))))
        elif fault and self.values.state != "drifted":
            self.values.raise_alarm()
            found.append((np.inf, Finding("feature", self.name, f"{self.name} {fault}.")))
        return found

    @property
    def state(self) -> str:
        if self.kind == "empty" or self.presence.state == "drifted":
            return self.presence.state
        return self.values.state

    def describe(self) -> dict[str, Any]:
        values, missing = self.values, _missing_share(self.presence.current)
        described: dict[str, Any] = {
            "kind": self.kind,
            "state": self.state,
            "distance": None if values.distance is None else round(values.distance, 3),
            "missing": missing,
            "reference_missing": _missing_share(self.presence.reference),
            "new_categories": self.new_categories,
            "reference": shares(values.reference),
            "current": shares(values.current),
        }
        if self.kind == "numeric":
            described["edges"] = list(self.shown_edges)
        elif self.kind == "categorical":
            described["categories"] = list(self.categories)
        return described

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FeatureWatch":
        parts: dict[str, Any] = {"extent": Extent(**state["extent"]), "known": dict(state["known"])}
        parts |= {name: ShiftTest.from_state(state[name]) for name in ("values", "presence")}
        parts["edges"] = np.array(state["edges"], np.float64).ravel()  # as a kernel expects them
        return cls(**state | parts)

    def _choose_bins(self, column: Column) -> None:
        numbers = np.sort(column.numbers[~np.isnan(column.numbers)])
        n_texts = 0 if column.which is None else np.count_nonzero(column.which >= 0)
        if not n_texts and not len(numbers):
            return
        kind = "categorical" if n_texts > len(numbers) else "numeric"
        if kind == self.kind and not self.values.outdated:
            return
        self.kind = kind
        self.values.restart()
        self.extent = Extent()
        if kind == "categorical":
            self.categories = top_categories(*as_categories(column))
        else:
            self.edges = numeric_edges(numbers)
            self.shown_edges = shorten(self.edges)

    def _test_presence(self, table: np.ndarray, column: Column, caution: float) -> list[Ranked]:
        sparse = (_missing_share(self.presence.reference) or 0) > 0.5
        least_change = LEAST_SPARSE_CHANGE if sparse else LEAST_CHANGE
        presence = tabulate_presence(table, len(column.numbers))
        shift = self.presence.update(presence, True, least_change, caution)
        if shift is None:
            return []
        stray_text = self.kind == "numeric" and column.texts
        what = "missing or not a number" if stray_text else "missing"
        message = f"The share of events in which {self.name} is {what} {shift.words()}."
        return [(shift.strength, Finding("missing", self.name, message))]

    def _tabulate_categories(self, texts: list[str], which: np.ndarray) -> np.ndarray:
        new = [text for text in texts if text not in self.known]
        self.new_categories = len(new) if self.known else 0
        self.known.update(dict.fromkeys(new[: MAX_KNOWN_CATEGORIES - len(self.known)]))
        other = len(self.categories)
        bin_of = dict(zip(self.categories, range(other), strict=True))
        bins = np.array([*map(bin_of.get, texts, repeat(other)), -1])
        return tabulate_codes(bins[which], other + 1)

    def _explain(self, shift: Shift) -> str:
        if self.kind == "numeric":
            where = f"above {spell(self.shown_edges[shift.probe])}"
            shift = shift._replace(before=1 - shift.before, after=1 - shift.after)
        elif shift.probe < len(self.categories):
            where = f'"{self.categories[shift.probe]}"'
        else:
            where = "a rare or new category"
        return f"The share of events in which {self.name} is {where} {shift.words()}."


def _missing_share(counts: np.ndarray | None) -> float | None:
    if counts is None:
        return None
    missing, present = counts.tolist()
    return round(missing / (missing + present), 3) if missing else 0.0
