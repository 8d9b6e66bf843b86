"""Between events and their entities' history: the keys that go in, and the names that come out."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from stream_boost.core import tuning
from stream_boost.core.live import history as layout
from stream_boost.core.live.history import NO_LABEL, History
from stream_boost.core.live.keys import NO_KEY
from stream_boost.encoding.tables import Column
from stream_boost.encoding.values import MISSING, interpret
from stream_boost.serving.features import Features, digest, with_one_nan


@functools.lru_cache(maxsize=32_768)
def entity_key(kind: int, text: str | None) -> int:
    return NO_KEY if text is None else digest(f"{kind} {_bare(text)}")


def entity_keys(kind: int, column: Column) -> np.ndarray:
    keys = np.array([*(entity_key(kind, text) for text in column.texts), NO_KEY])
    return keys[-1] if column.which is None else keys[column.which]


def as_category(text: str) -> str:
    """An id that a model does not take for a number."""
    bare = _bare(text)
    return bare if isinstance(interpret("", bare), str) else f"#{bare}"


def _bare(text: str) -> str:
    return str(interpret("", text.strip(), nominal=True))


class HistoryNames:
    """What an analyst reads for each column of a row of history."""

    def __init__(
        self,
        history: History,
        entities: Sequence[Hashable],
        numbers: Sequence[Hashable],
        labels: Sequence[Any],
    ) -> None:
        self._labels = labels
        self.tracked = history.tracked.tolist()
        names = {layout.HOUR: "hour of the day", layout.WEEKDAY: "day of the week"}
        self._last_labels: list[str] = []
        for kind, entity in enumerate(entities):
            first = layout.N_CALENDAR + kind * layout.N_OWN
            names.update(enumerate(_own_names(entity), first))
            self._last_labels.append(names[first + layout.LAST_LABEL])
            for number, block in zip(numbers, history.number_blocks.tolist(), strict=True):
                if number is not None:
                    first = block + kind * layout.N_BY_NUMBER
                    names.update(enumerate(_number_names(entity, number), first))
            for code, block in zip(self.tracked, history.class_blocks.tolist(), strict=True):
                if code != NO_LABEL:
                    first = block + kind * layout.N_BY_CLASS
                    names.update(enumerate(_class_names(entity, labels[code]), first))
        self.names = list(names.values()) if entities else []
        self._columns = np.array(list(names))

    def event(self, row: np.ndarray) -> Features:
        x = dict(zip(self.names, with_one_nan(row[self._columns].tolist())))  # noqa: B905
        for name in self._last_labels:
            if x[name] is not MISSING:
                x[name] = self._label_text(x[name])
        return x

    def columns(self, rows: np.ndarray) -> list[Column]:
        columns = []
        for name, values in zip(self.names, rows.T[self._columns].astype(float), strict=True):
            if name in self._last_labels and (is_known := ~np.isnan(values)).any():
                codes, which = np.unique(values, return_inverse=True)
                texts = [self._label_text(code) for code in codes.tolist() if code == code]
                missing = np.full(len(values), MISSING)
                columns.append(Column(name, missing, texts, np.where(is_known, which, -1)))
            else:
                columns.append(Column(name, values, [], None))
        return columns

    def _label_text(self, code: float) -> str:
        return as_category(str(self._labels[int(code)]))


def history_sources(name: str, entities: Sequence[Any], fields: Sequence[Any]) -> list[Any]:
    """The entity, and any number among `fields`, of which the feature with this name is made."""
    kinds = [entity for entity in entities if f"{entity}'s " in name]
    named = [field for field in fields if str(field) in name]
    return kinds + [n for n in named if any(name in _number_names(kind, n) for kind in kinds)]


def _own_names(entity: Hashable) -> list[str]:
    return [
        f"{entity}'s earlier events",
        f"time since {entity}'s last event",
        *(f"{entity}'s gap between events, last {n}" for n in tuning.GAP_MEMORIES),
        f"{entity}'s run of one label",
        f"time since {entity}'s run began",
        f"{entity}'s last label",
    ]


def _number_names(entity: Hashable, number: Hashable) -> list[str]:
    recent = f"{entity}'s last {tuning.RECENT_VALUES} of {number}"
    spread = f"{entity}'s recent spread of {number}"
    return [f"{number} / {entity}'s mean", f"{recent} / its mean", spread]


def _class_names(entity: Hashable, label: Any) -> list[str]:
    rates = [f"{entity}'s share of label {label}, last {n}" for n in tuning.LABEL_HALF_LIVES]
    return [*rates, f"time since {entity}'s last label {label}"]
