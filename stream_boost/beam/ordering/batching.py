"""Elements in, batches of packed records out, so that a key pays Beam's costs once a batch."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.utils.windowed_value import WindowedValue

from stream_boost.beam.outputs import UNTIMED, Rejected, at, rejection, report, tagged
from stream_boost.beam.packing import Packer, unpack
from stream_boost.beam.records import Fields, Record, stamp_seconds
from stream_boost.encoding.events import read_event

BUFFER_BYTES = 8 << 20  # a bundle's records wait for company until they fill this
BATCH_BYTES = 1 << 20  # well under what runners allow an element, or a value of state

# Neither can be a real key. Unreadable elements travel with the rest because merging them back
# in would take a Flatten, at which the embedded runner waits for a live source to end.
NO_KEY = ""
UNREADABLE = " "

# time, rank among equal times, the later of its time and Beam's timestamp, packed record
Entry = tuple[float, str, float, bytes]
ORDER = itemgetter(0, 1)


class BatchByKey(beam.DoFn):
    """Gives (key, packed list of entries)."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields

    def start_bundle(self) -> None:
        self._pack = Packer(buf_size=1024).pack
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._bytes = 0

    def process(self, element: Any) -> Iterator[WindowedValue] | None:
        return self._add(element, UNTIMED)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        return self._flush()

    def _add(self, element: Any, stamp: float) -> Iterator[WindowedValue] | None:
        record = None
        try:
            key, record = self._fields.read(element, stamp)
            time, packed = record[0], self._pack(record)
            if len(packed) > BATCH_BYTES:
                raise ValueError(f"the record has {len(packed):,} bytes; the limit is 1 MiB")
            entry = (time, _rank(record, packed), stamp if stamp > time else time, packed)
        except (ValueError, TypeError) as error:
            row = rejection(_with_feature_name(error, record), element)
            key, entry = UNREADABLE, (stamp, "", stamp, self._pack(row))
        self._entries[key or NO_KEY].append(entry)
        self._bytes += len(entry[3])
        return self._flush() if self._bytes > BUFFER_BYTES else None

    def _flush(self) -> Iterator[WindowedValue]:
        by_key, self._entries, self._bytes = self._entries, defaultdict(list), 0
        for key, entries in by_key.items():
            entries.sort(key=ORDER)
            for first, batch in self._packed(entries):
                yield at(first[0], (key, batch))

    def _packed(self, entries: list[Entry]) -> Iterator[tuple[Entry, bytes]]:
        """Yield batches of at most BATCH_BYTES or one entry, each with its first entry."""
        batch = self._pack(entries)
        if len(batch) <= BATCH_BYTES or len(entries) == 1:
            yield entries[0], batch
            return
        step = max(1, len(entries) // (len(batch) // BATCH_BYTES + 1))
        for start in range(0, len(entries), step):
            yield from self._packed(entries[start : start + step])


class BatchStamped(BatchByKey):
    def process(
        self, element: Any, windowed: Any = beam.DoFn.WindowedValueParam
    ) -> Iterator[WindowedValue] | None:
        return self._add(element, stamp_seconds(windowed))


def rejections(batch: bytes) -> list[TaggedOutput]:
    """Return the rows of a batch that came under the key UNREADABLE."""
    entries = unpack(batch)
    report({"rejected": len(entries)})
    return [tagged("rejected", entry[0], Rejected(*unpack(entry[3]))) for entry in entries]


def _rank(record: Record, packed: bytes) -> str:
    """Order equal times by id, an event before its label, and then by a digest.

    Shorter ids come first, which puts numbers in order. Sorting by the content itself would line
    up equal labels, and so flatter the model. With no time, arrival is the only order there is.
    """
    time, id, _, x, _ = record
    if time == UNTIMED:
        return ""
    id = id or ""
    return f"{chr(min(len(id), 127))}{id}{'L' if x is None else 'E'}{zlib.crc32(packed)}"


def _with_feature_name(error: Exception, record: Record | None) -> Exception:
    """The packer refuses a value without saying whose it is."""
    try:
        if record is not None:
            read_event(record[3] or {}, frozenset())
    except TypeError as named:
        return named
    return error
