"""Point out columns that look like entities, whose history the model could use."""

import logging
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from stream_boost.cli.files.request import Batch, Request, listed

_MOST_COLUMNS = 200  # wider files hold measurements or words
_MOST_NAMED = 4
_LEAST_NAMED_VALUES = 20
_LEAST_TEXT_VALUES = 100  # fewer, under any name, are a plain category
_MOST_DISTINCT = 0.98  # of the rows; more is an id of the row itself
_LONGEST_ID = 64  # characters
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ENTITY_WORDS = re.compile(
    "id|uid|uuid|(customer|cust|client|user|member|account|acct|card|cc|merchant|terminal|store"
    "|shop|seller|buyer|vendor|sender|receiver|recipient|payer|payee|rater|ratee|device|ip|host"
    "|session|patient|driver|vehicle|machine|sensor|sku)(id)?"
)
_QUANTITY_WORDS = frozenset(
    {"age", "amount", "balance", "count", "days", "limit", "n", "price", "score", "size", "total"}
)

log = logging.getLogger("stream_boost")


def with_entity_hint(batches: Iterable[Batch], request: Request) -> Iterator[Batch]:
    """Yield the batches, and judge the columns by the first."""
    for at, batch in enumerate(batches):
        if at == 0 and (names := _likely_entities(batch, request)[:_MOST_NAMED]):
            log.info(
                "hint: %s may name who or what the events are about; to learn from the history of "
                "each, pass %s%s",
                listed(names),
                " ".join(f"--entity {shlex.quote(name)}" for name in names),
                "" if request.time else " and, if the file has times, --time COLUMN",
            )
        yield batch


def _likely_entities(batch: Batch, request: Request) -> list[str]:
    events = batch.events
    names = list(events[0]) if isinstance(events, list) else events.column_names
    if request.features or len(names) > _MOST_COLUMNS:  # a saved model has made up its mind
        return []

    def values(name: str) -> list[Any]:
        return (
            [x.get(name) for x in events] if isinstance(events, list) else events[name].to_pylist()
        )

    return [n for n in names if n not in request.entities and _is_like_entity(n, values(n))]


def _is_like_entity(name: str, values: list[Any]) -> bool:
    """Whether many values come back, and are words or else whole numbers under a telling name."""
    present = [value for value in values if value is not None and value == value and value != ""]
    distinct = set(present)
    if len(distinct) > _MOST_DISTINCT * len(present):
        return False
    words = [word.lower() for word in _WORD.findall(name)]
    is_named = any(map(_ENTITY_WORDS.fullmatch, words)) and _QUANTITY_WORDS.isdisjoint(words)
    if all(isinstance(value, str) and len(value) <= _LONGEST_ID for value in distinct):
        return len(distinct) >= (_LEAST_NAMED_VALUES if is_named else _LEAST_TEXT_VALUES)
    are_whole = all(isinstance(value, int | float) and value % 1 == 0 for value in distinct)
    return is_named and are_whole and len(distinct) >= _LEAST_NAMED_VALUES
