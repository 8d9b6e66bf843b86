"""How far each row is on the right side of the ensemble's decision."""

import numpy as np

from stream_boost.core.jit import kernel


def leads(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's score for its own class, less its best score for any other."""
    out = np.empty(len(labels))
    _leads(scores, labels, out)
    return out


def vote_range(values: np.ndarray) -> float:
    """The most that one hypothesis can add to a lead: 2α for a discrete one."""
    return float((values.max(axis=1) - values.min(axis=1)).max())


@kernel
def _leads(scores: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(labels)):
        rival = -np.inf if scores.shape[1] > 1 else 0.0
        for label in range(scores.shape[1]):
            if label != labels[row] and scores[row, label] > rival:
                rival = scores[row, label]
        out[row] = scores[row, labels[row]] - rival
