"""A stream model in arrays: its members, their blend, and the buffer that its windows share."""

import math
from typing import NamedTuple

import numpy as np

from stream_boost.core import state as check
from stream_boost.core.plans import MAX_WINDOW, Recipe
from stream_boost.core.rows import Held, Rows, Sizes
from stream_boost.core.state import State
from stream_boost.core.stream.attribution import Account
from stream_boost.core.stream.blend import Blend
from stream_boost.core.stream.buffer import Buffer, append
from stream_boost.core.stream.chunk import LEARN, SCORE, Chunk
from stream_boost.core.stream.linear import Linear
from stream_boost.core.stream.member import Member
from stream_boost.core.stream.online import OnlineBoosting
from stream_boost.core.stream.window import Window


class Served(NamedTuple):
    opinions: np.ndarray
    at_event: int


class Committee:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.members: list[Member] = []
        self.windows: list[Window] = []
        self.online: OnlineBoosting | None = None
        self.linear: Linear | None = None
        for plan in recipe.windows:
            self.windows.append(Window(plan, self.n_opinions))
            self.members.append(self.windows[-1].forest)
        if recipe.online:
            self.online = OnlineBoosting(recipe.online, self.n_opinions)
            self.members.append(self.online)
        if recipe.linear:
            self.linear = Linear(self.n_opinions)
            self.members.append(self.linear)
        memory = max((plan.size for plan in recipe.windows), default=MAX_WINDOW)
        self.blend = Blend(self.n_opinions, recipe.stacked, memory)
        self.buffer = Buffer()
        self.sizes = Sizes(0, 0, 0)
        self.n_events = 0
        self._schedule()

    @property
    def n_opinions(self) -> int:
        return self.members[-1].opinions.stop if self.members else 0

    def chunk(self, rows: Rows) -> Chunk:
        return Chunk.around(rows, self.n_opinions, self.sizes.classes)

    def resize(self, sizes: Sizes) -> None:
        for member in self.members:
            member.resize(sizes)
        if sizes.classes != self.sizes.classes:
            self.blend.resize(sizes.classes)
        self.sizes = sizes

    def score(self, chunk: Chunk, start: int, stop: int) -> None:
        for member in self.members:
            member.run(chunk, start, stop, SCORE)
        self.blend.run(chunk, start, stop, SCORE)

    def learn(self, chunk: Chunk, scored: bool, served: Served | None) -> None:
        """Learn a chunk of one event. The blend judges the `served` opinions, if given."""
        task = LEARN if scored else SCORE | LEARN
        for member in self.members:
            member.run(chunk, 0, 1, task)
        if served is None:
            self.blend.run(chunk, 0, 1, task)
        else:
            if served.opinions.shape[1] == self.sizes.classes:  # else they miss a newer class
                chunk.opinions[0] = served.opinions
            self.blend.judge_late(chunk, self.n_events - served.at_event)
        self._remember(chunk, 0, 1)

    def score_and_learn(self, chunk: Chunk) -> None:
        """Members never look at each other, so each can run ahead until a window has work."""
        start = 0
        while start < len(chunk.labels):
            stop = min(len(chunk.labels), start + max(1, self._due - self.n_events))
            if self._stale_after < math.inf:
                last_fresh = int(chunk.times.searchsorted(self._stale_after, "right"))
                stop = min(stop, max(start, last_fresh) + 1)
            for member in self.members:
                member.run(chunk, start, stop, SCORE | LEARN)
            self.blend.run(chunk, start, stop, SCORE | LEARN)
            self._remember(chunk, start, stop)
            start = stop

    def cut_windows(self, rows_to_keep: int, clock: float) -> None:
        for window in self.windows:
            window.cut(self.n_events - rows_to_keep, self.n_events)
        self._tend(clock)

    def release_unused(self, latest: Rows) -> Held:
        """Forget all that no row or tree refers to, and return what is still held."""
        held = Held(np.zeros(self.sizes.columns, bool), np.zeros(self.sizes.codes, bool))
        held.add(self.buffer.store.rows.take(self._needed_rows()))
        held.add(latest)
        for member in self.members:
            member.hold(held)
        held.columns[:] = held.columns.reshape(-1, 2).any(axis=1).repeat(2)
        if self.linear:
            self.linear.forget(held)
        return held

    def share(self, member: Member) -> float:
        return float(self.blend.shares()[member.opinions].sum())

    def importances(self) -> np.ndarray:
        """By column: the trees' importances, weighted by their part in the blend."""
        total = np.zeros(self.sizes.columns)
        for member in self.members if self.sizes.classes else ():
            total += self.share(member) * member.importances(self.sizes.columns)
        return total / (total.sum() or 1.0)

    def explain(self, scored: Chunk, label: int, rival: int) -> Account:
        accounts = [
            account
            for member in self.members
            for account in member.explain(scored, label, rival, self.blend.floor)
        ]
        return self.blend.explain(accounts, label, rival)

    def to_state(self, frozen: bool) -> State:
        state = {
            "recipe": self.recipe.to_state(),
            "n_events": self.n_events,
            "members": [member.to_state(frozen) for member in self.members],
            "blend": self.blend.to_state(),
        }
        if self.windows and not frozen:
            state["buffer"] = self.buffer.to_state(self._needed_rows())
            state["windows"] = [window.to_state() for window in self.windows]
        return state

    @staticmethod
    def from_state(state: State, sizes: Sizes, frozen: bool) -> "Committee":
        committee = Committee(Recipe.from_state(state["recipe"]))
        committee.sizes = sizes
        committee.n_events = now = check.integer(state["n_events"], "n_events")
        for member, saved in zip(committee.members, state["members"], strict=True):
            member.restore(saved, sizes, frozen)
        committee.blend.restore(state["blend"], sizes.classes)
        if committee.windows and not frozen:
            committee.buffer.restore(state["buffer"], sizes, now)
            for window, saved in zip(committee.windows, state["windows"], strict=True):
                window.restore(saved, committee.buffer, now, sizes)
        if committee.online and not frozen:
            committee.online.tend(now)
        committee._schedule()
        return committee

    def _remember(self, chunk: Chunk, start: int, stop: int) -> None:
        while self.windows:
            end = append(self.buffer.store, chunk, start, stop, self.n_events, self.recipe.seed)
            if end == stop:
                break
            self.n_events, start = self.n_events + end - start, end
            self.buffer.make_room(self._needed_rows(), chunk.rows.take(slice(end, stop)))
        self.n_events += stop - start
        if self.n_events >= self._due or (
            self._stale_after < math.inf and chunk.times[stop - 1] > self._stale_after
        ):
            self._tend(float(chunk.times[stop - 1]))

    def _tend(self, clock: float) -> None:
        for window in self.windows:
            window.tend(self.buffer, self.n_events, clock, self.sizes)
        if self.online:
            self.online.tend(self.n_events)
        self._schedule()

    def _schedule(self) -> None:
        self._due = min(part.due for part in (*self.windows, self.online) if part)
        self._stale_after = min((window.stale_after for window in self.windows), default=math.inf)

    def _needed_rows(self) -> np.ndarray:
        is_needed = np.zeros(len(self.buffer), bool)
        for window in self.windows:
            for rows in window.needed(self.buffer, self.n_events):
                is_needed[rows] = True
        return is_needed.nonzero()[0]
