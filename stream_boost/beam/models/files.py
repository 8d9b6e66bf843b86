"""Models on their way into and out of a pipeline."""

import glob
import hashlib
import os
import re
import secrets

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from stream_boost.estimators.frozen import FrozenModel
from stream_boost.estimators.saving import loads
from stream_boost.serving.live import LiveModel

Path = str | os.PathLike[str]
SUFFIX = ".sb"


def read_file(path: Path) -> bytes:
    """Read a model file from any of Beam's file systems."""
    with FileSystems.open(os.fspath(path), compression_type=CompressionTypes.UNCOMPRESSED) as file:
        return file.read()


def write_file(path: str, data: bytes) -> None:
    """Write under another name first, so that no reader finds half a file."""
    draft = f"{path}.{secrets.token_hex(4)}.tmp"
    with FileSystems.create(draft, compression_type=CompressionTypes.UNCOMPRESSED) as file:
        file.write(data)
    FileSystems.rename([draft], [path])


def list_files(folder: Path, limit: int | None = None) -> list[str]:
    """Return the paths of the model files in `folder`, which need not exist."""
    pattern = FileSystems.join(glob.escape(os.fspath(folder)), f"*{SUFFIX}")
    return [file.path for file in FileSystems.match([pattern], [limit])[0].metadata_list]


def name_for(key: str | None) -> str:
    """A name that is safe on every file system, and that no other key has."""
    if key is None:
        return "all"
    digest = hashlib.blake2b(key.encode(), digest_size=8).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', key[:64])}-{digest}"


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
