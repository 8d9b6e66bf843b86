"""Learn a model for each key, and write the drift monitor's snapshots for the dashboard.

    python pipelines/monitor_drift.py --input 'events/*.jsonl' --key shop
    stream-boost dashboard snapshots.jsonl

Records have the fields id, time and label. With no arguments it generates two shops, in one of
which the prices jump. Other options are Beam's.
"""

import argparse
import random

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from stream_boost.beam import ScoreAndLearn, to_json


def make_example() -> list[dict]:
    rng, records = random.Random(0), []
    for n in range(12_000):
        shop = ("north", "south")[n % 2]
        price, rating = rng.gauss(30 if shop == "south" and n > 8000 else 20, 5), rng.random()
        label = "sold" if price + rng.gauss(0, 2) < 15 + 15 * rating else "unsold"
        event = {"shop": shop, "price": price, "rating": rating}
        records.append({"id": n, "time": 1_700_000_000 + 60 * n, "label": label, **event})
    return records


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--input", help="a pattern of JSON Lines files")
    parser.add_argument("--key", help="the field that says which model a record is for")
    parser.add_argument("--output", default="snapshots.jsonl")
    args, beam_args = parser.parse_known_args(argv)

    source = beam.io.ReadFromText(args.input) if args.input else beam.Create(make_example())
    key = args.key if args.input else "shop"
    files = {"snapshots": args.output, "rejected": f"{args.output}.rejected"}
    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *beam_args])) as pipeline:
        learn = ScoreAndLearn(key=key, id="id", time="time", monitor=True, publish_every=None)
        result = pipeline | "Read" >> source | learn
        for name, path in files.items():
            write = beam.io.WriteToText(path, shard_name_template="")
            result[name] | f"Format {name}" >> beam.Map(to_json) | f"Write {name}" >> write
    print(f"Wrote {args.output}")


if __name__ == "__main__":
    main()
