"""AdaBoost on the exponential loss: discrete (M1 and SAMME) and real (confidence-rated).

With two classes the second score less the first is 2F, where F is the textbook's Σ α·h.
"""

import math

import numpy as np

from stream_boost.core.batch.boosting import Partition, Update, Vote
from stream_boost.core.batch.margins import leads, vote_range
from stream_boost.core.jit import kernel
from stream_boost.core.softmax import likeliest
from stream_boost.core.threads import Threads

SMALLEST_ERROR = 1e-10  # stands in for ε = 0, whose vote would be infinite
_TIE = 1e-12
_LARGEST_EXPONENT = 700.0


class _Exponential:
    def __init__(
        self,
        labels: np.ndarray,
        sample_weights: np.ndarray,
        n_classes: int,
        learning_rate: float,
        threads: Threads,
    ) -> None:
        self._labels, self._n_classes = labels, n_classes
        self._learning_rate, self._threads = learning_rate, threads
        self._sample_total = float(sample_weights.sum())
        self._shares = sample_weights / self._sample_total
        self._scores = np.zeros((len(labels), n_classes))
        self._votes: list[np.ndarray] = []
        self._loss = 1.0
        self.base, self.probabilities = np.zeros(n_classes), np.empty((len(labels), 0))
        self.weights, self.total = self._shares.copy(), 1.0

    def reweigh(self, partition: Partition, vote: Vote) -> Update:
        """Multiply each weight by exp(−α·y·h(x)), and divide by their sum Z."""
        factors = np.empty_like(vote.values)
        log_normaliser = _weight_factors(vote.values, vote.mass, factors)
        wrong = self._threads.over(
            len(self._labels),
            lambda a, b: _apply_vote(
                partition.leaves[a:b],
                self._labels[a:b],
                self._shares[a:b],
                vote.values,
                factors,
                self.weights[a:b],
                self._scores[a:b],
            ),
        )
        normaliser = math.exp(min(log_normaliser, _LARGEST_EXPONENT))
        self._loss *= normaliser
        self._votes.append(vote.values)
        return Update(normaliser, sum(wrong))

    def margins(self) -> np.ndarray:
        return leads(self._scores, self._labels) / (sum(map(vote_range, self._votes)) or 1.0)

    def error_bound(self) -> float | None:
        return min(self._loss, 1.0) if self._n_classes == 2 else None

    def _mass(self, partition: Partition) -> np.ndarray:
        def of_block(a: int, b: int) -> np.ndarray:
            mass = np.zeros((partition.n_leaves, self._n_classes))
            _sum_weights(partition.leaves[a:b], self._labels[a:b], self.weights[a:b], mass)
            return mass

        first, *others = self._threads.over(len(self._labels), of_block)
        return sum(others, first)


class Discrete(_Exponential):
    """Each leaf names one class, and the whole hypothesis gets one vote."""

    def vote(self, partition: Partition) -> Vote | None:
        mass = self._mass(partition)
        is_named = np.zeros_like(mass)
        if partition.classes is None:
            _name_heaviest(mass, is_named)
        else:
            is_named[np.arange(partition.n_leaves), partition.classes] = 1
        error = _wrong_weight(mass, is_named)
        if error >= 1 - 1 / self._n_classes - _TIE:
            return None
        odds = (1 - error) / (max(error, 1e-300) if error else SMALLEST_ERROR)
        alpha = self._learning_rate * 0.5 * math.log(odds * (self._n_classes - 1))
        return Vote(2 * alpha * is_named, mass, error, alpha, is_last=error == 0)


class Real(_Exponential):
    """Each leaf votes the log of its class weights, smoothed by half a row to stay bounded."""

    def vote(self, partition: Partition) -> Vote | None:
        mass = self._mass(partition)
        error = max(0.0, float(mass.sum() - mass.max(axis=1).sum()))
        if error >= 1 - 1 / self._n_classes - _TIE:
            return None
        logs = np.log(mass + 0.5 / max(self._sample_total, len(self._labels)))
        values = self._learning_rate * (logs - logs.mean(axis=1, keepdims=True))
        return Vote(values, mass, error, self._learning_rate, is_last=error == 0)


@kernel
def _sum_weights(
    leaves: np.ndarray, labels: np.ndarray, weights: np.ndarray, mass: np.ndarray
) -> None:
    for row in range(len(leaves)):
        mass[leaves[row], labels[row]] += weights[row]


@kernel
def _name_heaviest(mass: np.ndarray, is_named: np.ndarray) -> None:
    """Of classes that all but tie, the first."""
    for leaf in range(len(mass)):
        label, heaviest = 0, mass[leaf, likeliest(mass[leaf])]
        while mass[leaf, label] < heaviest * (1 - _TIE):
            label += 1
        is_named[leaf, label] = 1


@kernel
def _wrong_weight(mass: np.ndarray, is_named: np.ndarray) -> float:
    wrong = 0.0
    for leaf in range(mass.shape[0]):
        for label in range(mass.shape[1]):
            wrong += mass[leaf, label] * (1 - is_named[leaf, label])
    return wrong


@kernel
def _weight_factors(values: np.ndarray, mass: np.ndarray, factors: np.ndarray) -> float:
    """Fill in exp(−margin) / Z by leaf and class, and return ln Z, without overflow."""
    n_leaves, n_classes = values.shape
    peak = -np.inf
    for leaf in range(n_leaves):
        mean = 0.0
        for label in range(n_classes):
            mean += values[leaf, label] / n_classes
        for label in range(n_classes):
            exponent = mean - values[leaf, label] if mass[leaf, label] > 0 else -np.inf
            factors[leaf, label] = exponent
            peak = exponent if exponent > peak else peak
    total = 1e-300
    for leaf in range(n_leaves):
        for label in range(n_classes):
            factors[leaf, label] = math.exp(factors[leaf, label] - peak)
            total += factors[leaf, label] * mass[leaf, label]
    for leaf in range(n_leaves):
        for label in range(n_classes):
            factors[leaf, label] /= total
    return peak + math.log(total)


@kernel
def _apply_vote(
    leaves: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
    values: np.ndarray,
    factors: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> float:
    """Update the weights and the scores, and return the share of rows now wrong."""
    wrong = 0.0
    for row in range(len(leaves)):
        leaf = leaves[row]
        weights[row] *= factors[leaf, labels[row]]
        if scores.shape[1] == 2:
            scores[row, 0] += values[leaf, 0]
            scores[row, 1] += values[leaf, 1]
            predicted = int(scores[row, 1] > scores[row, 0])
        else:
            for label in range(scores.shape[1]):
                scores[row, label] += values[leaf, label]
            predicted = likeliest(scores[row])
        wrong += shares[row] * (predicted != labels[row])
    return wrong
