"""Errors against recorded peers, probabilities, late labels and rare classes. Nothing is timed."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.common import Stream, geometric_mean, print_table, read_streams
from benchmarks.streams import RIVER, for_river, within_rivers_reach
from stream_boost import OnlineAdaBoostClassifier, StreamBoostClassifier

DELAYS = (100, 1000)


def codes(stream: Stream) -> np.ndarray:
    return pd.factorize(pd.Series(stream.y))[0]


def probabilities(model: Any, stream: Stream, delay: int = 1, served: bool = False) -> np.ndarray:
    """By class in order of first appearance. A delay counts as in river, where 1 is none."""
    if delay == 1 and hasattr(model, "predict_learn_many"):
        return model.predict_learn_many(stream.X, stream.y)
    events, classes, rows, opinions = stream.events(), list(dict.fromkeys(stream.y)), [], []
    for row, (x, _) in enumerate(events):
        answer, opinion = model.serve_one(x) if served else (model.predict_proba_one(x), None)
        rows.append([answer.get(label, 0.0) for label in classes])
        opinions.append({"served": opinion} if served else {})
        if (due := row + 1 - delay) >= 0:
            model.learn_one(*events[due], **opinions[due])
    return np.array(rows)


def arf(stream: Stream, delay: int = 1) -> np.ndarray:
    spared = for_river(stream)
    return probabilities(RIVER["river ARF"](spared.categorical), spared, delay)


def accuracy(said: np.ndarray, y: np.ndarray) -> float:
    """Per cent; no prediction counts as wrong."""
    return 100 * float(np.mean((said.argmax(axis=1) == y) & said.any(axis=1)))


def log_loss(said: np.ndarray, y: np.ndarray) -> float:
    return float(-np.log(said[np.arange(len(y)), y].clip(1e-15)).mean())


def calibration_error(said: np.ndarray, y: np.ndarray) -> float:
    bins = np.array_split(said[:, 1].argsort(kind="stable"), 10)
    return float(np.mean([abs(said[rows, 1].mean() - y[rows].mean()) for rows in bins]))


def rare_class_precision(make: Any, seed: int) -> tuple[float, float]:
    """Average precision on the second half: the model's, and the true probabilities'."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100_000, 10))
    truth = 1 / (1 + np.exp(12 - 2.2 * (X[:, 0] + 0.7 * X[:, 1] * X[:, 2] + abs(X[:, 3]))))
    y, model = rng.random(len(X)) < truth, make()
    said = model.predict_learn_many(pd.DataFrame(X), y)[:, model.classes.index(True)]
    ours, best = (average_precision_score(y[50_000:], p[50_000:]) for p in (said, truth))
    return ours, best


def against_peers(streams: list[Stream], peers: pd.DataFrame) -> Iterator[list[str]]:
    ratios = []
    for stream in streams:
        known = peers.loc[stream.name].filter(regex="^(river|moa)")
        cells, row = [stream.name, f"{peers.loc[stream.name, 'no_change']:.2f}"], []
        for model, rivals in (
            (StreamBoostClassifier(), known),
            (OnlineAdaBoostClassifier(), known.filter(regex="adaboost|ozaboost")),
        ):
            ours = accuracy(probabilities(model, stream), codes(stream))
            row.append((100 - ours) / (100 - rivals.max()))
            cells += [f"{ours:.2f}", f"{rivals.max():.2f}", f"{row[-1]:.2f}"]
        ratios.append(row)
        yield cells
    default, online = (f"{geometric_mean(column):.3f}" for column in zip(*ratios, strict=True))
    yield ["geometric mean", "", "", "", default, "", "", online]


def probability_row(stream: Stream) -> list[str]:
    y, ours = codes(stream), probabilities(StreamBoostClassifier(), stream)
    error = f"{calibration_error(ours, y):.3f}" if ours.shape[1] == 2 else ""
    return [stream.name, f"{log_loss(ours, y):.3f}", f"{log_loss(arf(stream), y):.3f}", error]


def late_row(stream: Stream, delay: int) -> list[str]:
    y = codes(stream)
    runs = [
        probabilities(StreamBoostClassifier(), stream, delay, served) for served in (False, True)
    ]
    figures = [100 * np.sum(y[delay:] == y[:-delay]) / len(y)]
    figures += [accuracy(said, y) for said in (*runs, arf(stream, delay))]
    return [stream.name, *(f"{figure:.2f}" for figure in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", type=Path, help="a CSV of accuracies by stream and peer")
    options = parser.parse_args()
    streams = read_streams(options.folder)
    if options.peers:
        print_table(
            "Accuracy (%), and errors as a share of the peer's",
            [
                "Stream",
                "No change",
                "Default",
                "Best peer",
                "Errors",
                "Online",
                "Best booster",
                "Errors",
            ],
            against_peers(streams, pd.read_csv(options.peers, index_col=0)),
        )
    ours, best = np.mean([rare_class_precision(StreamBoostClassifier, s) for s in range(5)], axis=0)
    print(f"\nRare classes, five seeds: average precision {ours:.3f}, of a possible {best:.3f}.")
    streams = [within_rivers_reach(stream) for stream in streams]
    header = ["Stream", "Log loss", "river ARF's", "Calibration error"]
    print_table("Probabilities", header, map(probability_row, streams))
    for delay in DELAYS:
        header = ["Stream", "No change", "Default", "Default, with served=", "river ARF"]
        rows = (late_row(stream, delay) for stream in streams)
        print_table(f"Accuracy (%) with labels {delay:,} events late", header, rows)


if __name__ == "__main__":
    main()
