"""Which earlier states are kept: many recent ones and ever fewer old ones, within limits."""

from collections.abc import Mapping
from typing import NamedTuple

from stream_boost.cli.service.checkpoint import Summary

DAY = 86_400


class Limits(NamedTuple):
    n_states: int
    n_bytes: float  # of the states, and of the journal back to the oldest
    seconds: float = 30 * DAY  # by the wall clock; one state is kept that is older


def to_keep(sizes: Mapping[Summary, int], latest: Summary, limits: Limits) -> list[Summary]:
    """Of the earlier states, which have files of these sizes; oldest first."""
    kept = sorted(sizes, key=lambda state: state.number)
    while len(kept) > 1 and latest.saved_at - kept[1].saved_at > limits.seconds:
        del kept[0]
    while kept:
        of_states, of_journal = (
            sum(map(sizes.__getitem__, kept)),
            latest.position - kept[0].position,
        )
        if len(kept) > limits.n_states:
            del kept[_most_crowded(kept, latest)]
        elif of_states + of_journal > limits.n_bytes:
            del kept[_most_crowded(kept, latest) if of_states > of_journal else 0]
        else:
            break
    return kept


def _most_crowded(kept: list[Summary], latest: Summary) -> int:
    """The one whose loss leaves the smallest gap for its age. The oldest goes last."""
    positions = [state.position for state in [*kept, latest]]

    def gap_for_age(at: int) -> float:
        return (positions[at + 1] - positions[at - 1]) / (latest.position - positions[at] + 1)

    return min(range(1, len(kept)), key=gap_for_age, default=0)
