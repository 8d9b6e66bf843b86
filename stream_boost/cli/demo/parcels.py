"""`stream-boost demo parcels`: a model learns a stream whose world changes three times."""

import random
import time
from typing import Any

import pyarrow as pa
from rich.console import Console

from stream_boost.cli import summary
from stream_boost.cli.files.request import Batch
from stream_boost.cli.replay import PERIOD, by_period, replay
from stream_boost.estimators.blended import StreamBoostClassifier
from stream_boost.monitor import DriftMonitor
from stream_boost.monitor.snapshot import Snapshot
from stream_boost.serving.live import LiveModel

TITLE = "Demo: late parcels"
NEXT_STEP = "stream-boost evaluate FILE --label COLUMN"

_EVENTS = 16_000
_ROADWORKS, _HEAVIER, _BROKEN_GAUGE = 5_000, 9_000, 12_500
_CHANGES = {
    _ROADWORKS: "roadworks begin, and the quick zones become the slow ones",
    _HEAVIER: "a new customer sends heavier parcels",
    _BROKEN_GAUGE: "the rain gauge starts to drop half of its readings",
}
_ZONE_MINUTES = {"centre": 18, "harbour": 8, "hills": -8, "suburbs": -18}
_BAR = 30  # characters
_PAUSE = 0.2  # seconds a line on a terminal, where the stream would otherwise pass unseen


def events() -> pa.Table:
    chance = random.Random(0)
    deliveries = (_delivery(row, chance) for row in range(_EVENTS))
    return pa.Table.from_pylist([event | {"arrival": label} for event, label in deliveries])


def show(deliveries: pa.Table, console: Console) -> list[Snapshot]:
    console.print("Will this parcel be late? The model predicts each one, then learns the answer.")
    model = StreamBoostClassifier()
    live = LiveModel(model)
    snapshots: list[Snapshot] = []
    live.monitor = monitor = DriftMonitor(model, period=PERIOD, on_snapshot=snapshots.append)
    console.print(f"\n{'parcels':>8}  {'accuracy':<{_BAR + 8}}no change", style="bold")
    labels = deliveries["arrival"].to_pylist()
    whole = Batch(deliveries.drop_columns("arrival"), labels, range(len(labels)))
    for batch in by_period([whole], PERIOD):
        replay(batch, live)
        _show(snapshots[-1], console)
        time.sleep(_PAUSE if console.is_terminal else 0)
    console.print(f"\n{summary.figures({'rows': monitor.rows, **monitor.totals()})}")
    return snapshots


def _show(snapshot: Snapshot, console: Console) -> None:
    accuracy = snapshot["performance"]["accuracy"]
    baseline = snapshot["performance"]["no_change_accuracy"]
    bar = "=" * round(accuracy * _BAR)
    console.print(
        f"{snapshot['row']:>8,}  {bar:<{_BAR}} {accuracy:6.1%} {baseline:9.1%}",
        style="green" if snapshot["status"] == "ok" else None,
    )
    for alarm in snapshot["alarms"]:
        console.print(f"{'alarm':>8}  {summary.alarm_line(alarm)}", style="bold yellow")
    if change := _CHANGES.get(snapshot["row"]):
        console.print(f"{'change':>8}  Unknown to the model, {change}.", style="cyan")


def _delivery(row: int, chance: random.Random) -> tuple[dict[str, Any], str]:
    zone = chance.choice(list(_ZONE_MINUTES))
    distance = chance.uniform(1, 30)
    weight = chance.lognormvariate(1.6 if row >= _HEAVIER else 1.0, 0.5)
    rain = chance.expovariate(0.5)
    traffic = _ZONE_MINUTES[zone] * (-1 if row >= _ROADWORKS else 1)
    minutes = 1.5 * distance + 0.2 * weight + rain + traffic + chance.gauss(0, 3)
    gauge_failed = row >= _BROKEN_GAUGE and chance.random() < 0.5
    event = {
        "zone": zone,
        "distance_km": distance,
        "weight_kg": weight,
        "rain_mm": None if gauge_failed else rain,
    }
    return event, "late" if minutes > 28 else "on time"
