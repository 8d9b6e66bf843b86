"""What a `LiveModel` tells its monitor. It has joined the labels, so the monitor need not."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from stream_boost.encoding.tables import Table


class Judged(NamedTuple):
    """Events that were scored earlier, and whose labels came amid a batch."""

    events: Table
    probabilities: np.ndarray  # as served, with a column for each of the batch's classes
    labels: list[Any]
    last_labels: list[Any]  # what a no-change baseline would have answered
    after: np.ndarray  # how many rows of the batch had been scored by then


class Monitor(Protocol):
    def observe(
        self, x: dict[Any, Any], probabilities: Mapping[Any, float], y: Any = None, *, t: Any = None
    ) -> Any: ...

    def judge(
        self, x: dict[Any, Any], probabilities: Mapping[Any, float], y: Any, last_label: Any
    ) -> Any: ...

    def observe_many(
        self,
        X: Any,
        probabilities: Any,
        classes: Sequence[Any],
        y: Any = None,
        *,
        t: Any = None,
        judged: Judged | None = None,
    ) -> Any: ...
