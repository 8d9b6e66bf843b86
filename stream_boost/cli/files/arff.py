"""Weka's ARFF: declarations of attributes, then comma-separated rows."""

import re
from collections.abc import Iterator

from stream_boost.cli.files.delimited import read_records, records
from stream_boost.cli.files.request import LineError, Request, Rows
from stream_boost.cli.files.tables import MAX_COLUMNS, TableReader, column_names
from stream_boost.cli.files.text import Text

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(.*)""", re.I)


def read_arff(text: Text, request: Request) -> Rows:
    header, kinds = [], []
    for data_line, line in enumerate(text, 1):  # noqa: B007
        if line.strip().lower().startswith("@data") or len(header) > MAX_COLUMNS:
            break
        if attribute := _ATTRIBUTE.match(line.strip()):
            header.append(attribute[1] or attribute[2] or attribute[3] or "")
            kinds.append(attribute[4].lower())

    names = column_names(header, request)
    nominal = set(request.nominal)
    if not request.features:  # a model that exists has made up its mind
        nominal.update(name for name, at in names.items() if kinds[at].startswith(("{", "string")))
    quotes = re.search("['\"]", "".join([*kinds, *filter(_is_data, text.head)]))
    body = records(_data(text, data_line), quotechar=quotes[0] if quotes else "'", escapechar="\\")
    body = ((line, ["" if cell.strip() == "?" else cell for cell in row]) for line, row in body)
    reader = TableReader(request, nominal, points_are_usual=True)
    return Rows(read_records(body, text, len(header), names, reader), names, nominal)


def _data(text: Text, data_line: int) -> Iterator[str]:
    """Yield the file's lines with all but the rows left blank, so that their numbers hold."""
    yield from ("" for _ in range(data_line))
    for number, line in enumerate(text, data_line + 1):
        if line.lstrip().startswith("{"):
            raise LineError(number, "sparse ARFF is not read; save the file with dense rows")
        yield line.strip() if _is_data(line) else ""


def _is_data(line: str) -> bool:
    return not line.lstrip().startswith(("%", "@"))
