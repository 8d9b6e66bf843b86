"""A small model that is fitted once and then left alone, so that it cannot hide a drift."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa

from stream_boost.estimators.frozen import fit_events
from stream_boost.estimators.loading import loads
from stream_boost.monitor.columns import Columns, join_columns

TRAINING_BLOCKS = 3  # more make it sharper, and leave it blind for longer after an alarm
N_MODELS = 12
MAX_DEPTH = 4


class Witness:
    def __init__(self, nominal: frozenset[Hashable]) -> None:
        self._nominal = [str(name) for name in nominal]
        self._model: Any = None
        self._blocks: list[Columns] = []
        self._labels: list[np.ndarray] = []
        self._skip = False

    def mistakes(self, columns: Columns, labels: np.ndarray) -> np.ndarray | None:
        """Return which rows of a block it gets wrong, or None while it is still learning."""
        if self._skip or not columns:
            self._skip = False
            return None
        if self._model is not None:
            probabilities = self._model.predict_proba_array(_as_table(columns))
            return np.array(self._model.classes)[probabilities.argmax(axis=1)] != labels
        self._blocks.append(columns)
        self._labels.append(labels)
        if len(self._blocks) == TRAINING_BLOCKS:
            self._fit()
        return None

    def retire(self) -> None:
        """Start again after the current block, which may hold both the old concept and the new."""
        self._model, self._blocks, self._labels, self._skip = None, [], [], True

    def to_state(self) -> dict[str, Any]:
        model = None if self._model is None else np.frombuffer(self._model.to_bytes(), np.uint8)
        blocks = [
            {name: c.tolist() if c.dtype == object else c for name, c in columns.items()}
            for columns in self._blocks
        ]
        return {"model": model, "blocks": blocks, "labels": list(self._labels), "skip": self._skip}

    def load_state(self, state: dict[str, Any]) -> None:
        if state["model"] is not None:
            self._model = loads(state["model"].tobytes())
        self._blocks = [
            {name: np.array(c, object) if isinstance(c, list) else c for name, c in columns.items()}
            for columns in state["blocks"]
        ]
        self._labels, self._skip = list(state["labels"]), state["skip"]

    def _fit(self) -> None:
        labels = np.concatenate(self._labels)
        pieces = list(zip(map(len, self._labels), self._blocks, strict=True))
        self._model = fit_events(
            _as_table(join_columns(pieces)),
            labels.tolist(),
            nominal_attributes=self._nominal,
            n_models=N_MODELS,
            max_depth=MAX_DEPTH,
        )
        self._blocks, self._labels = [], []


def _as_table(columns: Columns) -> pa.Table:
    return pa.table({str(name): _as_array(column) for name, column in columns.items()})


def _as_array(column: np.ndarray) -> pa.Array:
    if column.dtype != object:
        return pa.array(column)
    # A number among categories goes as text, which reads back as that number.
    return pa.array(
        [str(value) if value == value else None for value in column.tolist()], pa.string()
    )
