"""Oza and Russell's rule over any river classifier, in place of the compiled engine."""

import copy
import inspect
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np

from stream_boost.core.plans import OnlinePlan
from stream_boost.core.state import State
from stream_boost.core.stream import oza
from stream_boost.encoding.events import Event, read_event
from stream_boost.encoding.labels import Labels
from stream_boost.encoding.vocabulary import Vocabulary
from stream_boost.estimators.report import describe_booster


class ForeignEngine:
    learns_tables = False

    def __init__(self, model: Any, plan: OnlinePlan) -> None:
        self.labels, self.vocabulary, self.n_events = Labels(), Vocabulary(), 0
        self._members = [model.clone() for _ in range(plan.n_models)]
        self._adaptive = plan.adaptive
        self._booster = oza.Booster.start(plan.n_models, plan.adaptive, plan.seed)
        self._is_pipeline = hasattr(model, "steps")
        last_step = model[-1] if self._is_pipeline else model
        self._takes_weights = "w" in inspect.signature(last_step.learn_one).parameters
        if not self._takes_weights:  # it can only learn a whole number of times
            self._booster = self._booster._replace(resolution=1.0)

    def check(self, x: Event) -> None:
        if not self._is_pipeline:  # whose first step may well take text or lists
            read_event(x, frozenset())

    def score(self, x: Event) -> list[float]:
        self.check(x)
        codes = self.labels.codes
        shares = np.full(len(codes), 1e-9)
        for member, vote in zip(self._members, self._booster.votes(len(codes)), strict=True):
            for label, share in self._opinion(member, x).items() if vote else ():
                if label in codes:
                    shares[codes[label]] += vote * share
        return (shares / shares.sum()).tolist()

    def opinions(self) -> bytes:
        return b""

    def prepare(self, x: Event, served: bytes | None) -> None:
        self.check(x)

    def learn(self, x: Event, label: int, weight: float, influence: float, time: float) -> None:
        y, n_classes, boosted = self.labels.classes[label], len(self.labels.classes), 1.0
        for number, member in enumerate(self._members):
            before = member.predict_one(x) if self._adaptive else None
            self._teach(member, x, y, boosted, influence)
            right = bool((before if self._adaptive else member.predict_one(x)) == y)
            boosted = oza.judge_one(self._booster, number, right, boosted, influence, n_classes)
        self.n_events += 1

    def explain(self, x: Event, label: int, rival: int) -> None:
        return None

    def importances(self) -> dict[Hashable, float]:
        return {}

    def describe(self) -> State:
        online = describe_booster(self._booster, 1.0, self.labels.classes)
        return {"windows": [], "online": online, "linear": None}

    def to_state(self, frozen: bool = False) -> "ForeignEngine":
        return _refuse_freezing() if frozen else copy.deepcopy(self)

    @staticmethod
    def from_state(state: "ForeignEngine") -> "ForeignEngine":
        return state

    def _teach(self, member: Any, x: Event, y: Any, boosted: float, influence: float) -> None:
        if not self._takes_weights:
            for _ in range(int(oza.repeats_of(self._booster, boosted * influence))):
                member.learn_one(x, y)
        elif times := oza.repeats_of(self._booster, boosted):
            member.learn_one(x, y, w=times * influence)

    def _opinion(self, member: Any, x: Event) -> dict[Any, float]:
        if self._adaptive:
            try:
                return member.predict_proba_one(x)
            except NotImplementedError:
                pass
        return {member.predict_one(x): 1.0}


def _refuse_freezing() -> NoReturn:
    raise TypeError(
        "a model that boosts a river classifier (model=) cannot be frozen; "
        "use pickle or copy.deepcopy"
    )
