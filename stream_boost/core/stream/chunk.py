"""The events that a stream model's members are working through, and their opinions on them."""

from typing import NamedTuple

import numpy as np

from stream_boost.core.rows import Rows

# What a member is to do with each event, in this order. Learning alone reuses the last scoring.
SCORE, LEARN = 1, 2


class Chunk(NamedTuple):
    rows: Rows
    labels: np.ndarray  # uint32
    weights: np.ndarray  # as given
    influence: np.ndarray  # the weights relative to their recent mean, capped
    times: np.ndarray  # the latest time seen so far, in seconds
    opinions: np.ndarray  # (events, opinions, classes): each member's probabilities
    blended: np.ndarray  # (events, classes)

    @staticmethod
    def around(rows: Rows, n_opinions: int, n_classes: int) -> "Chunk":
        n_rows = rows.n_rows
        return Chunk(
            rows,
            np.zeros(n_rows, np.uint32),
            np.ones(n_rows),
            np.ones(n_rows),
            np.full(n_rows, -np.inf),
            np.empty((n_rows, n_opinions, n_classes)),
            np.empty((n_rows, n_classes)),
        )
