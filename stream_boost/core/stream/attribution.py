"""Which columns a score came from: each test on a row's path gets the change that it made."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from stream_boost.core.jit import kernel


class Account(NamedTuple):
    """A quantity for one row, as its usual value plus a part for each column."""

    baseline: float
    columns: np.ndarray  # may repeat
    parts: np.ndarray

    @property
    def total(self) -> float:
        return self.baseline + float(self.parts.sum())

    def by_column(self) -> dict[int, float]:
        sums: dict[int, float] = defaultdict(float)
        for column, part in zip(self.columns.tolist(), self.parts.tolist(), strict=True):
            sums[column] += part
        return sums

    def mapped(self, baseline: float, total: float) -> "Account":
        """The account of a monotone function of the quantity, given its values at the two ends."""
        change = float(self.parts.sum())
        slope = (total - baseline) / change if abs(change) > 1e-12 else 0.0
        return Account(baseline, self.columns, self.parts * slope)

    def floored(self, pair_probability: float, floor: float) -> "Account":
        """From the log-odds of two classes, those that remain once each gains `floor`."""

        def after(log_odds: float) -> float:
            lean = math.tanh(log_odds / 2) * pair_probability
            return math.log(
                (pair_probability + lean + 2 * floor) / (pair_probability - lean + 2 * floor)
            )

        return self.mapped(after(self.baseline), after(self.total)) if floor else self


def weighted_sum(accounts: list[Account], weights: list[float]) -> Account:
    pairs = list(zip(accounts, weights, strict=True))
    return Account(
        sum(weight * account.baseline for account, weight in pairs),
        np.concatenate([account.columns for account in accounts]),
        np.concatenate([weight * account.parts for account, weight in pairs]),
    )


class Layout(NamedTuple):
    """Trees of any kind, by node. Children follow their parent, the right just after the left."""

    left: np.ndarray  # int64; 0 at a leaf
    columns: np.ndarray  # tested
    cover: np.ndarray  # how much data ends there


def node_means(layout: Layout, leaf_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean value of the leaves below each node, by cover; and the cover below it."""
    means, cover = np.array(leaf_values, float, order="C"), layout.cover + 1e-12
    _average_upwards(layout.left, cover, means)
    return means, cover


def follow_paths(layout: Layout, leaf_values: np.ndarray, leaves: np.ndarray) -> list[Account]:
    """Account for the sum over `leaves` of each column of `leaf_values`."""
    means, _ = node_means(layout, leaf_values)
    splits = layout.left.nonzero()[0]
    parents = np.full(len(means), -1)
    parents[layout.left[splits]] = parents[layout.left[splits] + 1] = splits
    path, at = [np.zeros(0, np.int64)], leaves.astype(np.int64)
    while len(at := at[parents[at] >= 0]):
        path.append(at)
        at = parents[at]
    nodes = np.concatenate(path)
    parts = means[nodes] - means[parents[nodes]]
    baselines = means[leaves].sum(axis=0) - parts.sum(axis=0)
    columns = layout.columns[parents[nodes]]
    return [Account(float(b), columns, p) for b, p in zip(baselines, parts.T, strict=True)]


@kernel
def _average_upwards(left: np.ndarray, cover: np.ndarray, means: np.ndarray) -> None:
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        if child:
            cover[node] = cover[child] + cover[child + 1]
            share = cover[child] / cover[node]
            for at in range(means.shape[1]):
                means[node, at] = share * means[child, at] + (1 - share) * means[child + 1, at]
