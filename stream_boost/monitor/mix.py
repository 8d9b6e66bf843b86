"""Watches the shares of the classes, among predictions or among labels."""

from typing import Any

import numpy as np

from stream_boost.monitor.alarms import Finding
from stream_boost.monitor.shift import ShiftTest
from stream_boost.monitor.snapshot import shares
from stream_boost.monitor.tables import tabulate_codes

# Of a class's share. A model that learns moves its predictions a little all the time.
LEAST_CHANGE = {"label": 0.02, "prediction": 0.1}


def update_mix(test: ShiftTest, kind: str, codes: np.ndarray, names: list[str]) -> list[Finding]:
    """Give `test` a block of class codes, and return what deserves an alarm."""
    table = tabulate_codes(codes, len(names))
    shift = test.update(table, False, LEAST_CHANGE[kind])
    if shift is None:
        return []
    message = f'The share of {kind}s that are "{names[shift.probe]}" {shift.words()}.'
    return [Finding(kind, None, message)]


def describe_mix(test: ShiftTest, n_classes: int) -> dict[str, Any]:
    def padded(counts: np.ndarray | None) -> list[float] | None:
        known = shares(counts)
        return known and known + [0.0] * (n_classes - len(known))

    return {
        "state": test.state,
        "distance": None if test.distance is None else round(test.distance, 3),
        "reference": padded(test.reference),
        "current": padded(test.current),
    }
