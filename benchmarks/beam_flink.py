"""The Beam transforms streaming on Flink, beside the plain loop and peers that do nothing.

    .venv-flink/bin/python -m benchmarks.beam_flink [learning scoring keys bundles latency]

`make test-flink` makes that environment. Events are those of `beam_speed`. Flink, Kafka and one
Python worker share the machine. A rate is from the first record in to the last row out.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.ml.inference.base import RunInference

from benchmarks import beam_speed
from benchmarks.beam_speed import FIELDS, MODEL, RECORDS, DoNothing, generate, loop_rate
from benchmarks.common import print_table
from stream_boost import LiveModel, StreamBoostClassifier
from stream_boost.beam import Score, ScoreAndLearn
from stream_boost.beam.records import as_dict
from tests.beam.engines import Engine, Topics, engine, kafka, wait_until


class Clock(beam.DoFn):
    """Passes elements on, and notes when each bundle began and ended, and how many it had."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def setup(self) -> None:
        LiveModel()  # loads the kernels

    def start_bundle(self) -> None:
        self.count = 0

    def process(self, element: Any) -> tuple[Any]:
        if not self.count:
            self.began = time.time()
        self.count += 1
        return (element,)

    def finish_bundle(self) -> None:
        if self.count:
            with self.path.open("a") as file:
                print(self.began, time.time(), self.count, file=file)


def bundles(path: Path) -> np.ndarray:
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return np.array([line.split() for line in lines], float).reshape(-1, 3)


def generated(_: bytes, count: int, keys: int) -> list[dict]:
    generate(count, keys)
    return beam_speed.RECORDS


class KeepsState(beam.DoFn):
    def process(self, element: tuple[str, Any], state: Any = MODEL) -> Iterator[Any]:
        state.write((state.read() or 0) + 1)
        yield element[1]["id"]


@contextlib.contextmanager
def flink() -> Iterator[tuple[Engine, Path]]:
    with tempfile.TemporaryDirectory() as folder, engine("flink", Path(folder)) as cluster:
        yield cluster, Path(folder)


def rate(transform: beam.PTransform, broker: dict | None, *options: str) -> float:
    """Of RECORDS: as JSON from Kafka, or with no broker as dicts that the worker makes."""
    with flink() as (cluster, folder):
        pipeline = cluster.pipeline(*options)
        if broker:
            topics = Topics(broker)
            topics.send(RECORDS)
            records = pipeline | cluster.read(topics)
        else:
            keys = len({record["key"] for record in RECORDS})
            records = pipeline | beam.Impulse() | beam.FlatMap(generated, len(RECORDS), keys)
            records.is_bounded = False
        rows = records | "In" >> beam.ParDo(Clock(folder / "in")) | "Measured" >> transform
        rows = rows["predictions"] if isinstance(rows, dict) else rows
        rows | "Out" >> beam.ParDo(Clock(folder / "out"))
        pipeline.run()
        wait_until(
            lambda: time.sleep(0.5) or bundles(folder / "out")[:, 2].sum() >= len(RECORDS), 900
        )
        seconds = bundles(folder / "out")[:, 1].max() - bundles(folder / "in")[:, 0].min()
    return len(RECORDS) / seconds


def learn(max_disorder: float | None = 0) -> ScoreAndLearn:
    """It publishes no models, since the plain loop freezes none."""
    return ScoreAndLearn(**FIELDS, max_disorder=max_disorder, publish_every=None)


def compared(name: str, peer: float, ours: float) -> list[str]:
    return [name, f"{peer:,.0f}", f"{ours:,.0f}", f"{ours / peer:.2f}"]


def learning(broker: dict, count: int) -> None:
    generate(count, keys=1)
    sources = {"Dicts": None, "JSON from Kafka": broker}
    rows = (compared(name, loop_rate(), rate(learn(), each)) for name, each in sources.items())
    print_table("One key", ["Source", "Plain loop", "ScoreAndLearn", "Ratio"], rows)


def keys(broker: dict, count: int) -> None:
    def row(n_keys: int) -> list[str]:
        generate(count // 3, n_keys)
        return compared(f"{n_keys:,}", loop_rate(), rate(learn(), broker))

    header = ["Keys", "Plain loop", "ScoreAndLearn", "Ratio"]
    print_table("Many keys, from Kafka", header, map(row, [100, 10_000]))


def scoring(broker: dict, count: int) -> None:
    generate(count, keys=1)
    model, first = StreamBoostClassifier(), RECORDS[:20_000]
    model.learn_many(list(map(beam_speed.features, first)), [record["label"] for record in first])
    with tempfile.TemporaryDirectory() as folder:
        model.freeze().save(path := Path(folder, "model.sb"))

        def row(name: str, source: dict | None) -> list[str]:
            nothing: Any = RunInference(DoNothing())
            nothing = beam.Map(as_dict) | nothing if source else nothing
            return compared(name, rate(nothing, source), rate(Score(path, **FIELDS), source))

        header = ["Source", "Do-nothing RunInference", "Score", "Ratio"]
        print_table("Scoring", header, map(row, ["Dicts", "JSON from Kafka"], [None, broker]))


def one_event_bundles(broker: dict, _: int) -> None:
    generate(5000, keys=1)
    keyed = beam.WithKeys(lambda record: record["key"]).with_output_types(tuple[str, Any])
    nothing = rate(beam.Map(as_dict) | keyed | beam.ParDo(KeepsState()), broker, ONE_A_BUNDLE)
    rows = (
        compared(str(disorder), nothing, rate(learn(disorder), broker, ONE_A_BUNDLE))
        for disorder in (0, None)
    )
    header = ["max_disorder", "Do-nothing stateful DoFn", "ScoreAndLearn", "Ratio"]
    print_table("One event a bundle, from Kafka", header, rows)


def latency(broker: dict, _: int) -> None:
    """At 1,000 events a second for half a minute, of which the first third is left out."""
    generate(30_001, keys=1)

    def row(max_disorder: float | None, bundle_millis: int) -> list[str]:
        with flink() as (cluster, _):
            topics = Topics(broker)
            cluster.start(topics, learn(max_disorder), f"--max_bundle_time_millis={bundle_millis}")
            topics.send([RECORDS[0] | {"time": time.time()}])
            topics.receive(1)
            start = time.time()
            for n in range(1, len(RECORDS), 10):
                time.sleep(max(0, start + n / 1000 - time.time()))
                now = round(time.time(), 3)
                topics.send([record | {"time": now} for record in RECORDS[n : n + 10]], True)
            lags = [row["written"] - row["time"] for row in topics.receive(len(RECORDS))[10_000:]]
        cells = [f"{lag:.2f} s" for lag in np.percentile(lags, [50, 99])]
        return [str(max_disorder), str(bundle_millis), *cells]

    header = ["max_disorder", "--max_bundle_time_millis", "Median", "99th percentile"]
    rows = map(row, [None, 0, 0], [1000, 1000, 50])
    print_table("From Kafka to Kafka, at 1,000 events a second", header, rows)


ONE_A_BUNDLE = "--max_bundle_size=1"
PARTS = {
    "learning": learning,
    "scoring": scoring,
    "keys": keys,
    "bundles": one_event_bundles,
    "latency": latency,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--events", type=int, default=300_000)
    args = parser.parse_args()
    # Beam starts its workers as `python`.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    StreamBoostClassifier()  # loads the kernels
    with tempfile.TemporaryDirectory() as folder, kafka(Path(folder)) as broker:
        for part in args.parts:
            PARTS[part](broker, args.events)


if __name__ == "__main__":
    # Workers import what is defined here, where Beam would copy what `__main__` defines.
    from benchmarks import beam_flink

    beam_flink.main()
