"""Point out columns that look like entities, and those that give the label away."""

import logging
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from stream_boost.cli.files.request import Batch, Request, listed

_MOST_COLUMNS = 200  # wider files hold measurements or words
_MOST_NAMED = 4
_LEAST_LEAKED = 10  # rows with a value, and without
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


def with_hints(batches: Iterable[Batch], request: Request) -> Iterator[Batch]:
    """Yield the batches, and judge by the first those columns that the model has not met."""
    for at, batch in enumerate(batches):
        if at == 0:
            columns = _new_columns(batch, request)
            _warn_of_leaks(columns, batch.labels)
            if not request.features:  # a saved model has made up its mind
                _suggest_entities(columns, request)
        yield batch


def _new_columns(batch: Batch, request: Request) -> dict[str, list[Any]]:
    events = batch.events
    names = list(events[0]) if isinstance(events, list) else events.column_names
    if len(names) > _MOST_COLUMNS:
        return {}
    return batch.sample(n for n in names if n not in (*request.entities, *request.features))


def _warn_of_leaks(columns: dict[str, list[Any]], labels: list[Any]) -> None:
    """Such as a chargeback's date, which only frauds have."""
    for name, values in columns.items():
        filled = [y for y, value in zip(labels, values, strict=True) if _is_present(value)]
        is_one_class = len(set(filled)) == 1 and filled[0] is not None
        is_telling = _LEAST_LEAKED <= len(filled) <= len(labels) - _LEAST_LEAKED
        if is_one_class and is_telling and labels.count(filled[0]) == len(filled):
            log.warning(
                "%r is filled in just where the label is %r, so it gives the label away; unless "
                "it is known when an event is scored, pass it to --label-time or --ignore",
                name,
                filled[0],
            )


def _suggest_entities(columns: dict[str, list[Any]], request: Request) -> None:
    names = [name for name, values in columns.items() if _is_like_entity(name, values)]
    if names := names[:_MOST_NAMED]:
        log.info(
            "hint: %s may name who or what the events are about; to learn from the history of "
            "each, pass %s%s",
            listed(names),
            " ".join(f"--entity {shlex.quote(name)}" for name in names),
            "" if request.time else " and, if the file has times, --time COLUMN",
        )


def _is_present(value: Any) -> bool:
    return value is not None and value == value and value != ""


def _is_like_entity(name: str, values: list[Any]) -> bool:
    """Whether many values come back, and are words or else whole numbers under a telling name."""
    present = list(filter(_is_present, values))
    distinct = set(present)
    if len(distinct) > _MOST_DISTINCT * len(present):
        return False
    words = [word.lower() for word in _WORD.findall(name)]
    is_named = any(map(_ENTITY_WORDS.fullmatch, words)) and _QUANTITY_WORDS.isdisjoint(words)
    if all(isinstance(value, str) and len(value) <= _LONGEST_ID for value in distinct):
        return len(distinct) >= (_LEAST_NAMED_VALUES if is_named else _LEAST_TEXT_VALUES)
    are_whole = all(isinstance(value, int | float) and value % 1 == 0 for value in distinct)
    return is_named and are_whole and len(distinct) >= _LEAST_NAMED_VALUES
