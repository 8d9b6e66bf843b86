"""How far each row is on the right side of the ensemble's decision."""

import numpy as np

from stream_boost.core.jit import kernel
from stream_boost.core.softmax import likeliest


def leads(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's score for its own class, less its best score for any other."""
    out = np.empty(len(labels))
    _leads(scores, labels, out)
    return out


@kernel
def vote_range(values: np.ndarray) -> float:
    """The most that one hypothesis can add to a lead: 2α for a discrete one."""
    widest = 0.0
    for scores in values:
        highest = scores[likeliest(scores)]
        for score in scores:
            widest = highest - score if highest - score > widest else widest
    return widest


@kernel
def _leads(scores: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(labels)):
        rival = -np.inf if scores.shape[1] > 1 else 0.0
        for label in range(scores.shape[1]):
            if label != labels[row] and scores[row, label] > rival:
                rival = scores[row, label]
        out[row] = scores[row, labels[row]] - rival
