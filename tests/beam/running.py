"""Sources, and running a transform to get everything that it gave."""

import uuid
from collections import Counter, defaultdict
from types import SimpleNamespace

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing import test_stream
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

COLLECTED = defaultdict(list)
STREAMING = ["--runner=BundleBasedDirectRunner", "--streaming"]


def _collect(row, token, timestamp=beam.DoFn.TimestampParam):
    COLLECTED[token].append((row, float(timestamp)))


def run(transform, source, options=()):
    """Return each output's rows, their Beam timestamps in `stamps`, and the metrics in `counts`.

    `transform` may also be a function from the records to a dict of outputs.
    """
    source = beam.Create(source) if isinstance(source, list) else source
    pipeline = beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *options]))
    records = pipeline | "Source" >> source
    outputs = records | transform if isinstance(transform, beam.PTransform) else transform(records)
    tokens = {name: uuid.uuid4().hex for name in outputs}
    for name, rows in outputs.items():
        rows | f"Collect {name}" >> beam.Map(_collect, tokens[name])
    result = pipeline.run()
    result.wait_until_finish()

    counts = Counter()
    for counter in result.metrics().query(MetricsFilter().with_namespace("stream_boost"))[
        "counters"
    ]:
        counts[counter.key.metric.name] += counter.committed
    named = MetricsFilter().with_namespace("stream_boost")
    distributions = result.metrics().query(named)["distributions"]
    largest = {each.key.metric.name: each.committed.max for each in distributions}
    pairs = {name: COLLECTED.pop(token, []) for name, token in tokens.items()}
    return SimpleNamespace(
        **{name: [row for row, _ in each] for name, each in pairs.items()},
        stamps={name: [stamp for _, stamp in each] for name, each in pairs.items()},
        counts=counts,
        largest=largest,
    )


def stamped(record):
    return TimestampedValue(record, Timestamp(micros=int(record["time"] * 1000) * 1000))


def watermarked(bundles, lag):
    """A TestStream whose watermark follows the newest record by `lag` seconds."""
    stream, newest = test_stream.TestStream(), -1
    for bundle in bundles:
        stream.add_elements(list(map(stamped, bundle)))
        if (latest := max(int(record["time"]) for record in bundle)) > newest:
            newest = latest
            stream.advance_watermark_to(newest - lag)
    return stream.advance_watermark_to_infinity()


class _Positions(beam.RestrictionProvider):
    def initial_restriction(self, count):
        return OffsetRange(0, count)

    def create_tracker(self, positions):
        return OffsetRestrictionTracker(positions)

    def restriction_size(self, count, positions):
        return positions.size()


TRACKER = beam.DoFn.RestrictionParam(_Positions())


class _OneBundleAtATime(beam.DoFn):
    def __init__(self, bundles):
        self._bundles = bundles

    @beam.DoFn.unbounded_per_element()
    def process(self, count, tracker=TRACKER):
        position = tracker.current_restriction().start
        if tracker.try_claim(position):
            yield from self._bundles[position]
            tracker.defer_remainder()


def live(bundles):
    """An unbounded source for the embedded runner, which gives one list of records a bundle."""
    return beam.Create([len(bundles)]) | beam.ParDo(_OneBundleAtATime(bundles))
