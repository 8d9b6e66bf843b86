"""The batch core, retrained over one sliding window."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

from river import base

from stream_boost.core import plans, tuning
from stream_boost.core.stream.committee import Committee
from stream_boost.core.stream.window import Window
from stream_boost.encoding.values import seconds
from stream_boost.estimators import parameters
from stream_boost.estimators.stream import StreamClassifier


class WindowedAdaBoostClassifier(StreamClassifier):
    """AdaBoost, refitted on the latest events, with its leaves refreshed in between.

    Parameters
    ----------
    window_size
        How many events a fit sees, at most.
    max_age
        Also leave out events this much older than the newest: seconds, or a timedelta.
        `learn_one` then needs `t`.
    refit_every
        Events between fits; by default a quarter of the window. A filling window refits sooner.
    n_models, algorithm, max_depth, learning_rate, max_bins, max_features, max_samples
        Of each fit, as in `AdaBoostClassifier`, where `n_models` is `n_estimators`.
    refresh_rates
        Step sizes with which copies of the leaves follow events between fits; a learned
        blend joins them. None or () leaves each fit as it is.
    half_life
        After what share of the window an event counts half; by default none fades.
    drift_detector
        A river detector, fed the model's errors. A drift cuts the window and starts a fit.
    class_weight
        None, "balanced", or a weight by label.
    nominal_attributes
        Features whose values are categories even when they look like numbers.
    seed
        None draws one.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = WindowedAdaBoostClassifier()
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.9
    True
    """

    _kind = "windowed"

    def __init__(
        self,
        window_size: int = 2048,
        *,
        max_age: Any = None,
        refit_every: int | None = None,
        n_models: int = 16,
        algorithm: str = "logistic",
        max_depth: int = 5,
        learning_rate: float = 0.4,
        max_bins: int = 64,
        max_features: float = 0.6,
        max_samples: int | None = 4096,
        refresh_rates: Sequence[float] | None = tuning.REFRESH_RATES,
        half_life: float | None = None,
        drift_detector: Any = None,
        class_weight: str | dict[Any, float] | None = None,
        nominal_attributes: Collection[Hashable] | None = None,
        seed: int | None = 0,
    ) -> None:
        self.window_size = parameters.whole("window_size", window_size, 1, plans.MAX_WINDOW)
        self.max_age = (
            None if max_age is None else parameters.positive("max_age", seconds("max_age", max_age))
        )
        self.refit_every, self.n_models, self.algorithm = refit_every, n_models, algorithm
        self.max_depth, self.learning_rate, self.max_bins = max_depth, learning_rate, max_bins
        self.max_features, self.max_samples = max_features, max_samples
        self.refresh_rates, self.half_life = _refresh_rates(refresh_rates), half_life
        self.drift_detector, self.seed = drift_detector, seed
        if drift_detector is not None and not isinstance(
            drift_detector, base.DriftDetector | base.BinaryDriftDetector
        ):
            raise ValueError(f"drift_detector must be a river detector; got {drift_detector!r}")
        self._needs_time = max_age is not None
        super().__init__(class_weight, nominal_attributes)

    def _new_committee(self) -> Committee:
        size, refit_every, half_life = self.window_size, self.refit_every, self.half_life
        settings = parameters.fit_settings(
            self.algorithm,
            parameters.whole("n_models", self.n_models, 1, plans.MAX_ROUNDS),
            self.max_depth,
            self.learning_rate,
            self.max_bins,
            self.max_features,
            self.max_samples,
            parameters.seed_or_random("seed", self.seed),
        )
        refit_every = max(1, size // 4) if refit_every is None else refit_every
        plan = plans.WindowPlan(
            size,
            parameters.whole("refit_every", refit_every, 1),
            settings,
            self.refresh_rates or (0.0,),
            None if half_life is None else parameters.positive("half_life", half_life),
            min(size, 2),
            self.max_age,
        )
        members = [Window.start(plan)]
        return Committee.start(
            members, members if self.refresh_rates else [], self._is_balanced, size, 0
        )

    def _use(self, engine: Any) -> None:
        engine.watcher = None if self.drift_detector is None else self._watch
        super()._use(engine)

    def _watch(self, was_wrong: bool) -> int | None:
        """How many rows to keep, if this error completes a drift."""
        detector = self.drift_detector
        detector.update(int(was_wrong))
        # ADWIN knows how long the new concept has lasted.
        return (
            int(getattr(detector, "width", tuning.DRIFT_ROWS)) if detector.drift_detected else None
        )


def _refresh_rates(rates: Any) -> tuple[float, ...] | None:
    if rates is not None and (not isinstance(rates, Collection) or len(rates) > plans.MAX_RATES):
        raise ValueError(
            f"refresh_rates must be a list of up to {plans.MAX_RATES} rates, or None; got {rates!r}"
        )
    # None, not an empty tuple, on which river's clone fails.
    checked = [
        parameters.positive("refresh_rates", rate, plans.MAX_RATE)
        for rate in (() if rates is None else rates)
    ]
    return tuple(checked) or None
