"""A sliding window: which rows it holds, when it refits, and the fit that is under way.

A fit is a function of a range of rows and a seed. Its steps are spread over the following events
by count, so the same events always give the same model, and a saved model only has to remember
the range and the step that it reached.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from stream_boost.core import state as check
from stream_boost.core import tuning
from stream_boost.core.batch.ensemble import Ensemble
from stream_boost.core.batch.fitting import Dataset, Steps, fit_forest
from stream_boost.core.plans import Settings, WindowPlan
from stream_boost.core.rows import Sizes
from stream_boost.core.state import State
from stream_boost.core.stream.buffer import Buffer
from stream_boost.core.stream.chunk import LEARN, SCORE, Chunk
from stream_boost.core.stream.refresh import RefreshedForest
from stream_boost.core.stream.summary import check_summary, summarise

Fitted = tuple[Ensemble, np.ndarray, State]  # the trees, the classes that they know, a summary


@dataclass
class _Refit:
    first: int  # serial
    stop: int
    steps_taken: int = 0
    steps: Steps[Fitted] | None = None


class Window:
    def __init__(self, plan: WindowPlan, first_opinion: int) -> None:
        self.plan = plan
        self.forest = RefreshedForest(plan.rates, first_opinion)
        self.summary: State | None = None  # of the fit in use
        self.due = plan.first_fit  # the event count at which `tend` has work
        self.stale_after = np.inf  # the time after which it has work, because rows have aged
        self._next_fit = plan.first_fit
        self._cut_at = 0
        self._refit: _Refit | None = None

    def tend(self, buffer: Buffer, now: int, clock: float, sizes: Sizes) -> None:
        """Do this event's share of refitting."""
        if self._refit is None and (now >= self._next_fit or clock > self.stale_after):
            self._start_refit(buffer, now)
        if self._refit is not None:
            self._advance(self._refit, buffer, now, sizes)
        self.due = self._next_fit if self._refit is None else now + 1

    def cut(self, first: int, now: int) -> None:
        """Forget the rows before a serial, and refit at once."""
        self._cut_at, self._refit = max(self._cut_at, first), None
        self.due = self._next_fit = now

    def needed(self, buffer: Buffer, now: int) -> list[np.ndarray]:
        """The positions of the rows that the buffer must keep."""
        if self._refit is None:
            return [self._rows(buffer, now)]
        fitting = buffer.between(self._refit.first, self._refit.stop, self.plan.thinned)
        return [fitting, buffer.between(self._refit.stop, now)]

    def to_state(self) -> State:
        refit = self._refit
        return {
            "summary": self.summary,
            "next_fit": self._next_fit,
            "stale_after": self.stale_after,
            "cut_at": self._cut_at,
            "refit": refit and [refit.first, refit.stop, refit.steps_taken],
        }

    def restore(self, state: State, buffer: Buffer, now: int, sizes: Sizes) -> None:
        self.summary = state["summary"] and check_summary(state["summary"], sizes.classes)
        self.due = self._next_fit = check.integer(state["next_fit"], "next_fit")
        self.stale_after = check.number(state["stale_after"], "stale_after")
        self._cut_at = check.integer(state["cut_at"], "cut_at", 0, now)
        if state["refit"]:
            first, stop, steps_taken = (check.integer(value, "refit") for value in state["refit"])
            self._refit = _Refit(first, stop, steps_taken)
            check.require(self._refit.stop <= now and len(self.needed(buffer, now)[0]), "refit")
            self.due = now + 1

    def _rows(self, buffer: Buffer, now: int) -> np.ndarray:
        plan, first = self.plan, self._cut_at
        rows = buffer.between(
            first if plan.thinned else max(first, now - plan.size), now, plan.thinned
        )
        rows = rows[-plan.size :]
        if plan.max_age is not None and len(rows):
            times = buffer.store.times[rows]
            rows = rows[times >= times[-1] - plan.max_age]
        return rows

    def _start_refit(self, buffer: Buffer, now: int) -> None:
        plan, rows = self.plan, self._rows(buffer, now)
        first = int(buffer.store.serials[rows[0]]) if len(rows) else now
        wait = plan.refit_every
        if len(rows) < plan.size:  # a young window changes fast, and is cheap to fit
            wait = min(wait, max(tuning.SHORTEST_REFIT_WAIT, int((now - first) * tuning.GROWTH)))
        self._next_fit = now + wait
        if len(rows):
            self._refit = _Refit(first, now)
            if plan.max_age is not None:
                oldest_to_keep = rows[int(len(rows) * tuning.AGED_SHARE)]
                self.stale_after = float(buffer.store.times[oldest_to_keep]) + plan.max_age

    def _advance(self, refit: _Refit, buffer: Buffer, now: int, sizes: Sizes) -> None:
        # Taken out while it runs: if an interrupt ends the generator, the next event redoes it.
        steps, refit.steps = refit.steps, None
        try:
            if steps is None:
                steps = self._fit(buffer, refit, sizes)
                for _ in range(refit.steps_taken):
                    next(steps)
            work = 0
            while work < tuning.REFIT_ROWS_PER_EVENT:
                work += next(steps)
                refit.steps_taken += 1
            refit.steps = steps
        except StopIteration as done:
            self._swap_in(done.value, buffer, buffer.between(refit.stop, now), sizes)
            self._refit = None

    def _fit(self, buffer: Buffer, refit: _Refit, sizes: Sizes) -> Steps[Fitted]:
        plan, store = self.plan, buffer.store
        rows = buffer.between(refit.first, refit.stop, plan.thinned)
        weights = _relative(store.weights[rows])
        if plan.thinned:
            weights /= store.chances[rows]
        if plan.half_life:
            weights *= np.exp2(np.arange(1 - len(rows), 1) / (plan.half_life * plan.size))
        labels = store.labels[rows]
        is_present = np.bincount(labels) > 0
        classes = is_present.nonzero()[0]
        data = Dataset(
            store.rows.take(rows),
            (is_present.cumsum() - 1).astype(np.uint32)[labels],
            weights,
            sizes._replace(classes=len(classes)),
        )
        ensemble, rounds, rule = yield from fit_forest(data, _settings_for(plan, len(rows)))
        summary = summarise(data, rounds, rule, store.serials[rows], classes)
        return ensemble, classes, {**summary, "at_event": refit.stop}

    def _swap_in(self, fitted: Fitted, buffer: Buffer, missed: np.ndarray, sizes: Sizes) -> None:
        ensemble, classes, self.summary = fitted
        self.forest.replace(ensemble, classes, self.summary["rows"])
        if len(missed):  # the events that came during the fit refresh its leaves
            chunk = Chunk.around(
                buffer.store.rows.take(missed), self.forest.opinions.stop, sizes.classes
            )
            chunk.labels[:] = buffer.store.labels[missed]
            chunk.influence[:] = _relative(buffer.store.weights[missed])
            self.forest.run(chunk, 0, len(missed), SCORE | LEARN)


def _settings_for(plan: WindowPlan, n_rows: int) -> Settings:
    """A window that is still filling has less to learn from, and gets a smaller fit."""
    settings = plan.settings
    if n_rows >= plan.size:
        return settings
    rounds = math.ceil(settings.n_rounds * (n_rows / plan.size) ** tuning.YOUNG_ROUNDS)
    bins = max(tuning.YOUNG_BINS, n_rows // tuning.YOUNG_ROWS_PER_BIN)
    return replace(settings, n_rounds=rounds, max_bins=min(settings.max_bins, bins))


def _relative(weights: np.ndarray) -> np.ndarray:
    weights = weights / weights.max()  # first, so that the sum cannot overflow
    return weights * (len(weights) / weights.sum())
