"""Score JSON Lines files with a saved model.

    python pipelines/score_files.py --model model.sb --input 'events/*.jsonl' --id id

With no arguments it trains a model on half of river's phishing data, and scores the other half.
Other options are Beam's.
"""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from river import datasets

from stream_boost import StreamBoostClassifier
from stream_boost.beam import Score, to_json


def make_example(model_path: str) -> list[dict]:
    events, model = list(datasets.Phishing()), StreamBoostClassifier()
    for x, y in events[:625]:
        model.learn_one(x, y)
    model.save(model_path)
    return [x for x, _ in events[625:]]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", help="a saved model")
    parser.add_argument("--input", help="a file pattern")
    parser.add_argument("--id", help="the field that names an event")
    parser.add_argument("--output", default="scored", help="how the output files' names start")
    args, beam_args = parser.parse_known_args(argv)
    if (args.model is None) != (args.input is None):
        parser.error("give both --model and --input, or neither")

    model = args.model or f"{args.output}-example.sb"
    source = beam.io.ReadFromText(args.input) if args.input else beam.Create(make_example(model))
    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *beam_args])) as pipeline:
        result = pipeline | "Read" >> source | Score(model, id=args.id)
        for name, rows in result.items():
            write = beam.io.WriteToText(f"{args.output}-{name}", ".jsonl")
            rows | f"Format {name}" >> beam.Map(to_json) | f"Write {name}" >> write
    print(f"Wrote {args.output}-predictions-*.jsonl and {args.output}-rejected-*.jsonl")


if __name__ == "__main__":
    main()
