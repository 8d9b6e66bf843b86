"""What a line of input is: an event, a label for one, or both."""

import logging
import math
from argparse import Namespace
from collections.abc import Collection
from typing import Any

from stream_boost.cli.files.jsonl import parse_object
from stream_boost.cli.files.request import listed
from stream_boost.cli.files.text import MAX_LINE
from stream_boost.cli.models import label_name, line_reader
from stream_boost.cli.service.checkpoint import Checkpoint
from stream_boost.cli.service.journal import Record
from stream_boost.encoding.spellings import compact_date
from stream_boost.serving.driver import read_time
from stream_boost.serving.join import identifier
from stream_boost.serving.judged import read_score

_INFINITIES = (math.inf, -math.inf)

log = logging.getLogger("stream_boost")


class Lines:
    """Reads lines for one live model."""

    def __init__(self, arguments: Namespace, state: Checkpoint) -> None:
        live, self._monitor = state.live, state.monitor
        self.reader = line_reader(arguments, live)
        self._live, self._time, self._compare = live, live.time, arguments.compare
        self.id_key, self._label_key = arguments.id, label_name(arguments, live)
        self._not_features = {self.id_key, self._time}
        self._fields, self._has_seen_notes = state.event_fields, False
        timed = (live.label_wait, live.alerts_per_day, getattr(live.model, "max_age", None))
        needs_times = live.is_timed or any(option is not None for option in timed)
        self._on_wall_clock = live.time is None and needs_times

    def read(self, line: bytes, now: float) -> tuple[Record, Any]:
        """Also return the id as it was written. A bad line raises ValueError or TypeError."""
        x, label, id = self.reader.read(line)
        if id in _INFINITIES:
            raise ValueError(f"{self.id_key!r} cannot be infinite")
        t = now if self._on_wall_clock else x.get(self._time)
        if type(t) is bool or (not self._monitor.rows and _may_be_a_date(t)):
            raise ValueError(f"{self._time!r} {t} is no clear time; write it as in 2024-01-31")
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

    def id_in(self, line: bytes) -> Any:
        """The id of a bad line, if it can be made out."""
        id = (as_object(line) or {}).get(self.id_key) if len(line) <= MAX_LINE else None
        return id if isinstance(id, str | int | float) and id not in _INFINITIES else None

    def _is_only_a_label(self, x: dict[str, Any], fields: Collection[str], id: Any) -> bool:
        """Whether its other fields are notes on the label, such as when it was given."""
        notes = {name: x[name] for name in fields if x[name] is not None}
        if not self._fields.are_notes(notes, id, self._live):
            return False
        if notes and not self._has_seen_notes:
            self._has_seen_notes = True
            log.info("lines with an id, a label and only %s are taken as labels", listed(notes))
        return True

    def _label_time(self, t: Any, now: float) -> float:
        if self._time is None:
            return now
        return (self._live.now or 0.0) if t is None else read_time(t, repr(self._time))


def _may_be_a_date(t: Any) -> bool:
    """Such as 20240131, which could be seconds too."""
    return isinstance(t, int | float) and compact_date(t) is not None


def as_object(line: bytes) -> dict[str, Any] | None:
    """None unless the line is one whole JSON object."""
    try:
        return parse_object(line)
    except ValueError:
        return None
