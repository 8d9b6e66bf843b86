"""The arguments of `observe_many`, checked and laid out in the order of the loop they stand for."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_boost.monitor.outcomes import (
    NONE,
    Classes,
    as_list,
    check_label,
    checked_matrix,
    follow_labels,
)
from stream_boost.monitor.reading import Piece, read_frame, take_rows
from stream_boost.monitor.recorder import Part
from stream_boost.serving.judged import Judged


class Rows(NamedTuple):
    """Checked events, with what was served for each, and its label or None."""

    events: Piece
    matrix: np.ndarray
    labels: list[Any]


def read_rows(
    X: Any, probabilities: Any, classes: Sequence[Any], y: Any, nominal: frozenset[Hashable]
) -> Rows:
    events: Piece
    if isinstance(X, list | tuple):
        try:
            events, size = list(map(dict, X)), len(X)
        except (TypeError, ValueError):
            raise TypeError("X must be a frame, or a list of dicts of features") from None
    else:
        events, size = read_frame(X, nominal)
    labels = [None] * size if y is None else one_per_row("y", y, size)
    return Rows(events, checked_matrix(probabilities, size, classes), labels)


def one_per_row(name: str, values: Any, size: int) -> list[Any]:
    listed = as_list(values)
    if len(listed) != size:
        raise ValueError(f"{name} has {len(listed)} values for {size} rows")
    return listed


def with_own_labels(
    rows: Rows, classes: Sequence[Any], known: Classes, last_label: Any
) -> tuple[Part, Part, list[int]]:
    """Return the scored part, the judged part, and the steps at which classes were registered."""
    steps = np.arange(len(rows.labels))
    debuts = known.register_debuts(known.find_debuts(rows.matrix, classes, rows.labels, steps))
    outcomes = known.read_matrix(rows.matrix, classes, rows.labels)
    follow_labels(outcomes, known.codes.get(last_label, NONE))
    scored = Part(rows.events, outcomes, steps)
    labelled = (outcomes["label"] != NONE).nonzero()[0]
    if len(labelled) == len(steps):
        return scored, scored, debuts
    return scored, Part(take_rows(rows.events, labelled), outcomes[labelled], labelled), debuts


def with_earlier_events(
    rows: Rows,
    classes: Sequence[Any],
    known: Classes,
    judged: Judged,
    nominal: frozenset[Hashable],
) -> tuple[Part, Part, list[int]]:
    """As `with_own_labels`, where the labels that come amid `rows` are those of `judged`."""
    pairs = read_rows(judged.events, judged.probabilities, classes, judged.labels, nominal)
    n_rows, n_pairs = len(rows.labels), len(pairs.labels)
    for label in set(pairs.labels) - known.known:
        check_label(label)
    last_labels = one_per_row("judged.last_labels", judged.last_labels, n_pairs)
    set(last_labels)  # an unhashable one fails before any class is registered
    after = np.asarray(judged.after, np.int64)
    if after.shape != (n_pairs,) or (np.diff(after, prepend=0, append=n_rows) < 0).any():
        raise ValueError(f"judged.after must ascend from 0 to {n_rows}, with one number a pair")

    row_steps = np.arange(n_rows) + after.searchsorted(np.arange(n_rows), "right")
    pair_steps = np.arange(n_pairs) + after
    debuts = known.register_debuts(
        known.find_debuts(rows.matrix, classes, [], row_steps)
        + known.find_debuts(pairs.matrix, classes, pairs.labels, pair_steps)
    )
    scored = Part(rows.events, known.read_matrix(rows.matrix, classes, rows.labels), row_steps)
    outcomes = known.read_matrix(pairs.matrix, classes, pairs.labels)
    outcomes["last_label"] = known.encode(last_labels)
    return scored, Part(pairs.events, outcomes, pair_steps), debuts
