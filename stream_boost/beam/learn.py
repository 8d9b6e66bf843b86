"""ScoreAndLearn: one model for each key, which scores an event and then learns it."""

import functools
import os
from collections.abc import Callable
from typing import Any

import apache_beam as beam

from stream_boost.beam.learner import Learner
from stream_boost.beam.models import Path, read_file
from stream_boost.beam.ordered import run_in_order
from stream_boost.beam.outputs import Model, Prediction, Snapshot
from stream_boost.beam.records import Fields, check_seconds
from stream_boost.estimators.parameters import whole
from stream_boost.estimators.saving import loads
from stream_boost.estimators.stream import StreamClassifier
from stream_boost.monitor import DriftMonitor
from stream_boost.serving.join import MAX_WAITING
from stream_boost.serving.models import NAMED_MODELS

Start = StreamClassifier | Path


class ScoreAndLearn(beam.PTransform):
    """Scores each event with its key's model, then learns it when its label is there.

    Gives `predictions`, `models`, `rejected` and, with a monitor, `snapshots`. The predictions
    are those of a plain loop over each key's records in event-time order.

    Args:
        model: What each key starts from: a stream model, the path of a saved one, "blended",
            "windowed" or "online", or a function from the key to any of these.
        key: The field that says which model a record is for. Without it there is one model.
        id: The field that joins a late label to its event, and shows up duplicates.
        time: The field with the event time. Without it, Beam's timestamp is the time.
        label: The field with the label.
        max_disorder: On unbounded input, how many seconds behind the newest record another may
            come and still take its place. Without it, records wait for the watermark;
            with 0, nothing waits.
        max_waiting: How many of a key's events may wait for labels.
        max_wait: How many seconds an event may wait for its label.
        expire_after: A key with no record for this many seconds is forgotten.
        publish_every: A key gives a frozen model after this many labels, and at its end.
            None gives no models.
        monitor: True, or the options of a `DriftMonitor` as a dict, to get `snapshots`.
    """

    def __init__(
        self,
        model: Start | Callable[[str | None], Start] = "blended",
        *,
        key: str | None = None,
        id: str | None = None,
        time: str | None = None,
        label: str = "label",
        max_disorder: float | None = None,
        max_waiting: int = MAX_WAITING,
        max_wait: float | None = None,
        expire_after: float | None = None,
        publish_every: int | None = 10_000,
        monitor: bool | dict[str, Any] = False,
    ) -> None:
        super().__init__()
        self._fields = Fields(key, id, time, label)
        self._max_disorder = check_seconds("max_disorder", max_disorder)
        self._expire_after = check_seconds("expire_after", expire_after)
        self._output_types: dict[str, Any] = {"predictions": Prediction, "models": Model}
        new_monitor = None
        if monitor is not False:
            options = {"max_waiting": max_waiting} | ({} if monitor is True else monitor)
            new_monitor = functools.partial(_new_monitor, options)
            new_monitor(None, None)  # bad options fail here, not on a worker
            self._output_types["snapshots"] = Snapshot
        if publish_every is not None:
            whole("publish_every", publish_every, 1)
        self._new_learner = functools.partial(
            Learner,
            fields=self._fields,
            new_model=_StartingModel(model),
            new_monitor=new_monitor,
            publish_every=publish_every,
            step_options={
                "max_waiting": whole("max_waiting", max_waiting, 1),
                "max_wait": check_seconds("max_wait", max_wait),
            },
        )

    def expand(self, records: beam.PCollection) -> Any:  # Beam warns of any other type
        return run_in_order(
            records,
            self._fields,
            self._new_learner,
            self._output_types,
            self._max_disorder,
            self._expire_after,
        )


class _StartingModel:
    """Makes each key's first model. It reaches workers as a path or as a model file's bytes."""

    def __init__(self, start: Start | Callable[[str | None], Start]) -> None:
        self._start: Any = start
        if not (callable(start) or isinstance(start, str | os.PathLike)):
            self._start = _stream_model(start).to_bytes()

    def __call__(self, key: str | None) -> StreamClassifier:
        if callable(self._start):
            return _StartingModel(self._start(key))._make()
        return self._make()

    def _make(self) -> StreamClassifier:
        if self._start in NAMED_MODELS:
            return NAMED_MODELS[self._start]()
        if not isinstance(self._start, bytes):
            self._start = read_file(self._start)
        return _stream_model(loads(self._start))


def _stream_model(model: Any) -> StreamClassifier:
    if not isinstance(model, StreamClassifier):
        raise TypeError(
            "model must be one of stream_boost's stream classifiers, which go on learning and are "
            f"stored without pickle; got {type(model).__name__}"
        )
    return model


def _new_monitor(options: dict[str, Any], model: Any, key: str | None) -> DriftMonitor:
    nominal: dict[str, Any] = {"nominal_attributes": getattr(model, "nominal_attributes", None)}
    return DriftMonitor(model, key=key, **nominal | options)
