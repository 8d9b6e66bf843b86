"""End a fit once rows that it has not seen stop gaining from it."""

from collections.abc import Callable, Iterable

import numpy as np

from stream_boost.core.batch.boosting import Round
from stream_boost.core.softmax import probabilities

_LEAST_GAIN = 1e-4


def hold_out(rows: np.ndarray, labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """That share of each class's rows, but never its last."""
    rng, chosen = np.random.default_rng(seed), []
    for label in np.unique(labels[rows]):
        own = rows[labels[rows] == label]
        chosen.append(rng.permutation(own)[: min(round(share * len(own)), len(own) - 1)])
    held_out = np.sort(np.concatenate(chosen))
    if not len(held_out):
        raise ValueError(f"validation_fraction={share} of {len(rows)} samples holds out none")
    return held_out


def until_no_gain(
    rounds: Iterable[Round],
    vote_on: Callable[[Round], np.ndarray],
    base: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    patience: int,
) -> list[Round]:
    """The rounds up to the last that lowered the held-out error or log loss.

    Either will do: the error moves in steps, and exponential loss makes probabilities overconfident
    long before the error stops falling.
    """
    seen, n_useful, scores, best = [], 0, base, np.full(2, np.inf)
    for round_ in rounds:
        seen.append(round_)
        scores = scores + vote_on(round_)
        own = probabilities(scores.copy())[np.arange(len(labels)), labels]
        by_row = [scores.argmax(axis=1) != labels, -np.log(own + 1e-300)]
        losses = np.average(by_row, axis=1, weights=weights)
        gained = losses < best - _LEAST_GAIN
        if gained.any():
            n_useful, best = len(seen), np.where(gained, losses, best)
        elif len(seen) - n_useful >= patience:
            break
    return seen[:n_useful]
