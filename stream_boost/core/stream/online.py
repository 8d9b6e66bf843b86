"""Online boosting over our incremental trees, as a member of a stream model."""

import math
from typing import NamedTuple

import numpy as np

from stream_boost.core import state as check
from stream_boost.core import tuning
from stream_boost.core.jit import bind, inner, kernel
from stream_boost.core.plans import OnlinePlan
from stream_boost.core.rows import Held, Sizes, entries
from stream_boost.core.softmax import likeliest
from stream_boost.core.state import State
from stream_boost.core.stream import online_state
from stream_boost.core.stream.attribution import (
    Account,
    Layout,
    follow_paths,
    node_means,
    weighted_sum,
)
from stream_boost.core.stream.chunk import LEARN, SCORE, Chunk
from stream_boost.core.stream.online_trees import (
    MEMORIES,
    QUICK,
    SLOW,
    Event,
    Trees,
    find_node,
    learn,
    restart,
)
from stream_boost.core.stream.oza import Booster, judge, repeats, vote

_TURN, _WAITED = range(2)
_FIRST_LEAVES = 4  # the arrays start small, as a job may hold thousands of young models
_EVENTS_A_SPLIT = tuning.DRAWING_EVENTS + tuning.SPLIT_EVERY  # at least
_ABSTAIN = 1e-9  # each class's part of the vote, so that no votes at all give equal shares


class _Arrays(NamedTuple):
    booster: Booster
    trees: Trees
    adaptive: bool
    restarts: np.ndarray  # whose turn it is, and the events since the last
    event: Event
    reached: np.ndarray  # by tree: the node of the last event scored
    first_opinion: int


class OnlineBoosting:
    def __init__(self, plan: OnlinePlan, first_opinion: int) -> None:
        self.opinions = slice(first_opinion, first_opinion + MEMORIES)
        self.booster = Booster.start(plan.n_models, plan.adaptive, plan.seed)
        self._plan, self._restarts = plan, np.zeros(2, np.int64)
        self._use(self._saplings(_FIRST_LEAVES, 0), 0)

    @property
    def due(self) -> int:
        """The event count up to which the trees cannot outgrow their arrays."""
        room = self._arrays.trees.seen.shape[1]
        return (room - 2) * _EVENTS_A_SPLIT if room < tuning.ONLINE_LEAVES else 2**62

    def tend(self, now: int) -> None:
        if now >= self.due:
            self._regrow(_leaves_for(now), self._arrays.trees.counts.shape[3])

    def resize(self, sizes: Sizes) -> None:
        trees = self._arrays.trees
        if sizes.columns > len(self._arrays.event.by_column):
            self._use(trees, 2 * sizes.columns)
        if sizes.classes > trees.counts.shape[3]:
            self._regrow(trees.seen.shape[1], sizes.classes)

    def hold(self, held: Held) -> None:
        trees = self._arrays.trees
        splits = trees.nodes[trees.nodes_in_use() & (trees.nodes["left"] > 0)]
        for tests in (splits, trees.candidates[trees.candidates_in_use()]):
            held.columns[tests["column"]] = True
            is_category = (tests["column"] & 1 == 1) & (tests["low"] > -np.inf)
            held.codes[tests["low"][is_category].astype(np.int64)] = True

    def importances(self, n_columns: int) -> np.ndarray:
        """By how far apart a split's sides are now, so an outdated one counts for nothing."""
        layout, shares = self._layout(QUICK)
        means, cover = node_means(layout, shares)
        splits = layout.left.nonzero()[0]
        left = layout.left[splits]
        gaps = (means.take(left, axis=0) - means.take(left + 1, axis=0)) ** 2 @ np.ones(
            means.shape[1]
        )
        spread = gaps * cover[left] * cover[left + 1] / cover[splits]
        by_column = np.bincount(layout.columns[splits], spread, n_columns)
        return by_column / (by_column.sum() or 1.0)

    def explain(self, scored: Chunk, label: int, rival: int, floor: float) -> list[Account]:
        in_use = self._arrays.trees.nodes_in_use().sum(axis=1)
        leaves, accounts = in_use.cumsum() - in_use + self._arrays.reached, []
        for memory in range(MEMORIES):
            layout, shares = self._layout(memory)
            extra = _ABSTAIN + floor * (shares[leaves].sum() + _ABSTAIN * shares.shape[1])
            logs = [
                path.mapped(math.log(abs(path.baseline) + extra), math.log(abs(path.total) + extra))
                for path in follow_paths(layout, shares[:, [label, rival]], leaves)
            ]
            accounts.append(weighted_sum(logs, [1.0, -1.0]))
        return accounts

    def to_state(self, frozen: bool) -> State:
        return {
            "tallies": self.booster.tallies,
            "counters": np.array([self.booster.rng[1], self._arrays.trees.rng[1], *self._restarts]),
            **online_state.to_state(self._arrays.trees, frozen),
        }

    def restore(self, state: State, sizes: Sizes, frozen: bool) -> None:
        self.booster.tallies[:] = check.floats(state, "tallies", self._plan.n_models, 2, low=0)
        most = int(check.array(state, "n_leaves", np.int64, None).max())
        trees = self._saplings(_leaves_for(most * _EVENTS_A_SPLIT), sizes.classes, frozen)
        online_state.restore(trees, state, sizes, frozen)
        counters = check.indices(state, "counters", np.int64, 2**62, 4)
        self.booster.rng[1], trees.rng[1], self._restarts[_TURN], self._restarts[_WAITED] = counters
        self._use(trees, sizes.columns)

    def _saplings(self, n_leaves: int, n_classes: int, frozen: bool = False) -> Trees:
        plan, n_candidates = self._plan, 0 if frozen else tuning.CANDIDATES
        seed = plan.seed ^ 1  # not the booster's sequence
        return Trees.saplings(
            (plan.n_models, n_leaves), n_classes, n_candidates, plan.adaptive, seed
        )

    def _regrow(self, n_leaves: int, n_classes: int) -> None:
        trees = self._saplings(n_leaves, n_classes)
        online_state.transplant(self._arrays.trees, trees)
        self._use(trees, len(self._arrays.event.by_column))

    def _use(self, trees: Trees, n_columns: int) -> None:
        event = Event(np.full(n_columns, np.nan), np.empty(n_columns, np.uint32))
        reached = np.zeros(self._plan.n_models, np.int64)
        self._arrays = _Arrays(
            self.booster,
            trees,
            bool(self._plan.adaptive),
            self._restarts,
            event,
            reached,
            self.opinions.start,
        )
        self.run = bind(_run, self._arrays)

    def _layout(self, memory: int) -> tuple[Layout, np.ndarray]:
        """The trees end to end, and what each leaf adds to each class's vote."""
        trees = self._arrays.trees
        in_use = np.flatnonzero(trees.nodes_in_use())
        nodes, (owners, places) = trees.nodes.take(in_use), divmod(in_use, trees.nodes.shape[1])
        by_leaf = trees.counts.reshape(trees.seen.size, *trees.counts.shape[2:])
        counts = by_leaf.take(owners * trees.seen.shape[1] + nodes["leaf"], axis=0)
        ones = np.ones(counts.shape[2])  # a product sums a short axis far sooner than `sum`
        left = np.where(nodes["left"] > 0, nodes["left"] + np.arange(len(nodes)) - places, 0)
        layout = Layout(left, nodes["column"].astype(np.int64), counts[:, SLOW] @ ones)
        counts = counts[:, memory]
        if self._plan.adaptive:
            shares = counts / (counts @ ones + tuning.LEAF_PRIOR)[:, None]
        else:
            shares = counts.argmax(axis=1)[:, None] == np.arange(counts.shape[1])
        return layout, shares * np.array(self.booster.votes(counts.shape[1]))[owners, None]


def _leaves_for(n_events: int) -> int:
    return min(tuning.ONLINE_LEAVES, _FIRST_LEAVES + 4 * (n_events // _EVENTS_A_SPLIT))


@kernel
def _run(online: _Arrays, chunk: Chunk, start: int, stop: int, task: int) -> None:
    booster, trees, adaptive, restarts, (by_column, present), reached, first_opinion = online
    for event in range(start, stop):
        columns, values = entries(chunk.rows, event)
        n_present = 0
        for at in range(len(columns)):
            by_column[columns[at]], present[n_present] = values[at], columns[at]
            n_present += values[at] == values[at]
        if task & SCORE:
            for tree in range(len(reached)):
                reached[tree] = find_node(trees.nodes[tree], by_column)
            opinions = chunk.opinions[event, first_opinion:]
            _count_votes(booster, trees.nodes, trees.counts, reached, adaptive, opinions)
        if task & LEARN:
            seen, label = Event(by_column, present[:n_present]), chunk.labels[event]
            _boost(booster, trees, reached, adaptive, seen, label, chunk.influence[event])
            # Full trees restart one at a time, so that the ensemble never forgets much at once.
            restarts[_WAITED] += 1
            if adaptive and restarts[_WAITED] > tuning.RESTART_WAIT:
                turn = restarts[_TURN] = (restarts[_TURN] + 1) % len(reached)
                if trees.n_leaves[turn] == tuning.ONLINE_LEAVES:
                    restart(trees, turn)
                    restarts[_WAITED] = 0
        for column in columns:
            by_column[column] = np.nan


@inner
def _count_votes(
    booster: Booster,
    nodes: np.ndarray,
    counts: np.ndarray,
    reached: np.ndarray,
    soft: bool,
    opinions: np.ndarray,
) -> None:
    n_classes = opinions.shape[1]
    for memory in range(MEMORIES):
        for label in range(n_classes):
            opinions[memory, label] = _ABSTAIN
    for tree in range(len(reached)):
        say = vote(booster, tree, n_classes)
        for memory in range(MEMORIES):
            weights = counts[tree, nodes[tree, reached[tree]].leaf, memory]
            if soft:
                scale = say / (_total(weights) + tuning.LEAF_PRIOR)
                for label in range(n_classes):
                    opinions[memory, label] += scale * weights[label]
            else:
                opinions[memory, likeliest(weights)] += say
    for memory in range(MEMORIES):
        total = _total(opinions[memory])
        for label in range(n_classes):
            opinions[memory, label] /= total


@inner
def _boost(
    booster: Booster,
    trees: Trees,
    reached: np.ndarray,
    adaptive: bool,
    event: Event,
    label: int,
    influence: float,
) -> None:
    weight = 1.0
    for tree in range(len(reached)):
        nodes, counts = trees.nodes[tree], trees.counts[tree]
        named = likeliest(counts[nodes[reached[tree]].leaf, QUICK])
        times = repeats(booster, weight)
        if times > 0:
            learn(trees, tree, reached[tree], event, label, times * influence)
        # The paper judges a member after it learns, when a forgetful leaf would always be right.
        if not adaptive:
            named = likeliest(counts[nodes[find_node(nodes, event.by_column)].leaf, QUICK])
        weight = judge(booster, tree, named == label, weight, influence, counts.shape[2])


@inner
def _total(values: np.ndarray) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total
