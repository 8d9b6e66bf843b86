"""CSV and its kin: find the header, then read the rows under it."""

import csv
import itertools
import logging
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stream_boost.cli.files.request import (
    BATCH_CELLS,
    BATCH_CHARACTERS,
    BATCH_ROWS,
    Batch,
    LineError,
    Request,
    Rows,
)
from stream_boost.cli.files.spellings import MISSING_WORDS, readings
from stream_boost.cli.files.tables import TableReader, column_names
from stream_boost.cli.files.text import MAX_LINE, Text

Record = tuple[int, list[str]]  # the line at which it starts, and its cells

_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)

log = logging.getLogger("stream_boost")


def read_delimited(text: Text, request: Request) -> Rows:
    csv.field_size_limit(MAX_LINE)
    headers = [_find_header(text.head, delimiter, request) for delimiter in _DELIMITERS]
    header = max(headers, key=lambda header: (header.names_a_column, _filled(header.cells)))
    cells = _align(header, text.head)
    names = column_names(cells, request)
    for position, name in enumerate(cells):
        if not name.strip() and any(
            _filled(row[position : position + 1]) for _, row in header.body
        ):
            log.warning("column %d has no name, and is left out", position + 1)

    _refuse_units_row(header.body)

    body = records(text, delimiter=header.delimiter)
    body = (record for record in body if record[0] > header.line and record[1] != header.cells)
    reader = TableReader(request, request.nominal, points_are_usual=header.delimiter != ";")
    batches = read_records(_without_total(body), text, len(cells), names, reader)
    return Rows(batches, names, request.nominal)


def records(lines: Iterable[str], strict: bool = True, **dialect: Any) -> Iterator[Record]:
    """Yield the records that are not blank."""
    reader = csv.reader(lines, skipinitialspace=True, strict=strict, **dialect)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise LineError(line, f"a quote is left open or out of place ({error})") from None


def read_records(
    body: Iterator[Record], text: Text, width: int, names: dict[str, int], reader: TableReader
) -> Iterator[Batch]:
    """Gather records of `width` cells into batches."""
    while True:
        lines: list[int] = []
        cells: list[str] = []
        full = text.characters + BATCH_CHARACTERS
        for line, row in itertools.islice(body, min(BATCH_ROWS, BATCH_CELLS // width)):
            if len(row) != width:
                raise LineError(line, f"expected {width} fields, and found {len(row)}")
            lines.append(line)
            cells += row
            if text.characters > full:
                break
        if not lines:
            return
        flat = pa.array(cells, pa.string())
        rows = pa.FixedSizeListArray.from_arrays(flat, width)
        yield reader.read({name: pc.list_element(rows, at) for name, at in names.items()}, lines)


@dataclass
class _Header:
    delimiter: str
    line: int
    cells: list[str]
    body: list[Record]  # the first few records under it
    names_a_column: bool


def _find_header(head: Sequence[str], delimiter: str, request: Request) -> _Header:
    """Take the first record with a name that the command knows, unless the table began above it."""
    sample = list(records(head, strict=False, delimiter=delimiter))
    known = {request.label} if request.label else set(request.features)
    widest = max((_filled(cells) for _, cells in sample), default=0)
    table = [(line, cells) for line, cells in sample if 2 * _filled(cells) > widest]
    for at, (line, cells) in enumerate(sample):
        named = any(request.rename(cell, ()) in known for cell in cells)
        began = any(_filled(above) >= max(len(cells) - 1, 3) for _, above in sample[:at])
        if named and not began and (line, cells) in table:
            return _Header(delimiter, line, cells, sample[at + 1 :], True)
    line, cells = table[0] if table else (0, [])
    return _Header(delimiter, line, cells, [], False)


def _align(header: _Header, head: Sequence[str]) -> list[str]:
    """Return a name, which may be empty, for each cell of a row."""
    cells, rows = header.cells, [row for _, row in header.body]
    width = statistics.mode(map(len, rows)) if rows else len(cells)
    if not any(_filled(row[min(width, len(cells)) :]) for row in [cells, *rows]):
        return (cells + [""] * width)[:width]  # a separator ends the header or the rows
    quoted = all(head[line - 1].startswith('"') for line, _ in header.body)
    distinct = len({row[0] for row in rows}) == len(rows)
    if quoted and distinct and all(len(row) == len(cells) + 1 for row in rows):
        return ["", *cells]  # R writes a name before each row, and none above those
    return cells


def _refuse_units_row(body: Sequence[Record]) -> None:
    """Refuse a first row that has no number, and words where the next row has numbers."""
    if len(body) < 2 or any(readings(cell) for cell in body[0][1] if cell not in MISSING_WORDS):
        return
    pairs = zip(body[0][1], body[1][1], strict=False)
    if sum(a.strip() not in MISSING_WORDS and bool(b and readings(b)) for a, b in pairs) > 1:
        raise LineError(body[0][0], "the row holds units or a second header; remove it")


def _without_total(body: Iterator[Record]) -> Iterator[Record]:
    """Refuse a last row that sums the others."""
    last, earlier = None, False
    for record in body:
        earlier = earlier or (last is not None and _TOTAL.fullmatch(last[1][0]) is not None)
        yield (last := record)
    if last and not earlier and _TOTAL.fullmatch(last[1][0].strip()):
        raise LineError(last[0], "the last row holds totals, not an event; remove it")


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())
