"""Models on their way into and out of a pipeline."""

import os

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from stream_boost.beam.outputs import UNTIMED, Model, known
from stream_boost.estimators.frozen import FrozenModel
from stream_boost.estimators.saving import loads
from stream_boost.serving.live import LiveModel

Path = str | os.PathLike[str]


def read_file(path: Path) -> bytes:
    """Read a model file from any of Beam's file systems."""
    with FileSystems.open(os.fspath(path), compression_type=CompressionTypes.UNCOMPRESSED) as file:
        return file.read()


def open_for_scoring(data: bytes) -> FrozenModel:
    """Open a model file for workers that keep no state."""
    model = loads(data)
    if isinstance(model, LiveModel):
        if model.entities:
            raise ValueError(
                f"this model keeps a history of {', '.join(map(repr, model.entities))}, which "
                "scoring with no state cannot carry forward; use ScoreAndLearn with the LiveModel, "
                "or `stream-boost score` on a file"
            )
        model = model.model
    return model.freeze()


def publication(
    key: str | None, model: FrozenModel | LiveModel, labels: int, last_label_time: float
) -> Model:
    """`model` is frozen."""
    inner = model.model if isinstance(model, LiveModel) else model
    own_time = UNTIMED if inner.last_label_time is None else inner.last_label_time
    return Model(
        key, inner.version, known(max(last_label_time, own_time)), labels, model.to_bytes()
    )
