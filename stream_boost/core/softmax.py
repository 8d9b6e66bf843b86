"""Scores to probabilities."""

import math

import numpy as np

from stream_boost.core.jit import inner, kernel


@inner
def softmax(scores: np.ndarray) -> None:
    """In place."""
    if len(scores) == 2:  # one exponential is enough
        high = int(scores[1] > scores[0])
        odds = math.exp(scores[1 - high] - scores[high])
        scores[high] = 1.0 / (1.0 + odds)
        scores[1 - high] = odds * scores[high]
        return
    highest, total = scores[likeliest(scores)], 0.0
    for at in range(len(scores)):
        scores[at] = math.exp(scores[at] - highest)
        total += scores[at]
    for at in range(len(scores)):
        scores[at] /= total


@inner
def likeliest(scores: np.ndarray) -> int:
    """The first of the highest."""
    best, highest = 0, scores[0]
    for at in range(1, len(scores)):
        if scores[at] > highest:
            best, highest = at, scores[at]
    return best


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Each row's softmax, in place."""
    _softmax_rows(scores)
    return scores


@kernel
def _softmax_rows(scores: np.ndarray) -> None:
    for row in range(len(scores)):
        softmax(scores[row])
