"""A fit's trees as one forest: how it is assembled, saved and checked."""

from typing import NamedTuple

import numpy as np

from stream_boost.core import state as check
from stream_boost.core.batch.boosting import Round
from stream_boost.core.batch.learner import Grown
from stream_boost.core.rows import Sizes
from stream_boost.core.state import State
from stream_boost.core.trees.forest import NODE, Forest
from stream_boost.core.trees.projection import Projection


class Ensemble(NamedTuple):
    """A forest, and what is needed to explain it."""

    forest: Forest
    cover: np.ndarray  # by node: the share of the boosting weight that ended there
    importances: np.ndarray  # by slot; they sum to 1, or are all 0

    @staticmethod
    def constant(base: np.ndarray) -> "Ensemble":
        """One leaf, which adds nothing to `base` until it is refreshed."""
        nowhere = Projection.onto(np.zeros(0, np.int64), np.zeros(1))
        nodes, roots = np.array([(np.inf, 0, 0)], NODE), np.zeros(1, np.uint32)
        forest = Forest(nowhere, nodes, roots, 0, base, np.zeros((1, len(base))))
        return Ensemble(forest, np.ones(1), np.zeros(0))

    def to_state(self) -> State:
        forest = self.forest
        return {
            "columns": forest.projection.columns,
            "ranks": forest.projection.ranks,
            **{field: forest.nodes[field] for field in ("threshold", "probe", "left")},
            "roots": forest.roots,
            "depth": forest.depth,
            "base": forest.base,
            "values": forest.values[forest.is_leaf],
            "cover": self.cover[forest.is_leaf],
            "importances": self.importances,
        }

    @staticmethod
    def from_state(state: State, sizes: Sizes, n_scores: int) -> "Ensemble":
        columns = check.indices(state, "columns", np.int64, sizes.columns, None)
        ranks = check.floats(state, "ranks", None)
        check.require((np.diff(columns) > 0).all() and 0 < len(ranks) <= sizes.codes + 1, "columns")
        thresholds = check.array(state, "threshold", float, None)
        n_nodes, is_leaf = len(thresholds), thresholds == np.inf
        nodes = np.empty(n_nodes, NODE)
        nodes["threshold"] = thresholds
        nodes["probe"] = check.indices(state, "probe", np.uint32, 2 * len(columns) or 1, n_nodes)
        nodes["left"] = left = check.indices(state, "left", np.uint32, n_nodes, n_nodes)
        roots = check.indices(state, "roots", np.uint32, n_nodes, None)
        own = np.arange(n_nodes)
        check.require(np.where(is_leaf, left == own, left > own).all(), "left")
        reached = np.concatenate([roots, left[~is_leaf], left[~is_leaf] + 1])
        check.require(len(roots) and np.array_equal(np.sort(reached), own), "the shape of a tree")
        check.require(len(columns) or is_leaf.all(), "probe")

        leaf_values = check.floats(state, "values", int(is_leaf.sum()), n_scores)
        values, cover = np.zeros((n_nodes, n_scores)), np.zeros(n_nodes)
        values[is_leaf], cover[is_leaf] = (
            leaf_values,
            check.floats(state, "cover", len(leaf_values)),
        )
        depth = check.integer(state["depth"], "depth", 0, n_nodes // 2)
        base = check.floats(state, "base", n_scores)
        forest = Forest(Projection.onto(columns, ranks), nodes, roots, depth, base, values)
        return Ensemble(forest, cover, check.floats(state, "importances", len(columns)))


def assemble(projection: Projection, base: np.ndarray, rounds: list[Round[Grown]]) -> Ensemble:
    """Lay the rounds' trees end to end, and keep only the slots that they test."""
    if not rounds:
        return Ensemble.constant(base)
    trees = [round_.hypothesis.tree for round_ in rounds]
    sizes = np.array([len(tree.nodes) for tree in trees], np.int64)
    roots = (sizes.cumsum() - sizes).astype(np.uint32)
    nodes = np.frombuffer(bytearray().join(tree.nodes.data for tree in trees), NODE)
    nodes["left"] += roots.repeat(sizes)
    values = np.concatenate([round_.vote.values for round_ in rounds])
    mass = np.concatenate([round_.vote.mass for round_ in rounds])
    gains = np.concatenate([round_.hypothesis.tree.gains * round_.vote.alpha for round_ in rounds])

    splits = (nodes["threshold"] < np.inf).nonzero()[0]
    probes = nodes["probe"][splits]
    tested = np.bincount(probes >> 1, minlength=len(projection.columns)) > 0
    slots = (tested.cumsum() - 1)[probes >> 1]
    nodes["probe"][splits] = 2 * slots + (probes & 1)
    importances = np.bincount(slots, gains[splits].clip(min=0)).astype(np.float64)
    forest = Forest(
        Projection.onto(projection.columns[tested], projection.ranks),
        nodes,
        roots,
        max(round_.hypothesis.depth for round_ in rounds),
        base,
        values,
    )
    return Ensemble(forest, mass.sum(axis=1), importances / (importances.sum() or 1.0))
