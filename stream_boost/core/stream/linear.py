"""A logistic regression beside the trees, for what steps draw badly: slopes, and many weak signs.

A number counts by how far it is from its recent mean, in standard deviations. There are two paces:
at the quick one "recent" is a few dozen events, which notices a value that is high for the moment.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_boost.core import state as check
from stream_boost.core import tuning
from stream_boost.core.jit import bind, inner, kernel, unsigned
from stream_boost.core.rows import Held, Rows, Sizes, entries, holds_categories
from stream_boost.core.softmax import softmax
from stream_boost.core.state import State
from stream_boost.core.stream.attribution import Account
from stream_boost.core.stream.chunk import LEARN, SCORE, Chunk
from stream_boost.core.stream.member import log_odds_accounts

_PACES = len(tuning.LINEAR_RATES)
_COUNT, _MEAN, _VARIANCE = range(3)
_LARGEST_TRACKED = 1e90  # beyond this a value would swamp the variance for good


class _Terms(NamedTuple):
    """The terms of the last event scored, by pace."""

    counts: np.ndarray
    keys: np.ndarray
    sizes: np.ndarray
    columns: np.ndarray


class _Arrays(NamedTuple):
    # A term's key: a number's column, plus one for its presence; then the intercept and the codes.
    weights: np.ndarray  # (keys, paces, classes + 1); the last is the faded squared gradient
    moments: np.ndarray  # (columns, paces, 3); the intercept's counts the events
    terms: _Terms
    first_opinion: int


class Linear:
    def __init__(self, first_opinion: int) -> None:
        self.opinions = slice(first_opinion, first_opinion + _PACES)
        self._sizes = self._room = Sizes(0, 0, 0)
        self._allocate(self._sizes)

    def resize(self, sizes: Sizes) -> None:
        if any(size > room for size, room in zip(sizes, self._room, strict=True)):
            keys, old = self._keys(), self._arrays
            columns = (
                self._room.columns if sizes.columns <= self._room.columns else 2 * sizes.columns
            )
            codes = self._room.codes if sizes.codes <= self._room.codes else sizes.codes * 5 // 4
            self._allocate(Sizes(sizes.classes, columns, codes))
            self._fill(old.weights[keys], old.moments[keys[: self._sizes.columns + 1]])
        self._sizes = sizes

    def hold(self, held: Held) -> None:
        """Nothing: a name that no row or tree has any more is not worth a weight."""

    def forget(self, held: Held) -> None:
        features = (~held.columns).nonzero()[0]
        self._arrays.weights[features] = self._arrays.moments[features] = 0
        self._arrays.weights[self._room.columns + 1 + (~held.codes).nonzero()[0]] = 0

    def importances(self, n_columns: int) -> np.ndarray:
        return np.zeros(n_columns)

    def explain(self, scored: Chunk, label: int, rival: int, floor: float) -> list[Account]:
        weights, terms, accounts = self._arrays.weights, self._arrays.terms, []
        for pace, count in enumerate(terms.counts):
            used = weights[terms.keys[pace, :count], pace]
            parts = terms.sizes[pace, :count] * (used[:, label] - used[:, rival])
            accounts.append(Account(float(parts[0]), terms.columns[pace, 1:count], parts[1:]))
        return log_odds_accounts(accounts, scored.opinions[0, self.opinions], label, rival, floor)

    def to_state(self, frozen: bool) -> State:
        keys = self._keys()
        moments = self._arrays.moments[keys[: self._sizes.columns + 1]]
        return {"weights": self._arrays.weights[keys], "moments": moments}

    def restore(self, state: State, sizes: Sizes, frozen: bool) -> None:
        n_keys = sizes.columns + 1 + sizes.codes
        weights = check.floats(state, "weights", n_keys, _PACES, sizes.classes + 1)
        moments = check.floats(state, "moments", sizes.columns + 1, _PACES, 3)
        check.require((weights[..., -1] >= 0).all() and (moments[..., ::2] >= 0).all(), "moments")
        self._sizes = sizes
        self._allocate(sizes)
        self._fill(weights, moments)

    def _keys(self) -> np.ndarray:
        """Those in use; the rest are room to grow."""
        codes = np.arange(self._sizes.codes + 1) + self._room.columns
        return np.concatenate([np.arange(self._sizes.columns), codes])

    def _allocate(self, room: Sizes) -> None:
        self._room, terms = room, (_PACES, room.columns + 1)
        self._arrays = _Arrays(
            np.zeros((room.columns + 1 + room.codes, _PACES, room.classes + 1)),
            np.zeros((room.columns + 1, _PACES, 3)),
            _Terms(
                np.zeros(_PACES, np.int64),
                np.zeros(terms, np.uint32),
                np.zeros(terms),
                np.zeros(terms, np.uint32),
            ),
            self.opinions.start,
        )
        self.run = bind(_run, self._arrays)

    def _fill(self, weights: np.ndarray, moments: np.ndarray) -> None:
        keys = self._keys()
        self._arrays.weights[keys, :, : weights.shape[2] - 1] = weights[..., :-1]
        self._arrays.weights[keys, :, -1] = weights[..., -1]
        self._arrays.moments[keys[: len(moments)]] = moments


@kernel
def _run(linear: _Arrays, chunk: Chunk, start: int, stop: int, task: int) -> None:
    weights, terms = linear.weights, linear.terms
    for event in range(start, stop):
        for pace in range(_PACES):
            opinion = chunk.opinions[event, linear.first_opinion + pace]
            if task & SCORE:
                _list_terms(linear, pace, chunk.rows, event)
                for label in range(len(opinion)):
                    score = 0.0
                    for term in range(terms.counts[pace]):
                        score += (
                            terms.sizes[pace, term] * weights[terms.keys[pace, term], pace, label]
                        )
                    opinion[label] = score
                softmax(opinion)
            if task & LEARN:
                _descend(linear, pace, opinion, chunk.labels[event], chunk.influence[event])
                _track_moments(linear.moments, pace, chunk.rows, event)


@inner
def _list_terms(linear: _Arrays, pace: int, rows: Rows, row: int) -> None:
    moments, terms, intercept = linear.moments, linear.terms, len(linear.moments) - 1
    n_events, limit = moments[intercept, pace, _COUNT], tuning.LARGEST_DEVIATION
    terms.counts[pace] = 0
    _add_term(terms, pace, intercept, 1.0, intercept)
    columns, values = entries(rows, row)
    for at in range(len(columns)):
        column, value = np.int64(columns[at]), values[at]
        if value != value:
            continue
        if holds_categories(column):
            if intercept + 1 + value < len(linear.weights):
                _add_term(terms, pace, intercept + 1 + int(value), 1.0, column)
            continue
        count, deviation = moments[column, pace, _COUNT], value - moments[column, pace, _MEAN]
        if count > 1 and deviation != 0:
            deviation /= math.sqrt(moments[column, pace, _VARIANCE] + 1e-300)
            deviation = limit if deviation > limit else -limit if deviation < -limit else deviation
            _add_term(terms, pace, column, deviation, column)
        if count < n_events:  # being there says more, the more often the feature is not
            _add_term(terms, pace, column + 1, 1 - count / n_events, column)


@inner
def _add_term(terms: _Terms, pace: int, key: Any, size: float, column: Any) -> None:
    at = unsigned(terms.counts[pace])
    terms.keys[pace, at], terms.sizes[pace, at], terms.columns[pace, at] = key, size, column
    terms.counts[pace] += 1


@inner
def _descend(linear: _Arrays, pace: int, opinion: np.ndarray, label: int, influence: float) -> None:
    """AdaGrad, with a fading sum so that the rate never dies."""
    weights, terms, n_classes = linear.weights, linear.terms, len(opinion)
    # A label that seems all but impossible is more likely wrong than a reason to move far.
    doubt = tuning.LINEAR_LABEL_DOUBT[pace]
    influence *= (opinion[label] + 0.1 * doubt + 1e-300) / (opinion[label] + doubt + 1e-300)
    squares = 1 - 2 * opinion[label]
    for probability in opinion:
        squares += probability * probability
    squares = abs(squares) * influence * influence
    for term in range(terms.counts[pace]):
        key, size = terms.keys[pace, term], terms.sizes[pace, term]
        history = (
            weights[key, pace, n_classes] * tuning.LINEAR_FADING + squares * size * size + 1e-30
        )
        weights[key, pace, n_classes] = history
        step = tuning.LINEAR_RATES[pace] * influence * size / math.sqrt(history + 1.0)
        for other in range(n_classes):
            weights[key, pace, other] -= step * opinion[other]
        weights[key, pace, label] += step


@inner
def _track_moments(moments: np.ndarray, pace: int, rows: Rows, row: int) -> None:
    moments[len(moments) - 1, pace, _COUNT] += 1
    memory = tuning.LINEAR_MEMORIES[pace]
    columns, values = entries(rows, row)
    for at in range(len(columns)):
        column, value = columns[at], values[at]
        if abs(value) < _LARGEST_TRACKED and not holds_categories(column):
            count = moments[column, pace, _COUNT] = moments[column, pace, _COUNT] + 1
            share = 1 / count if count < memory else 1 / memory
            deviation = value - moments[column, pace, _MEAN]
            if abs(deviation) > 1e-100:  # below that lie the denormals, which are slow
                moments[column, pace, _MEAN] += share * deviation
                variance = moments[column, pace, _VARIANCE] + share * deviation * deviation
                moments[column, pace, _VARIANCE] = (1 - share) * variance + 1e-250
