"""Whether accuracy holds however late labels arrive, each way beside the plain loop."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from river import evaluate, metrics, preprocessing

from benchmarks.common import Events, Stream, print_table, read_streams
from benchmarks.late_labels import WARM_UP
from stream_boost import StreamBoostClassifier

DELAY = 1000
BATCHES = (1000, 5000)


class Recording(StreamBoostClassifier):
    """Keeps its answers, which river's evaluation does not hand back in the order of the rows."""

    def __init__(self) -> None:
        super().__init__()
        self.said: list[Any] = []

    def predict_one(self, x: Any, **options: Any) -> Any:
        self.said.append(super().predict_one(x, **options))
        return self.said[-1]


def hits(events: Events, due: np.ndarray, model: Any = None, by_class: bool = False) -> np.ndarray:
    """Row i's label comes just after row `due[i]` is scored; with -1, never."""
    model, labels, right = model or StreamBoostClassifier(), defaultdict(list), []
    for row, (x, y) in enumerate(events):
        right.append(model.predict_one(x) == y)
        labels[due[row]].append((x, y))
        arrived = labels.pop(row, [])
        for event in sorted(arrived, key=lambda event: event[1]) if by_class else arrived:
            model.learn_one(*event)
    return np.array(right)


def through_river(events: Events) -> np.ndarray:
    model = Recording()
    # river hands over a label just before the row at which it is due.
    evaluate.progressive_val_score(events, model, metrics.Accuracy(), delay=DELAY + 1)
    return np.array([said == y for said, (_, y) in zip(model.said, events, strict=True)])


def pairs(stream: Stream) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each way's name, and its hits and the plain loop's on the same rows."""
    events, rng = stream.events(), np.random.default_rng(0)
    rows, counted = np.arange(len(events)), slice(DELAY + WARM_UP, None)
    plain = hits(events, rows + DELAY)[counted]
    yield "`progressive_val_score(delay=)`", through_river(events)[counted], plain
    scaled = preprocessing.StandardScaler() | StreamBoostClassifier()
    yield "Behind a `StandardScaler`", hits(events, rows + DELAY, scaled)[counted], plain
    delays = rng.integers(DELAY // 2, DELAY * 3 // 2 + 1, len(rows))
    yield "Delays from 500 to 1,500", hits(events, rows + delays)[counted], plain

    # Here the plain loop is shown only the events that get a label.
    labelled = (rng.random(len(rows)) < 0.1).nonzero()[0]
    among_all = hits(events, np.where(np.isin(rows, labelled), rows + DELAY, -1))[labelled]
    due = labelled.searchsorted(labelled + DELAY, "right") - 1
    alone, is_counted = hits([events[row] for row in labelled], due), labelled >= counted.start
    yield "A tenth labelled", among_all[is_counted], alone[is_counted]

    for size in BATCHES:
        due = rows // size * size + size - 1
        by_class, in_order = (hits(events, due, by_class=each)[size:] for each in (True, False))
        yield f"Sorted by class, {size:,} at a time", by_class, in_order


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("streams", nargs="+", help="the names of numeric streams in it")
    options = parser.parse_args()
    streams = [each for each in read_streams(options.folder) if each.name in options.streams]
    cells = defaultdict(list)
    for stream in streams:
        for name, ours, plain in pairs(stream):
            cells[name].append(f"{100 * ours.mean():.2f} ({100 * plain.mean():.2f})")
    header = ["Labels", *(stream.name for stream in streams)]
    print_table("Accuracy (and the plain loop's)", header, ([k, *v] for k, v in cells.items()))


if __name__ == "__main__":
    main()
