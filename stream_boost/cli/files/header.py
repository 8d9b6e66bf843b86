"""Where the header of a delimited file is, and what separates its cells."""

import logging
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from stream_boost.cli.files.records import Record, records
from stream_boost.cli.files.request import LineError, Request
from stream_boost.encoding.spellings import MISSING_WORDS, readings

_DELIMITERS = ",;\t|"

log = logging.getLogger("stream_boost")


@dataclass
class Header:
    delimiter: str
    line: int
    cells: list[str]
    body: list[Record]  # the first few records under it
    has_known_name: bool


def find_header(head: Sequence[str], request: Request) -> Header:
    """Return the header, or if no row names a column that the command knows, the best guess."""
    candidates = [_under_delimiter(head, delimiter, request) for delimiter in _DELIMITERS]
    header = max(candidates, key=lambda header: (header.has_known_name, _filled(header.cells)))
    _refuse_units_row(header.body)
    return header


def cell_names(header: Header, head: Sequence[str]) -> list[str]:
    """Return a name, which may be empty, for each cell of a row."""
    names, rows = header.cells, [row for _, row in header.body]
    width = statistics.mode(map(len, rows)) if rows else len(names)
    if not any(_filled(row[min(width, len(names)) :]) for row in [names, *rows]):
        names = (names + [""] * width)[:width]  # a separator ends the header or the rows
    elif width == len(names) + 1 and _has_row_names(header, head):
        names = ["", *names]
    for at, name in enumerate(names):
        if not name.strip() and any(_filled(row[at : at + 1]) for row in rows):
            log.warning("column %d has no name, and is left out", at + 1)
    return names


def _under_delimiter(head: Sequence[str], delimiter: str, request: Request) -> Header:
    """Take the first wide record with a known name, unless the table began above it."""
    sample = list(records(head, strict=False, delimiter=delimiter))
    filled = [_filled(cells) for _, cells in sample]
    wide = [at for at, count in enumerate(filled) if 2 * count > max(filled)]
    known = {request.label} if request.label else set(request.features)
    for at in wide:
        line, cells = sample[at]
        began = max(filled[:at], default=0) >= max(len(cells) - 1, 3)
        if not began and any(request.rename(cell, ()) in known for cell in set(cells)):
            return Header(delimiter, line, cells, sample[at + 1 :], has_known_name=True)
    line, cells = sample[wide[0]] if wide else (1, [])
    return Header(delimiter, line, cells, [], has_known_name=False)


def _has_row_names(header: Header, head: Sequence[str]) -> bool:
    """R writes a distinct, quoted name before each row, and no name above those."""
    quoted = all(head[line - 1].startswith('"') for line, _ in header.body)
    return quoted and len({row[0] for _, row in header.body}) == len(header.body)


def _refuse_units_row(body: Sequence[Record]) -> None:
    """Refuse a first row that has no number, and words where the next row has numbers."""
    if len(body) < 2 or any(map(_is_number, body[0][1])):
        return
    pairs = zip(body[0][1], body[1][1], strict=False)
    if sum(first.strip() not in MISSING_WORDS and _is_number(below) for first, below in pairs) > 1:
        raise LineError(body[0][0], "the row holds units or a second header; remove it")


def _is_number(cell: str) -> bool:
    return cell.strip() not in MISSING_WORDS and bool(readings(cell.strip()))


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))
