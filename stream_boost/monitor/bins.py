"""Chooses a feature's bins from one block of its values."""

import numpy as np

NUMERIC_BINS = 10
TOP_CATEGORIES = 8
LEAST_CATEGORY_COUNT = 5  # rarer ones, such as identifiers, lead a block only by luck
_LARGEST = 1e300


def numeric_edges(ascending: np.ndarray) -> np.ndarray:
    """Return deciles, as upper edges. A value that fills several deciles gets a bin to itself."""
    ascending = ascending.clip(-_LARGEST, _LARGEST)
    deciles = ascending[np.arange(1, NUMERIC_BINS) * len(ascending) // NUMERIC_BINS]
    edges, repeats = np.unique(deciles, return_counts=True)
    first_rows = ascending.searchsorted(edges[repeats > 1])
    below = ascending[first_rows[first_rows > 0] - 1]
    if ascending[0] == ascending[-1]:  # a constant must be seen to fall as well as to rise
        below = edges - 1e-3 * max(abs(edges[0]), 1e-3)
    return np.union1d(edges, below)


def shorten(edges: np.ndarray) -> list[float]:
    """Round edges for display, to as few digits as leave them in their places."""
    tolerance = np.diff(edges).min() / 10 if len(edges) > 1 else 0.0
    for digits in range(3, 17):
        short = [float(f"{edge:.{digits}g}") for edge in edges]
        if np.abs(short - edges).max() <= tolerance:
            return short
    return edges.tolist()


def top_categories(texts: list[str], which: np.ndarray) -> list[str]:
    counts = np.bincount(which[which >= 0])
    top = np.argsort(-counts, kind="stable")[:TOP_CATEGORIES]
    return [texts[place] for place in top if counts[place] >= LEAST_CATEGORY_COUNT]
