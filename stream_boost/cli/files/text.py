"""The lines of a text file, with a look at the first few."""

import itertools
from collections.abc import Iterator
from typing import TextIO

from stream_boost.cli.files.request import LineError

MAX_LINE = 4_000_000  # characters

_HEAD_LINES = 100
_HEAD_CHARACTERS = 500_000


class Text:
    """An iterator over all the lines, of which `head` holds the first."""

    def __init__(self, file: TextIO) -> None:
        self.characters = 0  # read so far
        self.head: list[str] = []
        rest = self._read(file)
        for line in itertools.islice(rest, _HEAD_LINES):
            self.head.append(line)
            if self.characters > _HEAD_CHARACTERS and len(self.head) > 2:
                break
        self._lines = itertools.chain(self.head, rest)

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def _read(self, file: TextIO) -> Iterator[str]:
        for number in itertools.count(1):
            line = file.readline(MAX_LINE + 1)
            if not line:
                return
            if len(line) > MAX_LINE:
                raise LineError(number, f"the line is longer than {MAX_LINE:,} characters")
            self.characters += len(line)
            yield line
