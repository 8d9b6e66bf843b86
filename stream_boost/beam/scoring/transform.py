"""Score: predictions from frozen models, with no state, so on any number of workers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.ml.inference.base import RunInference

from stream_boost.beam.models.files import Path
from stream_boost.beam.outputs import UNTIMED, Outputs, Prediction, Rejected
from stream_boost.beam.records import Fields, needs_stamps, stamp_seconds
from stream_boost.beam.runners import loses_last_batch
from stream_boost.beam.scoring.batches import Batch, Event, Reader, give_predictions, give_rejected
from stream_boost.beam.scoring.choosing import Shelf, as_side_input
from stream_boost.beam.scoring.handler import StreamBoostModelHandler
from stream_boost.estimators.frozen import FrozenModel
from stream_boost.estimators.parameters import whole

BATCH = 1024  # a bundle's last batch is smaller, so a slow stream does not wait for one to fill


class Score(beam.PTransform):
    """Scores events with a saved model, or with models that the pipeline makes as it runs.

    Gives `predictions` and `rejected`. Labels are ignored, and late labels passed over. The input
    may also be a dict of `records` and `models`, which is how Beam YAML gives a side input.

    Args:
        path: A saved model, on any Beam file system. A `LiveModel` with entities is refused.
        updates: A side input of `ModelMetadata`, as from `WatchFilePattern`. Each names a file
            that takes the place of `path`.
        models: The `models` of `TrainOnWindows` or `ScoreAndLearn`. An event gets its key's newest
            model whose last label came before it, or else a null prediction.
        max_models: On unbounded input, how many of each key's latest `models` are kept.
        key: The field with the key.
        id: The field with the id.
        time: The field with the event time. Without it, Beam's timestamp is the time.
        label: The field with the label.
    """

    def __init__(
        self,
        path: Path | None = None,
        *,
        updates: beam.PCollection | None = None,
        models: beam.PCollection | None = None,
        max_models: int = 16,
        key: str | None = None,
        id: str | None = None,
        time: str | None = None,
        label: str | None = "label",
    ) -> None:
        super().__init__()
        self._fields = Fields(key, id, time, label)
        self._path = path
        self._updates: Any = updates
        self._models: Any = models
        self._max_models = whole("max_models", max_models, 1)

    def expand(self, records: Any) -> Any:  # Beam warns of any other type
        models = self._models
        if isinstance(records, dict):
            records, models = records["records"], records["models"]
        if (self._path is None) == (models is None) or (self._updates and self._path is None):
            raise ValueError("Score takes either a path, with or without updates, or models")

        stamped = needs_stamps(records, self._fields)
        reader = Reader(self._fields, stamped)
        if stamped:  # batching would lose the timestamps
            records |= "Stamp" >> beam.Map(_stamp)
        if loses_last_batch(records):
            batches = records | "Batch" >> beam.Map(lambda element: [element])
        else:
            batches = records | "Batch" >> beam.BatchElements(BATCH, BATCH)
            batches.element_type = Any  # Beam samples sizes, and a typed coder does so slowly
        if self._path is not None:
            handler = _BatchHandler(self._path, reader).with_no_batching()
            scored = batches | "Infer" >> RunInference(handler, model_metadata_pcoll=self._updates)
        else:
            published = as_side_input(models, self._max_models)
            scored = batches | "InferAsOf" >> beam.ParDo(_ScoreAsOf(reader), published)

        # A step for each output, not tags, which the Dask runner mixes up.
        return Outputs(
            predictions=scored
            | "Predictions" >> beam.FlatMap(give_predictions).with_output_types(Prediction),
            rejected=scored | "Rejected" >> beam.FlatMap(give_rejected).with_output_types(Rejected),
        )


def _stamp(element: Any, windowed: Any = beam.DoFn.WindowedValueParam) -> tuple[Any, float]:
    return element, stamp_seconds(windowed)


class _BatchHandler(StreamBoostModelHandler):
    def __init__(self, path: Path, reader: Reader) -> None:
        super().__init__(path)
        self._reader = reader

    def run_inference(
        self, batch: Sequence[Any], model: FrozenModel, inference_args: dict | None = None
    ) -> Iterable[Any]:
        scored = Batch()
        scored.score(scored.read(batch, self._reader), model)
        return [scored]


class _ScoreAsOf(beam.DoFn):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def setup(self) -> None:
        self._shelf = Shelf()

    def process(self, batch: Sequence[Any], published: list[Any]) -> Iterator[Any]:
        self._shelf.stock(published)
        scored = Batch()
        by_model: dict[bytes | None, list[Event]] = defaultdict(list)
        for event in scored.read(batch, self._reader):
            if event.time == UNTIMED:
                error = ValueError("the event has no time, so no model is known to be older")
                scored.reject(event.element, event.stamp, error)
            else:
                by_model[self._shelf.newest_before(event.key, event.time)].append(event)
        for data, events in by_model.items():
            scored.score(events, None if data is None else self._shelf.open(data))
        yield scored
