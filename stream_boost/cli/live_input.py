"""Standard input as it comes, until it ends or the process is told to stop."""

import os
import select
import signal
import sys
from collections.abc import Iterator

from stream_boost.cli.files.text import MAX_LINE

_CHUNK = 1 << 16
_TICK = 0.2  # seconds; how soon an idle process notices a signal or a due checkpoint


class LiveInput:
    """Yields the lines that have arrived, in lists, and an empty list at each idle tick.

    SIGTERM and SIGINT end the iteration between lists, so that no event is left half learned.
    A line longer than MAX_LINE bytes comes cut short, but still longer than that.
    """

    def __init__(self) -> None:
        self.stopped_by: int | None = None

    def __enter__(self) -> "LiveInput":
        self._earlier = {n: signal.signal(n, self._stop) for n in (signal.SIGTERM, signal.SIGINT)}
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def __iter__(self) -> Iterator[list[bytes]]:
        unfinished = bytearray()
        while self.stopped_by is None:
            lines = []
            if select.select([sys.stdin], [], [], _TICK)[0]:
                chunk = os.read(sys.stdin.fileno(), _CHUNK)
                if not chunk:
                    break
                first, *rest = chunk.split(b"\n")
                if len(unfinished) <= MAX_LINE:
                    unfinished += first
                if rest:
                    lines, unfinished = [bytes(unfinished), *rest[:-1]], bytearray(rest[-1])
            yield lines
        yield [bytes(unfinished)]

    def _stop(self, number: int, frame: object) -> None:
        self.stopped_by = number
