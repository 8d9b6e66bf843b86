"""Open what any model's `save` wrote."""

import importlib
import os
from pathlib import Path
from typing import Any

from stream_boost import storage

# By name, so that opening one kind imports no other: the batch estimator brings scikit-learn.
_CLASSES = {
    "batch": "AdaBoostClassifier",
    "blended": "StreamBoostClassifier",
    "frozen": "FrozenModel",
    "online": "OnlineAdaBoostClassifier",
    "windowed": "WindowedAdaBoostClassifier",
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model file. Nothing in it is run, and a damaged one raises `ModelFileError`."""
    try:
        return loads(Path(path).read_bytes())
    except storage.ModelFileError as error:
        raise storage.ModelFileError(f"{path}: {error}") from error


def loads(data: bytes) -> Any:
    """Open what `to_bytes` returned."""
    kind, state = storage.loads(data)
    if kind not in _CLASSES:
        raise storage.ModelFileError(f"it holds a {kind!r}, which is not a model")
    model_class = getattr(importlib.import_module(f"{__package__}.{kind}"), _CLASSES[kind])
    try:
        return model_class._from_state(state)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise storage.ModelFileError(f"the model is damaged ({error!r})") from error
