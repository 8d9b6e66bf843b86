"""The Beam transforms on the embedded runner, beside the plain loop and hand-made peers.

    python -m benchmarks.beam_speed
    python -m benchmarks.beam_speed --keys 10000    (several minutes)

Events have ten numeric features, a key, an id, a time and a label. A pipeline's time is from
building it to its end. The runner's state cache is off, for us and for the peers: it spends
milliseconds weighing each value, which hides all else with many keys.
"""

import argparse
import functools
import logging
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.metrics import MetricsFilter
from apache_beam.ml.inference.base import ModelHandler, PredictionResult, RunInference
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.transforms.userstate import ReadModifyWriteStateSpec
from river import ensemble, tree

from benchmarks.common import print_table, seconds
from stream_boost import StreamBoostClassifier
from stream_boost.beam import Score, ScoreAndLearn, TrainOnWindows

FEATURES = [f"x{n}" for n in range(10)]
FIELDS = {"key": "key", "id": "id", "time": "time"}
BUNDLE = 5000  # events, on the unbounded source

Record = dict[str, Any]
RECORDS: list[Record] = []  # sources read this: `beam.Create` is slower than all that is measured


def generate(count: int, keys: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, len(FEATURES)))
    labels = x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(0, 0.3, count) > 0
    RECORDS[:] = [
        {"key": f"k{n % keys}", "id": n, "time": n / 1000, "label": label}
        | dict(zip(FEATURES, values, strict=True))
        for n, (values, label) in enumerate(zip(x.tolist(), labels.tolist(), strict=True))
    ]


def features(record: Record) -> Record:
    return {name: record[name] for name in FEATURES}


class Bundles(beam.DoFn, beam.RestrictionProvider):
    """RECORDS as an unbounded source."""

    def __init__(self, size: int) -> None:
        self.size = size

    def initial_restriction(self, _: Any) -> OffsetRange:
        return OffsetRange(0, -(-len(RECORDS) // self.size))

    def create_tracker(self, bundles: OffsetRange) -> OffsetRestrictionTracker:
        return OffsetRestrictionTracker(bundles)

    def restriction_size(self, _: Any, bundles: OffsetRange) -> int:
        return bundles.size()

    @beam.DoFn.unbounded_per_element()
    def process(self, _: Any, tracker: Any = beam.DoFn.RestrictionParam()) -> Iterator[Record]:  # noqa: B008
        bundle = tracker.current_restriction().start
        if tracker.try_claim(bundle):
            yield from read_records(bundle * self.size, self.size)
            tracker.defer_remainder()


def read_records(start: int, count: int) -> list[Record]:
    return RECORDS[start : start + count]


MODEL = beam.DoFn.StateParam(ReadModifyWriteStateSpec("model", beam.coders.PickleCoder()))


class HandMade(beam.DoFn):
    """river's AdaBoost in Beam state. It takes events as they come, in or out of order."""

    def process(self, element: tuple[str, Record], state: Any = MODEL) -> Iterator[Any]:
        key, record = element
        model = state.read() or ensemble.AdaBoostClassifier(tree.HoeffdingTreeClassifier(), seed=0)
        x = features(record)
        yield key, record["id"], model.predict_proba_one(x)
        model.learn_one(x, record["label"])
        state.write(model)


class DoNothing(ModelHandler):
    def load_model(self) -> object:
        return np.zeros(1)

    def run_inference(self, batch: Any, model: Any, inference_args: Any = None) -> list[Any]:
        return [PredictionResult(example, 0) for example in batch]


def pipeline_rate(transform: beam.PTransform, bundle: int | None = None) -> tuple[float, int]:
    """Return events a second, and the most bytes of state that a key had."""
    pipeline = beam.Pipeline("FnApiRunner", argv=[])
    if bundle is None:
        source = beam.Create([0]) | beam.FlatMap(read_records, len(RECORDS))
    else:
        source = beam.Impulse() | beam.ParDo(Bundles(bundle))

    def build_and_run() -> None:
        with pipeline:
            pipeline | "Source" >> source | "Measured" >> transform

    rate = len(RECORDS) / seconds(build_and_run)
    result = pipeline.result
    sizes = result.metrics().query(MetricsFilter().with_name("state_bytes"))["distributions"]
    return rate, max((each.result.max for each in sizes), default=0)


def loop_rate() -> float:
    """One key after another, so that only one model is in memory."""
    by_key = defaultdict(list)
    for record in RECORDS:
        by_key[record["key"]].append((features(record), record["label"]))

    def loop() -> None:
        for events in by_key.values():
            model = StreamBoostClassifier()
            for x, y in events:
                model.predict_proba_one(x)
                model.learn_one(x, y)

    return len(RECORDS) / seconds(loop)


def learning(model: str, peer: str, peer_rate: Callable[[], float], args: Any) -> None:
    learn = functools.partial(ScoreAndLearn, model, publish_every=args.publish_every or None)

    def row(keys: int) -> list[str]:
        generate(args.events, keys)
        baseline = peer_rate()
        bounded, _ = pipeline_rate(learn(**FIELDS))
        live, size = pipeline_rate(learn(**FIELDS), BUNDLE)
        cells = [f"{keys:,}", f"{baseline:,.0f}"]
        for rate in (bounded, live):
            cells += [f"{rate:,.0f}", f"{rate / baseline:.2f}"]
        return [*cells, f"{size / 1000:,.1f} kB"]

    header = ["Keys", peer, "Bounded", "Ratio", "Unbounded", "Ratio", "State a key, at most"]
    print_table(f"ScoreAndLearn({model!r}), in events a second", header, map(row, args.keys))


def hand_made_rate() -> float:
    keyed = beam.WithKeys(lambda record: record["key"]).with_output_types(tuple[str, Any])
    return pipeline_rate(keyed | beam.ParDo(HandMade()))[0]


def scoring(count: int) -> None:
    generate(count, keys=1)
    model = StreamBoostClassifier()
    model.learn_many(
        [features(r) for r in RECORDS[:20_000]], [r["label"] for r in RECORDS[:20_000]]
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        nothing, _ = pipeline_rate(RunInference(DoNothing()))
        score, _ = pipeline_rate(Score(Path(folder, "model"), **FIELDS))
    row = [f"{nothing:,.0f}", f"{score:,.0f}", f"{score / nothing:.2f}"]
    header = ["Do-nothing RunInference", "Score", "Ratio"]
    print_table("Scoring with the default model", header, [row])


def others(count: int) -> Iterator[list[str]]:
    span = count / 1000
    for name, events, transform, bundle in (
        ("ScoreAndLearn with a monitor", count, ScoreAndLearn(**FIELDS, monitor=True), None),
        ("ScoreAndLearn, one event a bundle", 500, ScoreAndLearn(**FIELDS), 1),
        ("TrainOnWindows, four deep", count, TrainOnWindows(span / 5, span / 20, **FIELDS), None),
    ):
        generate(events, keys=1)
        yield [name, f"{pipeline_rate(transform, bundle)[0]:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--keys", type=int, nargs="+", default=[1, 100])
    parser.add_argument("--publish-every", type=int, default=10_000, help="0 for no models")
    args = parser.parse_args()
    StreamBoostClassifier()  # loads the kernels
    worker_handlers.STATE_CACHE_SIZE_MB = 0
    logging.disable(logging.WARNING)  # Beam warns about the peers' coders
    generate(100, keys=1)
    pipeline_rate(ScoreAndLearn(**FIELDS, monitor=True))  # much is imported on first use

    learning("blended", "Plain loop", loop_rate, args)
    learning("online", "Hand-made DoFn", hand_made_rate, args)
    scoring(args.events)
    print_table("Other uses, with one key", ["Use", "Events a second"], others(args.events))


if __name__ == "__main__":
    # Beam pickles what `__main__` defines by value, which would copy RECORDS into each pipeline.
    from benchmarks import beam_speed

    beam_speed.main()
