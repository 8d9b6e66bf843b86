"""Put a file's rows in the order of their times."""

import dataclasses
import logging
import math
from collections.abc import Iterable, Iterator

import numpy as np

from stream_boost.cli.files.request import Batch, LineError, Rows
from stream_boost.cli.reordering import Held, too_large

log = logging.getLogger("stream_boost")


def in_time_order(rows: Rows) -> Rows:
    """Return the rows by time, with equal times in the file's order. Untimed rows stay as they are.

    The last line may be the earliest, so none is handed on until the file ends or memory is full.
    """
    read = given = 0

    def counted() -> Iterator[Batch]:
        nonlocal read
        for batch in rows.batches:
            read += len(batch)
            yield batch

    def batches() -> Iterator[Batch]:
        nonlocal given
        for batch in _sorted(counted()):
            given += len(batch)
            yield batch

    def fraction_given() -> float | None:
        fraction = rows.fraction_read()
        return fraction and fraction * given / max(read, 1)

    return dataclasses.replace(rows, batches=batches(), fraction_read=fraction_given)


def _sorted(batches: Iterable[Batch]) -> Iterator[Batch]:
    held, latest = Held(), -math.inf
    early_line = None  # the first whose time is before that of the row above
    for batch in batches:
        if batch.times is None:
            yield batch
            continue
        steps_back = batch.times < np.append(latest, batch.times[:-1])
        if early_line is None and steps_back.any():
            early_line = batch.lines[int(steps_back.argmax())]
        latest = batch.times[-1]
        held.add(batch)
        if held.is_full and early_line is not None:
            problem = f"the time is before that of the row above, and the file is {too_large()}"
            raise LineError(early_line, f"{problem}; sort its rows by time")
        if held.is_full:
            yield from held.release()
    if early_line is None:
        yield from held.release()
        return
    log.warning("line %d is out of time order, so the rows are taken sorted by time", early_line)
    times = np.concatenate([batch.measures["times"] for batch in held.batches])
    yield from held.in_order(times.argsort(kind="stable"))
