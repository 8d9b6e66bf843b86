"""Saving, checking and copying the part of the incremental trees that is in use."""

import numpy as np

from stream_boost.core import state as check
from stream_boost.core.rows import Sizes
from stream_boost.core.state import State
from stream_boost.core.stream.online_trees import BRANCH, MEMORIES, TEST, Trees


def transplant(old: Trees, new: Trees) -> None:
    """Copy into trees that have room for more leaves or more classes."""
    for source, target in zip(old, new, strict=True):
        if source.ndim > 2:  # the room for leaves to come is best left untouched
            source = source[:, : old.n_leaves.max()]
        target[tuple(map(slice, source.shape))] = source


def to_state(trees: Trees, frozen: bool) -> State:
    leaves = trees.leaves_in_use()
    nodes = trees.nodes[trees.nodes_in_use()]
    for stale in ("low", "high", "column"):  # a leaf's test is left over from an earlier tree
        nodes[stale][nodes["left"] == 0] = 0
    state = {
        "n_leaves": trees.n_leaves,
        "nodes": _fields(nodes),
        "counts": trees.counts[leaves],
    }
    if not frozen:
        state["seen"] = trees.seen[leaves]
        state["candidates"] = _fields(trees.candidates[trees.candidates_in_use()])
        state["passed"] = trees.passed[trees.leaves_on_trial()]
    return state


def restore(trees: Trees, state: State, sizes: Sizes, frozen: bool) -> None:
    n_trees, most_leaves = trees.seen.shape
    trees.n_leaves[:] = check.indices(state, "n_leaves", np.int64, most_leaves + 1, n_trees)
    check.require(trees.n_leaves.all(), "n_leaves")
    leaves, (owners, places) = trees.leaves_in_use(), trees.nodes_in_use().nonzero()
    nodes = _tests(state["nodes"], BRANCH, len(owners), sizes)
    left, n_leaves = nodes["left"].astype(np.int64), trees.n_leaves[owners]
    check.require(((left == 0) | ((left > places) & (left + 2 < 2 * n_leaves))).all(), "left")
    check.require((nodes["leaf"] < n_leaves).all() and (sizes.columns or not left.any()), "leaf")
    trees.nodes[owners, places] = nodes
    shape = (int(leaves.sum()), MEMORIES, sizes.classes)
    trees.counts[leaves] = check.floats(state, "counts", *shape, low=0)
    if not frozen:
        trees.seen[leaves] = check.indices(state, "seen", np.int64, 2**32, shape[0])
        drawn = trees.candidates_in_use()
        check.require(sizes.columns or not drawn.any(), "candidates")
        trees.candidates[drawn] = _tests(state["candidates"], TEST, int(drawn.sum()), sizes)
        on_trial = trees.leaves_on_trial()
        tallies = (int(on_trial.sum()), *trees.passed.shape[2:])
        trees.passed[on_trial] = check.floats(state, "passed", *tallies, low=0, dtype=np.float32)


def _fields(records: np.ndarray) -> State:
    return {name: records[name] for name in records.dtype.names or ()}


def _tests(state: State, dtype: np.dtype, count: int, sizes: Sizes) -> np.ndarray:
    tests = np.zeros(count, dtype)
    for name in dtype.names or ():
        tests[name] = check.array(state, name, dtype[name], count)
    check.require((tests["column"] < max(sizes.columns, 1)).all(), "column")
    codes = tests["low"][tests["column"] & 1 == 1]
    check.require(((codes == -np.inf) | ((codes >= 0) & (codes < sizes.codes))).all(), "a code")
    return tests
