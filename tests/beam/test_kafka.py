"""What the Kafka source tells a runner. The slow tests read a real broker."""

import sys

from stream_boost.beam.kafka import ENDLESS_TRACKER

PARTITION = (0, 100, sys.maxsize)


def test_a_followed_partition_is_checkpointed_but_never_shared_out():
    offsets = ENDLESS_TRACKER.restriction_provider
    tracker = offsets.create_tracker(offsets.initial_restriction(PARTITION))
    assert tracker.try_claim(100)
    assert tracker.try_split(0.5) is None
    done, rest = tracker.try_split(0)
    assert (done.start, done.stop, rest.start) == (100, 101, 101)


def test_a_drain_does_not_wait_for_a_followed_partition():
    offsets = ENDLESS_TRACKER.restriction_provider
    assert offsets.truncate(PARTITION, offsets.initial_restriction(PARTITION)) is None
