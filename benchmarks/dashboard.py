"""The live page's server and the report, on a file of 100,000 snapshots of 20 features."""

import json
import random
import tempfile
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, generate_latest

from benchmarks.common import print_table, seconds
from stream_boost import DriftMonitor, StreamBoostClassifier
from stream_boost.dashboard.follow import Follower
from stream_boost.dashboard.metrics import SnapshotCollector
from stream_boost.dashboard.report import write_history
from stream_boost.dashboard.view import view

N_FEATURES = 20
LENGTHS = (1_000, 100_000)


def real_snapshots() -> list[dict[str, Any]]:
    rng, model = random.Random(0), StreamBoostClassifier()
    monitor, snapshots = DriftMonitor(model), []
    for _ in range(20_000):
        x = {f"x{n}": rng.gauss(0, 1) for n in range(N_FEATURES)}
        y = x["x0"] + x["x1"] * x["x2"] > 0
        snapshots += monitor.observe(x, model.predict_proba_one(x), y)
        model.learn_one(x, y)
    return snapshots


def write_run(path: Path, snapshots: list[dict[str, Any]], length: int) -> None:
    """Repeat real snapshots, renumbered: a run this long takes 50 million events."""
    with path.open("wb") as file:
        for index, snapshot in enumerate(islice(cycle(snapshots), length)):
            row = (index + 1) * snapshot["events"]
            rows = {"from_row": row - snapshot["events"] + 1, "to_row": row}
            judged = [labels | rows for labels in snapshot["judged"]]
            numbers = {"index": index, "row": row, "judged": judged}
            file.write(msgspec.json.encode(snapshot | numbers) + b"\n")


def measure(path: Path) -> dict[str, str]:
    with path.open("rb") as file:
        parsing = seconds(lambda: all(map(json.loads, file)))
    follower, registry = Follower(path), CollectorRegistry()
    reading = seconds(lambda: list(follower.read_new()))
    registry.register(SnapshotCollector(follower))
    history, report = follower.history, path.with_suffix(".html")
    write_history(history, report, "Benchmark")
    update = seconds(lambda: msgspec.json.encode(view(history.keys["default"])), repeats=9)
    return {
        "File": f"{path.stat().st_size / 1e6:.0f} MB",
        "First reading": f"{reading:.1f} s",
        "Against `json.loads` alone": f"{reading / parsing:.2f}x",
        "Page update": f"{update * 1e3:.0f} ms",
        "`/metrics`": f"{seconds(lambda: generate_latest(registry), repeats=9) * 1e3:.1f} ms",
        "Report": f"{report.stat().st_size / 1e6:.1f} MB",
    }


def main() -> None:
    snapshots = real_snapshots()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "snapshots.jsonl")
        runs = []
        for length in LENGTHS:
            write_run(path, snapshots, length)
            runs.append({"Snapshots": f"{length:,}"} | measure(path))
    print_table("The dashboard", list(runs[0]), (list(figures.values()) for figures in runs))


if __name__ == "__main__":
    main()
