"""Keeps a history in step with snapshot files while they are being written."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from stream_boost.dashboard.history import History, Origin
from stream_boost.dashboard.snapshots import MAX_LINE_BYTES

TAIL_BYTES = 512


@dataclass(slots=True)
class _Cursor:
    offset: int = 0
    lines: int = 0
    tail: int = hash(b"")  # of the bytes before the offset, to tell growth from rewriting
    in_long_line: bool = False
    stamp: tuple[int, int] | None = None  # the file's size and time when it was last read


class Follower:
    """Reads a file, the files in a folder, or those that match a glob.

    When others take the place of the files that a key was last seen in, all is read afresh: what
    is shown as the present is always in the files.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.revision = 0  # grows whenever the history changes
        self.unreadable: list[str] = []
        self.is_gone = False  # there were snapshots, and now there is no file
        self._start_over()

    def _start_over(self) -> None:
        self.history = History()
        self.revision += 1
        self.caught_up = False
        self.written_at: float | None = None
        self.n_skipped = 0
        self.last_skipped = ""
        self._cursors: dict[Path, _Cursor] = {}

    def read_new(self) -> Iterator[None]:
        """Read what is new, pausing after each line so that the caller can do other work."""
        files = self.files()
        was_gone, self.is_gone = self.is_gone, not files and bool(self.history.keys)
        if self.is_gone:
            return  # the last known state stays, and ages
        if was_gone or self._has_lost_a_key(files):
            self._start_over()
        self._cursors = {path: self._cursors.get(path) or _Cursor() for path in files}
        unreadable = []
        for path, stat in files.items():
            cursor, stamp = self._cursors[path], (stat.st_size, stat.st_mtime_ns)
            if cursor.stamp == stamp:
                continue
            try:
                with path.open("rb") as file:
                    if _tail(file, cursor.offset) != cursor.tail:
                        self._start_over()
                        return
                    yield from self._read(file, cursor, Origin(path, stat.st_mtime))
                    cursor.tail, cursor.stamp = _tail(file, cursor.offset), stamp
            except OSError as error:
                unreadable.append(f"{path.name}: {error.strerror}")
        self.unreadable, self.caught_up = unreadable, True

    def files(self) -> dict[Path, os.stat_result]:
        """Oldest first. Beam drafts its shards in subfolders, which are left alone."""
        found = {}
        if os.path.isfile(self.path):  # noqa: PTH113 (Path.is_file raises without permission)
            names = [str(self.path)]
        elif os.path.isdir(self.path):  # noqa: PTH112
            names = glob.glob(f"{glob.escape(str(self.path))}/*")  # noqa: PTH207
        else:
            names = glob.glob(str(self.path), recursive=True)  # noqa: PTH207
        for path in map(Path, names):
            with suppress(OSError):  # moved away since it was listed
                if S_ISREG((stat := path.stat()).st_mode):
                    found[path] = stat
        return dict(sorted(found.items(), key=lambda item: (item[1].st_mtime_ns, item[0].name)))

    def _has_lost_a_key(self, files: dict[Path, os.stat_result]) -> bool:
        gone = self._cursors.keys() - files.keys()
        origins = (key.origin for key in self.history.keys.values())
        return bool(gone) and any(origin and origin.path in gone for origin in origins)

    def _read(self, file: BinaryIO, cursor: _Cursor, origin: Origin) -> Iterator[None]:
        name, written = origin.path.name, origin.written_at
        while line := file.readline(MAX_LINE_BYTES + 1):
            ended, too_long = line.endswith(b"\n"), len(line) > MAX_LINE_BYTES
            if line.strip() and not cursor.in_long_line:
                try:
                    self.history.add_line(line, origin)
                except ValueError as error:
                    if not ended and not too_long:
                        return  # half written: the rest may yet come
                    self.n_skipped += 1
                    self.last_skipped = f"{name}, line {cursor.lines + 1:,}: {error}"
                else:
                    self.revision += 1
                    self.written_at = max(written, self.written_at or written)
            cursor.offset += len(line)
            cursor.lines += ended
            cursor.in_long_line = not ended and (too_long or cursor.in_long_line)
            yield


def _tail(file: BinaryIO, offset: int) -> int:
    """Hash the bytes just before `offset`, and leave the file there."""
    length = min(offset, TAIL_BYTES)
    file.seek(offset - length)
    return hash(file.read(length))
