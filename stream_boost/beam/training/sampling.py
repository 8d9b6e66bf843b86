"""An even sample of each window's examples, in bounded memory."""

import math
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

import apache_beam as beam
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)

from stream_boost.beam.journal import StateCoder
from stream_boost.beam.outputs import METRICS_NAMESPACE
from stream_boost.beam.training.worker import Example

Sample = tuple[list[Example], int, float]  # examples kept, examples seen, the latest one's time

KEPT = beam.DoFn.StateParam(BagStateSpec("kept", StateCoder()))
TALLY = beam.DoFn.StateParam(ReadModifyWriteStateSpec("tally", StateCoder()))
CLOSE = beam.DoFn.TimerParam(TimerSpec("close", beam.TimeDomain.WATERMARK))

_WINDOW_ROWS = beam.metrics.Metrics.distribution(METRICS_NAMESPACE, "window_rows")


class EvenSample(beam.CombineFn):
    """Keeps the examples of lowest priority, so the sample is the same in any order of merging."""

    def __init__(self, max_rows: int) -> None:
        self.max_rows = max_rows

    def create_accumulator(self) -> Sample:
        return [], 0, -math.inf

    def add_input(self, sample: Sample, examples: list[Example]) -> Sample:
        kept, seen, latest = sample
        kept += examples
        sample = kept, seen + len(examples), max(latest, *map(itemgetter(1), examples))
        return self.compact(sample) if len(kept) > 2 * self.max_rows else sample

    def merge_accumulators(self, samples: Iterable[Sample]) -> Sample:
        merged = self.create_accumulator()
        for kept, seen, latest in samples:
            merged = self.compact((merged[0] + kept, merged[1] + seen, max(merged[2], latest)))
        return merged

    def compact(self, sample: Sample) -> Sample:
        kept, seen, latest = sample
        return self.lowest(kept) if len(kept) > self.max_rows else kept, seen, latest

    def extract_output(self, sample: Sample) -> Sample:
        return self.compact(sample)

    def lowest(self, examples: Iterable[Example]) -> list[Example]:
        return sorted(examples)[: self.max_rows]


class SampleInState(beam.DoFn):
    """Gives what `EvenSample` would, and holds at most twice its rows for a key and a window."""

    def __init__(self, sampler: EvenSample) -> None:
        self._sampler = sampler

    def process(
        self,
        element: tuple[str, list[Example]],
        window: Any = beam.DoFn.WindowParam,
        kept: Any = KEPT,
        tally: Any = TALLY,
        close: Any = CLOSE,
    ) -> None:
        _, examples = element
        # No example whose priority is above `bar` can be in the sample any more.
        n_kept, bar, seen, latest = tally.read() or (0, math.inf, 0, -math.inf)
        new = [example for example in examples if example[0] <= bar]
        if n_kept + len(new) > 2 * self._sampler.max_rows:
            new = self._sampler.lowest([*kept.read(), *new])
            kept.clear()
            n_kept, bar = 0, new[-1][0]
        for example in new:
            kept.add(example)
        n_kept += len(new)
        _WINDOW_ROWS.update(n_kept)
        tally.write((n_kept, bar, seen + len(examples), max(latest, *map(itemgetter(1), examples))))
        close.set(window.max_timestamp())  # after a late label, it fires again at once

    @on_timer(CLOSE.timer_spec)
    def give_sample(
        self, key: Any = beam.DoFn.KeyParam, kept: Any = KEPT, tally: Any = TALLY
    ) -> Iterator[tuple[str, Sample]]:
        _, _, seen, latest = tally.read()
        yield key, (self._sampler.lowest(kept.read()), seen, latest)
