"""What a stream model asks of each of its members."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from stream_boost.core.rows import Held, Sizes
from stream_boost.core.state import State
from stream_boost.core.stream.attribution import Account
from stream_boost.core.stream.chunk import Chunk

Run = Callable[[Chunk, int, int, int], None]  # events from start to stop, and the task


class Member(Protocol):
    opinions: slice  # its part of a chunk's opinions
    run: Run  # a kernel bound to the member's arrays

    def resize(self, sizes: Sizes) -> None:
        """Make room for more classes, columns or categories."""

    def hold(self, held: Held) -> None:
        """Flag the columns and codes that must not be given a new meaning."""

    def importances(self, n_columns: int) -> np.ndarray:
        """By column; they sum to 1, or are all 0."""

    def explain(self, scored: Chunk, label: int, rival: int, floor: float) -> list[Account]:
        """For each opinion on the event just scored: ln (p(label) + floor) / (p(rival) + floor)."""

    def to_state(self, frozen: bool) -> State:
        """With `frozen`, only what scoring needs."""

    def restore(self, state: State, sizes: Sizes, frozen: bool) -> None: ...


def log_odds_accounts(
    accounts: list[Account], opinions: np.ndarray, label: int, rival: int, floor: float
) -> list[Account]:
    """`explain` for a member whose scores add up to log-odds."""
    pairs = (opinions[:, label] + opinions[:, rival]).tolist()
    return [account.floored(pair, floor) for account, pair in zip(accounts, pairs, strict=True)]
