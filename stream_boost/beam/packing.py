"""Records and state as MessagePack, which runs no code and is the same in every Python."""

import functools
from typing import Any

import msgpack
import msgspec
from apache_beam.utils.timestamp import Timestamp

from stream_boost.serving.features import plain


def _packable(value: Any) -> Any:
    if type(value) is int:  # wider than 64 bits
        return str(value)
    return float(value) if isinstance(value, Timestamp) else plain("", value)


Packer = functools.partial(msgpack.Packer, default=_packable)
Unpacker = functools.partial(msgpack.Unpacker, use_list=False, strict_map_key=False)


def pack(value: Any) -> bytes:
    return Packer(buf_size=1024).pack(value)


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, use_list=False, strict_map_key=False)


def unpack_each(packed: list[bytes]) -> list[Any]:
    """msgspec reads records' dicts three times as fast, but would pack some values its own way."""
    array_header = b"\xdd" + len(packed).to_bytes(4, "big")
    return msgspec.msgpack.decode(b"".join([array_header, *packed]))
