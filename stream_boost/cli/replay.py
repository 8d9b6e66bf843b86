"""Replay recorded events through a LiveModel, with each label coming when it came."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from stream_boost.cli.files.request import Batch, listed
from stream_boost.encoding.labels import check_class_count
from stream_boost.serving.live import Decisions, LiveModel

PERIOD = 500  # events a snapshot


def label_delay(arguments: Namespace, time: str | None) -> int | timedelta | None:
    """Return the delay that the arguments ask for, given the name of the time's column."""
    if arguments.label_time and arguments.delay is not None:
        raise ValueError("give --delay or --label-time, not both")
    if time is None and arguments.label_time:
        raise ValueError("--label-time needs --time")
    if time is None and isinstance(arguments.delay, timedelta):
        raise ValueError("a --delay in units of time needs --time")
    return None if arguments.delay in (0, 1) else arguments.delay  # 1 is before the next row


def replay(
    batch: Batch, live: LiveModel, delay: int | timedelta | None = None, id: str | None = None
) -> Decisions:
    """`id` names a kept column. A row whose cell is empty has no id."""
    return live.score_many(
        batch.events,
        t=batch.times,
        ids=None if id is None else [None if each == "" else each for each in batch.kept[id]],
        labels=batch.labels,
        label_times=batch.label_times,
        delay=delay,
        incumbent=batch.compared,
    )


class LabelCheck:
    """Refuses a label column that is empty, or that lacks the positive class or the default."""

    def __init__(self, column: str, live: LiveModel) -> None:
        self.seen: dict[Any, None] = {}
        self._column, self._live = column, live

    def passing(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        live, has_gaps = self._live, False
        known = live.classes
        for batch in batches:
            for label in dict.fromkeys(batch.labels):
                has_gaps |= label is None
                if label is not None and label not in self.seen:
                    check_class_count(len(self.seen), label)  # even if it never reaches the model
                    self.seen[label] = None
            yield batch
        if not self.seen:
            raise ValueError(f"no row has a label in column {self._column!r}")
        labels, default = [str(label) for label in self.seen], live.default_label
        if live.positive not in (None, default, *self.seen, *known):
            raise ValueError(
                f"--positive {live.positive} is not among the labels: {listed(labels)}"
            )
        # A file may leave the default's cells empty, or hold only the other class.
        is_misspelled = str(default).casefold() in map(str.casefold, labels)
        is_absent = default not in (None, *self.seen, *known)
        if is_absent and (is_misspelled or (len(labels) > 1 and not has_gaps)):
            raise ValueError(f"--default-label {default} is not among the labels: {listed(labels)}")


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
