"""A small model that is fitted once and then left alone, so that it cannot hide a drift."""

from typing import Any

import numpy as np

from stream_boost.encoding.tables import Column, Table
from stream_boost.estimators.frozen import FrozenModel, fit_events
from stream_boost.estimators.saving import loads
from stream_boost.monitor.columns import Columns, compact, join_columns
from stream_boost.monitor.tables import BLOCK

TRAINING_BLOCKS = 3  # more make it sharper, and leave it blind for longer after an alarm
N_MODELS = 12
MAX_DEPTH = 4


class Witness:
    def __init__(self) -> None:
        self._model: FrozenModel | None = None
        self._blocks: list[Columns] = []
        self._labels: list[int] = []
        self._skip = False

    def mistakes(self, columns: Columns, labels: np.ndarray) -> np.ndarray | None:
        """Return which rows of a block it gets wrong, or None while it is still learning."""
        if self._skip or not columns:
            self._skip = False
            return None
        if self._model is not None:
            probabilities = self._model.predict_proba_array(Table(list(columns.values()), BLOCK))
            return np.array(self._model.classes)[probabilities.argmax(axis=1)] != labels
        self._blocks.append(columns)
        self._labels += labels.tolist()
        if len(self._blocks) == TRAINING_BLOCKS:
            joined = join_columns([(BLOCK, block) for block in self._blocks])
            table = Table(list(joined.values()), len(self._labels))
            self._model = fit_events(
                table, self._labels, n_models=N_MODELS, max_depth=MAX_DEPTH, min_events=1
            )
            self._blocks, self._labels = [], []
        return None

    def retire(self) -> None:
        """Start again after the current block, which may hold both the old concept and the new."""
        self._model, self._blocks, self._labels, self._skip = None, [], [], True

    def to_state(self) -> dict[str, Any]:
        model = None if self._model is None else np.frombuffer(self._model.to_bytes(), np.uint8)
        blocks = [[list(column) for column in block.values()] for block in self._blocks]
        return {"model": model, "blocks": blocks, "labels": list(self._labels), "skip": self._skip}

    def load_state(self, state: dict[str, Any]) -> None:
        self._model = None if state["model"] is None else loads(state["model"].tobytes())
        self._blocks = [{c[0]: _load_column(*c) for c in block} for block in state["blocks"]]
        self._labels, self._skip = list(state["labels"]), state["skip"]


def _load_column(name: Any, numbers: np.ndarray, texts: list[str], which: Any) -> Column:
    """Reshaping and compacting raise on a column that is damaged."""
    which = None if which is None else which.reshape(BLOCK)
    return compact(Column(name, numbers.astype(np.float64).reshape(BLOCK), texts, which))
