"""Checks on saved state. Kernels check no bounds, so nothing reaches one without passing here."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

State = dict[str, Any]

_LARGEST_COUNT = 2**62
_LARGEST_SCORE = 1e200


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is out of range")


def integer(value: Any, what: str, low: int = 0, high: int = _LARGEST_COUNT) -> int:
    require(type(value) is int and low <= value <= high, what)
    return value


def number(value: Any, what: str, low: float = -np.inf, high: float = np.inf) -> float:
    require(type(value) in (int, float) and low <= value <= high, what)
    return float(value)


def array(state: State, name: str, dtype: DTypeLike, *shape: int | None) -> np.ndarray:
    """The array `name`, of this type and shape; None allows any length."""
    found = state[name]
    if not (
        isinstance(found, np.ndarray)
        and found.dtype == dtype
        and found.ndim == len(shape)
        and all(wanted in (None, got) for wanted, got in zip(shape, found.shape, strict=True))
    ):
        raise ValueError(f"{name} has the wrong type or shape")
    return np.array(found, order="C")


def floats(
    state: State, name: str, *shape: int | None, low: float = -_LARGEST_SCORE, dtype: Any = float
) -> np.ndarray:
    found = array(state, name, dtype, *shape)
    require(low <= found.min(initial=0 if low < 0 else 1), name)  # NaN fails too
    require(float(found.max(initial=0)) <= _LARGEST_SCORE, name)
    return found


def indices(
    state: State, name: str, dtype: DTypeLike, limit: int, *shape: int | None
) -> np.ndarray:
    found = array(state, name, dtype, *shape)
    require(found.size == 0 or (found.min() >= 0 and int(found.max()) < limit), name)
    return found


def padded(values: np.ndarray, axis: int, length: int, fill: float = 0.0) -> np.ndarray:
    """A copy of `values`, lengthened along one axis."""
    shape = (*values.shape[:axis], length, *values.shape[axis + 1 :])
    longer = np.full(shape, fill, values.dtype) if fill else np.zeros(shape, values.dtype)
    longer[tuple(map(slice, values.shape))] = values
    return longer
