"""The worker behind ScoreAndLearn: one key's model, label join and monitor."""

import itertools
import json
from collections.abc import Callable
from typing import Any

from stream_boost.beam.lane import Worker
from stream_boost.beam.models import publication
from stream_boost.beam.outputs import (
    UNTIMED,
    Prediction,
    Snapshot,
    at,
    each_at,
    known,
    predictions,
    tagged,
)
from stream_boost.beam.records import Fields, Record
from stream_boost.estimators.saving import loads
from stream_boost.estimators.stream import StreamClassifier
from stream_boost.monitor import DriftMonitor
from stream_boost.monitor.watched import serve
from stream_boost.serving.step import Probabilities, ScoreThenLearn

SHORTEST_RUN = 48  # fewer events are quicker one by one


class Learner(Worker):
    """Scores each event, then learns it when its label is there."""

    def __init__(
        self,
        key: str | None,
        *,
        fields: Fields,
        new_model: Callable[[str | None], StreamClassifier],
        new_monitor: Callable[..., DriftMonitor] | None,
        publish_every: int | None,
        step_options: dict[str, Any],
    ) -> None:
        super().__init__(key, fields)
        self._step = ScoreThenLearn(new_model(key), **step_options)
        self._monitor = new_monitor and new_monitor(self._step.model, key=key)
        self._publish_every = publish_every
        self._unpublished = 0  # labels learned since the last published model
        self._newest = UNTIMED
        self._last_label_time = UNTIMED

    def run(self, records: list[Record]) -> None:
        start = 0
        while start < len(records):
            end = start + self._length_of_run(records, start)
            if end - start < SHORTEST_RUN or not self._run_together(records[start:end]):
                end = max(end, start + 1)
                for record in records[start:end]:
                    self._run_one(record)
            start = end
        self.count_expired(self._step.join)

    def finish(self) -> None:
        if self._unpublished and self._publish_every:
            self._publish()
        if self._monitor:
            self._give_snapshots(self._monitor.flush())

    def to_state(self) -> dict[str, Any]:
        return {
            "model": self._step.model.to_bytes(),
            "step": self._step.to_state(),
            "monitor": self._monitor and self._monitor.to_bytes(),
            "unpublished": self._unpublished,
            "newest": self._newest,
            "last_label_time": self._last_label_time,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        model = self._step.model = loads(state["model"])
        self._step.load_state(state["step"])
        if self._monitor and state["monitor"]:
            self._monitor = DriftMonitor.from_bytes(state["monitor"], model)
        elif self._monitor:  # an update of the pipeline has turned monitoring on
            self._monitor.model = model
        self._unpublished = state["unpublished"]
        self._newest, self._last_label_time = state["newest"], state["last_label_time"]

    def _run_one(self, record: Record) -> None:
        time, id, label, x, _ = record
        step, t = self._step, known(time)
        learned, version = step.learned, step.model.n_events
        try:
            probabilities, snapshots = serve(step, self._monitor, x, label, id, t, t)
        except (ValueError, TypeError) as error:
            self.reject(record, error)
            return

        if time > self._newest:
            self._newest = time
        if probabilities is None:
            self.counts["labels"] += 1
        else:
            self._give_prediction(time, id, probabilities, version)
        if snapshots:
            self._give_snapshots(snapshots)
        if step.learned > learned:
            self._count_learned(1)
        else:
            self._publish_if_due()

    def _length_of_run(self, records: list[Record], start: int) -> int:
        """How many records from `start` on can go through the model's compiled loop together."""
        end, (_, id, _, x, _) = len(records), records[start]
        # A label alone must not read the model, which would learn the labels that it holds back.
        if end - start < SHORTEST_RUN or x is None or (id is not None and id in self._step.join):
            return 0
        if self._monitor:  # so that a snapshot reports on the model as it was at the period's end
            end = min(end, start + self._monitor.period - self._monitor.rows % self._monitor.period)
        if self._publish_every:
            end = min(end, start + max(1, self._publish_every - self._unpublished))
        classes, join, ids = self._step.model.classes, self._step.join, set()
        for position in range(start, end):
            _, id, label, x, _ = records[position]
            if x is None or label is None or label not in classes:
                return position - start
            if id is not None:
                if id in ids or id in join:
                    return position - start
                ids.add(id)
        return end - start

    def _run_together(self, records: list[Record]) -> bool:
        """Return False, with nothing changed, if the model refuses one of the records."""
        times, ids, labels, events, _ = zip(*records, strict=True)
        model, t = self._step.model, None if times[0] == UNTIMED else times
        first_version = model.n_events
        try:
            table = self._step.labelled_events(list(events), labels, ids, t)
        except (ValueError, TypeError):
            return False
        rows = predictions(
            itertools.repeat(self.key),
            ids,
            times,
            model.classes,
            table,
            map(str, itertools.count(first_version)),
        )
        self.outputs += each_at(times, rows)
        self._newest = max(self._newest, times[-1])
        self.counts["scored"] += len(times)
        if self._monitor:
            snapshots = self._monitor.observe_many(events, table, model.classes, labels, t=t)
            self._give_snapshots(snapshots)
        self._count_learned(len(times))
        return True

    def _give_prediction(
        self, time: float, id: str | None, probabilities: Probabilities, version: int
    ) -> None:
        named = {str(label): p for label, p in probabilities.items()}
        likeliest = max(named, key=named.__getitem__, default=None)
        row = Prediction(self.key, id, known(time), likeliest, named, str(version))
        self.outputs.append(at(time, row))
        self.counts["scored"] += 1

    def _count_learned(self, count: int) -> None:
        self.counts["learned"] += count
        self._unpublished += count
        # Not the label's own time, which may be before its event's.
        self._last_label_time = self._newest
        self._publish_if_due()

    def _publish_if_due(self) -> None:
        """Not amid labels that are held back: so far they may all be of one class."""
        is_due = self._publish_every and self._unpublished >= self._publish_every
        if is_due and not self._step.model.n_held:
            self._publish()

    def _publish(self) -> None:
        model = self._step.model
        row = publication(self.key, model.freeze(), model.n_events, self._last_label_time)
        self.outputs.append(tagged("models", self._last_label_time, row))
        self._unpublished = 0

    def _give_snapshots(self, snapshots: list[dict[str, Any]]) -> None:
        for snapshot in snapshots:
            line = json.dumps(snapshot, allow_nan=False, separators=(",", ":"))
            row = Snapshot(self.key, snapshot["time"], snapshot["status"], line)
            self.outputs.append(tagged("snapshots", self._newest, row))
