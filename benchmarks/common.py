"""What the benchmarks share: reading a stream, timing, and printing a table."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Events = list[tuple[dict[str, Any], Any]]


class Stream(NamedTuple):
    name: str
    X: pd.DataFrame
    y: list[Any]

    @property
    def categorical(self) -> list[str]:
        return list(self.X.select_dtypes(exclude="number").columns)

    @property
    def codes(self) -> np.ndarray:
        """The labels as numbers, in order of first appearance."""
        return pd.factorize(pd.Series(self.y))[0]

    def events(self) -> Events:
        """As dicts without their missing values, which river's trees cannot take as NaN."""
        rows = ({k: v for k, v in row.items() if v == v} for row in self.X.to_dict("records"))
        return list(zip(rows, self.y, strict=True))


def read_streams(folder: Path, rows: int | None = None) -> list[Stream]:
    """Each CSV file in the folder, with its label in the column `label`."""
    frames = {
        p.name.split(".")[0]: pd.read_csv(p, nrows=rows) for p in sorted(folder.glob("*.csv*"))
    }
    if not frames:
        raise SystemExit(f"{folder} holds no CSV file")
    return [
        Stream(name, X.drop(columns="label"), X["label"].tolist()) for name, X in frames.items()
    ]


def generate(n_rows: int, n_features: int, n_classes: int = 2, seed: int = 0) -> Stream:
    """Noisy, curved class boundaries in up to ten of the features; the rest are noise."""
    rng = np.random.default_rng(seed)
    X, used = rng.normal(size=(n_rows, n_features)), min(n_features, 10)
    terms = np.hstack(
        [X[:, :used], np.abs(X[:, :used]) - 0.8, X[:, :used] * np.roll(X[:, :used], 1, 1)]
    )
    scores = terms @ rng.normal(size=(3 * used, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    frame = pd.DataFrame(X, columns=[f"x{place}" for place in range(n_features)])
    return Stream("generated", frame, scores.argmax(axis=1).tolist())


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of some runs, by the clock."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def score_then_learn(model: Any, events: Events) -> list[Any]:
    said = []
    for x, y in events:
        said.append(model.predict_one(x))
        model.learn_one(x, y)
    return said


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.log(list(values)).mean()))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as each is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
