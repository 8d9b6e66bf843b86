"""Lines of delimited text, split into cells."""

import csv
import itertools
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_boost.cli.files.request import LineError
from stream_boost.cli.files.text import MAX_LINE

Record = tuple[int, list[str]]  # the line at which it starts, and its cells


def records(
    lines: Sequence[str],
    first: int = 1,
    more: Iterable[str] = (),
    keep_width: int = 0,
    **dialect: Any,
) -> Iterator[Record]:
    """Yield the records that start in `lines` and are not blank. The last may go on in `more`.

    A blank record of `keep_width` cells is yielded too.
    """
    csv.field_size_limit(MAX_LINE)
    dialect = {"skipinitialspace": True, "strict": True, **dialect}
    reader = csv.reader(itertools.chain(lines, more), **dialect)
    while (done := reader.line_num) < len(lines):
        try:
            cells = next(reader) or [""]
        except csv.Error as error:
            problem = f"a quote is left open or out of place ({error})"
            raise LineError(first + done, problem) from None
        if len(cells) == keep_width or any(map(str.strip, cells)):
            yield first + done, cells


def to_columns(rows: Iterable[Record], width: int) -> tuple[list[int], list[pa.Array]]:
    """Return the line of each record, and the cells of each column."""
    lines, cells = [], []
    for line, row in rows:
        if len(row) != width:
            raise LineError(line, f"expected {width} fields, and found {len(row)}")
        lines.append(line)
        cells += row
    table = pa.FixedSizeListArray.from_arrays(pa.array(cells, pa.string()), width)
    return lines, [pc.list_element(table, position) for position in range(width)]


def tidy_columns(lines: Sequence[str], delimiter: str, width: int) -> list[pa.Array] | None:
    """Return the columns if each line is one whole record, and None otherwise.

    Arrow splits such lines several times faster than the csv module, but it passes over bad quotes
    and cannot tell on which line a record starts.
    """
    text, blank = "".join(lines), f'{delimiter}"{string.whitespace}'
    if not all(line.strip(blank) for line in lines):
        return None
    if '"' in text:
        cell = f'("([^"]|"")*"|[^"{delimiter}]*)'
        whole = pc.match_substring_regex(pa.array(lines), f"^{cell}([{delimiter}]{cell})*[\r\n]*$")
        if whole.false_count:
            return None
    names = list(map(str, range(width)))
    data = text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table.columns]
