"""A model that only predicts."""

import functools
import hashlib
from collections.abc import Collection, Hashable, Sequence
from typing import Any, Self

import numpy as np

from stream_boost.core import plans
from stream_boost.core import state as check
from stream_boost.core.batch.ensemble import Ensemble
from stream_boost.core.batch.fitting import Dataset, finish, fit_forest
from stream_boost.core.rows import Sizes
from stream_boost.core.state import State
from stream_boost.core.stream.committee import Committee
from stream_boost.encoding.events import sparse_rows
from stream_boost.encoding.labels import Labels
from stream_boost.encoding.tables import Table
from stream_boost.encoding.values import seconds
from stream_boost.encoding.vocabulary import Vocabulary
from stream_boost.estimators import parameters
from stream_boost.estimators.engine import Engine
from stream_boost.estimators.predictor import Predictor


class FrozenModel(Predictor):
    """The encoding, trees and classes of a model, without its rows. It comes from `freeze()`."""

    _kind = "frozen"

    def __init__(self, engine: Engine, last_label_time: float | None) -> None:
        super().__init__(engine)
        self.last_label_time = last_label_time

    def to_bytes(self) -> bytes:
        data = super().to_bytes()
        vars(self).setdefault("version", _digest(data))  # so that asking for both serialises once
        return data

    @functools.cached_property
    def version(self) -> str:
        """A digest of the content: equal models have equal versions."""
        return _digest(super().to_bytes())

    @property
    def nominal_attributes(self) -> frozenset[Hashable]:
        return self._engine.vocabulary.nominal

    def freeze(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_state, (self._to_state(),)

    def _to_state(self) -> State:
        return {
            "engine": self._engine.to_state(frozen=True),
            "last_label_time": self.last_label_time,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        time = state["last_label_time"]
        time = None if time is None else check.number(time, "last_label_time")
        return cls(Engine.from_state(state["engine"], frozen=True), time)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def freeze_fit(
    ensemble: Ensemble,
    settings: plans.Settings,
    vocabulary: Vocabulary,
    labels: Labels,
    last_label_time: float | None = None,
) -> FrozenModel:
    """One batch fit, as a window that is never refreshed."""
    plan = plans.WindowPlan(1, 1, settings, (0.0,), None, 1)
    committee = Committee(plans.Recipe((plan,), stacked=False))
    committee.resize(Sizes(len(labels.classes), vocabulary.n_columns, vocabulary.n_codes))
    committee.windows[0].forest.replace(ensemble, np.arange(len(labels.classes)), 1)
    return FrozenModel(Engine(committee, vocabulary, labels), last_label_time)


def fit_events(
    events: Any,
    labels: Any,
    weights: Any = None,
    *,
    last_label_time: Any = None,
    nominal_attributes: Collection[Hashable] | None = None,
    algorithm: str = "logistic",
    n_models: int = 32,
    max_depth: int = 5,
    learning_rate: float = 0.4,
    seed: int | None = 0,
) -> FrozenModel:
    """Fit the batch core on a list of dicts or a frame, straight into a frozen model."""
    n_rounds = parameters.whole("n_models", n_models, 1, plans.MAX_ROUNDS)
    settings = parameters.fit_settings(
        algorithm,
        n_rounds,
        max_depth,
        learning_rate,
        64,
        0.6,
        16_384,
        parameters.seed_or_random("seed", seed),
    )
    vocabulary = Vocabulary(parameters.names("nominal_attributes", nominal_attributes))
    if isinstance(events, Sequence):
        table = Table.from_events(events, vocabulary.nominal)
    else:
        from stream_boost.encoding.frames import read_frame

        table = read_frame(events, vocabulary.nominal)
    if table:
        table.register(vocabulary)
    rows = table.rows(vocabulary) if table else sparse_rows(events, vocabulary)

    classes = Labels()
    codes = classes.codes_of(parameters.one_each("labels", labels, rows.n_rows))
    weights = parameters.weights(weights, rows.n_rows)
    kept = weights.nonzero()[0]
    if not len(kept):
        raise ValueError("there is no event with a weight above 0 to fit")
    sizes = Sizes(len(classes.classes), vocabulary.n_columns, vocabulary.n_codes)
    data = Dataset(rows.take(kept), codes[kept], weights[kept], sizes)
    ensemble, _, _ = finish(fit_forest(data, settings))
    time = None if last_label_time is None else seconds("last_label_time", last_label_time)
    return freeze_fit(ensemble, settings, vocabulary, classes, time)
