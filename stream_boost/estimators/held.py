"""Late labels that come grouped by class, as in a day's file of outcomes.

Learned in that order, they would look like a stream whose label changes for good. So they are put
back in the order in which their events were scored.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_boost.core import tuning
from stream_boost.core.stream.waiting import NOWHERE
from stream_boost.encoding.labels import Labels


class HeldEvent(NamedTuple):
    x: dict[Any, Any]  # interpreted
    y: Any
    weight: float
    time: float


class Held(NamedTuple):
    """Labelled events that are not learned until the model is next asked for an answer."""

    first: int  # the model's number of events when the first of them is next
    events: list[HeldEvent]
    labels: Labels  # the model's, and any new ones among the events

    def remaining(self, n_events: int) -> list[HeldEvent]:
        return self.events[n_events - self.first :]


def learning_order(
    labels: Sequence[Any], find_places: Callable[[], tuple[np.ndarray, int]]
) -> np.ndarray | None:
    """An order for labels that came with no prediction between them; None if theirs will do.

    `find_places` gives each one's place in the order of scoring, and how many of them are late.
    """
    codes = Labels(limited=False).codes_of(list(labels))
    enough = tuning.SORTED_EVIDENCE * max(_changes(codes), 1)
    if len(codes) - (np.bincount(codes) ** 2).sum() / max(len(codes), 1) < enough / 2:
        return None  # no order would have many more changes
    places, n_late = find_places()
    # Those whose prediction is not kept are older than the rest, and their order is unknown.
    unknown = np.random.default_rng(0).random(len(places)) - 1
    order = np.where(places == NOWHERE, unknown, places).argsort(kind="stable")
    return order if 2 * n_late > len(codes) and _changes(codes[order]) >= enough else None


def _changes(codes: np.ndarray) -> int:
    return int(np.count_nonzero(codes[1:] != codes[:-1]))
