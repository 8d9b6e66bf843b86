"""The lines of a text file, in blocks, with a look at the first few."""

import io
import itertools
from collections.abc import Iterator
from typing import TextIO

from stream_boost.cli.files.request import BATCH_CHARACTERS, LineError

MAX_LINE = 4_000_000  # characters

_HEAD_LINES = 100
_READ = 1 << 16  # characters at a time


class Text:
    """Hands out each line once. `head` shows the first ones beforehand."""

    def __init__(self, file: TextIO) -> None:
        self.next_line = 1
        self._lines: Iterator[str] = itertools.chain.from_iterable(_read(file))
        self.head = self.take(_HEAD_LINES)
        self.next_line, self._lines = 1, itertools.chain(self.head, self._lines)

    def take(self, count: int) -> list[str]:
        """Return the next `count` lines, or fewer if they are long or the file ends."""
        lines, room = [], BATCH_CHARACTERS
        for line in itertools.islice(self._lines, count):
            lines.append(line)
            room -= len(line)
            if room < 0:
                break
        self.next_line += len(lines)
        return lines

    def blocks(self, count: int) -> Iterator[tuple[int, list[str]]]:
        """Yield the number of a line, and up to `count` lines from it on."""
        while lines := self.take(count):
            yield self.next_line - len(lines), lines


def _read(file: TextIO) -> Iterator[list[str]]:
    count = 0
    while text := file.read(_READ):
        lines = io.StringIO(text + file.readline(MAX_LINE + 1), newline="").readlines()
        count += len(lines)
        if len(lines[-1]) > MAX_LINE:
            raise LineError(count, f"the line is longer than {MAX_LINE:,} characters")
        yield lines
