"""Incremental trees that learn one weighted event at a time, in bounded memory.

A new leaf draws candidate tests from the first events that reach it, so there is no global binning
to go stale, and an event costs the same however many features there are. The leaf then tallies
which classes pass each test, and splits on the best once its gain is too large to be chance.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_boost.core import tuning
from stream_boost.core.jit import inner
from stream_boost.core.random import draw, generator
from stream_boost.core.rows import holds_categories

# A value passes a test if low <= value <= high. That covers a threshold from either side, one
# category, and being present at all; a missing value passes nothing.
TEST = np.dtype([("low", np.float64), ("high", np.float64), ("column", np.uint32)], align=True)
# A row goes to node `left + 1` if it passes, and otherwise to `left`. At a leaf, `left` is 0.
BRANCH = np.dtype([*TEST.descr[:3], ("left", np.uint16), ("leaf", np.uint16)], align=True)


MEMORIES = len(tuning.LEAF_FADINGS)
QUICK, SLOW = 0, MEMORIES - 1


class Trees(NamedTuple):
    n_leaves: np.ndarray  # by tree
    nodes: np.ndarray  # (trees, nodes)
    counts: np.ndarray  # (trees, leaves, memories, classes): faded class weights
    seen: np.ndarray  # (trees, leaves): events since the leaf began drawing candidates
    candidates: np.ndarray  # (trees, leaves, candidates)
    passed: np.ndarray  # (trees, leaves, classes, candidates + 1): weights; the last is the total
    fadings: np.ndarray  # of the counts at each visit, by memory
    rng: np.ndarray

    @staticmethod
    def saplings(
        leaves: tuple[int, int], n_classes: int, n_candidates: int, adaptive: bool, seed: int
    ) -> "Trees":
        """`leaves` is the number of trees, and the room for leaves in each."""
        return Trees(
            np.ones(leaves[0], np.int64),
            np.zeros((leaves[0], 2 * leaves[1] - 1), BRANCH),
            np.zeros((*leaves, MEMORIES, n_classes)),
            np.zeros(leaves, np.int64),
            np.zeros((*leaves, n_candidates), TEST),
            np.zeros((*leaves, n_classes, n_candidates + 1), np.float32),
            np.array(tuning.LEAF_FADINGS) if adaptive else np.ones(MEMORIES),
            generator(seed),
        )

    def leaves_in_use(self) -> np.ndarray:
        return np.arange(self.seen.shape[1]) < self.n_leaves[:, None]

    def nodes_in_use(self) -> np.ndarray:
        return np.arange(self.nodes.shape[1]) < 2 * self.n_leaves[:, None] - 1

    def candidates_in_use(self) -> np.ndarray:
        draws = np.arange(self.candidates.shape[2]) % tuning.DRAWING_EVENTS
        return draws < np.where(self.leaves_in_use(), self.seen, 0)[..., None]


class Event(NamedTuple):
    """The event at hand."""

    by_column: np.ndarray  # NaN where missing
    present: np.ndarray  # its columns


@inner
def passes(test: Any, by_column: np.ndarray) -> bool:
    value = by_column[test.column]
    return (value >= test.low) & (value <= test.high)


@inner
def find_node(trees: Trees, tree: int, by_column: np.ndarray) -> int:
    nodes, at = trees.nodes[tree], 0
    while nodes[at].left:
        at = nodes[at].left + passes(nodes[at], by_column)
    return at


@inner
def learn(trees: Trees, tree: int, node: int, event: Event, label: int, weight: float) -> None:
    leaf = trees.nodes[tree, node].leaf
    counts = trees.counts[tree, leaf]
    for memory in range(MEMORIES):
        for other in range(counts.shape[1]):  # kept clear of the denormals, which are slow
            counts[memory, other] = counts[memory, other] * trees.fadings[memory] + 1e-30
        counts[memory, label] += weight
    if trees.n_leaves[tree] == trees.counts.shape[1] or len(event.present) == 0:
        return

    seen = trees.seen[tree, leaf]
    trees.seen[tree, leaf] += 1
    candidates = trees.candidates[tree, leaf]
    if seen < tuning.DRAWING_EVENTS:
        for at in range(seen, len(candidates), tuning.DRAWING_EVENTS):
            _draw_test(trees, event, candidates[at])
        return
    passed = trees.passed[tree, leaf, label]
    for at in range(len(candidates)):
        passed[at] += weight * passes(candidates[at], event.by_column)
    passed[len(candidates)] += weight

    tallied = seen + 1 - tuning.DRAWING_EVENTS
    if tallied % tuning.SPLIT_EVERY == 0:
        best, gain = _best_candidate(trees.passed[tree, leaf])
        if gain * tallied > tuning.SPLIT_EVIDENCE:
            _split(trees, tree, node, best)
        elif tallied >= tuning.REDRAW_AFTER:
            _forget_candidates(trees, tree, leaf)


@inner
def _draw_test(trees: Trees, event: Event, test: Any) -> None:
    column = event.present[int(draw(trees.rng) * len(event.present))]
    if draw(trees.rng) < tuning.GUIDED_DRAWS:  # a column that has proved useful in some tree
        tree = int(draw(trees.rng) * len(trees.nodes))
        node = trees.nodes[tree, int(draw(trees.rng) * (2 * trees.n_leaves[tree] - 1))]
        if node.left and event.by_column[node.column] == event.by_column[node.column]:
            column = node.column
    value, kind = event.by_column[column], draw(trees.rng)
    test.column, test.low, test.high = column, value, value
    if kind < tuning.PRESENCE_DRAWS:
        test.low, test.high = -np.inf, np.inf
    elif not holds_categories(column):
        test.low, test.high = (value, np.inf) if draw(trees.rng) < 0.5 else (-np.inf, value)


@inner
def _best_candidate(passed: np.ndarray) -> tuple[int, float]:
    """The test with the greatest Gini gain, and that gain as a share of the impurity."""
    whole = passed.shape[1] - 1
    total = squares = 0.0
    for label in range(len(passed)):
        total += passed[label, whole]
        squares += float(passed[label, whole]) ** 2
    total += 1e-300
    impurity = total - squares / total
    best, best_score = 0, squares / total
    if not impurity > 1e-6 * total > 0:
        return best, 0.0
    for at in range(whole):
        inside = inside_squares = outside_squares = 0.0
        for label in range(len(passed)):
            weight = float(passed[label, at])
            inside += weight
            inside_squares += weight * weight
            outside_squares += (passed[label, whole] - weight) ** 2
        if 1e-4 * total < inside < (1 - 1e-4) * total:
            score = inside_squares / inside + outside_squares / (total - inside)
            if score > best_score:
                best, best_score = at, score
    return best, (best_score - squares / total) / impurity


@inner
def _split(trees: Trees, tree: int, node: int, candidate: int) -> None:
    parent, old, new = trees.nodes[tree, node], trees.nodes[tree, node].leaf, trees.n_leaves[tree]
    test, passed = trees.candidates[tree, old, candidate], trees.passed[tree, old]
    parent.low, parent.high, parent.column = test.low, test.high, test.column
    parent.left = 2 * new - 1
    _make_leaf(trees.nodes[tree, parent.left], old)
    _make_leaf(trees.nodes[tree, parent.left + 1], new)
    trees.n_leaves[tree] += 1
    for label in range(len(passed)):
        # Each child takes the part of its parent's memory that would have gone its way.
        share = (passed[label, candidate] + tuning.INHERITANCE_PRIOR) / (
            passed[label, -1] + 2 * tuning.INHERITANCE_PRIOR
        )
        for memory in range(MEMORIES):
            trees.counts[tree, new, memory, label] = trees.counts[tree, old, memory, label] * share
            trees.counts[tree, old, memory, label] *= 1 - share
    _forget_candidates(trees, tree, old)
    _forget_candidates(trees, tree, new)


@inner
def _make_leaf(node: Any, leaf: int) -> None:
    node.low, node.high, node.column, node.left, node.leaf = 0.0, 0.0, 0, 0, leaf


@inner
def _forget_candidates(trees: Trees, tree: int, leaf: int) -> None:
    trees.seen[tree, leaf] = 0
    passed = trees.passed[tree, leaf]
    for label in range(passed.shape[0]):
        for at in range(passed.shape[1]):
            passed[label, at] = 0.0


@inner
def restart(trees: Trees, tree: int) -> None:
    trees.n_leaves[tree] = 1
    _make_leaf(trees.nodes[tree, 0], 0)
    for label in range(trees.counts.shape[3]):
        for memory in range(MEMORIES):
            trees.counts[tree, 0, memory, label] = 0.0
    _forget_candidates(trees, tree, 0)
