"""AdaBoost's theory, as it played out in one batch fit."""

import math
from typing import NamedTuple

import numpy as np

from stream_boost.core import state as check
from stream_boost.core.batch.boosting import Round
from stream_boost.core.batch.margins import vote_range
from stream_boost.core.plans import Settings
from stream_boost.core.state import State


class History(NamedTuple):
    errors: np.ndarray  # by round
    alphas: np.ndarray
    normalisers: np.ndarray
    training_errors: np.ndarray
    reach: np.ndarray  # the largest lead that the ensemble could give a row; one number
    burden: np.ndarray  # by row of X: its last weight over its first; 0 if it was not trained on

    @staticmethod
    def of(base: np.ndarray, rounds: list[Round], burden: np.ndarray) -> "History":
        reach = vote_range(base[None]) + sum(vote_range(r.vote.values) for r in rounds)
        figures = [(r.vote.error, r.vote.alpha, *r.update) for r in rounds]
        errors, alphas, normalisers, training_errors = np.array(figures).reshape(-1, 4).T.copy()
        return History(errors, alphas, normalisers, training_errors, np.array(reach), burden)

    @staticmethod
    def from_state(state: State) -> "History":
        n_rounds = len(state["errors"])
        errors, alphas, normalisers, training_errors = (
            check.array(state, name, float, n_rounds) for name in History._fields[:4]
        )
        reach, burden = check.floats(state, "reach"), check.array(state, "burden", float, None)
        return History(errors, alphas, normalisers, training_errors, reach, burden)

    def by_round(self, settings: Settings, n_classes: int) -> list[dict[str, float | None]]:
        is_discrete, is_exponential = (
            settings.algorithm == "discrete",
            settings.algorithm != "logistic",
        )
        has_z_bound = is_exponential and n_classes == 2
        has_edge_bound = has_z_bound and is_discrete and settings.learning_rate == 1
        rows: list[dict[str, float | None]] = []
        loss, squared_edges = 1.0, 0.0
        for error, alpha, z, training_error in zip(*(a.tolist() for a in self[:4]), strict=True):
            edge = 1 - 1 / n_classes - error
            loss, squared_edges = loss * z, squared_edges + edge * edge
            rows.append(
                {
                    "round": len(rows) + 1,
                    "error": error,
                    "edge": edge,
                    "alpha": alpha if is_discrete else None,
                    "z": z if is_exponential else None,
                    "exponential_loss": loss if is_exponential else None,
                    "training_error": training_error,
                    "z_bound": loss if has_z_bound else None,
                    "edge_bound": math.exp(-2 * squared_edges) if has_edge_bound else None,
                }
            )
        return rows
