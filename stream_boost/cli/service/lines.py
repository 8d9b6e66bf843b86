"""What a line of input is: an event, a label for one, or both."""

import math
from argparse import Namespace
from collections.abc import Collection
from typing import Any

import msgspec

from stream_boost.cli.files.text import MAX_LINE
from stream_boost.cli.models import label_name, line_reader
from stream_boost.cli.service.checkpoint import Checkpoint
from stream_boost.cli.service.journal import Record
from stream_boost.encoding.values import interpret
from stream_boost.serving.driver import read_time
from stream_boost.serving.join import identifier
from stream_boost.serving.judged import read_score

_MOST_FIELDS = 50_000  # remembered; sparse events bring new ones for ever
_MOST_NOTES = 4  # fields that a label may carry, such as who gave it and when
_LEAST_TIME = 1e9  # seconds since 1970, so September 2001


class Lines:
    """Reads lines for one live model."""

    def __init__(self, arguments: Namespace, state: Checkpoint) -> None:
        live, self._monitor = state.live, state.monitor
        self.reader = line_reader(arguments, live)
        self._live, self._time, self._compare = live, live.time, arguments.compare
        self.id_key, self._label_key = arguments.id, label_name(arguments, live)
        self._not_features = {self.id_key, self._time}
        known = {*live.model.conventions.spellings, *live.entities, *live.kept_fields}
        self._event_fields = known - self._not_features
        timed = (live.label_wait, live.alerts_per_day, getattr(live.model, "max_age", None))
        needs_times = live.is_timed or any(option is not None for option in timed)
        self._on_wall_clock = live.time is None and needs_times

    def read(self, line: bytes, now: float) -> tuple[Record, Any]:
        """Also return the id as it was written. A bad line raises ValueError or TypeError."""
        x, label, id = self.reader.read(line)
        if id in (math.inf, -math.inf):
            raise ValueError(f"{self.id_key!r} cannot be infinite")
        t = now if self._on_wall_clock else x.get(self._time)
        record = Record(x, label, None if id is None else identifier(id), t)
        if (score := x.pop(self._compare, None)) is not None:
            record.incumbent = read_score(repr(self._compare), score)
        fields = x.keys() - self._not_features
        if id is not None and label is not None and self._is_only_a_label(x, fields, record.id):
            record.x = None
        elif not fields:
            raise ValueError(f"no features, nor both {self.id_key!r} and {self._label_key!r}")
        if label is not None:
            record.label_time = self._label_time(t, now)
            record.label_event = self._monitor.rows + (record.x is not None)
        return record, id

    def see_event(self, x: dict[str, Any]) -> None:
        """Remember the fields of an event that was scored."""
        if len(self._event_fields) < _MOST_FIELDS:
            self._event_fields |= x.keys() - self._not_features

    def id_in(self, line: bytes) -> Any:
        """The id of a bad line, if it can be made out."""
        id = (as_object(line) or {}).get(self.id_key) if len(line) <= MAX_LINE else None
        return id if isinstance(id, str | int | float) else None

    def _is_only_a_label(self, x: dict[str, Any], fields: Collection[str], id: Any) -> bool:
        """Whether its other fields are notes on the label, such as when it was given."""
        notes = {name: x[name] for name in fields if x[name] is not None}
        if len(notes) > _MOST_NOTES or not self._event_fields.isdisjoint(notes):
            return False
        are_times = list(map(_is_time, notes.values()))
        if all(are_times):
            return True
        # A sparse event may have only new fields too, but they hold counts.
        are_words = all(isinstance(interpret("", value), str) for value in notes.values())
        return bool(self._event_fields) and (any(are_times) or are_words or id in self._live)

    def _label_time(self, t: Any, now: float) -> float:
        if self._time is None:
            return now
        return (self._live.now or 0.0) if t is None else read_time(t, repr(self._time))


def as_object(line: bytes) -> dict[str, Any] | None:
    """None unless the line is one whole JSON object."""
    try:
        return msgspec.json.decode(line, type=dict)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None


def _is_time(value: Any) -> bool:
    number = interpret("", value)
    return isinstance(number, float) and _LEAST_TIME < number < math.inf
