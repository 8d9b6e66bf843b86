"""The snapshot's version, and what keeps it valid JSON."""

from typing import Any

import numpy as np

from stream_boost.monitor import tuning

SNAPSHOT_VERSION = 2

_SCALE = 10_000  # four decimals
_PLAIN = frozenset({int, bool, str, type(None)})

Snapshot = dict[str, Any]


def shares(counts: np.ndarray | None) -> list[float] | None:
    """Return each count's share of their sum, to three decimals."""
    values = [] if counts is None else counts.tolist()
    total = sum(values)
    return [(2000 * value + total) // (2 * total) / 1000 for value in values] if total else None


def tidy(value: Any) -> Any:
    """Return nested data with text keys, short floats, and None for what is not finite."""
    if isinstance(value, float):
        return _shorten(value)
    if isinstance(value, dict):
        return {str(k): v if type(v) in _PLAIN else tidy(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [
            _shorten(v) if type(v) is float else v if type(v) is int else tidy(v) for v in value
        ]
    if isinstance(value, np.generic | np.ndarray):
        return tidy(value.tolist())
    return value if type(value) in _PLAIN else str(value)


def rounded(figures: dict[str, Any]) -> dict[str, Any]:
    """As `tidy`, for figures whose lists and dicts need none of it."""
    return {name: _shorten(v) if type(v) is float else v for name, v in figures.items()}


def _shorten(number: float) -> float | None:
    size = abs(number)
    if size < 0.01:
        return float(f"{number:.3g}")
    return round(number * _SCALE) / _SCALE if size < 1e300 else None


def booster_panel(model: Any) -> dict[str, Any] | None:
    """Return a model's `report()` as a snapshot holds it, or None if it has none."""
    if not hasattr(model, "report"):
        return None
    report = model.report()
    ranked = sorted(report["importances"].items(), key=lambda item: -item[1])
    panel = tidy(report | {"importances": dict(ranked[: tuning.SHOWN_FEATURES])})
    panel["classes"] = [str(label) for label in report["classes"]]
    for window in panel["windows"]:
        for suspect in window["fit"]["suspects"] if window["fit"] else ():
            suspect["label"] = str(suspect["label"])
    return panel
