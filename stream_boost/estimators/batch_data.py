"""What scikit-learn users pass as X, y and sample_weight, to the core's arrays."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from stream_boost.core.rows import Rows
from stream_boost.encoding import frames
from stream_boost.encoding.labels import MAX_CLASSES, Labels
from stream_boost.encoding.tables import Table, read_column
from stream_boost.encoding.vocabulary import Vocabulary, check_width


def as_table(X: Any) -> Any:
    """A frame as it is, or else a checked two-dimensional array."""
    if frames.is_frame(X) and min(X.shape) > 0:
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, object)  # or numpy would turn its numbers into strings too
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def new_vocabulary(X: Any, categorical: Collection[Any]) -> Vocabulary:
    """Every column in order, so that ties between splits break by index."""
    is_array = isinstance(X, np.ndarray)
    names: list[Hashable] = list(range(X.shape[1])) if is_array else frames.column_names(X)
    check_width(len(names))
    nominal = set() if is_array else {names[place] for place in frames.categorical_places(X)}
    for feature in categorical:
        is_place = isinstance(feature, int | np.integer) and 0 <= feature < len(names)
        if isinstance(feature, bool | np.bool_) or not (feature in names or is_place):
            raise ValueError(f"categorical_features has {feature!r}, which is no column of X")
        nominal.add(feature if feature in names else names[feature])
    vocabulary = Vocabulary(nominal)
    vocabulary.add([(name, 0.0) for name in names])
    return vocabulary


def to_rows(X: Any, vocabulary: Vocabulary, register: bool = False) -> Rows:
    names, nominal = vocabulary.features, vocabulary.nominal
    if not isinstance(X, np.ndarray):
        table = frames.read_frame(X, nominal, list(names))
    elif X.dtype.kind in "fiub" and not nominal:
        return Rows.from_matrix(X, np.arange(0, 2 * len(names), 2))
    else:
        pairs = zip(names, X.T, strict=True)
        table = Table(
            [read_column(name, values, name in nominal) for name, values in pairs], len(X)
        )
    if register:
        vocabulary.add(table.news(vocabulary))
    return table.rows(vocabulary)


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them."""
    if y is None:
        raise ValueError("AdaBoostClassifier requires y to be passed, but the target y is None")
    given, y = y, column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}")
    if y.dtype.kind in "OU":  # as given, since numpy spells the NaN or the 1 in a list as text
        Labels().codes_of(np.asarray(given, object).ravel().tolist())
    check_classification_targets(check_array(y, dtype=None, ensure_2d=False, input_name="y"))
    classes = np.unique(y)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES}; "
            "the label looks continuous, and this is a classifier"
        )
    return classes, classes.searchsorted(y).astype(np.uint32)


def read_weights(
    sample_weight: Any, class_weight: Any, classes: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    weights = np.ones(len(labels))
    if sample_weight is not None:
        given = np.asarray(sample_weight, np.float64)
        if given.shape not in ((), labels.shape):
            raise ValueError(f"sample_weight has shape {given.shape}; expected {labels.shape}")
        weights *= given
    _check_weights("sample_weight", weights)
    if class_weight is not None:
        if not isinstance(class_weight, dict) and class_weight != "balanced":
            raise ValueError(
                f"class_weight must be None, 'balanced' or a dict by label; got {class_weight!r}"
            )
        with np.errstate(divide="ignore"):  # a class whose rows all weigh nothing
            by_class = compute_class_weight(
                class_weight, classes=classes, y=classes[labels], sample_weight=weights
            )
        weights[weights > 0] *= by_class[labels[weights > 0]]
        _check_weights("class_weight", weights)
    return weights


def _check_weights(name: str, weights: np.ndarray) -> None:
    if not 0 <= weights.min() <= weights.max() < 1e300 / len(weights):
        raise ValueError(f"{name} must hold finite numbers, 0 or more")
    if not weights.any():
        raise ValueError(f"{name} must hold at least one weight that is not zero")
