"""Retrain on sliding windows, and score each event with the newest model that came before it.

    python pipelines/retrain_on_windows.py --input 'events/*.jsonl' --size 86400 --period 3600

Records have the fields id, time and label. With no arguments it generates a stream whose rule
changes halfway. Other options are Beam's.
"""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from river.datasets import synth

from stream_boost.beam import Score, TrainOnWindows, to_json


def make_example() -> list[dict]:
    events = [*synth.SEA(variant=2, seed=0).take(2000), *synth.SEA(variant=3, seed=1).take(2000)]
    return [{"id": n, "time": n, "label": y, **x} for n, (x, y) in enumerate(events)]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--input", help="a pattern of JSON Lines files")
    parser.add_argument("--size", type=float, default=1000, help="of a window, in seconds")
    parser.add_argument("--period", type=float, default=250, help="seconds between windows")
    parser.add_argument("--output", default="retrained", help="how the output files' names start")
    args, beam_args = parser.parse_known_args(argv)

    source = beam.io.ReadFromText(args.input) if args.input else beam.Create(make_example())
    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *beam_args])) as pipeline:
        records = pipeline | "Read" >> source
        trained = records | TrainOnWindows(args.size, args.period, id="id", time="time")
        scored = records | Score(models=trained.models, id="id", time="time")
        for name, rows in {**scored, "unlearned": trained.rejected}.items():
            write = beam.io.WriteToText(f"{args.output}-{name}", ".jsonl")
            rows | f"Format {name}" >> beam.Map(to_json) | f"Write {name}" >> write
    print(f"Wrote {args.output}-predictions-*.jsonl")


if __name__ == "__main__":
    main()
