"""The batch core, as a scikit-learn estimator."""

import copy
import os
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import validate_data

from stream_boost.core import plans
from stream_boost.core.batch.boosting import boost
from stream_boost.core.batch.fitting import RULES, base_scores
from stream_boost.core.batch.margins import leads
from stream_boost.core.records import Tree, from_tree, require, to_tree
from stream_boost.core.softmax import probabilities
from stream_boost.core.threads import BLOCK_ROWS, ONE_THREAD, Threads
from stream_boost.core.tuning import BATCH_SAMPLES, LEAST_SUPPORT
from stream_boost.encoding.labels import Labels
from stream_boost.estimators import batch_data, parameters
from stream_boost.estimators.early_stopping import hold_out, until_no_gain
from stream_boost.estimators.frozen import FrozenModel, fit_scorer
from stream_boost.estimators.history import History
from stream_boost.estimators.saving import Saveable
from stream_boost.estimators.voters import (
    ForeignVoters,
    Split,
    StoredVoters,
    TreeVoters,
    train_foreign,
    train_trees,
)


class StoredBatchModel(NamedTuple):
    parameters: dict[str, Any]
    classes: list[Any]
    has_names: bool
    settings: plans.Settings
    voters: StoredVoters
    history: History


class AdaBoostClassifier(Saveable, ClassifierMixin, BaseEstimator):
    """AdaBoost on compiled histogram trees. Missing values, strings and frames need no preparing.

    Parameters
    ----------
    estimator
        A scikit-learn classifier that takes `sample_weight`, to use instead of our trees.
    n_estimators
        The most rounds. A fit ends sooner at a perfect learner, or one no better than chance.
    learning_rate
        Shrinks each round's vote.
    algorithm
        "discrete" (AdaBoost.M1, and SAMME for many classes), "real" (confidence-rated leaves) or
        "logistic" (bounded weights, for noisy labels).
    max_depth, max_bins
        Of our trees. Splits are exact for a feature with no more distinct values than bins.
    min_weight_fraction_leaf
        The least share of a round's weight that a leaf may hold.
    max_features
        The share of features tried at each split.
    max_samples
        About how many rows a split search sees, chosen by weight; votes always use all. None is
        every row. "auto" samples for "logistic" only, so the other two stay textbook-exact.
    categorical_features
        Names or positions of columns whose numbers are categories.
    class_weight
        None, "balanced", or a weight by label.
    early_stopping, validation_fraction, n_iter_no_change
        Hold out that share of rows, and stop after that many rounds that do not help them.
    n_jobs
        Threads; -1 is one a core. The result does not depend on it.
    random_state
        For sampling and the held-out rows. None draws one.

    Attributes
    ----------
    estimator_errors_, estimator_weights_
        Each round's ε, and its α = ½ ln((1 − ε)/ε), which is half of scikit-learn's weight.
        Where leaves have their own confidence, the weight is the learning rate.

    Examples
    --------
    >>> model = AdaBoostClassifier(n_estimators=3).fit([[1], [2], [3], [4], [5]], [1, 1, 0, 1, 0])
    >>> model.estimator_errors_.round(4).tolist()
    [0.2, 0.125, 0.2143]

    References
    ----------
    Freund and Schapire (1997); Schapire and Singer (1999); Friedman, Hastie and Tibshirani (2000);
    Zhu, Zou, Rosset and Hastie (2009).
    """

    _kind = "batch"

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 100,
        learning_rate: float = 1.0,
        algorithm: str = "discrete",
        max_depth: int = 1,
        max_bins: int = 255,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float = 1.0,
        max_samples: int | str | None = "auto",
        categorical_features: Any = None,
        class_weight: str | dict[Any, float] | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.algorithm = algorithm
        self.max_depth = max_depth
        self.max_bins = max_bins
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_samples = max_samples
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost on X and y. If this raises, an earlier fit stays whole."""
        settings, X = self._checked_settings(), batch_data.as_table(X)
        classes, labels = batch_data.read_labels(y, X.shape[0])
        weights = batch_data.read_weights(sample_weight, self.class_weight, classes, labels)
        train = weights.nonzero()[0]
        held_out = train[:0]
        if self.early_stopping:
            held_out = hold_out(train, labels, self.validation_fraction, settings.seed)
            train = np.setdiff1d(train, held_out, assume_unique=True)
        split = Split(X, train, held_out, labels[train], weights[train], len(classes))

        with self._threads() as threads:
            if self.estimator is None:
                categorical = parameters.names("categorical_features", self.categorical_features)
                training = train_trees(split, categorical, settings, threads)
            else:
                training = train_foreign(split, self.estimator, settings)
            rule = RULES[settings.algorithm](
                split.labels, split.weights, len(classes), settings.learning_rate, threads
            )
            boosting = boost(training.learner, rule, settings.n_rounds)
            if self.early_stopping:
                judges = (labels[held_out], weights[held_out], self.n_iter_no_change)
                rounds = until_no_gain(boosting, training.score_held_out, rule.base, *judges)
            else:
                rounds = list(boosting)

        base = base_scores(split.labels, split.weights, rule, rounds)
        burden = np.zeros(len(labels))
        burden[train] = rule.weights / split.weights * (split.weights.sum() / (rule.total or 1.0))
        fitted, voters = copy.copy(self), training.finish(base, rounds)
        validate_data(fitted, X, skip_check_array=True)
        fitted._keep(classes, settings, voters, History.of(base, rounds, burden))
        self.__dict__ = fitted.__dict__  # at once, so that an interrupt cannot mix two fits
        return self

    def predict(self, X: Any) -> np.ndarray:
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """With two classes, sigmoid(2F)."""
        return probabilities(self._scores(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes, the textbook's F = Σ α·h; with more, a score for each class."""
        return _decision(self._scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return (self.classes_[stage.argmax(axis=1)] for stage in self.staged_predict_proba(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        X = self._checked(X)
        return (probabilities(stage.copy()) for stage in self._voters.staged_scores(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        X = self._checked(X)
        return (_decision(stage.copy()) for stage in self._voters.staged_scores(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        y = np.asarray(y)
        return (float(np.average(p == y, weights=sample_weight)) for p in self.staged_predict(X))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits, weighted by their votes."""
        self._require_fit()
        return self._voters.importances()

    def diagnostics(self) -> list[dict[str, float | None]]:
        """Each round's ε, edge, α, Z, loss, training error and bounds, or None if undefined."""
        self._require_fit()
        return self._history.by_round(self._settings, len(self.classes_))

    def margins(self, X: Any, y: Any) -> np.ndarray:
        """y·F(x) / Σα, in [−1, 1]; with more classes, the lead over the best other class."""
        scores = self._scores(X)
        classes, labels = batch_data.read_labels(y, len(scores))
        if unknown := set(classes.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"y has labels that the model was not fitted on: {sorted(unknown)}")
        labels = self.classes_.searchsorted(classes).astype(np.uint32)[labels]
        return (leads(scores, labels) / (self._history.reach or 1.0)).clip(-1, 1)

    def margin_distribution(
        self, X: Any, y: Any, points: int = 201
    ) -> tuple[np.ndarray, np.ndarray]:
        """Thresholds θ from −1 to 1, and the share of rows with a margin of at most each."""
        margins, thresholds = np.sort(self.margins(X, y)), np.linspace(-1, 1, points)
        return thresholds, margins.searchsorted(thresholds, "right") / len(margins)

    def heaviest_rows(self, n: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """Suspected wrong labels: the rows whose weight grew most, and by what factor."""
        self._require_fit()
        rows = np.argsort(-self._history.burden, kind="stable")[: parameters.whole("n", n, 1)]
        return rows, self._history.burden[rows]

    def freeze(self, min_events: int = LEAST_SUPPORT) -> FrozenModel:
        """A copy that scores dicts and needs no scikit-learn. An array's features are 0, 1, 2...

        It knows no feature or category that fewer than `min_events` rows had.
        """
        self._require_fit()
        vocabulary, ensemble, column_counts, code_counts, numbers = self._voters.record().restore()
        scorer = fit_scorer(ensemble, vocabulary, self.classes_.tolist())
        scorer = scorer.supported(column_counts, code_counts, min_events)
        names = scorer.vocabulary.features
        numbers = numbers and {name: numbers[name] for name in names if name in numbers}
        return FrozenModel(scorer, None, numbers=numbers)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_foreign = hasattr(self.estimator, "__sklearn_tags__")
        tags.input_tags.allow_nan = not is_foreign or get_tags(self.estimator).input_tags.allow_nan
        return tags

    def _checked_settings(self) -> plans.Settings:
        parameters.one_of("early_stopping", self.early_stopping, (True, False))
        parameters.positive("validation_fraction", self.validation_fraction, 0.9)
        parameters.whole("n_iter_no_change", self.n_iter_no_change, 1)
        seed, max_samples = self.random_state, self.max_samples
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31)
        if max_samples == "auto":
            max_samples = BATCH_SAMPLES if self.algorithm == "logistic" else None
        return parameters.fit_settings(
            self.algorithm,
            parameters.whole("n_estimators", self.n_estimators, 1, plans.MAX_ROUNDS),
            self.max_depth,
            self.learning_rate,
            self.max_bins,
            self.max_features,
            max_samples,
            parameters.seed_or_random("random_state", seed),
            self.min_weight_fraction_leaf,
        )

    def _threads(self) -> Threads:
        if self.n_jobs == 0:
            raise ValueError("n_jobs must not be 0; use None or 1 for one thread, -1 for all cores")
        n_jobs = parameters.whole("n_jobs", self.n_jobs or 1, -1024, 1024)
        return Threads(n_jobs if n_jobs > 0 else max(1, (os.cpu_count() or 1) + 1 + n_jobs))

    def _keep(
        self,
        classes: np.ndarray,
        settings: plans.Settings,
        voters: TreeVoters | ForeignVoters,
        history: History,
    ) -> None:
        self.classes_, self.n_classes_, self.n_iter_ = classes, len(classes), len(history.errors)
        self.estimator_errors_, self.estimator_weights_ = history.errors, history.alphas
        self.estimators_ = voters.estimators if isinstance(voters, ForeignVoters) else None
        self._settings, self._voters, self._history = settings, voters, history

    def _require_fit(self) -> None:
        if not hasattr(self, "classes_"):  # check_is_fitted takes longer than scoring a row
            raise NotFittedError("This AdaBoostClassifier is not fitted yet; call fit first.")

    def _checked(self, X: Any) -> Any:
        self._require_fit()
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and len(X)
        if (
            is_plain
            and X.shape[1] == self.n_features_in_
            and not hasattr(self, "feature_names_in_")
        ):
            return X
        return validate_data(self, batch_data.as_table(X), reset=False, skip_check_array=True)

    def _scores(self, X: Any) -> np.ndarray:
        X = self._checked(X)
        if X.shape[0] <= BLOCK_ROWS:
            return self._voters.scores(X, ONE_THREAD)
        with self._threads() as threads:
            return self._voters.scores(X, threads)

    def _to_tree(self) -> Tree:
        self._require_fit()
        given = self.get_params(deep=False)
        if self.categorical_features is not None:
            given["categorical_features"] = list(self.categorical_features)
        if isinstance(self.random_state, np.random.RandomState):
            given["random_state"] = None
        classes, has_names = self.classes_.tolist(), hasattr(self, "feature_names_in_")
        fit = self._settings, self._voters.record(), self._history
        return to_tree(StoredBatchModel(given, classes, has_names, *fit))

    @classmethod
    def _from_tree(cls, tree: Tree) -> Self:
        stored = from_tree(StoredBatchModel, tree)
        model, voters = cls(**stored.parameters), stored.voters.restore()
        classes, features = np.array(Labels(stored.classes).classes), voters.vocabulary.features
        require(classes.shape == voters.ensemble.forest.base.shape, "classes")
        model.n_features_in_ = len(features)
        if stored.has_names:
            model.feature_names_in_ = np.array(list(features), object)
        model._keep(classes, stored.settings, voters, stored.history)
        return model


def _decision(scores: np.ndarray) -> np.ndarray:
    return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores
