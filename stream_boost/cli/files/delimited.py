"""CSV and its kin."""

import itertools
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from stream_boost.cli.files.header import Header, cell_names, find_header
from stream_boost.cli.files.records import records, tidy_columns, to_columns
from stream_boost.cli.files.request import Batch, LineError, Request, Rows, batch_rows
from stream_boost.cli.files.tables import TableReader, column_names
from stream_boost.cli.files.text import Text

_TOTAL = r"(?i)^\s*((grand )?totals?|sum):?\s*$"


def read_delimited(text: Text, request: Request) -> Rows:
    header = find_header(text.head, request)
    cells = cell_names(header, text.head)
    names = column_names(cells, request)
    semicolons = header.delimiter == ";" if len(cells) > 1 else None
    reader = TableReader(request, request.nominal, semicolons)

    def batches() -> Iterator[Batch]:
        totals, total_line = 0, None
        for lines, columns in _body(text, header, len(cells), keep_empty=not request.label):
            is_total = pc.match_substring_regex(columns[0], _TOTAL)
            totals += is_total.true_count
            total_line = lines[-1] if is_total[-1].as_py() else None
            yield reader.read({name: columns[at] for name, at in names.items()}, lines)
        if total_line and totals == 1:
            raise LineError(total_line, "the last row holds totals, not an event; remove it")

    return Rows(batches(), names, request.nominal, reader.labels, reader.finder)


def _body(
    text: Text, header: Header, width: int, keep_empty: bool
) -> Iterator[tuple[Sequence[int], list[pa.Array]]]:
    """Yield the line numbers and the columns of each block of rows.

    With `keep_empty`, a row of empty cells counts, so that predictions line up with their rows.
    """
    text.take(header.line + len(re.findall(r"\r\n?|\n", ",".join(header.cells))))
    header_line = text.head[header.line - 1]  # comes again where files were joined
    for first, block in text.blocks(batch_rows(width)):
        if header_line not in block and (columns := tidy_columns(block, header.delimiter, width)):
            yield range(first, first + len(block)), columns
            continue
        more = itertools.chain.from_iterable(line for _, line in text.blocks(1))
        rows = records(block, first, more, width if keep_empty else 0, delimiter=header.delimiter)
        lines, columns = to_columns((row for row in rows if row[1] != header.cells), width)
        if lines:
            yield lines, columns
