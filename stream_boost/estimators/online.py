"""Online boosting with Poisson-weighted updates."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, cast

from stream_boost.core import plans
from stream_boost.encoding.events import Event
from stream_boost.encoding.tables import Table
from stream_boost.encoding.vocabulary import Vocabulary
from stream_boost.estimators import parameters
from stream_boost.estimators.engine import Engine
from stream_boost.estimators.foreign import ForeignEngine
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
        self._plan = plans.OnlinePlan(
            parameters.whole("n_models", n_models, 1, plans.MAX_ONLINE_MODELS),
            bool(parameters.one_of("adaptive", adaptive, (True, False))),
            parameters.seed_or_random("seed", seed),
        )
        recipe = plans.Recipe(online=self._plan, stacked=self._plan.adaptive)
        super().__init__(recipe, class_weight, nominal_attributes)

    def _build_engine(self, recipe: plans.Recipe, vocabulary: Vocabulary) -> Engine:
        if self.model is None:
            return super()._build_engine(recipe, vocabulary)
        return cast(Engine, ForeignEngine(self.model, self._plan))

    def _read(self, X: Any) -> Table | Sequence[Event]:
        return super()._read(X) if self.model is None else self._events(X)
