"""The events that a model is working through, and the steps that work on them."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stream_boost.core.rows import Rows

# A member's task for each event. Without SCORE, it learns the event that the same step last scored.
SCORE, LEARN = 1, 2

# A kernel bound to its arrays and to a chunk. A scorer's step takes (start, stop), and a learner's
# (start, stop, task). One that returns True stops those after it.
Step = Callable[..., bool | None]


class Chunk(NamedTuple):
    """Some events, with room for what the steps work out about each."""

    rows: Rows
    n_columns: int  # no row and no member refers to a column from here on
    labels: np.ndarray  # uint32
    weights: np.ndarray  # as given; learning multiplies in the class's weight
    influence: np.ndarray  # the weights relative to their recent mean, capped
    times: np.ndarray  # in seconds, or -inf; learning raises each to the latest so far
    opinions: np.ndarray  # (events, opinions, classes): each member's probabilities
    blended: np.ndarray  # (events, classes)
    delays: np.ndarray  # events learned since each was served; -1 if that is not known
    served: np.ndarray  # like `opinions`, as they were then; NaN if they are of no use

    @staticmethod
    def around(rows: Rows, n_columns: int, n_opinions: int, n_classes: int) -> "Chunk":
        n_rows = rows.n_rows
        return Chunk(
            rows,
            n_columns,
            np.zeros(n_rows, np.uint32),
            np.ones(n_rows),
            np.ones(n_rows),
            np.full(n_rows, -np.inf),
            np.empty((n_rows, n_opinions, n_classes)),
            np.empty((n_rows, n_classes)),
            np.full(n_rows, -1.0),
            np.empty((n_rows, n_opinions, n_classes)),
        )


def over(steps: Sequence[Step], *arguments: int) -> list[Step]:
    """The steps with the rest of their arguments, ready for `run_steps`."""
    return [functools.partial(step, *arguments) for step in steps]


def run_steps(steps: Sequence[Step]) -> bool:
    """Run the steps in order, as one action. Return True if one of them stopped the rest.

    Python raises KeyboardInterrupt only between its own instructions. Here there are none: the loop
    is in C and the steps are compiled, so every member learns an event, or none does.
    """
    return any(map(operator.call, steps))
