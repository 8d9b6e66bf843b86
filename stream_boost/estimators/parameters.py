"""Checks on what users pass. Each error names the parameter, its range and the value given."""

import math
import numbers
import secrets
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from stream_boost.core import plans
from stream_boost.core.random import derive_seed


def whole(name: str, value: Any, low: int, high: int = 2**62) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not low <= int(value) <= high
    ):
        span = f"of at least {low}" if high == 2**62 else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {span}; got {value!r}")
    return int(value)


def positive(name: str, value: Any, high: float = math.inf) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 < value <= high and value < math.inf):
        span = "" if high == math.inf else f" and at most {high:g}"
        raise ValueError(f"{name} must be a number above 0{span}; got {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    if not isinstance(value, Hashable) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def names(name: str, value: Any) -> frozenset[Hashable]:
    if value is not None and (isinstance(value, str) or not isinstance(value, Collection)):
        raise ValueError(f"{name} must be a list of feature names, or None; got {value!r}")
    return frozenset(() if value is None else value)


def seed_or_random(name: str, value: Any) -> int:
    return derive_seed(secrets.randbits(62) if value is None else whole(name, value, 0, 2**64), 0)


def weight(value: Any) -> float:
    if isinstance(value, numbers.Real | np.bool_) and 0 <= float(value) <= 1e300:
        return float(value)
    raise ValueError(f"the weight w must be a finite number, 0 or more; got {value!r}")


def weights(values: Any, n_rows: int) -> np.ndarray:
    if not hasattr(values, "__len__"):
        return np.full(n_rows, 1.0 if values is None else weight(values))
    if are_finite_numbers(values, n_rows) and ((values >= 0) & (values <= np.float64(1e300))).all():
        return values.astype(float)
    return np.array([weight(value) for value in one_each("w", values, n_rows)], float)


def are_finite_numbers(values: Any, n_rows: int) -> bool:
    """Whether this is an array of so many, which need not be read one by one."""
    is_array = isinstance(values, np.ndarray) and values.dtype.kind in "fiub"
    return is_array and values.shape == (n_rows,) and bool(np.isfinite(values).all())


def class_weights(value: Any) -> tuple[bool, dict[Any, float]]:
    """Whether `class_weight` is "balanced", and its weights by label."""
    if isinstance(value, Mapping):
        return False, {key: positive(f"class_weight[{key!r}]", w, 1e6) for key, w in value.items()}
    if value is not None and not (isinstance(value, str) and value == "balanced"):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict by label; got {value!r}")
    return value is not None, {}


def one_each(name: str, values: Iterable[Any], n_rows: int) -> list[Any]:
    from stream_boost.encoding.frames import to_list

    values = list(values) if isinstance(values, list | tuple) else to_list(values)
    if len(values) != n_rows:
        raise ValueError(f"{name} has {len(values):,} values, but X has {n_rows:,} rows")
    return values


def fit_settings(
    algorithm: Any,
    n_rounds: int,
    max_depth: Any,
    learning_rate: Any,
    max_bins: Any,
    max_features: Any,
    max_samples: Any,
    seed: int,
    min_leaf_weight: Any = 0,
) -> plans.Settings:
    return plans.Settings(
        one_of("algorithm", algorithm, plans.ALGORITHMS),
        n_rounds,
        whole("max_depth", max_depth, 1, plans.MAX_DEPTH),
        positive("learning_rate", learning_rate, plans.MAX_RATE),
        whole("max_bins", max_bins, 2, plans.MAX_BINS),
        positive("max_features", max_features, 1),
        None if max_samples is None else whole("max_samples", max_samples, 1),
        seed,
        positive("min_weight_fraction_leaf", min_leaf_weight, 0.5) if min_leaf_weight else 0.0,
    )
