"""Watches a bounded set of features, and keeps a change in many from flooding the alarms."""

from dataclasses import dataclass, field
from typing import Any

from stream_boost.monitor.alarms import Finding
from stream_boost.monitor.columns import Columns, absent_column
from stream_boost.monitor.feature import FeatureWatch, Ranked
from stream_boost.monitor.reading import MAX_FEATURES
from stream_boost.monitor.snapshot import MAX_FEATURES_SHOWN

MAX_ALARMS_AT_ONCE = 3
MAX_OTHERS_NAMED = 5
# Where something is always changing, only the larger changes get an alarm.
TOLERATED_TURMOIL = 2.0
TURMOIL_MEMORY = 0.95  # a block
FORGET_AFTER_BLOCKS = 8  # in which no event had the name; by then its alarm is over


@dataclass
class FeatureSet:
    watches: dict[str, FeatureWatch] = field(default_factory=dict)
    turmoil: float = 0.0  # a fading count of the blocks that raised alarms

    def update(self, columns: Columns, size: int) -> list[Finding]:
        """Take a block of `size` events, and return what deserves an alarm."""
        named = {str(name): column for name, column in columns.items()}
        for name in sorted(named.keys() - self.watches.keys())[: MAX_FEATURES - len(self.watches)]:
            self.watches[name] = FeatureWatch(name)

        found: list[Ranked] = []
        caution = max(1.0, self.turmoil / TOLERATED_TURMOIL)
        absent = absent_column("", size)
        for name, watch in list(self.watches.items()):
            found += watch.update(named.get(name, absent), caution)
            watch.absent_blocks = 0 if name in named else watch.absent_blocks + 1
            if watch.absent_blocks >= FORGET_AFTER_BLOCKS:
                del self.watches[name]
        self.turmoil = TURMOIL_MEMORY * self.turmoil + bool(found)
        return _summarise(found)

    def is_drifted(self, kind: str, name: str) -> bool:
        watch = self.watches.get(name)
        if watch is None:
            return False
        return (watch.presence if kind == "missing" else watch.values).state == "drifted"

    def describe(self) -> dict[str, dict[str, Any]]:
        shown = list(self.watches.values())
        if len(shown) > MAX_FEATURES_SHOWN:
            shown = sorted(shown, key=_interest, reverse=True)[:MAX_FEATURES_SHOWN]
        return {watch.name: watch.describe() for watch in shown}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FeatureSet":
        watches = {name: FeatureWatch.from_state(s) for name, s in state["watches"].items()}
        return cls(watches, state["turmoil"])


def _interest(watch: FeatureWatch) -> tuple[bool, float]:
    return watch.state == "drifted", watch.values.distance or 0.0


def _summarise(found: list[Ranked]) -> list[Finding]:
    """Return the strongest findings; the last of them names the rest."""
    findings = [finding for _, finding in sorted(found, key=lambda ranked: -ranked[0])]
    kept, rest = findings[:MAX_ALARMS_AT_ONCE], findings[MAX_ALARMS_AT_ONCE:]
    if rest:
        others = list(dict.fromkeys(str(finding.feature) for finding in rest))
        names = ", ".join(others[:MAX_OTHERS_NAMED])
        if len(others) > MAX_OTHERS_NAMED:
            names += f" and {len(others) - MAX_OTHERS_NAMED} more"
        message = f"{kept[-1].message.removesuffix('.')}; {names} changed too."
        kept[-1] = kept[-1]._replace(message=message)
    return kept
