"""Writes the version 1 fixtures: `python -m tests.monitor.write_fixtures`."""

import json
from pathlib import Path

from stream_boost.estimators.blended import StreamBoostClassifier
from stream_boost.monitor import DriftMonitor
from tests.monitor.streams import eventful, feed

FIXTURES = Path(__file__).parent / "fixtures"
SAVED_AT = 2520


def write_snapshots():
    model, snapshots = StreamBoostClassifier(), []
    monitor = DriftMonitor(model, key="shop", period=1000)
    for x, _, y in eventful().rows():
        snapshots += monitor.observe(x, model.predict_proba_one(x), y, t=x["clock"])
        model.learn_one(x, y)
    lines = [json.dumps(snapshot, separators=(",", ":")) + "\n" for snapshot in snapshots]
    (FIXTURES / "snapshots_v1.jsonl").write_text("".join(lines))


def write_state():
    monitor = DriftMonitor()
    feed(monitor, eventful().rows()[:SAVED_AT])
    (FIXTURES / "monitor_v1.bin").write_bytes(monitor.to_bytes())


if __name__ == "__main__":
    write_snapshots()
    write_state()
