"""Score each event as it comes, and learn it when its label does."""

import numbers
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from stream_boost.core.records import PLAIN_TYPES
from stream_boost.encoding.values import interpret
from stream_boost.serving.join import MAX_WAITING, LabelJoin, identifier

Features = dict[Any, Any]
Probabilities = dict[Any, float]


def plain(name: Hashable, value: Any) -> Any:
    """Return a value that JSON can hold, and that a model reads just as it reads `value`."""
    if type(value) in PLAIN_TYPES:
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, np.timedelta64):
        return int(value)
    return str(value) if isinstance(value, str) else interpret(name, value)


class ScoreThenLearn:
    """Serves a river classifier on a stream whose labels come at once, late, early or never.

    A bad or duplicate record raises ValueError or TypeError and changes nothing. Times are in
    seconds. `max_waiting` and `max_wait` bound the `LabelJoin`.
    """

    def __init__(
        self,
        model: Any,
        *,
        max_waiting: int = MAX_WAITING,
        max_wait: float | None = None,
    ) -> None:
        self.model = model
        self.join: LabelJoin[Features, Any] = LabelJoin(max_waiting, max_wait)
        self.scored = 0
        self.learned = 0
        self._native = hasattr(model, "check_label")  # other river models take no time

    def event(
        self, x: Features, label: Any = None, id: Any = None, time: float | None = None
    ) -> Probabilities | None:
        """Score `x`, then learn it if its label is here. With only an id, it waits for one.

        A waiting event that comes again with a label only delivers that label, and gives None.
        """
        early_label = None
        if id is not None:
            id = identifier(id)
            if label is not None and self.join.event_for(id, time) is not None:
                self.label(id, label, time)
                return None
            early_label = self.join.label_for(id, time)

        waits = id is not None and label is None
        if self._native:
            probabilities = self.model.predict_proba_one(x, t=time)
        else:
            probabilities = self.model.predict_proba_one(x)

        if label is not None:
            self._learn(x, label, time)
            if id is not None:
                self.join.finish(id, time)
        elif waits:
            if early_label is not None:
                self._learn_early_label(x, early_label, id, time)
            self.join.add_event(id, dict(x), time)
        self.scored += 1
        return probabilities

    def labelled_events(
        self,
        events: list[Features],
        labels: Sequence[Any],
        ids: Sequence[str | None],
        times: Sequence[float] | None,
    ) -> np.ndarray:
        """`event` for many with their labels, compiled. Each id must be new to the join.

        Returns what the model's `predict_learn_many` does.
        """
        table = self.model.predict_learn_many(events, labels, t=times)
        self.join.finish_new(list(filter(None, ids)), times and list(compress(times, ids)))
        self.scored += len(events)
        self.learned += len(events)
        return table

    def label(self, id: Any, label: Any, time: float | None = None) -> bool:
        """Learn the event that waits under `id`. If none does, hold the label and return False."""
        if label is None:
            raise ValueError(f"the label for id {id!r} is missing")
        id = identifier(id)
        waiting = self.join.event_for(id, time)
        if waiting is not None:
            self._learn(waiting, label, time)
        elif self._native:
            self.model.check_label(label)
        self.join.add_label(id, label, time)
        return waiting is not None

    def to_state(self) -> dict[str, Any]:
        """Return everything but the model, as data for `storage.dumps`."""
        return {"scored": self.scored, "learned": self.learned, "join": self.join.to_state(_pack)}

    def load_state(self, state: dict[str, Any]) -> None:
        """Go on from what `to_state` returned, given the model as it was then."""
        self.join.load_state(state["join"], _unpack)
        self.scored, self.learned = state["scored"], state["learned"]

    def _learn(self, x: Features, label: Any, time: float | None) -> None:
        if self._native:
            self.model.learn_one(x, label, t=time)
        else:
            self.model.learn_one(x, label)
        self.learned += 1

    def _learn_early_label(self, x: Features, label: Any, id: str, time: float | None) -> None:
        try:
            self._learn(x, label, time)
        except (ValueError, TypeError):
            # The label went bad while it waited, as "1" does once 1 is a class. The event is sound.
            self.join.drop_label(id)


def _pack(x: Features) -> list[Any]:
    return [{name: plain(name, value) for name, value in x.items()}]


def _unpack(packed: list[Any]) -> Features:
    return packed[0]  # 0.1.0 stored the members' opinions after it
