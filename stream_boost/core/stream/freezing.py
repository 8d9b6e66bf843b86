"""What a committee becomes when no more labels will come.

The quick opinions are then of no use, so it keeps the slow ones, with the steady pool's weights.
Where there is a long window, one full fit of all the stored rows joins them.
"""

import copy

import numpy as np

from stream_boost.core import tuning
from stream_boost.core.batch.fitting import finish, fit_forest
from stream_boost.core.stream.blend import BlendScorer
from stream_boost.core.stream.committee import Committee, CommitteeScorer
from stream_boost.core.stream.forest import ForestScorer
from stream_boost.core.stream.member import Member
from stream_boost.core.stream.window import Window, dataset, suited_to


def for_no_more_labels(committee: Committee, least: int) -> CommitteeScorer:
    """It may share arrays with the committee. Nothing in it rests on fewer than `least` events."""
    blend, owners = committee.blend.scorer, committee.slow_opinions() or [(committee.members[0], 0)]
    members = [member.frozen_scorer(opinion, least) for member, opinion in owners]
    pool = copy.deepcopy(blend.steady if blend.stacked else blend.prompt)
    weights, offsets = pool.weights[: len(members)], pool.offsets
    if fits_afresh(committee):
        share = _share_of_full_fit([member for member, _ in owners], weights)
        members.append(_full_fit(committee))
        weights, offsets = np.append((1 - share) * weights, share), (1 - share) * offsets
    # A frozen scorer's last opinion is the one that counts.
    last_opinions = np.cumsum([member.n_opinions for member in members]) - 1
    pool = pool._replace(inputs=last_opinions, weights=weights, offsets=offsets)
    scorer = BlendScorer.of_one_pool(pool, blend.stacked, blend.floor)
    return CommitteeScorer(members, scorer, committee.room.columns)


def fits_afresh(committee: Committee) -> bool:
    return any(map(_is_long, committee.members)) and len(committee.rows_needed()) > 0


def _is_long(member: Member) -> bool:
    return isinstance(member, Window) and member.plan.thinned


def _share_of_full_fit(members: list[Member], weights: np.ndarray) -> float:
    """It counts as far as the long window has been earning its place among the windows."""
    earned = weights.clip(min=1e-9) * [isinstance(member, Window) for member in members]
    of_long = earned[list(map(_is_long, members))].sum() / (earned.sum() or 1.0)
    return float(np.interp(of_long, (0, 1), tuning.FULL_FIT_SHARES))


def _full_fit(committee: Committee) -> ForestScorer:
    """On the recent rows, which are all there, and on the thinned ones before them."""
    buffer, rows = committee.situation().buffer, committee.rows_needed()
    serials, chances = buffer.data.serials[rows], buffer.data.chances[rows]
    is_recent = serials - np.arange(len(rows)) == serials[-1] - len(rows) + 1
    chances = np.where(is_recent, 1.0, chances)
    data, classes = dataset(buffer, rows[chances > 0], 1 / chances[chances > 0], committee.room)
    n_rounds = min(tuning.FULL_FIT.n_rounds, 1 + len(rows) // tuning.ROWS_PER_FULL_ROUND)
    settings = suited_to(data, tuning.FULL_FIT._replace(n_rounds=n_rounds, seed=buffer.seed))
    ensemble, _, _ = finish(fit_forest(data, settings))
    return ForestScorer.of_fit(ensemble, classes, len(rows), (1, committee.room.classes))
