"""The default model."""

from collections.abc import Collection, Hashable
from typing import Any

from stream_boost.core import plans, tuning
from stream_boost.core.random import derive_seed
from stream_boost.core.stream.committee import Committee
from stream_boost.core.stream.linear import Linear
from stream_boost.core.stream.member import Member
from stream_boost.core.stream.neighbours import Neighbours
from stream_boost.core.stream.online import OnlineBoosting
from stream_boost.core.stream.runs import Runs
from stream_boost.core.stream.window import Window
from stream_boost.estimators import parameters
from stream_boost.estimators.stream import StreamClassifier

_SIZES = (None, *(plan.size for plan in tuning.WINDOWS[1:]))


class StreamBoostClassifier(StreamClassifier):
    """Two boosted windows, online boosting, a linear model and neighbours, in a learned blend.

    Parameters
    ----------
    window_sizes
        Of the short, the middle and the long window; None leaves one out. The long one skips most
        events that were no surprise, so it remembers rare classes for longer than its size.
        Beside the other members a short one, such as 256, has cut no errors in our benchmarks.
    n_models
        Members of the online booster; 0 leaves it out.
    linear
        Whether a logistic regression joins the blend.
    neighbours
        Whether the nearest of the recent events do. They need a window.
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
        neighbours: bool = True,
        class_weight: str | dict[Any, float] | None = None,
        nominal_attributes: Collection[Hashable] | None = None,
        seed: int | None = 0,
    ) -> None:
        self.window_sizes, self.n_models = window_sizes, n_models
        self.linear, self.neighbours, self.seed = linear, neighbours, seed
        if not isinstance(window_sizes, Collection) or len(window_sizes) != len(tuning.WINDOWS):
            raise ValueError(
                f"window_sizes must be three sizes (short, middle, long), "
                f"each of which may be None; got {window_sizes!r}"
            )
        super().__init__(class_weight, nominal_attributes)

    def _new_committee(self) -> Committee:
        root = parameters.seed_or_random("seed", self.seed)
        windows = [
            _resized(plan, size, derive_seed(root, place + 1))
            for place, (plan, size) in enumerate(
                zip(tuning.WINDOWS, self.window_sizes, strict=True)
            )
            if size is not None
        ]
        memory = max((plan.size for plan in windows), default=0)
        members: list[Member] = [Window.start(plan) for plan in windows]
        # The short window and the online trees follow the moment; they count as slow only alone.
        slow = members[next(iter(self.window_sizes)) is not None :] or members[:]
        fewest = 0 if windows else 1
        if n_trees := parameters.whole("n_models", self.n_models, fewest, plans.MAX_ONLINE_MODELS):
            members.append(OnlineBoosting.start(n_trees, True, root))
        others: list[Member] = []
        if parameters.one_of("linear", self.linear, (True, False)):
            others.append(Linear.start())
        if parameters.one_of("neighbours", self.neighbours, (True, False)) and windows:
            others.append(Neighbours.start(memory))
        slow, members = [*(slow or members), *others], [*members, *others, Runs.start()]
        seed = derive_seed(root, len(tuning.WINDOWS) + 1)
        return Committee.start(members, slow, self._is_balanced, memory, seed)


def _resized(plan: plans.WindowPlan, size: Any, seed: int) -> plans.WindowPlan:
    size = parameters.whole("window_sizes", size, 1, plans.MAX_WINDOW)
    return plan._replace(
        size=size,
        refit_every=max(1, size * plan.refit_every // plan.size),
        first_fit=min(size, plan.first_fit),
        settings=plan.settings._replace(seed=seed),
    )
