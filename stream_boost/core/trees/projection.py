"""How one fit sees a row: a few chosen columns, with each category turned into a number."""

from typing import NamedTuple

import numpy as np

from stream_boost.core import tuning
from stream_boost.core.jit import inner, kernel, unsigned
from stream_boost.core.rows import Rows, Sizes, count_uses, entries, finite, holds_categories


class Projection(NamedTuple):
    columns: np.ndarray  # the chosen columns; a column's place here is its slot
    slots: np.ndarray  # by column: its slot, or -1
    ranks: np.ndarray  # by category code; the last is for rare and unknown categories

    @staticmethod
    def onto(columns: np.ndarray, ranks: np.ndarray) -> "Projection":
        slots = np.full(int(columns[-1]) + 1 if len(columns) else 0, -1, np.int64)
        slots[columns] = np.arange(len(columns))
        return Projection(columns, slots, ranks)


@inner
def project(projection: Projection, rows: Rows, row: int, view: np.ndarray) -> None:
    """Write a row into `view` by slot, with NaN where it has no value."""
    for slot in range(len(projection.columns)):
        view[slot] = np.nan
    pooled = len(projection.ranks) - 1
    columns, values = entries(rows, row)
    for at in range(len(columns)):
        column, value = columns[at], values[at]
        if column < len(projection.slots) and projection.slots[column] >= 0 and value == value:
            if holds_categories(column):
                value = projection.ranks[int(value) if value < pooled else pooled]
            view[unsigned(projection.slots[column])] = finite(value)


def choose_projection(
    rows: Rows, labels: np.ndarray, weights: np.ndarray, sizes: Sizes
) -> Projection:
    """Keep the most common columns, so that sparse text costs by the length of its rows."""
    by_column, by_code = count_uses(rows, sizes)
    columns = by_column.nonzero()[0]
    if len(columns) > tuning.FIT_COLUMNS:
        limit = max(tuning.FIT_COLUMNS, tuning.FIT_SPARSITY * by_column.sum() // rows.n_rows)
        columns = np.sort(columns[np.argsort(-by_column[columns], kind="stable")[:limit]])
    ranks = _rank_categories(rows, labels, weights, by_code) if by_code.any() else np.zeros(1)
    return Projection.onto(columns, ranks)


class _Tallies(NamedTuple):
    """By category code."""

    weight: np.ndarray
    outcome: np.ndarray
    column: np.ndarray
    first_row: np.ndarray


def _rank_categories(
    rows: Rows, labels: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Order categories by smoothed label rate, so that one cut parts the low from the high."""
    class_weights = np.bincount(labels, weights)
    outcomes = np.argsort(np.argsort(-class_weights, kind="stable")).astype(np.float64)
    prior = class_weights @ outcomes / class_weights.sum()
    size = len(counts)
    tallies = _Tallies(np.zeros(size), np.zeros(size), np.zeros(size, np.int64), np.zeros(size))
    _tally_categories(rows, weights, outcomes[labels], tallies)

    # The more categories a column has, the more rows each needs: an ID must not leak its label.
    codes = counts.nonzero()[0]
    siblings = np.bincount(tallies.column[codes])[tallies.column[codes]]
    needed = np.minimum(siblings / tuning.FEW_CATEGORIES, tuning.CATEGORY_ROWS)
    codes = codes[counts[codes] >= needed]

    pull = tuning.CATEGORY_SMOOTHING * class_weights.sum() / len(labels)
    rates = (tallies.outcome[codes] + pull * prior) / (tallies.weight[codes] + pull)
    # Ties go by first appearance, which neither a category's name nor its code can change.
    order = np.lexsort((np.append(tallies.first_row[codes], -1), np.append(rates, prior)))
    places = np.argsort(order).astype(np.float64)
    ranks = np.full(codes.max(initial=-1) + 2, places[-1])
    ranks[codes] = places[:-1]
    return ranks


@kernel
def _tally_categories(
    rows: Rows, weights: np.ndarray, outcomes: np.ndarray, tallies: _Tallies
) -> None:
    for row in range(len(weights) - 1, -1, -1):
        columns, values = entries(rows, row)
        for at in range(len(columns)):
            if holds_categories(columns[at]) and values[at] == values[at]:
                code = int(values[at])
                tallies.weight[code] += weights[row]
                tallies.outcome[code] += weights[row] * outcomes[row]
                tallies.column[code] = columns[at]
                tallies.first_row[code] = row
