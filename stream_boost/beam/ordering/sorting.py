"""Sorting a key's bounded input in bounded memory."""

import contextlib
import heapq
import itertools
import tempfile
from collections.abc import Iterable, Iterator

from stream_boost.beam.ordering.batching import ORDER, Entry
from stream_boost.beam.packing import Packer, Unpacker, unpack

SORT_BYTES = 64 << 20  # more than this goes to temporary files, in sorted runs


def in_order(batches: Iterable[bytes], chunk: int) -> Iterator[list[Entry]]:
    """Yield the entries of `batches` in order, `chunk` at a time."""
    with contextlib.ExitStack() as files:
        runs: list[Iterable[Entry]] = []
        entries: list[Entry] = []
        size = 0
        for batch in batches:
            entries += unpack(batch)
            size += len(batch)
            if size > SORT_BYTES:
                file = files.enter_context(tempfile.TemporaryFile())
                file.writelines(map(Packer().pack, sorted(entries, key=ORDER)))
                file.seek(0)
                runs.append(Unpacker(file))
                entries, size = [], 0
        entries.sort(key=ORDER)
        merged = heapq.merge(*runs, entries, key=ORDER) if runs else iter(entries)
        while entries := list(itertools.islice(merged, chunk)):
            yield entries
