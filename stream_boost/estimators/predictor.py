"""Everything that a stream model and a frozen one can both do: predict, explain and be saved."""

import os
import threading
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from stream_boost import storage
from stream_boost.core.state import State
from stream_boost.encoding.events import Event
from stream_boost.encoding.tables import Table
from stream_boost.estimators.engine import Engine
from stream_boost.estimators.explanation import Explanation

_WORTH_A_TABLE = 24  # events; fewer are quicker one at a time


class Saveable:
    _kind: ClassVar[str]  # names the class in a model file

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, atomically. `stream_boost.load` opens it."""
        storage.write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """The content of the file that `save` writes."""
        return storage.dumps(self._kind, self._to_state())

    def _to_state(self) -> State:
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: State) -> Self:
        raise NotImplementedError


class Predictor(Saveable):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.RLock()

    @property
    def classes(self) -> list[Any]:
        """Every label seen, in order of first appearance."""
        return list(self._engine.labels.classes)

    @property
    def features(self) -> list[Hashable]:
        with self._lock:
            return list(self._engine.vocabulary.features)

    def categories(self, feature: Hashable) -> list[str]:
        """Those that the model knows for a feature."""
        with self._lock:
            known = self._engine.vocabulary.features.get(feature)
            return list(known.codes) if known else []

    @property
    def feature_importances(self) -> dict[Hashable, float]:
        """Each feature's share of what the trees now know, the largest first."""
        with self._lock:
            return dict(sorted(self._engine.importances().items(), key=lambda item: -item[1]))

    def predict_proba_one(self, x: Event, t: Any = None, **_: Any) -> dict[Any, float]:
        """The probability of each label seen so far. It changes nothing, and `t` has no effect."""
        engine = self._engine
        with self._lock:
            return dict(zip(engine.labels.classes, engine.score(x)))  # noqa: B905 - strict is slow

    def predict_one(self, x: Event, t: Any = None, **_: Any) -> Any:
        """The likeliest label, or None before any has been seen. A tie goes to the older label."""
        engine = self._engine
        with self._lock:
            probabilities = engine.score(x)
        return (
            engine.labels.classes[probabilities.index(max(probabilities))]
            if probabilities
            else None
        )

    def predict_proba_array(self, X: Any) -> np.ndarray:
        """Probabilities for a frame or a list of dicts, with a column for each of `classes`."""
        return self._predict(X)[0]

    def predict_proba_many(self, X: Any, t: Any = None) -> Any:
        """A frame like X, with a column for each label; for a list of dicts, a list of dicts."""
        probabilities, classes = self._predict(X)
        if isinstance(X, Sequence):
            return [dict(zip(classes, row, strict=True)) for row in probabilities.tolist()]
        from stream_boost.encoding.frames import frame_like

        return frame_like(X, probabilities, classes)

    def predict_many(self, X: Any, t: Any = None) -> Any:
        """A series like X's columns; for a list of dicts, a list."""
        probabilities, classes = self._predict(X)
        labels = [None] * len(probabilities)
        if classes:
            labels = [classes[code] for code in probabilities.argmax(axis=1).tolist()]
        if isinstance(X, Sequence):
            return labels
        from stream_boost.encoding.frames import series_like

        return series_like(X, labels)

    def check_one(self, x: Event, y: Any = None) -> None:
        """Raise what predicting `x`, and learning `y` if given, would raise."""
        self._engine.check(x)
        if y is not None:
            self.check_label(y)

    def check_label(self, y: Any) -> None:
        with self._lock:
            self._engine.labels.find(y)

    def explain_one(self, x: Event, label: Any = None) -> Explanation | None:
        """Why `label` (by default the predicted one) stands where it does against its best rival.

        None until two labels have been seen.
        """
        with self._lock:
            ranked = np.argsort(-np.array(self._engine.score(x)), kind="stable").tolist()
            code = None if label is None else self._engine.labels.find(label)
            if label is not None and code is None:
                raise ValueError(f"label {label!r} is not one of the model's classes")
            if len(ranked) < 2:
                return None
            code = ranked[0] if code is None else code
            return self._engine.explain(x, code, ranked[code == ranked[0]])

    def debug_one(self, x: Event) -> str:
        """The prediction and each feature's part in it, as text."""
        with self._lock:
            probabilities, explanation = self.predict_proba_one(x), self.explain_one(x)
        likeliest = sorted(probabilities.items(), key=lambda item: -item[1])[:5]
        lines = [f"P({label!r}) = {probability:.4f}" for label, probability in likeliest]
        if explanation:
            lines += ["", explanation.describe(x)]
        return "\n".join(lines) or "No label has been seen yet."

    def _predict(self, X: Any) -> tuple[np.ndarray, list[Any]]:
        batch = self._read(X)
        with self._lock:
            classes = self.classes
            if isinstance(batch, Table):
                return self._engine.score_table(batch), classes
            scores = [self._engine.score(x) for x in batch]
            return np.array(scores).reshape(len(batch), len(classes)), classes

    def _read(self, X: Any) -> Table | Sequence[Event]:
        """A table where that is quicker, or else the events as they are."""
        nominal = self._engine.vocabulary.nominal
        if isinstance(X, Sequence):
            return (len(X) >= _WORTH_A_TABLE and Table.from_events(X, nominal)) or X
        from stream_boost.encoding.frames import read_frame

        return read_frame(X, nominal)
