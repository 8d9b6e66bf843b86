"""Weka's ARFF: declarations of attributes, then comma-separated rows."""

import re
from collections.abc import Iterator

import pyarrow.compute as pc

from stream_boost.cli.files.records import records, to_columns
from stream_boost.cli.files.request import Batch, LineError, Request, Rows, batch_rows
from stream_boost.cli.files.tables import MAX_COLUMNS, TableReader, column_names
from stream_boost.cli.files.text import Text

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(.*)""", re.I)
_QUOTE = re.compile("['\"]")


def read_arff(text: Text, request: Request) -> Rows:
    header: list[str] = []
    kinds: list[str] = []
    for _, [line] in text.blocks(1):
        if line.strip().lower().startswith("@data") or len(header) > MAX_COLUMNS:
            break
        if attribute := _ATTRIBUTE.match(line.strip()):
            header.append(attribute[1] or attribute[2] or attribute[3] or "")
            kinds.append(attribute[4].lower())

    names = column_names(header, request)
    nominal = set(request.nominal)
    if not request.features:  # a model that exists has made up its mind
        nominal.update(name for name, at in names.items() if kinds[at].startswith(("{", "string")))
    reader = TableReader(request, nominal)

    def batches() -> Iterator[Batch]:
        for first, block in text.blocks(batch_rows(len(header))):
            data = [_data(number, line.strip()) for number, line in enumerate(block, first)]
            quote = _QUOTE.search("".join(data))  # a file may use either kind
            rows = records(data, first, quotechar=quote[0] if quote else "'", escapechar="\\")
            lines, columns = to_columns(rows, len(header))
            cells = [pc.replace_substring_regex(column, r"^\?\s*$", "") for column in columns]
            if lines:
                yield reader.read({name: cells[at] for name, at in names.items()}, lines)

    return Rows(batches(), names, nominal, reader.labels, reader.finder)


def _data(number: int, line: str) -> str:
    if line.startswith("{"):
        raise LineError(number, "sparse ARFF is not read; save the file with dense rows")
    return "" if line.startswith("%") else line
