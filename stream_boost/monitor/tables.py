"""A block's values as a table of counts, with a row for each slice and a column for each bin."""

import functools

import numpy as np

from stream_boost.core.jit import kernel

BLOCK = 500  # events examined together: the delay of an alarm, against its sensitivity and cost
SLICES = 10  # of a block; how they differ shows whether neighbouring events are alike

_SLICE_OF_ROW = np.arange(BLOCK) * SLICES // BLOCK
_ONES = np.ones(SLICES, np.int64)


def tabulate_codes(codes: np.ndarray, n_bins: int) -> np.ndarray:
    """Count bin numbers, leaving out negative ones."""
    cells = (_SLICE_OF_ROW[: len(codes)] * n_bins + codes)[codes >= 0]
    return np.bincount(cells, minlength=SLICES * n_bins).reshape(SLICES, n_bins)


def tabulate_numbers(numbers: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Count numbers by the bins that end at `edges`, leaving out NaN."""
    table = np.zeros((SLICES, len(edges) + 1), np.int64)
    _count_numbers(np.ascontiguousarray(numbers[:BLOCK], np.float64), edges, table)
    return table


def tabulate_presence(table: np.ndarray, size: int) -> np.ndarray:
    """Count the events, of a block of `size`, that are missing from `table` and that are in it."""
    presence = np.empty((SLICES, 2), np.int64)
    presence[:, 1] = present = table.sum(axis=1)
    presence[:, 0] = _slice_sizes(size) - present
    return presence


def column_totals(table: np.ndarray) -> np.ndarray:
    return _ONES.dot(table)  # several times quicker than a sum on so small a table


@functools.cache
def _slice_sizes(size: int) -> np.ndarray:
    return np.bincount(_SLICE_OF_ROW[:size], minlength=SLICES)


@kernel
def _count_numbers(numbers: np.ndarray, edges: np.ndarray, table: np.ndarray) -> None:
    for row, number in enumerate(numbers):
        column = 0
        for edge in edges:
            column += number > edge
        table[row * SLICES // BLOCK, column] += number == number
