"""What `run` says about its input on standard error, beyond what the model and the monitor do."""

import logging

from stream_boost.cli.service.checkpoint import Checkpoint
from stream_boost.cli.service.journal import Record

_FIRST_UNMATCHED = 100  # labels; a few may well be ahead of their events

log = logging.getLogger("stream_boost")


class Notices:
    def __init__(self, state: Checkpoint) -> None:
        self._live, self._monitor = state.live, state.monitor
        named = {self._live.default_label, self._live.positive} - {None}
        self._classes = {*self._live.classes, *named}
        self._n_unmatched = self._live.n_unmatched

    def see_label(self, record: Record, line: int) -> None:
        label = record.label
        if label in self._classes or (record.x is None and record.id not in self._live):
            return
        # Among a few settled classes, a new one is more often a slip than news.
        is_odd = any(isinstance(known, str) != isinstance(label, str) for known in self._classes)
        is_settled = self._live.counts["scored"] > 100 * len(self._classes) >= 200
        if is_settled or (is_odd and len(self._classes) < 10):
            known = ", ".join(sorted(map(repr, self._classes))[:10])
            log.warning(
                "line %d: the label %r is a new class, beside %s. If that is a slip, correct it, "
                "or see `stream-boost rollback`",
                line,
                label,
                known,
            )
        self._classes.add(label)

    def see_unmatched(self) -> None:
        """Say so each time that their number gains a digit."""
        live, before = self._live, self._n_unmatched
        n_unmatched = live.n_unmatched
        if n_unmatched <= before:
            return
        self._n_unmatched, counts = n_unmatched, live.counts
        were_dropped = counts["lost"] or counts["expired"]
        is_more = len(str(n_unmatched)) > len(str(before or ""))
        if is_more and (were_dropped or n_unmatched >= _FIRST_UNMATCHED):
            log.warning(
                "labels that have found no event: %s. Each event was dropped, is long past, has "
                "another id or is still to come",
                f"{n_unmatched:,}",
            )
