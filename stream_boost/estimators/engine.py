"""Events and tables in, probabilities out: the encoding joined to a committee that learns."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from stream_boost.core.rows import InUse, Rows
from stream_boost.core.stream.chunk import LEARN, SCORE, Chunk, over, run_steps
from stream_boost.core.stream.committee import BoundSteps, Committee
from stream_boost.core.stream.statistics import Statistics
from stream_boost.encoding.events import Event, EventWriter
from stream_boost.encoding.tables import Table
from stream_boost.encoding.vocabulary import SWEEP_EVERY, News, Vocabulary
from stream_boost.estimators.classes import Classes
from stream_boost.estimators.locks import Locks
from stream_boost.estimators.scorer import Scorer

_LONGEST_RUN = 256  # events learned before other threads get a turn


class Targets(NamedTuple):
    """What goes with each row of a table that is to be learned."""

    labels: list[Any]
    weights: np.ndarray
    times: np.ndarray
    listed: Collection[Any]  # labels that must still be listed afterwards


class Scores(NamedTuple):
    """The probabilities of some consecutive rows, with a column for each of `labels`."""

    start: int
    labels: list[Any]
    probabilities: np.ndarray


class _State(NamedTuple):
    classes: Classes
    writer: EventWriter  # with the vocabulary
    committee: Committee


class _Workspace:
    """The chunk of one event, with a committee's steps bound to it."""

    def __init__(self, committee: Committee, row: Rows, earlier: "_Workspace | None") -> None:
        self.committee, self.row, self.room = committee, row, committee.room
        if earlier and earlier.row is row and earlier.room == self.room:
            chunk, steps = earlier.chunk, earlier.steps
        else:
            chunk, steps = committee.scorer.chunk(row), None
        self.chunk: Chunk = chunk
        self.steps: BoundSteps = committee.bind(chunk, steps)
        score, learn, _ = self.steps
        self.score, self.learn = over(score, 0, 1, SCORE), over(learn, 0, 1, LEARN)
        self.score_and_learn = over(learn, 0, 1, SCORE | LEARN)
        self.blended = chunk.blended[0]
        # A number goes in or out through these in half the time that numpy takes.
        cells: list[Any] = [
            each.data for each in (chunk.labels, chunk.weights, chunk.times, chunk.delays)
        ]
        self.label, self.weight, self.time, self.delay = cells
        self.n_events = committee.statistics.n_events.data
        # The event whose scoring the steps still hold, and a copy to tell if it has been changed.
        self.scored: Event | None = None
        self.scored_copy: Event = {}


class Engine:
    """Owns a stream model's state. Its calls may come in any order, one at a time.

    An exception may strike between any two lines, so the state is whole after each of them. Room is
    made before a name is added, any change of shape is one assignment to `_state`, and an event is
    learned in one action. `_recover` then removes what was prepared for events never learned.
    """

    def __init__(
        self,
        classes: Classes,
        vocabulary: Vocabulary,
        committee: Committee,
        class_weights: Mapping[Any, float],
    ) -> None:
        # Told whether each event was missed; answers with the rows to keep if the stream drifted.
        self.watcher: Callable[[bool], int | None] | None = None
        committee.load_kernels()
        self._class_weights = class_weights
        self._state = _State(classes, EventWriter(vocabulary), committee)
        self._work = _Workspace(committee, self._state.writer.row, None)

    @property
    def committee(self) -> Committee:
        return self._state.committee

    @property
    def statistics(self) -> Statistics:
        return self._state.committee.statistics

    @property
    def scorer(self) -> Scorer:
        classes, writer, committee = self._state
        return Scorer(classes, writer.vocabulary, committee.scorer)

    def describe(self) -> dict[str, Any]:
        return self.committee.describe(self._state.classes.active)

    def score(self, x: Event) -> tuple[Classes, list[float]]:
        """The probability of each active class."""
        classes, writer, committee = self._state
        work = self._work
        work.scored = None
        news = writer.write(x)
        if work.committee is not committee or work.row is not writer.row:
            work = self._rebind()
        if not classes.active:
            return classes, []
        run_steps(work.score)
        if not news and type(x) is dict:
            work.scored_copy = x.copy()
            work.scored = x
        return classes, work.blended.tolist()

    def serve(self, x: Event) -> tuple[dict[Any, float], bytes]:
        """The probabilities by label, and the members' opinions with when they gave them."""
        classes, probabilities = self.score(x)
        now = self.committee.n_events.to_bytes(8, "little")
        return classes.by_label(probabilities), self._work.chunk.opinions.tobytes() + now

    def learn(
        self,
        x: Event,
        y: Any,
        weight: float,
        time: float,
        served: bytes | None,
        listed: Collection[Any] = (),
    ) -> None:
        """Bad input raises before anything changes."""
        classes, writer, committee = self._state
        label, work = classes.find(y), self._work
        try:
            is_scored = x is work.scored and x == work.scored_copy
        except (TypeError, ValueError):  # changed since, to a value that cannot be compared
            is_scored = False
        work.scored = None
        news = () if is_scored else writer.write(x)
        opinions, delay = self._read_served(served) if served else (None, -1.0)
        if not weight:
            return
        try:
            if label is None:
                label = self._add_class(y, listed)
            if news:
                self._add_names(news)
                writer.write(x)
            committee = self._state.committee
            if work.committee is not committee or work.row is not writer.row:
                work, is_scored = self._rebind(), False
            work.label[0], work.weight[0], work.time[0], work.delay[0] = label, weight, time, delay
            if opinions is not None:  # of no use if a class has come since
                work.chunk.served[0] = (
                    opinions if opinions.size == work.chunk.served.size else np.nan
                )
            if run_steps(work.learn if is_scored else work.score_and_learn):
                self._use(committee.with_buffer_room(work.row))
                return self.learn(x, y, weight, time, served)
            now, is_stale = work.n_events[0], work.time[0] > committee.stale_after
            if now >= committee.due or is_stale or not now % SWEEP_EVERY or self.watcher:
                self._after_learning(work.chunk, 0)
        except BaseException:
            self._recover(writer.row)
            raise

    def learn_table(self, table: Table, targets: Targets, locks: Locks) -> list[Scores]:
        """Score each row and then learn it, exactly as one event at a time would.

        A later entry of the result replaces an earlier one for the same row.
        """
        scores: list[Scores] = []
        start = 0
        while start < table.n_rows:
            start += self._learn_chunk(table, targets, start, locks, scores)
        return scores

    def _learn_chunk(
        self, table: Table, targets: Targets, start: int, locks: Locks, scores: list[Scores]
    ) -> int:
        """Take the rows from `start` up to the next sweep or new class; return how many."""
        chunk, before = self._work.chunk, None
        try:
            with locks.model:
                label = targets.labels[start]
                if targets.weights[start] and label not in self._state.classes.codes:
                    row = self.scorer.score_table(table, slice(start, start + 1))
                    before = Scores(start, self._state.classes.active, row)
                    self._add_class(label, targets.listed)
                chunk = self._encode(table, targets, start)
                runs = self._runs(chunk)
                next(runs)  # so that nobody sees a class without its first event
            while True:
                locks.let_others_in()
                with locks.model:
                    if not next(runs, False):
                        break
        except BaseException:
            with locks.model:
                self._recover(chunk.rows.take(slice(-1, None)))
            raise
        scores += filter(None, [Scores(start, self._state.classes.active, chunk.blended), before])
        return chunk.rows.n_rows

    def _encode(self, table: Table, targets: Targets, start: int) -> Chunk:
        classes, writer, committee = self._state
        ahead = slice(start, start + SWEEP_EVERY)
        is_learned = targets.weights[ahead] > 0
        labels = np.fromiter(map(classes.codes.get, targets.labels[ahead], repeat(-1)), np.int64)
        until_sweep = SWEEP_EVERY - committee.n_events % SWEEP_EVERY
        is_beyond = (is_learned & (labels < 0)) | (is_learned.cumsum() - is_learned >= until_sweep)
        length = int(np.append(is_beyond, True).argmax())

        part, learned = slice(start, start + length), is_learned[:length].nonzero()[0]
        self._add_names(table.news(writer.vocabulary, start + learned))
        chunk = self.committee.scorer.chunk(table.rows(writer.vocabulary, part))
        chunk.labels[learned], chunk.weights[:] = labels[learned], targets.weights[part]
        chunk.times[learned] = targets.times[start + learned]
        return chunk

    def _runs(self, chunk: Chunk) -> Iterator[bool]:
        """Work through a chunk, and pause after each run of events.

        Members never look at each other, so each can run ahead until one has work due.
        """
        is_learned, start, bound = chunk.weights > 0, 0, self.committee
        steps = bound.bind(chunk)
        for end in (np.diff(is_learned, append=~is_learned[-1]).nonzero()[0] + 1).tolist():
            while start < end:
                self._work.scored, committee = None, self._state.committee
                if committee is not bound:
                    steps, bound = committee.bind(chunk, steps), committee
                if not is_learned[start]:
                    run_steps(over(steps.score if chunk.blended.size else [], start, end, SCORE))
                    start = end
                    yield True
                    continue
                stop = self._end_of_run(chunk, start, end)
                if run_steps(over(steps.learn, start, stop, SCORE | LEARN)):
                    self._use(committee.with_buffer_room(chunk.rows.take(slice(start, None))))
                    continue
                self._after_learning(chunk, stop - 1)
                start = stop
                yield True

    def _end_of_run(self, chunk: Chunk, start: int, end: int) -> int:
        committee = self._state.committee
        length = 1 if self.watcher else min(_LONGEST_RUN, committee.due - committee.n_events)
        stop = min(end, start + max(1, int(length)))
        if committee.stale_after == math.inf:
            return stop
        clocks = np.maximum(chunk.times[start:stop], committee.statistics.clock)
        return min(stop, start + 1 + int(np.append(clocks > committee.stale_after, True).argmax()))

    def _after_learning(self, chunk: Chunk, last: int) -> None:
        self._maintain()
        if self.watcher:
            rows_to_keep = self.watcher(chunk.blended[last].argmax() != chunk.labels[last])
            if rows_to_keep is not None:
                self._use(self.committee.after_drift(max(rows_to_keep, 1)))
        if not self.committee.n_events % SWEEP_EVERY:
            self._sweep(chunk.rows.take(slice(last, last + 1)))

    def _maintain(self) -> None:
        committee = self._state.committee
        if committee.n_events >= committee.due or self.statistics.clock[0] > committee.stale_after:
            self._use(committee.maintained())

    def _sweep(self, latest: Rows) -> None:
        """Drop the names that nothing refers to any more, if there are many."""
        classes, writer, committee = self._state
        if writer.vocabulary.is_crowded:
            committee, in_use = committee.swept(latest)
            self._state = _State(classes, EventWriter(writer.vocabulary.swept(in_use)), committee)

    def _recover(self, latest: Rows) -> None:
        """After an exception, leave the model as the last event that it learned would have."""
        classes, writer, committee = self._state
        seen = committee.statistics
        if classes.active and not seen.class_counts[-1]:
            classes = classes.without_newest()
            committee = committee.with_classes(np.arange(len(classes.active)))
        vocabulary = writer.vocabulary.keeping(InUse(seen.column_counts > 0, seen.code_counts > 0))
        self._state = _State(classes, EventWriter(vocabulary), committee)
        self._maintain()
        if not committee.n_events % SWEEP_EVERY:
            self._sweep(latest)

    def _add_class(self, label: Any, listed: Collection[Any]) -> int:
        old, writer, committee = self._state
        classes, sources = old.admitting(label, committee.statistics, listed)
        weight = self._class_weights.get(label, 1.0)
        self._state = _State(classes, writer, committee.with_classes(sources, weight))
        return len(sources) - 1

    def _add_names(self, news: News) -> None:
        vocabulary = self._state.writer.vocabulary
        _, n_columns, n_codes = vocabulary.sizes(0, adding=news)
        self._use(self._state.committee.with_room(n_columns, n_codes))
        vocabulary.add(news)

    def _use(self, committee: Committee) -> None:
        if committee is not self._state.committee:
            self._state = self._state._replace(committee=committee)

    def _rebind(self) -> _Workspace:
        _, writer, committee = self._state
        self._work = _Workspace(committee, writer.row, self._work)
        return self._work

    def _read_served(self, served: bytes) -> tuple[np.ndarray, float]:
        n_opinions = len(self.committee.blend.scorer.weights)
        if isinstance(served, bytes) and (len(served) - 8) % (8 * n_opinions) == 0:
            opinions = np.frombuffer(served[:-8]).reshape(n_opinions, -1)
            delay = self.committee.n_events - int.from_bytes(served[-8:], "little")
            if delay >= 0 and 0 <= opinions.min(initial=0) <= opinions.max(initial=0) <= 1:
                return opinions, delay
        raise ValueError("served must be what this model's serve_one returned")
