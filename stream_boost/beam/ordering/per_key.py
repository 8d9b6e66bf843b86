"""Running a worker for each key, over that key's records in event-time order."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms import window

from stream_boost.beam.ordering.batching import UNREADABLE, BatchByKey, BatchStamped, rejections
from stream_boost.beam.ordering.lane import CHUNK, Lane, Worker
from stream_boost.beam.ordering.sorting import in_order
from stream_boost.beam.ordering.unbounded import RunLive
from stream_boost.beam.outputs import Outputs, Rejected
from stream_boost.beam.records import Fields, needs_stamps
from stream_boost.beam.runners import is_embedded, loses_last_batch


def run_in_order(
    records: beam.PCollection,
    fields: Fields,
    new_worker: Callable[[str | None], Worker],
    output_types: dict[str, Any],
    max_disorder: float | None = None,
    expire_after: float | None = None,
) -> Outputs:
    """Return the workers' outputs, the first of which is untagged, and `rejected`."""
    if loses_last_batch(records):
        raise ValueError("the Dask runner would lose records here; it can run only Score(path)")
    batcher = (BatchStamped if needs_stamps(records, fields) else BatchByKey)(fields)
    batch = beam.ParDo(batcher).with_output_types(tuple[str, bytes])
    batches = _in_global_window(records) | "Batch" >> batch

    new_lane = functools.partial(_new_lane, new_worker, expire_after)
    embedded = is_embedded(records)
    if records.is_bounded:
        if not embedded:  # hold the watermark, so that outputs are on time downstream
            earliest = window.TimestampCombiner.OUTPUT_AT_EARLIEST
            hold = beam.WindowInto(window.GlobalWindows(), timestamp_combiner=earliest)
            batches |= "Hold" >> hold
        batches |= "Gather" >> beam.GroupByKey()
        run: beam.DoFn = _RunSorted(new_lane)
    else:
        run = RunLive(new_lane, max_disorder, expire_after, embedded)

    types = output_types | {"rejected": Rejected}
    main, *tags = types
    results = batches | "Run" >> beam.ParDo(run).with_outputs(*tags, main=main)
    for name, row_type in types.items():
        results[name].element_type = row_type
    return Outputs({name: results[name] for name in types})


class _RunSorted(beam.DoFn):
    def __init__(self, new_lane: Callable[[str], Lane]) -> None:
        self._new_lane = new_lane

    def process(self, element: tuple[str, Iterable[bytes]]) -> Iterator[Any]:
        key, batches = element
        if key == UNREADABLE:
            for batch in batches:
                yield from rejections(batch)
            return
        lane = self._new_lane(key)
        for entries in in_order(batches, CHUNK):
            yield from lane.run(entries)
        yield from lane.finish()


def _new_lane(
    new_worker: Callable[[str | None], Worker], expire_after: float | None, key: str
) -> Lane:
    return Lane(functools.partial(new_worker, key or None), expire_after)


def _in_global_window(records: beam.PCollection) -> beam.PCollection:
    """State is per window, so any other windows would reset the model at each one's end."""
    windows = records.windowing.windowfn
    if isinstance(windows, window.SlidingWindows) and windows.size > windows.period:
        raise ValueError(
            "the input is in overlapping windows, so each record would be learned several times; "
            "apply this transform before WindowInto"
        )
    if isinstance(windows, window.GlobalWindows):
        return records
    return records | "Unwindow" >> beam.WindowInto(window.GlobalWindows())
