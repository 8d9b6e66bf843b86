"""What the three river models share: learning, reporting, freezing and saving."""

import inspect
import math
from collections.abc import Collection, Hashable, Sequence
from typing import Any, Self

import numpy as np
from river import base

from stream_boost.core import state as check
from stream_boost.core.plans import Recipe
from stream_boost.core.state import State
from stream_boost.core.stream.committee import Committee
from stream_boost.encoding.events import Event
from stream_boost.encoding.labels import Labels
from stream_boost.encoding.tables import Table
from stream_boost.encoding.values import seconds
from stream_boost.encoding.vocabulary import Vocabulary, name_order
from stream_boost.estimators import parameters
from stream_boost.estimators.engine import Engine, Lessons
from stream_boost.estimators.frozen import FrozenModel
from stream_boost.estimators.predictor import Predictor
from stream_boost.estimators.warmup import warm_up
from stream_boost.estimators.weighting import Weighting


class StreamClassifier(Predictor, base.Classifier):
    """A river classifier that needs nothing declared. One thread may learn while others predict."""

    _needs_time = False

    def __init__(
        self,
        recipe: Recipe,
        class_weight: str | dict[Any, float] | None,
        nominal_attributes: Collection[Hashable] | None,
    ) -> None:
        self.class_weight, self.nominal_attributes = class_weight, nominal_attributes
        self._weighting = Weighting(class_weight)
        self._clock = -math.inf
        vocabulary = Vocabulary(parameters.names("nominal_attributes", nominal_attributes))
        super().__init__(self._build_engine(recipe, vocabulary))

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def n_events(self) -> int:
        """How many labels the model has learned."""
        return self._engine.n_events

    def learn_one(
        self, x: Event, y: Any, w: float = 1.0, t: Any = None, served: bytes | None = None
    ) -> None:
        """Learn one event, of weight `w`, that happened at time `t`.

        `served` is what `serve_one` gave for this event. Bad input raises, and changes nothing.
        """
        if type(w) is not float or w != 1.0:
            w = parameters.weight(w)
        time = self._read_time(t) if t is not None or self._needs_time else -math.inf
        engine = self._engine
        with self._lock:
            label = engine.labels.find(y)
            engine.prepare(x, served)
            if not w:
                return
            if label is None:
                label = engine.labels.add(y)
            if time > self._clock:
                self._clock = time
            influence = w
            if w != 1.0 or not self._weighting.is_idle:
                w, influence = self._weighting.weigh(w, y, label, engine.n_events)
            engine.learn(x, label, w, influence, self._clock)

    def serve_one(self, x: Event) -> tuple[dict[Any, float], bytes]:
        """`predict_proba_one`, and the members' opinions, to hand to `learn_one` with the label.

        When labels come late, the blend can then judge each member on what it really served.
        """
        with self._lock:
            return self.predict_proba_one(x), self._engine.opinions()

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        """`learn_one` on each row of a frame or a list of dicts. If one is bad, none is learned."""
        self.predict_learn_many(X, y, w, t)

    def predict_learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> np.ndarray:
        """Score each row, then learn it. Returns the probabilities, a column for each class."""
        batch = self._read(X)
        n_rows = batch.n_rows if isinstance(batch, Table) else len(batch)
        y = parameters.one_each("y", y, n_rows)
        weights, times = parameters.weights(w, n_rows), self._read_times(t, n_rows)
        with self._lock:
            labels = self._engine.labels.copy()
            codes = labels.codes_of(y)
            if isinstance(batch, Table) and weights.all() and self._engine.learns_tables:
                return self._learn_table(batch, labels.classes, codes, weights, times)
            return self._learn_each(self._events(X), y, weights, times)

    def report(self) -> State:
        """Plain data about the latest fits and the blend."""
        with self._lock:
            return {
                "events": self.n_events,
                "classes": self.classes,
                "dropped": self._engine.vocabulary.dropped,
                "importances": self.feature_importances,
                **self._engine.describe(),
            }

    def freeze(self) -> FrozenModel:
        """A small copy that predicts as this model does now, and no longer learns."""
        with self._lock:
            engine = Engine.from_state(self._engine.to_state(frozen=True), frozen=True)
            return FrozenModel(engine, self._clock if self._clock > -math.inf else None)

    def to_bytes(self) -> bytes:
        with self._lock:
            return super().to_bytes()

    def clone(self, new_params: State | None = None, include_attributes: bool = False) -> Self:
        clone = super().clone(new_params)
        if include_attributes:
            clone._restore(self.__getstate__())
        return clone

    def __getstate__(self) -> State:
        with self._lock:
            names = inspect.signature(type(self)).parameters
            return {
                "parameters": {name: getattr(self, name) for name in names},
                "engine": _copied(self._engine.to_state()),
                "weighting": _copied(self._weighting.to_state()),
                "clock": self._clock,
            }

    def __setstate__(self, state: State) -> None:
        type(self).__init__(self, **state["parameters"])
        self._restore(state)

    def _restore(self, state: State) -> None:
        self._engine = self._engine.from_state(state["engine"])
        self._weighting.restore(state["weighting"])
        self._clock = check.number(state["clock"], "clock")

    def _to_state(self) -> State:
        state = self.__getstate__()
        for name, value in state["parameters"].items():
            if isinstance(value, base.Base):
                raise TypeError(
                    f"{name}={value} is not ours, so a model file cannot hold it; "
                    "use pickle or copy.deepcopy for this model"
                )
        if self.nominal_attributes is not None:
            state["parameters"]["nominal_attributes"] = sorted(
                self.nominal_attributes, key=name_order
            )
        return state

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = cls.__new__(cls)
        model.__setstate__(state)
        return model

    def _build_engine(self, recipe: Recipe, vocabulary: Vocabulary) -> Engine:
        warm_up(
            windows=bool(recipe.windows),
            online=bool(recipe.online),
            linear=recipe.linear,
            algorithm=recipe.windows[0].settings.algorithm if recipe.windows else "logistic",
        )
        return Engine(Committee(recipe), vocabulary, Labels())

    def _learn_table(
        self,
        table: Table,
        classes: list[Any],
        codes: np.ndarray,
        weights: np.ndarray,
        times: np.ndarray,
    ) -> np.ndarray:
        influence = weights
        if not self._weighting.is_idle or (weights != 1).any():
            pairs = enumerate(zip(weights.tolist(), codes.tolist(), strict=True), self.n_events)
            weighed = [self._weighting.weigh(w, classes[code], code, n) for n, (w, code) in pairs]
            weights, influence = np.array(weighed).reshape(-1, 2).T
        times = np.maximum.accumulate(np.append(self._clock, times))
        self._clock = float(times[-1])
        lessons = Lessons(classes, codes, weights, influence, times[1:])
        return self._engine.score_and_learn_table(table, lessons)

    def _learn_each(
        self, events: Sequence[Event], y: list[Any], weights: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        for x in events if len(events) > 1 else ():
            self._engine.check(x)
        scores = []
        for x, label, w, t in zip(events, y, weights.tolist(), times.tolist(), strict=True):
            scores.append(self._engine.score(x))
            self.learn_one(x, label, w, t if t > -math.inf else None)
        width = len(self._engine.labels.classes)
        return np.array([row + [0.0] * (width - len(row)) for row in scores]).reshape(len(y), width)

    @staticmethod
    def _events(X: Any) -> Sequence[Event]:
        from stream_boost.encoding.frames import frame_events

        return X if isinstance(X, Sequence) else frame_events(X)

    def _read_time(self, t: Any) -> float:
        if type(t) is float and math.isfinite(t):
            return t
        if t is None and self._needs_time:
            raise ValueError("max_age is set, so each event to learn needs its time: pass t=")
        return -math.inf if t is None else seconds("t", t)

    def _read_times(self, t: Any, n_rows: int) -> np.ndarray:
        if isinstance(t, str) or not hasattr(t, "__len__"):
            return np.full(n_rows, self._read_time(t))
        return np.array([self._read_time(time) for time in parameters.one_each("t", t, n_rows)])


def _copied(state: Any) -> Any:
    """A state that later learning cannot reach: pickle reads it after the lock is released."""
    if isinstance(state, dict):
        return {key: _copied(value) for key, value in state.items()}
    if isinstance(state, list):
        return [_copied(value) for value in state]
    return state.copy() if isinstance(state, np.ndarray) else state
