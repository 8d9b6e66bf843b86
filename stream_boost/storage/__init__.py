"""The model file: plain data and arrays in one versioned, checksummed zip, with no pickle."""

import contextlib
import glob
import io
import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np

from stream_boost.core.blobs import Blobs
from stream_boost.core.records import PLAIN_TYPES, Tree
from stream_boost.storage.arrays import DTYPES, ArrayReader, ArrayWriter
from stream_boost.storage.migrations import migrate

FORMAT_VERSION = 2

_MANIFEST = "model.json"
_ARRAYS = "arrays.bin"


class ModelFileError(ValueError):
    """The bytes are not a model that this version can open."""


def dump(kind: str, state: Tree, file: IO[bytes]) -> None:
    """Write `state`: nested dicts, lists, tuples, strings, numbers, numeric arrays and `Blobs`."""
    arrays = ArrayWriter()
    manifest = {"format": FORMAT_VERSION, "kind": kind, "state": _to_json(state, arrays)}
    with zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo carries no clock time, so equal states give equal bytes.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, separators=(",", ":")))
        info = zipfile.ZipInfo(_ARRAYS)
        info.file_size = arrays.size  # which tells whether it needs 64-bit offsets
        with archive.open(info, "w") as member:
            arrays.write_to(member)


def dumps(kind: str, state: Tree) -> bytes:
    dump(kind, state, file := io.BytesIO())
    return file.getvalue()


def load(file: IO[bytes]) -> tuple[str, Tree]:
    """Return the kind and the state that `dump` was given, in the current format."""
    with _opened(file) as (archive, manifest), archive.open(_ARRAYS) as member:
        arrays = ArrayReader(member, archive.getinfo(_ARRAYS).file_size)
        state = dict(_from_json(manifest["state"], arrays))
        member.read()  # the checksum is tested at the end
        kind, version = str(manifest["kind"]), manifest["format"]
        if version < FORMAT_VERSION:
            file.seek(0)
            state = migrate(kind, state, version, file.read())
        return kind, state


def loads(data: bytes) -> tuple[str, Tree]:
    return load(io.BytesIO(data))


def peek(file: IO[bytes], key: str) -> Any:
    """Return one entry of the state, or None, without reading the arrays. It must hold none."""
    with _opened(file) as (_, manifest):
        return _from_json(manifest["state"].get(key), ArrayReader(io.BytesIO(), 0))


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that replaces `path` in one step, so a crash or a full disk leaves the old one."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)  # a model holds training rows: keep it as private
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def remove_drafts(path: Path) -> None:
    """Delete what `replacing` left when it was killed. No one else may be writing `path`."""
    target = path.resolve()
    for draft in target.parent.glob(f".{glob.escape(target.name)}.*.tmp"):
        draft.unlink()


@contextlib.contextmanager
def _opened(file: IO[bytes]) -> Iterator[tuple[zipfile.ZipFile, Tree]]:
    """Yield the archive and its manifest. Any error within is taken for damage."""
    try:
        size = file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            if min(member.header_offset for member in archive.infolist()):
                raise ValueError("it is cut short")  # and zipfile found a model that lies within
            for member in archive.infolist():  # so nothing that we read is larger than the file
                if member.compress_type != zipfile.ZIP_STORED:
                    raise ValueError(f"{member.filename} is compressed")
                if max(member.file_size, member.compress_size) > size:
                    raise ValueError(f"{member.filename} is misdescribed")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT_VERSION:
                raise ModelFileError(
                    f"the file has format version {manifest['format']}, and this stream_boost "
                    f"reads up to version {FORMAT_VERSION}; upgrade stream_boost to open it"
                )
            yield archive, manifest
    except ModelFileError:
        raise
    except Exception as error:  # damage surfaces as almost any error of zipfile, json or numpy
        raise ModelFileError(f"not a stream_boost file, or a damaged one ({error})") from error


def _is_plain_list(value: Any) -> bool:
    return type(value) is list and PLAIN_TYPES.issuperset(map(type, value))


def _to_json(value: Any, arrays: ArrayWriter) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in PLAIN_TYPES or _is_plain_list(value):
        return value
    if isinstance(value, list):
        return [_to_json(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": _to_json(list(value), arrays)}
    if isinstance(value, dict):
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: _to_json(item, arrays) for key, item in value.items()}
        return {"$dict": _to_json([list(pair) for pair in value.items()], arrays)}
    if isinstance(value, np.ndarray) and value.dtype.str in DTYPES:
        return {"$array": [value.dtype.str, list(value.shape), arrays.add_array(value)]}
    if isinstance(value, Blobs):
        return {"$blobs": [len(value), arrays.add_blobs(value)]}
    raise TypeError(
        f"a model file cannot hold {value!r}, of type {type(value).__name__}; use pickle instead"
    )


def _from_json(value: Any, arrays: ArrayReader) -> Any:
    if isinstance(value, list) and not _is_plain_list(value):
        return [_from_json(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "$tuple" in value:
        return tuple(_from_json(value["$tuple"], arrays))
    if "$dict" in value:
        return dict(_from_json(value["$dict"], arrays))
    if "$array" in value:
        return arrays.array(*value["$array"])
    if "$blobs" in value:
        return arrays.blobs(*value["$blobs"])
    return {key: _from_json(item, arrays) for key, item in value.items()}
