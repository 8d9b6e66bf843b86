"""The result of an evaluation, as text for people."""

from collections.abc import Mapping
from typing import Any

from stream_boost.cli import printable

_ALARMS_SHOWN = 10
_FIGURES = {
    "rows": ("rows", ","),
    "labels": ("with a label", ","),
    "unanswered": ("  but no prediction", ","),
    "accuracy": ("accuracy", ".2%"),
    "no_change_accuracy": ("  no-change baseline", ".2%"),
    "majority_accuracy": ("  majority baseline", ".2%"),
    "balanced_accuracy": ("balanced accuracy", ".2%"),
    "log_loss": ("log loss", ".4f"),
    "auc": ("AUC", ".4f"),
    "events_per_second": ("events per second", ",.0f"),
}


def figures(result: Mapping[str, Any]) -> str:
    return "\n".join(
        f"{title:<22}{result[key]:>10{style}}"
        for key, (title, style) in _FIGURES.items()
        if result.get(key) is not None
    )


def alarms(raised: list[dict[str, Any]]) -> str:
    lines = [f"{'alarms':<22}{len(raised):>10,}"]
    lines += [f"  {alarm_line(alarm)}" for alarm in raised[:_ALARMS_SHOWN]]
    if len(raised) > _ALARMS_SHOWN:
        lines.append(f"  and {len(raised) - _ALARMS_SHOWN:,} more; --json lists them all")
    return "\n".join(lines)


def alarm_line(alarm: Mapping[str, Any]) -> str:
    return f"row {alarm['row']:,} ({alarm['kind']}): {printable(alarm['message'])}"
