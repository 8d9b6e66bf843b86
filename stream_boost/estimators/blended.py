"""The default model."""

import dataclasses
from collections.abc import Collection, Hashable
from typing import Any

from stream_boost.core import plans, tuning
from stream_boost.core.random import derive_seed
from stream_boost.estimators import parameters
from stream_boost.estimators.stream import StreamClassifier

_SIZES = tuple(plan.size for plan in tuning.WINDOWS)


class StreamBoostClassifier(StreamClassifier):
    """Three windows over one buffer, online boosting and a linear model, blended by recent loss.

    Parameters
    ----------
    window_sizes
        Of the short, the middle and the long window; None leaves one out. The long one skips most
        events that were no surprise, so it remembers rare classes for longer than its size.
    n_models
        Members of the online booster; 0 leaves it out.
    linear
        Whether a logistic regression joins the blend.
    class_weight
        None, "balanced", or a weight by label.
    nominal_attributes
        Features whose values are categories even when they look like numbers.
    seed
        None draws one.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = StreamBoostClassifier()
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.9
    True
    """

    _kind = "blended"

    def __init__(
        self,
        *,
        window_sizes: tuple[int | None, ...] = _SIZES,
        n_models: int = 10,
        linear: bool = True,
        class_weight: str | dict[Any, float] | None = None,
        nominal_attributes: Collection[Hashable] | None = None,
        seed: int | None = 0,
    ) -> None:
        self.window_sizes, self.n_models, self.linear, self.seed = (
            window_sizes,
            n_models,
            linear,
            seed,
        )
        if not isinstance(window_sizes, Collection) or len(window_sizes) != len(tuning.WINDOWS):
            raise ValueError(
                f"window_sizes must be three sizes (short, middle, long), "
                f"each of which may be None; got {window_sizes!r}"
            )
        root = parameters.seed_or_random("seed", seed)
        windows = tuple(
            _resized(plan, size, derive_seed(root, place + 1))
            for place, (plan, size) in enumerate(zip(tuning.WINDOWS, window_sizes, strict=True))
            if size is not None
        )
        n_models = parameters.whole(
            "n_models", n_models, 0 if windows else 1, plans.MAX_ONLINE_MODELS
        )
        recipe = plans.Recipe(
            windows,
            plans.OnlinePlan(n_models, True, root) if n_models else None,
            bool(parameters.one_of("linear", linear, (True, False))),
            seed=derive_seed(root, len(tuning.WINDOWS) + 1),
        )
        super().__init__(recipe, class_weight, nominal_attributes)


def _resized(plan: plans.WindowPlan, size: Any, seed: int) -> plans.WindowPlan:
    size = parameters.whole("window_sizes", size, 1, plans.MAX_WINDOW)
    return dataclasses.replace(
        plan,
        size=size,
        refit_every=max(1, size * plan.refit_every // plan.size),
        first_fit=min(size, plan.first_fit),
        settings=dataclasses.replace(plan.settings, seed=seed),
    )
