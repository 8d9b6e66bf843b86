"""Read events and late labels from Kafka as JSON, and write predictions back as they are made.

    python pipelines/kafka_to_kafka.py --brokers 127.0.0.1:9092 --key shop --max-disorder 5

It reads the topic `events` and writes `predictions`, `rejected` and, with --monitor, `snapshots`.
Records have the fields id and label. With no arguments it runs river's phishing data through a
mock broker inside this process. Other options are Beam's.
"""

import argparse
import functools
import json
from typing import Any

import apache_beam as beam
from apache_beam.io.kafka import ReadFromKafka, WriteToKafka
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from confluent_kafka import Producer
from river import datasets

from stream_boost.beam import ScoreAndLearn, to_json
from stream_boost.beam.kafka import ReadKafka, WriteKafka


def start_example(topic: str) -> tuple[Producer, str]:
    """Return a producer that holds a mock broker with events in it, and the broker's address."""
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    for n, (x, y) in enumerate(datasets.Phishing()):
        producer.produce(topic, json.dumps({"id": n, "label": y, **x}), timestamp=1000 * (n + 1))
    producer.flush()
    (broker,) = producer.list_topics().brokers.values()
    return producer, f"{broker.host}:{broker.port}"


def message(row: Any) -> tuple[bytes, bytes]:
    return (getattr(row, "key", None) or "").encode(), to_json(row).encode()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--brokers", help="host:port, separated by commas")
    parser.add_argument("--topic", default="events")
    parser.add_argument("--prefix", default="", help="for the names of the output topics")
    parser.add_argument("--key", help="the field that says which model a record is for")
    parser.add_argument("--time", help="the field with the event time; by default, the message's")
    parser.add_argument("--max-disorder", type=float, default=5, help="in seconds")
    parser.add_argument("--monitor", action="store_true")
    parser.add_argument("--to-end", action="store_true", help="stop at the topic's present end")
    parser.add_argument(
        "--java", action="store_true", help="use Beam's own connector, as on Flink or Dataflow"
    )
    parser.add_argument("--expansion_service", help="host:port of a running one, for --java")
    args, beam_args = parser.parse_known_args(argv)
    if args.java and (args.to_end or not args.brokers):
        parser.error("--java needs --brokers, and cannot stop at the end")
    example = None
    if not args.brokers:
        example, args.brokers = start_example(args.topic)

    config = {"bootstrap.servers": args.brokers}
    sink: Any
    if args.java:
        from_start = config | {"auto.offset.reset": "earliest"}
        service = {"expansion_service": args.expansion_service}
        read = ReadFromKafka(from_start, [args.topic], timestamp_policy="CreateTime", **service)
        source, sink = read | beam.Values(), functools.partial(WriteToKafka, **service)
    else:
        follow = example is None and not args.to_end
        source, sink = ReadKafka(config, args.topic, follow=follow), WriteKafka

    # The embedded runner's state cache takes milliseconds to weigh each key's state, each bundle.
    worker_handlers.STATE_CACHE_SIZE_MB = 0

    learn = ScoreAndLearn(
        key=args.key,
        id="id",
        time=args.time,
        max_disorder=args.max_disorder,
        monitor=args.monitor,
        publish_every=None,
    )
    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *beam_args])) as pipeline:
        result = pipeline | "Read" >> source | learn
        for name in sorted(result.keys() - {"models"}):
            encode = beam.Map(message).with_output_types(tuple[bytes, bytes])
            write = sink(config, args.prefix + name)
            result[name] | f"Encode {name}" >> encode | f"Write {name}" >> write
    counters = pipeline.result.metrics().query(beam.metrics.MetricsFilter().with_name("scored"))
    print(f"Wrote {sum(each.result for each in counters['counters'])} predictions")


if __name__ == "__main__":
    main()
