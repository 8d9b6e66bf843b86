"""Replay recorded events through a model and its monitor: each is scored, and then learned."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

from stream_boost.cli.files.request import Batch
from stream_boost.cli.models import lessons
from stream_boost.estimators.stream import StreamClassifier
from stream_boost.monitor import DriftMonitor
from stream_boost.monitor.snapshot import Snapshot
from stream_boost.serving.step import ScoreThenLearn

PERIOD = 500  # events a snapshot


def replay(
    batches: Iterable[Batch], model: StreamClassifier, monitor: DriftMonitor
) -> Iterator[Snapshot]:
    """Learn each label at once, in compiled batches. Yield the monitor's snapshots."""
    for batch in batches:
        if taught := lessons(batch):
            probabilities = model.predict_learn_many(batch.events, *taught)
        else:
            probabilities = model.predict_proba_array(batch.events)
        yield from monitor.observe_many(batch.events, probabilities, model.classes, batch.labels)
    yield from monitor.flush()


def replay_late(
    batches: Iterable[Batch], model: StreamClassifier, monitor: DriftMonitor, delay: int
) -> Iterator[Snapshot]:
    """Learn row i's label just before row i + `delay` is scored. Yield the monitor's snapshots."""
    step = ScoreThenLearn(model, max_waiting=delay)
    on_their_way: collections.deque[tuple[int, Any]] = collections.deque()

    def deliver() -> list[Snapshot]:
        line, label = on_their_way.popleft()
        if label is None:
            return []
        step.label(line, label)
        return monitor.label(line, label)

    for batch in batches:
        for line, x, label in zip(batch.lines, batch.dicts(), batch.labels, strict=True):
            id = None if label is None else line
            yield from monitor.observe(x, step.event(x, id=id) or {}, id=id)
            on_their_way.append((line, label))
            if len(on_their_way) == delay:
                yield from deliver()
    while on_their_way:
        yield from deliver()
    yield from monitor.flush()


def by_period(batches: Iterable[Batch], period: int) -> Iterator[Batch]:
    """Cut batches where snapshots fall, so that each can report on the model as it was then."""
    room = period
    for batch in batches:
        while len(batch) >= room:
            yield batch[:room]
            batch, room = batch[room:], period
        if len(batch):
            yield batch
            room -= len(batch)
