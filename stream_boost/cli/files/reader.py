"""Open a file of events, whatever its format."""

import contextlib
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from stream_boost.cli.files.arff import read_arff
from stream_boost.cli.files.delimited import read_delimited
from stream_boost.cli.files.jsonl import read_jsonl
from stream_boost.cli.files.measures import set_apart
from stream_boost.cli.files.parquet import read_parquet
from stream_boost.cli.files.request import Request, Rows
from stream_boost.cli.files.text import Text

_GZIP, _PARQUET, _ZIP = b"\x1f\x8b", b"PAR1", b"PK\x03\x04"
_JSON = re.compile(r'\s*(\[\s*)?\{\s*["}]')
_ARFF = re.compile(r"^\s*@relation\b", re.I | re.M)


@contextlib.contextmanager
def open_events(path: str, request: Request) -> Iterator[Rows]:
    """Yield the rows of the file at `path`, or with "-" those of standard input.

    A ValueError, raised here or by the caller over these rows, gains the file's name.
    """
    name = "standard input" if path == "-" else path
    with contextlib.ExitStack() as stack:
        file = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        try:
            rows = _read(file, path.lower().removesuffix(".gz"), request, stack)
            rows.batches = (
                set_apart(batch, request, not at) for at, batch in enumerate(rows.batches)
            )
            rows.fraction_read = lambda: _fraction_read(file)
            try:
                yield rows
            finally:  # it may explain an error, such as that no row has a label
                rows.labels.report()
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{name}: the text is not {error.encoding}; "
                "name its encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{name}: the gzip data is damaged or cut short ({error})") from None
        except (ValueError, pa.ArrowException) as error:
            raise ValueError(f"{name}: {error}") from None


def _read(file: Any, name: str, request: Request, stack: contextlib.ExitStack) -> Rows:
    if file.peek(2).startswith(_GZIP):
        file = gzip.GzipFile(fileobj=file)
    magic = file.peek(4)[:4]
    if magic == _ZIP:
        raise ValueError("this is a workbook or a zip archive; save it as CSV, or unpack it")
    if magic == _PARQUET:
        if isinstance(file, gzip.GzipFile) or not file.seekable():
            raise ValueError("Parquet cannot be read from a pipe or gzipped; name a plain file")
        return read_parquet(file, request)

    decoded = io.TextIOWrapper(file, request.encoding, newline="")
    stack.callback(decoded.detach)  # or it would close the file as soon as it is dropped
    text = Text(decoded)
    head = "".join(text.head).lstrip()
    if not head:
        raise ValueError("the file is empty")
    if name.endswith((".jsonl", ".ndjson", ".json")) or _JSON.match(head):
        return read_jsonl(text, request)
    if name.endswith(".arff") or _ARFF.search(head):
        return read_arff(text, request)
    return read_delimited(text, request)


def _fraction_read(file: IO[bytes]) -> float | None:
    size = os.fstat(file.fileno()).st_size
    return file.tell() / size if size and file.seekable() else None
