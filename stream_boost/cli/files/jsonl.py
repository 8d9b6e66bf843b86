"""JSON Lines: one flat object a line."""

import collections
import json
from collections.abc import Iterator, Sequence
from typing import Any

from stream_boost.cli.files.columns import Columns, SpellingError
from stream_boost.cli.files.request import BATCH_ROWS, Batch, LineError, Request, Rows
from stream_boost.cli.files.spellings import MISSING_WORDS, in_seconds
from stream_boost.cli.files.text import Text

_MAX_REMEMBERED = 50_000  # keys or categories; events may bring new ones for ever
_LONGEST_REMEMBERED = 64  # characters


def read_jsonl(text: Text, request: Request) -> Rows:
    reader = ObjectReader(request)

    def batches() -> Iterator[Batch]:
        for first, block in text.blocks(BATCH_ROWS):
            if numbered := [(at, line) for at, line in enumerate(block, first) if line.strip()]:
                yield reader.read(numbered)
        request.check(reader.names)  # only now: any key may first come in the last line

    return Rows(batches(), reader.names, request.nominal, reader.labels)


class ObjectReader:
    """Turns lines into batches. Strings are read as the cells of a table are."""

    def __init__(self, request: Request) -> None:
        self.names: dict[str, None] = {}
        self._request = request
        self._nominal = frozenset(request.nominal).difference(request.measures)
        self._entities = frozenset(request.entities)
        self._columns = Columns(request, points_are_usual=True)
        self.labels = request.labels(request.nominal)
        self._as_they_are: set[str] = set()  # keys known to be features, under that name
        self._categories: set[tuple[str, str]] = set()  # keys and strings that need no reading

    def read(self, numbered: Sequence[tuple[int, str]]) -> Batch:
        batch = Batch([], [], [number for number, _ in numbered])
        batch.kept = {name: [] for name in self._request.keep}
        for number, line in numbered:
            try:
                self._add(_parse(line), batch)
            except ValueError as error:
                raise LineError(number, error) from None
        self._read_strings(batch)
        for name in self._request.times:
            for event in batch.events:
                if type(time := event.get(name)) in (int, float):
                    event[name] = in_seconds(time)
        return batch

    def _add(self, record: dict[str, Any], batch: Batch) -> None:
        request, others = self._request, {}
        for key in [key for key in record if key not in self._as_they_are]:
            name = request.rename(key, record)
            others[name] = value = record.pop(key)
            if request.is_feature(name):
                record[name] = value
                if request.rename(key, ()) == key and self._is_plain_feature(key):
                    self._as_they_are.add(key)
            if len(self.names) < _MAX_REMEMBERED or request.knows(name):
                self.names[name] = None
        batch.labels.append(self.labels.read(others.get(request.label or "")))
        batch.events.append(record)
        for name, values in batch.kept.items():
            values.append(others.get(name))

    def _is_plain_feature(self, key: str) -> bool:
        return key not in self._request.keep and len(self._as_they_are) < _MAX_REMEMBERED

    def _read_strings(self, batch: Batch) -> None:
        # For each key and each of its distinct strings, the rows that have it.
        places: dict[str, dict[str, list[int]]] = collections.defaultdict(dict)
        for row, event in enumerate(batch.events):
            for name, value in event.items():
                kind = type(value)
                if kind is str and name in self._entities:
                    event[name] = None if value.strip() in MISSING_WORDS else value.strip()
                elif kind is str and name in self._nominal:
                    event[name] = value.strip()
                elif kind is str and (name, value) not in self._categories:
                    places[name].setdefault(value.strip(), []).append(row)
                elif kind is list or kind is dict:
                    problem = f"the value of {name!r} is nested; flatten it, or use --ignore"
                    raise LineError(batch.lines[row], problem)
        if not places:
            return
        try:
            values = self._columns.read({name: list(texts) for name, texts in places.items()})
        except SpellingError as error:
            raise LineError(batch.lines[places[error.name][error.text][0]], error) from None
        for name, texts in places.items():
            room = len(self._categories) < _MAX_REMEMBERED and self._columns.holds_categories(name)
            for (text, rows), value in zip(texts.items(), values[name], strict=True):
                if room and value == text and len(text) <= _LONGEST_REMEMBERED:
                    self._categories.add((name, text))
                for row in rows:
                    batch.events[row][name] = value


def _parse(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON ({error.msg}, at character {error.pos + 1})"
        raise ValueError(f"{problem}; each line must hold one whole object") from None
    except RecursionError:
        raise ValueError("the line is nested too deeply; an event is a flat object") from None
    if not isinstance(record, dict):
        raise ValueError("not a JSON object; each line must hold one, with no array around them")
    return record
