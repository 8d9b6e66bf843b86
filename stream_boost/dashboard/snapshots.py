"""Reads one line of a snapshot file, of this version or an earlier one."""

import json

import msgspec

from stream_boost.dashboard.records import Snapshot
from stream_boost.dashboard.version_1 import upgrade

NEWEST_VERSION = 2
MAX_LINE_BYTES = 8 * 2**20


class _Versioned(msgspec.Struct):
    version: int


def parse(line: bytes) -> Snapshot:
    """Return the snapshot, or raise a ValueError that says what is wrong with the line."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"a snapshot may take at most {MAX_LINE_BYTES >> 20} MB")
    try:
        if b"\\ud" in line:  # users' text may hold half a surrogate pair, which is not UTF-8
            line = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
        version = msgspec.json.decode(line, type=_Versioned).version
        if 1 <= version <= NEWEST_VERSION:
            snapshot = msgspec.json.decode(line, type=Snapshot)
            return upgrade(snapshot) if version == 1 else snapshot
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise ValueError(f"not a snapshot ({error})") from error
    raise ValueError(
        f"the snapshot has version {version}, and this stream_boost reads up to version "
        f"{NEWEST_VERSION}; upgrade stream_boost to open it"
    )
