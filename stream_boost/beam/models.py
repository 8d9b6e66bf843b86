"""Models on their way into and out of a pipeline."""

import os

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from stream_boost.beam.outputs import UNTIMED, Model, known
from stream_boost.estimators.frozen import FrozenModel

Path = str | os.PathLike[str]


def read_file(path: Path) -> bytes:
    """Read a model file from any of Beam's file systems."""
    with FileSystems.open(os.fspath(path), compression_type=CompressionTypes.UNCOMPRESSED) as file:
        return file.read()


def publication(key: str | None, model: FrozenModel, labels: int, last_label_time: float) -> Model:
    own_time = UNTIMED if model.last_label_time is None else model.last_label_time
    return Model(
        key, model.version, known(max(last_label_time, own_time)), labels, model.to_bytes()
    )
