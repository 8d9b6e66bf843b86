"""Online boosting with Poisson-weighted updates."""

import copy
import inspect
from collections.abc import Collection, Hashable, Sequence
from typing import Any

from stream_boost.core import plans, tuning
from stream_boost.core.records import Tree
from stream_boost.core.stream.committee import Committee
from stream_boost.core.stream.online import OnlineBoosting
from stream_boost.encoding.events import Event
from stream_boost.encoding.tables import Table
from stream_boost.encoding.vocabulary import Vocabulary, name_order
from stream_boost.estimators import parameters
from stream_boost.estimators.frozen import FrozenModel
from stream_boost.estimators.river_booster import RiverBooster
from stream_boost.estimators.stream import StreamClassifier


class OnlineAdaBoostClassifier(StreamClassifier):
    """Oza and Russell's online boosting: no window, bounded memory, and the quickest of the three.

    Parameters
    ----------
    model
        A river classifier to boost. None uses our own compiled incremental trees.
    n_models
        How many members.
    seed
        None draws one.
    adaptive
        Fade the members' records and leaves, bound λ, vote with probabilities, and restart full
        trees, so as to follow drift. False is the paper's rule exactly.
    class_weight
        None, "balanced", or a weight by label.
    nominal_attributes
        Features whose values are categories even when they look like numbers.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = OnlineAdaBoostClassifier()
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.85
    True

    References
    ----------
    Oza and Russell, "Online Bagging and Boosting", AISTATS 2001.
    """

    _kind = "online"

    def __init__(
        self,
        model: Any = None,
        n_models: int = 10,
        seed: int | None = 0,
        *,
        adaptive: bool = True,
        class_weight: str | dict[Any, float] | None = None,
        nominal_attributes: Collection[Hashable] | None = None,
    ) -> None:
        self.model, self.n_models, self.seed, self.adaptive = model, n_models, seed, adaptive
        if model is not None and not all(hasattr(model, name) for name in ("clone", "predict_one")):
            raise ValueError(f"model must be a river classifier, or None; got {model!r}")
        super().__init__(class_weight, nominal_attributes)

    def freeze(self, min_events: int = tuning.LEAST_SUPPORT) -> FrozenModel:
        """A small model for when no more labels come. It knows no name that few events had."""
        if self.model is not None:
            raise TypeError(
                "a model that boosts a river classifier (model=) cannot be frozen; "
                "use pickle or copy.deepcopy"
            )
        return super().freeze(min_events)

    def _checked(self) -> tuple[int, bool, int]:
        return (
            parameters.whole("n_models", self.n_models, 1, plans.MAX_ONLINE_MODELS),
            bool(parameters.one_of("adaptive", self.adaptive, (True, False))),
            parameters.seed_or_random("seed", self.seed),
        )

    def _new_committee(self) -> Committee:
        member = OnlineBoosting.start(*self._checked())
        return Committee.start([member], [member] * member.adaptive, self._is_balanced, 0, 0)

    # With `model=`, a RiverBooster takes the engine's place.

    def _start(self, vocabulary: Vocabulary) -> None:
        if self.model is None:
            return super()._start(vocabulary)
        member = _told_of_nominals(self.model, vocabulary.nominal)
        self._use(RiverBooster(member, *self._checked(), self._is_balanced, self._class_weights))

    def _read(self, X: Any) -> Table | Sequence[Event]:
        if self.model is None:
            return super()._read(X)
        from stream_boost.encoding.frames import frame_events

        return X if isinstance(X, Sequence) else frame_events(X)

    def _state(self) -> Tree:
        if self.model is None:
            return super()._state()
        with self._scoring():
            return {"parameters": self._parameters(), "booster": copy.deepcopy(self._engine)}

    def _restore(self, state: Tree) -> None:
        return super()._restore(state) if self.model is None else self._use(state["booster"])


def _told_of_nominals(model: Any, nominal: frozenset[Hashable]) -> Any:
    if not nominal:
        return model
    if "nominal_attributes" not in inspect.signature(type(model)).parameters:
        raise ValueError(
            f"nominal_attributes cannot be used with model={model}, which has no such parameter; "
            "leave it out, and encode those features in front of the model"
        )
    names = nominal.union(model.nominal_attributes or ())
    return model.clone({"nominal_attributes": sorted(names, key=name_order)})
