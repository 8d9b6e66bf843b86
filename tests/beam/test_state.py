"""What a key keeps in Beam state."""

import base64
import json
from pathlib import Path

import pytest

from stream_boost.beam import ScoreAndLearn, journal
from stream_boost.beam.journal import Journal, LaneCache, StateCoder
from stream_boost.beam.ordering.batching import BatchByKey
from stream_boost.beam.ordering.lane import Lane
from stream_boost.beam.packing import unpack
from stream_boost.beam.records import Fields
from tests.beam.streams import FIELDS, chunks, events, with_late_labels

FIXTURE = Path(__file__).parent / "fixtures" / "state_v1.json"
FIXTURE_RECORDS = with_late_labels(events(60, shops=["north"]), delay=5.5)


class Cell:
    """A bag or a value of Beam state, as the runner holds it: encoded."""

    def __init__(self, bag, items=()):
        self.bag, self.items, self.written = bag, list(items), 0

    def read(self):
        values = [StateCoder().decode(item) for item in reversed(self.items)]
        return values if self.bag else next(iter(values), None)

    def add(self, value):
        self.items.append(StateCoder().encode(value))
        self.written += len(self.items[-1])

    def write(self, value):
        self.clear()
        self.add(value)

    def clear(self):
        self.items = []


class Key:
    def __init__(self, head=(), log=(), **options):
        self.head, self.log, self.cache = Cell(False, head), Cell(True, log), LaneCache()
        self.new_learner = ScoreAndLearn(**FIELDS, **options)._new_learner

    def feed(self, records, hold=0, finish=False):
        batcher = BatchByKey(Fields(**FIELDS, label="label"))
        batcher.start_bundle()
        for record in records:
            batcher.process(record)
        ((_, batch),) = (each.value for each in batcher.finish_bundle())
        opened = Journal(
            self.head, self.log, self.cache, lambda: Lane(lambda: self.new_learner("north"), None)
        )
        opened.lane.hold(unpack(batch))
        count = len(opened.lane.held) - hold
        rows = [each.value for each in opened.lane.release(count)]
        if finish:
            rows += [each.value for each in opened.lane.finish()]
        opened.commit(batch, count, finish)
        return rows

    def size(self):
        return sum(map(len, self.head.items + self.log.items))


def test_a_key_with_few_events_is_small():
    key = Key()
    for record in events(50, shops=["north"]):
        key.feed([record])
    assert key.size() < 20_000


def test_bundles_of_one_event_seldom_rewrite_the_model():
    key = Key()
    for record in events(2000, shops=["north"]):
        key.feed([record])
    assert key.log.written / 2000 < key.size() / 100


def test_state_levels_off_when_labels_never_come():
    key, sizes = Key(model="online", max_waiting=100), []
    unlabelled = [record | {"label": None} for record in events(6000, shops=["north"])]
    for bundle in chunks(unlabelled, 100):
        key.feed(bundle)
        sizes.append(key.size())
    assert max(sizes[30:]) < 1.1 * max(sizes[:30])


def test_a_key_rebuilt_for_every_bundle_equals_one_that_stayed_in_memory():
    options = {"publish_every": 100, "monitor": {"period": 90}}
    kept, rebuilt = Key(**options), Key()
    rebuilt.new_learner = kept.new_learner  # of one launch, whose id is in the snapshots
    for bundle in chunks(with_late_labels(events(400, shops=["north"]), delay=30.5), 45):
        rebuilt.cache = LaneCache()
        given = [key.feed(bundle, hold=5) for key in (kept, rebuilt)]
        rows = [[getattr(each, "value", each) for each in outputs] for outputs in given]
        assert rows[0] == rows[1]


def test_newer_state_is_refused():
    with pytest.raises(ValueError, match="upgrade stream_boost"):
        StateCoder().decode(bytes([journal.STATE_VERSION + 1]) + b"\x00")


def test_version_1_state_opens_whole():
    stored = json.loads(FIXTURE.read_text())
    key = Key(
        **{name: map(base64.b64decode, items) for name, items in stored.items()}, monitor=True
    )
    assert sorted(entry[1] for entry in key.log.read()) == ["checkpoint", "step"]

    # It holds five records, events that wait for labels, a trained model and a monitor.
    rows = key.feed([*FIXTURE_RECORDS[80:], FIXTURE_RECORDS[0] | {"time": 99}], finish=True)
    *predictions, repeated, model, snapshot = rows
    assert [(row.id, row.model_version) for row in predictions] == [
        (str(n), str(n - 5)) for n in range(40, 60)
    ]
    labels = [record["label"] for record in events(60)[40:]]
    assert sum(row.label == y for row, y in zip(predictions, labels, strict=True)) >= 16
    assert "duplicate" in repeated.value.reason
    assert model.value.labels == json.loads(snapshot.value.json)["totals"]["labels"] == 60
