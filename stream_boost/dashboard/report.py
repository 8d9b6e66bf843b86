"""The report: one HTML file that works offline."""

import os
from collections.abc import Iterable
from typing import Any

import msgspec

from stream_boost.dashboard.health import health_of_keys, list_keys
from stream_boost.dashboard.history import History
from stream_boost.dashboard.page import render
from stream_boost.dashboard.view import view
from stream_boost.storage import write_atomically

DATA_BUDGET_BYTES = 10 * 2**20  # small enough to mail, with the chart library's 5 MB


def write_report(
    snapshots: Iterable[dict[str, Any]], path: str | os.PathLike[str], title: str
) -> None:
    """Write a page about `snapshots`, reading them once and in bounded memory."""
    history = History()
    for number, snapshot in enumerate(snapshots, start=1):
        try:
            history.add(snapshot)
        except ValueError as error:
            raise ValueError(f"snapshot {number}: {error}") from error
    write_history(history, path, title)


def write_history(history: History, path: str | os.PathLike[str], title: str) -> None:
    """Write a page about a `History`, such as one filled by a monitor's `on_snapshot`."""
    views: list[msgspec.Raw] = []
    size = 0
    keys = health_of_keys(history)
    for key, health in keys:
        encoded = msgspec.json.encode(view(key) | {"health": health})
        size += len(encoded)
        if views and size > DATA_BUDGET_BYTES:
            break
        views.append(msgspec.Raw(encoded))
    notices = []
    if len(views) < len(history.keys):
        notices.append(
            f"This report holds the {len(views):,} most urgent of {len(history.keys):,} keys."
        )
    report = {"keys": list_keys(keys), "views": views, "notices": notices}
    write_atomically(path, render(title, report))
