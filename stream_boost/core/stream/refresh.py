"""A forest that keeps learning between fits: its shape stays, and its leaf values follow events.

No one rate suits every stream, so each leaf holds a copy of its scores for each rate. The copies
share one walk down the trees, and each gives the blend an opinion.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_boost.core import state as check
from stream_boost.core import tuning
from stream_boost.core.batch.ensemble import Ensemble
from stream_boost.core.jit import bind, kernel
from stream_boost.core.rows import Held, Sizes
from stream_boost.core.softmax import softmax
from stream_boost.core.state import State
from stream_boost.core.stream.attribution import Account, Layout, follow_paths
from stream_boost.core.stream.chunk import LEARN, SCORE, Chunk
from stream_boost.core.stream.member import log_odds_accounts
from stream_boost.core.trees.forest import Forest, Walk, score_row

_UNFITTED = 0.0  # the score of every class; a fit gives absent ones less


class _Arrays(NamedTuple):
    forest: Forest  # its scores are by rate, then by class
    rates: np.ndarray
    walk: Walk
    scores: np.ndarray
    first_opinion: int


class RefreshedForest:
    def __init__(self, rates: tuple[float, ...], first_opinion: int) -> None:
        self.opinions = slice(first_opinion, first_opinion + len(rates))
        self._rates = np.array(rates, float)
        self._use(Ensemble.constant(np.zeros(0)), n_classes=0, absent_score=_UNFITTED)

    def replace(self, fitted: Ensemble, classes: np.ndarray, n_rows: float) -> None:
        """Start from a new fit, which knows only these of the classes."""
        forest, copies = fitted.forest, (len(self._rates), self._n_classes)
        absent_score = math.log(0.5 / n_rows)  # as if half a row had been seen
        base, values = np.full(copies, absent_score), np.zeros((len(forest.values), *copies))
        base[:, classes], values[:, :, classes] = forest.base, forest.values[:, None]
        self._use(_with_scores(fitted, base, values), self._n_classes, absent_score)

    def resize(self, sizes: Sizes) -> None:
        if sizes.classes > self._n_classes:
            base, values = self._by_copy()
            base = check.padded(base, 1, sizes.classes, self._absent_score)
            widened = _with_scores(self._ensemble, base, check.padded(values, 2, sizes.classes))
            self._use(widened, sizes.classes, self._absent_score)

    def hold(self, held: Held) -> None:
        columns, _, ranks = self._ensemble.forest.projection
        held.columns[columns] = held.codes[(ranks != ranks[-1]).nonzero()[0]] = True

    def importances(self, n_columns: int) -> np.ndarray:
        columns = self._ensemble.forest.projection.columns
        return np.bincount(columns, self._ensemble.importances, n_columns)

    def explain(self, scored: Chunk, label: int, rival: int, floor: float) -> list[Account]:
        forest, (base, values) = self._ensemble.forest, self._by_copy()
        layout = Layout(
            np.where(forest.is_leaf, 0, forest.nodes["left"]).astype(np.int64),
            np.append(forest.projection.columns, 0)[forest.nodes["probe"] >> 1],
            self._ensemble.cover,
        )
        paths = follow_paths(layout, values[:, :, label] - values[:, :, rival], self._walk.leaves)
        accounts = [
            path._replace(baseline=path.baseline + float(scores[label] - scores[rival]))
            for path, scores in zip(paths, base, strict=True)
        ]
        return log_odds_accounts(accounts, scored.opinions[0, self.opinions], label, rival, floor)

    def to_state(self, frozen: bool) -> State:
        return {**self._ensemble.to_state(), "absent_score": self._absent_score}

    def restore(self, state: State, sizes: Sizes, frozen: bool) -> None:
        ensemble = Ensemble.from_state(state, sizes, len(self._rates) * sizes.classes)
        absent_score = check.number(state["absent_score"], "absent_score", -1e3, 1e3)
        self._use(ensemble, sizes.classes, absent_score)

    def _use(self, ensemble: Ensemble, n_classes: int, absent_score: float) -> None:
        self._ensemble, self._n_classes, self._absent_score = ensemble, n_classes, absent_score
        forest, self._walk = ensemble.forest, Walk.down(ensemble.forest)
        # Until its first fit it has no opinion: a lone leaf could only echo the last few labels.
        rates = self._rates * (absent_score != _UNFITTED)
        arrays = _Arrays(forest, rates, self._walk, forest.base.copy(), self.opinions.start)
        self.run = bind(_run, arrays)

    def _by_copy(self) -> tuple[np.ndarray, np.ndarray]:
        forest, copies = self._ensemble.forest, (len(self._rates), self._n_classes)
        return forest.base.reshape(copies), forest.values.reshape(len(forest.values), *copies)


def _with_scores(ensemble: Ensemble, base: np.ndarray, values: np.ndarray) -> Ensemble:
    forest = ensemble.forest._replace(base=base.ravel(), values=values.reshape(len(values), -1))
    return ensemble._replace(forest=forest)


@kernel
def _run(member: _Arrays, chunk: Chunk, start: int, stop: int, task: int) -> None:
    forest, rates, walk, scores, first = member
    n_classes = chunk.opinions.shape[2]
    for event in range(start, stop):
        opinions = chunk.opinions[event, first : first + len(rates)]
        if task & SCORE:
            score_row(forest, chunk.rows, event, walk, scores)
            for copy in range(len(rates)):
                for label in range(n_classes):
                    opinions[copy, label] = scores[copy * n_classes + label]
                softmax(opinions[copy])
        if task & LEARN:
            influence = chunk.influence[event]
            influence = (
                influence if influence < tuning.REFRESH_INFLUENCE else tuning.REFRESH_INFLUENCE
            )
            # One gradient step on the logistic loss, shared out among the trees.
            for copy in range(len(rates)):
                size = rates[copy] * influence / len(walk.leaves)
                for label in range(n_classes):
                    surprise = (label == chunk.labels[event]) - opinions[copy, label]
                    scores[copy * n_classes + label] = size * surprise
            for leaf in walk.leaves:
                for at in range(len(scores)):
                    forest.values[leaf, at] += scores[at]
