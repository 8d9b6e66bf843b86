"""The model file: plain data and arrays in one versioned, checksummed zip, with no pickle."""

import contextlib
import io
import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from stream_boost.core.records import PLAIN_TYPES, Tree
from stream_boost.storage.migrations import migrate

FORMAT_VERSION = 2

_MANIFEST = "model.json"
_ARRAYS = "arrays.bin"
_DTYPES = {"|b1", "|u1", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"}


class ModelFileError(ValueError):
    """The bytes are not a model that this version can open."""


def dumps(kind: str, state: Tree) -> bytes:
    """Serialise `state`: nested dicts, lists, tuples, strings, numbers and numeric arrays."""
    arrays = io.BytesIO()
    manifest = {"format": FORMAT_VERSION, "kind": kind, "state": _to_json(state, arrays)}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        # A bare ZipInfo carries no clock time, so equal states give equal bytes.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, separators=(",", ":")))
        archive.writestr(zipfile.ZipInfo(_ARRAYS), arrays.getbuffer())
    return packed.getvalue()


def loads(data: bytes) -> tuple[str, Tree]:
    """Return the kind and the state that `dumps` was given, in the current format."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if min(member.header_offset for member in archive.infolist()):
                raise ValueError("it is cut short")  # and zipfile found a model that lies within
            manifest = json.loads(_member(archive, _MANIFEST))
            if manifest["format"] > FORMAT_VERSION:
                raise ModelFileError(
                    f"the file has format version {manifest['format']}, and this stream_boost "
                    f"reads up to version {FORMAT_VERSION}; upgrade stream_boost to open it"
                )
            state = _from_json(manifest["state"], _member(archive, _ARRAYS))
            kind = str(manifest["kind"])
            return kind, migrate(kind, dict(state), manifest["format"], data)
    except ModelFileError:
        raise
    except Exception as error:  # damage surfaces as almost any error of zipfile, json or numpy
        raise ModelFileError(f"not a stream_boost file, or a damaged one ({error})") from error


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


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    # Without compression, nothing that we read can be larger than the file.
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    return archive.read(name)


def _is_plain_list(value: Any) -> bool:
    return type(value) is list and PLAIN_TYPES.issuperset(map(type, value))


def _to_json(value: Any, arrays: io.BytesIO) -> Any:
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
    if isinstance(value, np.ndarray) and value.dtype.str in _DTYPES:
        offset = arrays.tell()
        arrays.write(np.ascontiguousarray(value).data)
        return {"$array": [value.dtype.str, list(value.shape), offset]}
    raise TypeError(
        f"a model file cannot hold {value!r}, of type {type(value).__name__}; use pickle instead"
    )


def _from_json(root: Any, arrays: bytes) -> Any:
    position = 0

    def read_array(dtype: str, shape: list[int], offset: int) -> np.ndarray:
        nonlocal position
        # Arrays lie end to end, so no bytes can be claimed, and copied, twice.
        if dtype not in _DTYPES or offset != position or min(shape, default=0) < 0:
            raise ValueError("an array is misdescribed")
        array = np.frombuffer(arrays, dtype, math.prod(shape), offset)
        position += array.nbytes
        return array.reshape(shape).copy()

    def read(value: Any) -> Any:
        if isinstance(value, list) and not _is_plain_list(value):
            return [read(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$tuple" in value:
            return tuple(read(value["$tuple"]))
        if "$dict" in value:
            return dict(read(value["$dict"]))
        if "$array" in value:
            return read_array(*value["$array"])
        return {key: read(item) for key, item in value.items()}

    return read(root)
