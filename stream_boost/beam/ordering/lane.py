"""One key's records on their way, in order, to the worker that uses them. No Beam state here."""

import bisect
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from stream_boost.beam.ordering.batching import ORDER, Entry
from stream_boost.beam.outputs import UNTIMED, rejection, report, tagged
from stream_boost.beam.packing import unpack_each
from stream_boost.beam.records import Fields, Record
from stream_boost.serving.join import DuplicateError

# Records that a worker gets at once. More would outlive the garbage collector's young generations,
# and set off full collections.
CHUNK = 512


class Worker:
    """Takes one key's records in order. It must be deterministic: its work may be replayed."""

    def __init__(self, key: str | None, fields: Fields) -> None:
        self.key = key
        self.fields = fields
        self.outputs: list[Any] = []
        self.counts: Counter[str] = Counter()

    def run(self, records: list[Record]) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Give out whatever is pending, since no more may come."""

    def to_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def load_state(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def reject(self, record: Record, error: Exception) -> None:
        self.counts["rejected"] += 1
        self.counts["duplicates"] += isinstance(error, DuplicateError)
        row = rejection(error, self.fields.original(record))
        self.outputs.append(tagged("rejected", record[0], row))


class Lane:
    """Holds entries in order until they are released to the worker.

    After a gap of more than `expire_after` seconds between records, a new worker starts afresh.
    """

    def __init__(self, new_worker: Callable[[], Worker], expire_after: float | None) -> None:
        self.held: list[Entry] = []
        self.time = UNTIMED  # of the latest record released
        self.replaying = False  # work that is done again is not counted again
        self._new_worker = new_worker
        self._longest_gap = math.inf if expire_after is None else expire_after
        self._worker = new_worker()

    def hold(self, entries: Sequence[Entry]) -> None:
        """Take entries that are in order among themselves."""
        start = bisect.bisect_right(self.held, ORDER(entries[0]), key=ORDER)
        self.held[start:] = sorted([*self.held[start:], *entries], key=ORDER)

    def release(self, count: int) -> Iterator[Any]:
        """Run the first `count` entries that are held, and yield the outputs."""
        released, self.held[:count] = self.held[:count], []
        for start in range(0, count, CHUNK):
            yield from self.run(released[start : start + CHUNK])

    def run(self, entries: Sequence[Entry]) -> list[Any]:
        """Give sorted entries to the worker, and return its outputs."""
        records, start = unpack_each([entry[3] for entry in entries]), 0
        for position, time in enumerate(map(itemgetter(0), entries)):
            if time < self.time:
                self._worker.counts["late"] += 1
                continue
            if time - self.time > self._longest_gap and self.time != UNTIMED:
                self._worker.run(records[start:position])
                self._expire()
                start = position
            self.time = time
        self._worker.run(records[start:])
        return self._give_out()

    def finish(self) -> list[Any]:
        self._worker.finish()
        return self._give_out()

    def to_state(self) -> dict[str, Any]:
        return {"held": self.held, "time": self.time, "worker": self._worker.to_state()}

    def load_state(self, state: dict[str, Any]) -> None:
        self.held, self.time = list(state["held"]), state["time"]
        self._worker.load_state(state["worker"])

    def _expire(self) -> None:
        old, self._worker = self._worker, self._new_worker()
        old.finish()
        self._worker.outputs, self._worker.counts = old.outputs, old.counts
        self._worker.counts["expired_keys"] += 1

    def _give_out(self) -> list[Any]:
        worker = self._worker
        outputs, worker.outputs = worker.outputs, []
        if not self.replaying:
            report(worker.counts)
        worker.counts.clear()
        return outputs
