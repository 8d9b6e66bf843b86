"""Parquet, whose columns have types already."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from stream_boost.cli.files.request import Batch, Request, Rows, batch_rows
from stream_boost.cli.files.tables import TableReader, column_names

_PANDAS_INDEX = "__index_level_"
_BUFFER = 1 << 16  # bytes a column; without one, a whole row group is read at once


def read_parquet(stream: IO[bytes], request: Request) -> Rows:
    file = pq.ParquetFile(stream, buffer_size=_BUFFER, pre_buffer=False)
    schema = file.schema_arrow
    header = ["" if name.startswith(_PANDAS_INDEX) else name for name in schema.names]
    names = column_names(header, request)
    used = {
        name: schema.field(at)
        for name, at in names.items()
        if request.is_feature(name) or name == request.label or name in request.keep
    }
    for name, field in used.items():
        if pa.types.is_nested(field.type) or "binary" in str(field.type):
            raise ValueError(f"column {name!r} holds {field.type}; leave it out with --ignore")

    reader = TableReader(request, request.nominal, points_are_usual=True)

    def batches() -> Iterator[Batch]:
        size = batch_rows(len(used))
        row = 1
        for table in file.iter_batches(size, columns=[field.name for field in used.values()]):
            cells = {name: _flat(table[field.name]) for name, field in used.items()}
            yield reader.read(cells, range(row, row + len(table)))
            row += len(table)

    return Rows(batches(), names, request.nominal, reader.labels)


def _flat(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    is_text = "string" in str(column.type) or pa.types.is_time(column.type)
    return column.cast(pa.string()) if is_text else column
