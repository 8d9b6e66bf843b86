"""The form in which a model knows a feature, and whether new values come in another one.

Drift is no mismatch: values may move, and new categories may come. A mismatch is certain only where
the same thing is plainly written in another way, or where nothing of the known form is left.
"""

import calendar
import collections
import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from stream_boost.core.records import Between
from stream_boost.encoding.spellings import RECENT, folded, in_seconds, readings

QUANTILES = (0.05, 0.5, 0.95)  # that stand for a feature's sizes

_OTHER_UNIT = 16  # times the usual size: less than from days to hours, and more than most drift
_CLEARLY_OTHER_UNIT, _LEAST_DISTINCT = 45, 20  # what it takes with fewer distinct values
_SPAN_OF_TIMES = 1.5  # the latest over the earliest; wider sizes near 1e9 are something else
_NOTABLE, _MANY, _MOST, _NEARLY_ALL = 0.05, 0.2, 0.5, 0.9  # shares of the values
_ENOUGH = 5  # values, to tell a change of form from an odd value
_FEW_CATEGORIES = 20
_MONTHS_AND_DAYS = {name.lower() for name in (*calendar.month_abbr, *calendar.day_abbr)}
_IDS_TRIED, _LONGEST_PADDING = 3, 12

_Size = Annotated[float, Between(gt=0)]


class Magnitudes(NamedTuple):
    """The sizes of a feature's numbers, leaving out zeros."""

    low: _Size
    median: _Size
    high: _Size

    @property
    def are_times(self) -> bool:
        """Whether they could be times since 1970, in seconds or in finer ticks."""
        return _is_time(self.low) and _is_time(self.high)


class Mismatch(NamedTuple):
    problem: str  # to follow the feature's name
    is_certain: bool


@dataclass(frozen=True)
class Form:
    """What a model knows of one feature."""

    reliance: float  # its share of the model's importances
    categories: frozenset[str] = frozenset()  # those that are not rare
    has_numbers: bool = False
    magnitudes: Magnitudes | None = None
    is_usually_present: bool = False

    def mismatch(self, numbers: Sequence[float], texts: Sequence[str]) -> Mismatch | None:
        """Judge the interpreted values of some events, in their order."""
        n_values = len(numbers) + len(texts)
        if len(numbers) > _MOST * n_values and self.categories and not self.has_numbers:
            problem = f"has numbers, such as {numbers[0]:.15g}, where the model knows {self._known}"
            return Mismatch(problem, len(self.categories) > 1)
        unknown = collections.Counter(itertools.filterfalse(self.categories.__contains__, texts))
        found = self._of_texts(unknown, texts, n_values) if unknown else None
        return found or (self.magnitudes and _of_numbers(numbers, self.magnitudes))

    def _of_texts(
        self, unknown: collections.Counter[str], texts: Sequence[str], n_values: int
    ) -> Mismatch | None:
        commonest, share = unknown.most_common(1)[0][0], unknown.total() / n_values
        is_replaced = share >= _NEARLY_ALL and n_values >= _ENOUGH
        if twins := [text for text in unknown if folded(text) in self._by_folded]:
            text = max(twins, key=unknown.__getitem__)
            known = self._by_folded[folded(text)]
            is_gone = len(self.categories) <= _FEW_CATEGORIES and known not in texts
            is_common = sum(map(unknown.__getitem__, twins)) >= _NOTABLE * n_values
            problem = f"has {text[:80]!r} where the model knows {known[:80]!r}"
            if is_common or is_gone or not is_replaced:
                return Mismatch(problem, is_common or (is_gone and unknown[text] > 1))
        if self.has_numbers:
            local = [text for text in unknown if readings(text) is not None]
            is_local = sum(map(unknown.__getitem__, local)) >= _NOTABLE * n_values
            if is_local or share > _MOST:
                text = (local[0] if is_local else commonest)[:80]
                problem = f"has text, such as {text!r}, where the model knows numbers"
                is_new_code = bool(self.categories) and any(map(str.isdigit, commonest))
                return Mismatch(problem, is_local or (is_replaced and not is_new_code))
        elif self.categories and share >= _NEARLY_ALL:
            problem = f"has new values, such as {commonest[:80]!r}, and hardly any of {self._known}"
            return Mismatch(problem, is_replaced and self._is_renamed(unknown))
        elif share >= _MANY and 1 < len(self.categories) <= _FEW_CATEGORIES:
            return Mismatch(f"often has new values, such as {commonest[:80]!r}", False)
        return None

    def _is_renamed(self, unknown: Collection[str]) -> bool:
        """Codes give way to new codes, as versions do, but words hardly all at once to as many."""
        if {are_digits(unknown), are_digits(self.categories)} == {True, False}:
            return True
        has_codes = any(map(str.isdigit, "".join(unknown)))
        if has_codes or not 1 < len(self.categories) <= _FEW_CATEGORIES:
            return False
        pairs = itertools.product(map(folded, unknown), self._by_folded)
        if any(new.startswith(old) or old.startswith(new) for new, old in pairs):  # Y for yes
            return True
        is_calendar = all(folded(text)[:3] in _MONTHS_AND_DAYS for text in unknown)
        return len(unknown) > len(self.categories) / 2 and not is_calendar

    @property
    def _known(self) -> str:
        names = [repr(text[:40]) for text in sorted(self.categories)[:4]]
        return ", ".join(names) + ", …" * (len(self.categories) > len(names))

    @functools.cached_property
    def _by_folded(self) -> dict[str, str]:
        return {folded(text): text for text in sorted(self.categories)}


def id_mismatch(
    ids: Sequence[str], n_events_of: Callable[[str], int], known_are_digits: bool | None
) -> Mismatch | None:
    """Judge an entity's ids by its history, which holds only digests and so can only be asked."""
    distinct = list(dict.fromkeys(ids))
    if {known_are_digits, are_digits(distinct)} == {True, False}:
        if all(n_events_of(id) > _ENOUGH * ids.count(id) for id in distinct[:_IDS_TRIED]):
            return None  # they have a history of their own by now
        kind = "digits" if known_are_digits else "letters"
        problem = f"has ids such as {ids[0][:80]!r}, where the model's have {kind}"
        return Mismatch(problem, len(distinct) > 1)
    counts, twins = {}, {}
    for id in distinct[: 3 * _IDS_TRIED]:
        counts[id] = n_events_of(id)
        twins[id] = next((t for t in _respelled(id) if n_events_of(t) > counts[id]), None)
        if len(counts) >= _IDS_TRIED and any(counts.values()) and not any(twins.values()):
            return None
    if found := [(id, twin) for id, twin in twins.items() if twin]:
        problem = f"has the id {found[0][0][:80]!r} where the model knows {found[0][1][:80]!r}"
        return Mismatch(problem, len(found) >= min(_IDS_TRIED, len(distinct)))
    if len(distinct) >= _ENOUGH and not any(map(n_events_of, distinct)):
        return Mismatch(f"has only ids with no history, such as {ids[0][:80]!r}", False)
    return None


def are_digits(texts: Collection[str]) -> bool | None:
    """Whether all of these are digits, or none; None if some are."""
    kinds = set(map(str.isdigit, texts))
    return kinds.pop() if len(kinds) == 1 else None


def _of_numbers(numbers: Sequence[float], known: Magnitudes) -> Mismatch | None:
    sizes = sorted(map(abs, filter(None, numbers)))
    least = min(known.low, known.median / _OTHER_UNIT)
    most = max(known.high, known.median * _OTHER_UNIT)
    if not sizes:
        return None
    found = Magnitudes(*(sizes[int(share * len(sizes))] for share in QUANTILES))
    knows_times = _is_time(known.median) and known.high < _SPAN_OF_TIMES * known.low
    times = filter(_is_time, found) if knows_times else ()
    size = next((size for size in (found.median, *times) if not least <= size <= most), None)
    if size is None or found.high == math.inf or (len(sizes) < _ENOUGH and not knows_times):
        return None
    problem = f"has numbers such as {size:.6g} where the model knows about {known.median:.2g}"
    if knows_times or found.are_times or _is_scaled(numbers, found, known):
        return Mismatch(f"{problem}, as if in another unit", True)
    return Mismatch(problem, False)


def _is_scaled(numbers: Sequence[float], found: Magnitudes, known: Magnitudes) -> bool:
    """A unit moves small and large values alike. Counters keep rising, and later ids are narrow."""
    low, median, high = (
        math.log(new) - math.log(old) for new, old in zip(found, known, strict=True)
    )
    is_brief = len(set(numbers)) < _LEAST_DISTINCT  # as one cold morning's temperatures are
    is_far = not is_brief or abs(median) > math.log(_CLEARLY_OTHER_UNIT)
    moved_alike = min(low / median, high / median) > 0.4
    # The largest or smallest known values, picked out, look scaled too, but they are narrower.
    spread = min(known.high / known.median, known.median / known.low)
    is_in_tails = abs(median) < 1.5 * math.log(spread)
    least_width = (0.7 if is_in_tails else 0.25) * math.log(known.high / known.low)
    is_wide = math.log(found.high / found.low) >= least_width
    return is_far and moved_alike and is_wide and not _rises(numbers)


def _is_time(number: float) -> bool:
    return RECENT[0] <= in_seconds(number) < RECENT[1]


def _rises(numbers: Sequence[float]) -> bool:
    """Or falls, nearly all the way."""
    steps = [after > before for before, after in itertools.pairwise(numbers) if after != before]
    return max(steps.count(True), steps.count(False)) > _NEARLY_ALL * len(steps)


def _respelled(id: str) -> list[str]:
    """Other ways in which the same id may have been written."""
    if id.isdigit():
        others = [id.lstrip("0"), *map(id.zfill, range(len(id) + 1, _LONGEST_PADDING + 1))]
    else:
        others = [id.lower(), id.upper(), id.capitalize(), id.replace("-", "")]
    return [other for other in dict.fromkeys(others) if other.strip() and other != id]
