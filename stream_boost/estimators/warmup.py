"""Compile, or load from the disk cache, before the first event rather than in mid-stream."""

import dataclasses
import functools

import numpy as np

from stream_boost.core import tuning
from stream_boost.core.plans import OnlinePlan, Recipe
from stream_boost.core.rows import Rows, Sizes
from stream_boost.core.stream.committee import Committee


@functools.cache
def warm_up(
    windows: bool = True, online: bool = True, linear: bool = True, algorithm: str = "logistic"
) -> None:
    """Run a tiny stream through every kernel of these members; by default, the default model's."""
    plan = tuning.WINDOWS[0]
    plan = dataclasses.replace(
        plan, settings=dataclasses.replace(plan.settings, algorithm=algorithm)
    )
    committee = Committee(
        Recipe((plan,) * windows, OnlinePlan(1, True, 0) if online else None, linear)
    )
    committee.resize(Sizes(classes=2, columns=4, codes=2))
    labels = np.arange(2 * plan.first_fit) % 2
    chunk = committee.chunk(Rows.from_matrix(np.column_stack([labels, labels]), np.array([0, 3])))
    chunk.labels[:] = labels
    committee.score_and_learn(chunk)
    committee.release_unused(chunk.rows)
    committee.score(chunk, 0, 1)
    committee.explain(chunk, 0, 1)
