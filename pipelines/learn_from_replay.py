"""Learn from a live stream whose labels come late, and print each prediction as it is made.

    python pipelines/learn_from_replay.py --delay 50

The stream replays river's phishing data, a little out of order. Other options are Beam's.
"""

import argparse
import random
import sys

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.periodicsequence import PeriodicImpulse
from river import datasets

from stream_boost.beam import ScoreAndLearn, to_json

DISORDER = 10  # seconds
BURST = 100  # records


def bursts(delay: float) -> list[list[dict]]:
    """One event a second, and its label `delay` seconds later, each held up by up to DISORDER."""
    records: list[dict] = []
    for n, (x, y) in enumerate(datasets.Phishing()):
        records += [{"id": n, "time": n, **x}, {"id": n, "time": n + delay, "label": y}]
    rng = random.Random(0)
    records.sort(key=lambda record: record["time"] + rng.uniform(0, DISORDER))
    return [records[start : start + BURST] for start in range(0, len(records), BURST)]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--delay", type=float, default=50, help="seconds until a label comes")
    args, beam_args = parser.parse_known_args(argv)

    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *beam_args])) as pipeline:
        result = (
            pipeline
            | "Replay" >> PeriodicImpulse(data=bursts(args.delay), fire_interval=0.05)
            | "Records" >> beam.FlatMap()
            | ScoreAndLearn(id="id", time="time", label="label", max_disorder=DISORDER)
        )
        result.predictions | "Print" >> beam.Map(lambda row: print(to_json(row)))
        result.rejected | "Warn" >> beam.Map(lambda row: print(to_json(row), file=sys.stderr))


if __name__ == "__main__":
    main()
