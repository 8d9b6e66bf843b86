"""Published models as a side input, and the choice of one for an event."""

import bisect
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.transforms import trigger
from apache_beam.transforms.window import GlobalWindows

from stream_boost.beam.models.files import open_for_scoring
from stream_boost.beam.outputs import UNTIMED, Model

OPEN_MODELS = 256  # in each thread of a worker

# Key, last label's time, labels learned, file. Of two models that end on the same label, the one
# that saw more sorts later, and so is chosen.
Item = tuple[str | None, float, int, bytes]


def as_side_input(models: beam.PCollection, max_models: int) -> beam.pvalue.AsList:
    """Return lists of items: every model if bounded, otherwise the latest as each one comes."""
    items = models | "ModelItems" >> beam.Map(_item)
    if models.is_bounded:
        return beam.pvalue.AsList(items | "AllModels" >> beam.WindowInto(GlobalWindows()))
    as_they_come = beam.WindowInto(
        GlobalWindows(),
        trigger=trigger.Repeatedly(trigger.AfterCount(1)),
        accumulation_mode=trigger.AccumulationMode.ACCUMULATING,
    )
    latest = beam.CombineGlobally(_keep_latest, max_models).without_defaults()
    return beam.pvalue.AsList(items | "EachModel" >> as_they_come | "LatestModels" >> latest)


class Shelf:
    """Finds the newest model that is older than an event."""

    def __init__(self) -> None:
        self.open = functools.lru_cache(OPEN_MODELS)(open_for_scoring)
        self._published: list[list[Item]] | None = None
        self._by_key: dict[str | None, list[Item]] = {}

    def stock(self, published: list[list[Item]]) -> None:
        if published is not self._published:
            self._published, self._by_key = published, _by_key(published)

    def newest_before(self, key: str | None, time: float) -> bytes | None:
        """Return a model's file. Models with no key serve the keys that have none of their own."""
        for owner in (key, None):
            items = self._by_key.get(owner, ())
            if older := bisect.bisect_left(items, (owner, time)):
                return items[older - 1][3]
        return None


def _item(model: Model) -> list[Item]:
    time = UNTIMED if model.last_label_time is None else model.last_label_time
    return [(model.key, time, model.labels, model.data)]


def _by_key(lists: Iterable[list[Item]]) -> dict[str | None, list[Item]]:
    by_key: dict[str | None, set[Item]] = defaultdict(set)
    for item in itertools.chain.from_iterable(lists):
        by_key[item[0]].add(item)
    return {key: sorted(items) for key, items in by_key.items()}


def _keep_latest(lists: Iterable[Any], count: int) -> list[Item]:
    return [item for items in _by_key(lists).values() for item in items[-count:]]
