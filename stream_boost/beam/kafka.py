"""Kafka through confluent-kafka, for the embedded runner and Prism, with no Java."""

import sys
import time
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.utils.timestamp import Timestamp
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from stream_boost.beam.outputs import UNTIMED, at

POLL_MESSAGES = 10_000
POLL_SECONDS = 0.1
REQUEST_SECONDS = 30
IDLE_LAG_SECONDS = 2  # how far behind the clock an idle partition's watermark stays
MAX_UNSENT = 10_000

Config = dict[str, Any]
Partition = tuple[int, int, int]  # its number, its first offset, and the offset to stop before


class ReadKafka(beam.PTransform):
    """Gives each message's value, from the start of `topic`, with the message's timestamp.

    With `follow` the output is unbounded; without, it ends where the topic ended at the start.
    The runner keeps the position with the rest of its state, so no offsets are committed.
    """

    def __init__(self, config: Config, topic: str, *, follow: bool = True) -> None:
        super().__init__()
        self._topic, self._follow = topic, follow
        self._config = {"group.id": "stream-boost", "auto.offset.reset": "error"} | config
        self._config |= {"enable.auto.commit": False, "enable.partition.eof": True}

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        reader = (_Follow if self._follow else _ReadToEnd)(self._config, self._topic)
        return (
            begin
            | "Start" >> beam.Impulse()
            | "List" >> beam.FlatMap(_partitions, self._config, self._topic, self._follow)
            | "Read" >> beam.ParDo(reader)
        )


class WriteKafka(beam.PTransform):
    """Writes (key, value) pairs of bytes. A bundle ends only when the broker has them all."""

    def __init__(self, config: Config, topic: str) -> None:
        super().__init__()
        self._writer = _Write({"enable.idempotence": True} | config, topic)

    def expand(self, messages: beam.PCollection) -> beam.PCollection:
        return messages | "Write" >> beam.ParDo(self._writer)


def _partitions(_: bytes, config: Config, topic: str, follow: bool) -> Iterator[Partition]:
    with Consumer(config) as consumer:
        found = consumer.list_topics(topic, REQUEST_SECONDS).topics[topic]
        if found.error:
            raise ValueError(f"cannot read the topic {topic!r}: {found.error.str()}")
        for number in found.partitions:
            partition = TopicPartition(topic, number)
            first, end = consumer.get_watermark_offsets(partition, REQUEST_SECONDS)
            yield number, first, sys.maxsize if follow else end


class _Offsets(beam.RestrictionProvider):
    def initial_restriction(self, partition: Partition) -> OffsetRange:
        return OffsetRange(*partition[1:])

    def create_tracker(self, offsets: OffsetRange) -> OffsetRestrictionTracker:
        return OffsetRestrictionTracker(offsets)

    def restriction_size(self, partition: Partition, offsets: OffsetRange) -> int:
        return min(offsets.size(), POLL_MESSAGES)


class _EndlessTracker(OffsetRestrictionTracker):
    """Offsets that do not exist yet cannot be shared out, and a drain does not wait for them."""

    def try_split(self, fraction_of_remainder: float) -> Any:
        is_checkpoint = fraction_of_remainder == 0
        return super().try_split(0) if is_checkpoint else None

    def is_bounded(self) -> bool:
        return False


class _EndlessOffsets(_Offsets):
    def create_tracker(self, offsets: OffsetRange) -> OffsetRestrictionTracker:
        return _EndlessTracker(offsets)


TRACKER = beam.DoFn.RestrictionParam(_Offsets())
ENDLESS_TRACKER = beam.DoFn.RestrictionParam(_EndlessOffsets())
WATERMARK = beam.DoFn.WatermarkEstimatorParam(ManualWatermarkEstimator.default_provider())


class _Reader(beam.DoFn):
    def __init__(self, config: Config, topic: str) -> None:
        self._config, self._topic = config, topic

    def setup(self) -> None:
        self._consumers: dict[int, Consumer] = {}
        self._positions: dict[int, int] = {}

    def teardown(self) -> None:
        for consumer in self._consumers.values():
            consumer.close()

    def _poll(self, number: int, offset: int) -> tuple[list[Any], int | None]:
        """Return messages from `offset` on, and the partition's end if they reach it."""
        if number not in self._consumers:
            self._consumers[number] = Consumer(self._config)
        consumer = self._consumers[number]
        if self._positions.pop(number, None) != offset:  # the first poll, or a retry
            consumer.assign([TopicPartition(self._topic, number, offset)])
        messages, end = [], None
        for message in consumer.consume(POLL_MESSAGES, POLL_SECONDS):
            error = message.error()
            if error is None:
                messages.append(message)
                offset, end = message.offset() + 1, None  # type: ignore[operator]
            elif error.code() == KafkaError._PARTITION_EOF:
                end = message.offset()
            else:
                raise KafkaException(error)
        self._positions[number] = offset
        return messages, end


class _ReadToEnd(_Reader):
    def process(self, partition: Partition, tracker: Any = TRACKER) -> Iterator[Any]:
        offset, end = tracker.current_restriction().start, None
        while end is None and offset < partition[2]:
            messages, end = self._poll(partition[0], offset)
            for message in messages:
                if not tracker.try_claim(message.offset()):
                    return
                yield at(_seconds(message), message.value())
                offset = message.offset() + 1
        tracker.try_claim(partition[2])  # the last offsets may hold no message


class _Follow(_Reader):
    def setup(self) -> None:
        super().setup()
        self._caught_up: dict[int, bool] = {}

    @beam.DoFn.unbounded_per_element()
    def process(
        self, partition: Partition, tracker: Any = ENDLESS_TRACKER, watermark: Any = WATERMARK
    ) -> Iterator[Any]:
        number = partition[0]
        messages, end = self._poll(number, tracker.current_restriction().start)
        for message in messages:
            if not tracker.try_claim(message.offset()):
                return
            yield at(_seconds(message), message.value())
        if messages or end is not None:
            self._caught_up[number] = end is not None
        now = time.time()
        idle = now - IDLE_LAG_SECONDS if self._caught_up.get(number) else UNTIMED
        # A message from the future must not take the watermark there, since it never comes back.
        reached = max((t for t in map(_seconds, messages) if t <= now), default=idle)
        if reached > float(watermark.current_watermark() or 0):
            watermark.set_watermark(Timestamp(reached))
        tracker.defer_remainder()


def _seconds(message: Any) -> float:
    kind, milliseconds = message.timestamp()
    return milliseconds / 1000 if kind else UNTIMED


class _Write(beam.DoFn):
    def __init__(self, config: Config, topic: str) -> None:
        self._config, self._topic = config, topic

    def setup(self) -> None:
        self._producer = Producer(self._config)

    def process(self, message: tuple[bytes | None, bytes]) -> None:
        self._producer.produce(self._topic, message[1], message[0], on_delivery=_check_delivery)
        if len(self._producer) >= MAX_UNSENT:
            self._producer.flush()

    def finish_bundle(self) -> None:
        self._producer.flush()


def _check_delivery(error: KafkaError | None, _: Any) -> None:
    if error is not None:
        raise KafkaException(error)
