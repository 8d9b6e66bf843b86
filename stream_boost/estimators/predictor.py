"""Everything that a stream model and a frozen one can both do: predict and explain."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from stream_boost.encoding.conventions import Conventions
from stream_boost.encoding.events import Event
from stream_boost.encoding.forms import Form
from stream_boost.encoding.tables import Table
from stream_boost.estimators.classes import Classes
from stream_boost.estimators.saving import Saveable
from stream_boost.estimators.scorer import Explanation, Scorer

_WORTH_A_TABLE = 24  # events; fewer are quicker one at a time


class Predictor(Saveable):
    """The public face of a `Scorer`."""

    # Of the file that a command taught it from. They have no part in what it answers in Python.
    conventions: Conventions | None = None

    def _scoring(self) -> AbstractContextManager[Scorer]:
        """The model's scorer, which stays as it is within the context."""
        raise NotImplementedError

    def _score(self, x: Event) -> tuple[Classes, list[float]]:
        """The probability of each active class, by the quickest way."""
        raise NotImplementedError

    def _score_table(self, scorer: Scorer, table: Table) -> np.ndarray:
        return scorer.score_table(table)

    @property
    def classes(self) -> list[Any]:
        """The labels seen, in order of first appearance."""
        with self._scoring() as scorer:
            return list(scorer.classes.known.classes)

    @property
    def features(self) -> list[Hashable]:
        with self._scoring() as scorer:
            return list(scorer.vocabulary.features)

    def categories(self, feature: Hashable) -> list[str]:
        """Those that the model knows for a feature."""
        with self._scoring() as scorer:
            known = scorer.vocabulary.features.get(feature)
            return list(known.codes) if known else []

    @property
    def feature_importances(self) -> dict[Hashable, float]:
        """Each feature's share of what the trees now know, the largest first."""
        with self._scoring() as scorer:
            return largest_first(scorer.importances())

    def forms(self) -> dict[Hashable, Form]:
        """How it knows each of the features that it relies on, for checking new events."""
        raise NotImplementedError

    def predict_proba_one(self, x: Event, t: Any = None, **_: Any) -> dict[Any, float]:
        """The probability of each of `classes`. `t` has no effect."""
        classes, probabilities = self._score(x)
        return classes.by_label(probabilities)

    def predict_one(self, x: Event, t: Any = None, **_: Any) -> Any:
        """The likeliest label, or None before any has been seen. A tie goes to the older label."""
        classes, probabilities = self._score(x)
        return classes.active[probabilities.index(max(probabilities))] if probabilities else None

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
        with self._scoring() as scorer:
            scorer.check(x)
        if y is not None:
            self.check_label(y)

    def check_label(self, y: Any) -> None:
        with self._scoring() as scorer:
            scorer.classes.find(y)

    def explain_one(self, x: Event, label: Any = None) -> Explanation | None:
        """Why `label` (by default the predicted one) stands where it does against its best rival.

        None until two labels have been seen.
        """
        with self._scoring() as scorer:
            return scorer.explain(x, label)

    def debug_one(self, x: Event, label: Any = None) -> str:
        """The prediction, and each feature's part in `explain_one(x, label)`, as text."""
        with self._scoring():
            probabilities, explanation = self.predict_proba_one(x), self.explain_one(x, label)
        likeliest = sorted(probabilities.items(), key=lambda item: -item[1])
        shown = likeliest[:5] + [item for item in likeliest[5:] if item[0] == label]
        lines = [f"P({name!r}) = {probability:.4f}" for name, probability in shown]
        if explanation:
            lines += ["", explanation.describe(x)]
        return "\n".join(lines) or "No label has been seen yet."

    def _predict(self, X: Any) -> tuple[np.ndarray, list[Any]]:
        batch = self._read(X)
        with self._scoring() as scorer:
            classes = scorer.classes
            if isinstance(batch, Table):
                scores = self._score_table(scorer, batch)
            else:
                scores = np.array([self._score(x)[1] for x in batch])
        scores = scores.reshape(len(scores), len(classes.active))
        return classes.widened(scores, classes.active), list(classes.known.classes)

    def _nominal(self) -> frozenset[Hashable]:
        with self._scoring() as scorer:
            return scorer.vocabulary.nominal

    def _read(self, X: Any) -> Table | Sequence[Event]:
        """A table where that is quicker, or else the events as they are."""
        nominal = self._nominal()
        if isinstance(X, Sequence):
            return (len(X) >= _WORTH_A_TABLE and Table.from_events(X, nominal)) or X
        from stream_boost.encoding.frames import read_frame

        return read_frame(X, nominal)


def largest_first(shares: dict[Hashable, float]) -> dict[Hashable, float]:
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
