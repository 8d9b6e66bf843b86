"""Events and frames in, probabilities out: the encoding joined to a compiled committee."""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from stream_boost.core.rows import Sizes
from stream_boost.core.state import State, require
from stream_boost.core.stream.chunk import Chunk
from stream_boost.core.stream.committee import Committee, Served
from stream_boost.encoding.events import Event, EventWriter, read_event
from stream_boost.encoding.labels import Labels
from stream_boost.encoding.tables import Table
from stream_boost.encoding.vocabulary import SWEEP_EVERY, Vocabulary
from stream_boost.estimators.explanation import Explanation
from stream_boost.estimators.report import describe_committee


class Lessons(NamedTuple):
    """What goes with each row of a table that is to be learned."""

    classes: list[Any]  # the model's, and then the new ones
    labels: np.ndarray
    weights: np.ndarray
    influence: np.ndarray
    times: np.ndarray


class Engine:
    def __init__(self, committee: Committee, vocabulary: Vocabulary, labels: Labels) -> None:
        self.committee, self.vocabulary, self.labels = committee, vocabulary, labels
        # Told whether each event was missed; answers with the rows to keep if the stream drifted.
        self.watcher: Callable[[bool], int | None] | None = None
        self._writer = EventWriter(vocabulary)
        # The event last scored and a copy of it, so that learning it next need not score again.
        self._scored: Event | None = None
        self._scored_copy: Event = {}
        self._written: tuple[float, ...] = ()  # in the chunk; comparing is quicker than writing
        self._served: Served | None = None
        self._rebuild_chunk()

    @property
    def n_events(self) -> int:
        return self.committee.n_events

    @property
    def learns_tables(self) -> bool:
        return self.watcher is None

    def check(self, x: Event) -> None:
        read_event(x, self.vocabulary.nominal)

    def score(self, x: Event) -> list[float]:
        self._scored, writer = None, self._writer
        general = writer.write(x)
        if general and writer.row is not self._chunk.rows:
            self._rebuild_chunk()
        if not self.labels.classes:
            return []
        self.committee.score(self._chunk, 0, 1)
        if type(x) is dict and not (general and writer.unknown):
            self._scored, self._scored_copy = x, x.copy()
        return self._blended.tolist()

    def opinions(self) -> bytes:
        """The members' opinions on the event just scored, and when they gave them."""
        return self._chunk.opinions.tobytes() + self.n_events.to_bytes(8, "little")

    def prepare(self, x: Event, served: bytes | None) -> None:
        """Take in an event to be learned. This raises if it is bad, and changes no model."""
        self._served = self._read_served(served) if served else None
        try:
            if x is self._scored and x == self._scored_copy:
                return
        except (TypeError, ValueError):
            pass  # changed since, to a value that cannot be compared
        self._scored = None
        self._writer.write(x)

    def learn(self, x: Event, label: int, weight: float, influence: float, time: float) -> None:
        """Learn the event just prepared."""
        scored, self._scored, committee = self._scored is not None, None, self.committee
        if not scored or label == committee.sizes.classes:
            scored = False
            self._make_room(x)
        chunk = self._chunk
        chunk.labels[0] = label
        if (weight, influence, time) != self._written:
            self._written = (weight, influence, time)
            chunk.weights[0], chunk.influence[0], chunk.times[0] = self._written
        committee.learn(chunk, scored, self._served)
        if self.watcher and (keep := self.watcher(self._blended.argmax() != label)) is not None:
            committee.cut_windows(max(keep, 1), time)
        if not committee.n_events % SWEEP_EVERY:
            self._sweep(chunk)

    def score_table(self, table: Table, part: slice = slice(None)) -> np.ndarray:
        self._scored = None
        start, stop, _ = part.indices(table.n_rows)
        out = np.empty((stop - start, self.committee.sizes.classes))
        for first in range(start, stop, SWEEP_EVERY) if out.size else ():
            last = min(first + SWEEP_EVERY, stop)
            chunk = self.committee.chunk(table.rows(self.vocabulary, slice(first, last)))
            self.committee.score(chunk, 0, last - first)
            out[first - start : last - start] = chunk.blended
        return out

    def score_and_learn_table(self, table: Table, lessons: Lessons) -> np.ndarray:
        """Chunks end where one event at a time would sweep or meet a new class."""
        self._scored, committee = None, self.committee
        out = np.zeros((table.n_rows, len(lessons.classes)))
        highest = np.maximum.accumulate(lessons.labels)
        start = 0
        while start < table.n_rows:
            before = None
            if lessons.labels[start] == len(self.labels.classes):
                before = np.append(self.score_table(table, slice(start, start + 1)), 0.0)
                self.labels.add(lessons.classes[lessons.labels[start]])
            next_class = int(highest.searchsorted(np.uint32(len(self.labels.classes))))
            part = slice(start, min(next_class, start + SWEEP_EVERY - self.n_events % SWEEP_EVERY))
            table.register(self.vocabulary, part)
            self._resize()
            chunk = committee.chunk(table.rows(self.vocabulary, part))
            chunk.labels[:], chunk.weights[:] = lessons.labels[part], lessons.weights[part]
            chunk.influence[:], chunk.times[:] = lessons.influence[part], lessons.times[part]
            committee.score_and_learn(chunk)
            out[part, : committee.sizes.classes] = chunk.blended
            if before is not None:
                out[start, : len(before)] = before
            if not self.n_events % SWEEP_EVERY:
                self._sweep(chunk)
            start = part.stop
        return out

    def explain(self, x: Event, label: int, rival: int) -> Explanation:
        """Explain the event just scored."""
        account = self.committee.explain(self._chunk, label, rival)
        by_column = np.bincount(account.columns, account.parts, self.vocabulary.n_columns)
        parts = {name: part for name, part in self.vocabulary.by_name(by_column).items() if part}
        classes, blended = self.labels.classes, self._blended
        score = math.log(max(blended[label], 1e-300)) - math.log(max(blended[rival], 1e-300))
        return Explanation.ranked(classes[label], classes[rival], score, account.baseline, parts)

    def importances(self) -> dict[Hashable, float]:
        return self.vocabulary.by_name(self.committee.importances())

    def describe(self) -> State:
        return describe_committee(self.committee, self.labels.classes)

    def to_state(self, frozen: bool = False) -> State:
        return {
            "classes": list(self.labels.classes),
            "vocabulary": self.vocabulary.to_state(),
            "committee": self.committee.to_state(frozen),
        }

    @staticmethod
    def from_state(state: State, frozen: bool = False) -> "Engine":
        labels, vocabulary = Labels(state["classes"]), Vocabulary.from_state(state["vocabulary"])
        require(len(labels.classes) == len(state["classes"]), "classes")
        sizes = Sizes(len(labels.classes), vocabulary.n_columns, vocabulary.n_codes)
        return Engine(Committee.from_state(state["committee"], sizes, frozen), vocabulary, labels)

    def _make_room(self, x: Event) -> None:
        writer = self._writer
        if writer.unknown or len(self.labels.classes) != self.committee.sizes.classes:
            writer.register_unknown(x)
            self._resize()
        if writer.row is not self._chunk.rows:
            self._rebuild_chunk()

    def _resize(self) -> None:
        sizes = Sizes(len(self.labels.classes), self.vocabulary.n_columns, self.vocabulary.n_codes)
        if sizes != self.committee.sizes:
            self.committee.resize(sizes)
            if sizes.classes != len(self._blended):
                self._rebuild_chunk()

    def _rebuild_chunk(self) -> None:
        self._chunk = self.committee.chunk(self._writer.row)
        self._blended = self._chunk.blended[0]
        self._written = ()

    def _sweep(self, latest: Chunk) -> None:
        if self.vocabulary.is_crowded:
            self.vocabulary.keep(self.committee.release_unused(latest.rows.take(slice(-1, None))))
            self._writer.forget_shape()

    def _read_served(self, served: bytes) -> Served:
        n_opinions = self.committee.n_opinions
        if isinstance(served, bytes) and (len(served) - 8) % (8 * n_opinions) == 0:
            opinions = np.frombuffer(served[:-8]).reshape(n_opinions, -1)
            at_event = int.from_bytes(served[-8:], "little")
            is_ours = opinions.shape[1] <= len(self.labels.classes) and at_event <= self.n_events
            if is_ours and 0 <= opinions.min(initial=0) <= opinions.max(initial=0) <= 1:
                return Served(opinions, at_event)
        raise ValueError("served must be what this model's serve_one returned")
