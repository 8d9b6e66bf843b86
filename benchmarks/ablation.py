"""What each part of the default model is worth: leave it out, and count the errors."""

import argparse
import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.common import Stream, geometric_mean, print_table, read_streams
from benchmarks.late_labels import judged
from benchmarks.quality import probabilities, rare_class_precision
from stream_boost import StreamBoostClassifier
from stream_boost.core import tuning
from stream_boost.core.stream.committee import Committee
from stream_boost.core.stream.runs import Runs

DELAYS = (0, 1000)
RARE_SEEDS = 3


def windows_with(**changes: Any) -> Any:
    plans = tuple(plan._replace(**changes) for plan in tuning.WINDOWS)
    return mock.patch.object(tuning, "WINDOWS", plans)


def start_without_runs(members: list[Any], *rest: Any, start: Any = Committee.start) -> Committee:
    return start([member for member in members if not isinstance(member, Runs)], *rest)


def start_without_waiting(*arguments: Any, start: Any = Committee.start) -> Committee:
    committee = start(*arguments)
    committee.waiting = None
    return committee


SHORT, MIDDLE, LONG = (plan.size for plan in tuning.WINDOWS)
AS_IT_IS = contextlib.nullcontext()
VARIANTS = {
    "Nothing": ({}, AS_IT_IS),
    "Nothing, with another seed": ({"seed": 1}, AS_IT_IS),
    "Nothing, with a short window added": ({"window_sizes": (SHORT, MIDDLE, LONG)}, AS_IT_IS),
    "The middle window": ({"window_sizes": (None, None, LONG)}, AS_IT_IS),
    "The long window": ({"window_sizes": (None, MIDDLE, None)}, AS_IT_IS),
    "Refreshing leaves": ({}, windows_with(rates=(0.0,))),
    "Thinning the long window": ({}, windows_with(thinned=False)),
    "The online booster": ({"n_models": 0}, AS_IT_IS),
    "The linear member": ({"linear": False}, AS_IT_IS),
    "The neighbours": ({"neighbours": False}, AS_IT_IS),
    "Runs of one label": ({}, mock.patch.object(Committee, "start", start_without_runs)),
    "Finding the delay": ({}, mock.patch.object(Committee, "start", start_without_waiting)),
}


def errors(model: Any, stream: Stream, delay: int) -> float:
    return 100 - judged(probabilities(model, stream, delay), stream.codes, delay)["accuracy"]


def rows(streams: list[Stream]) -> Iterator[list[str]]:
    whole = None
    for name, (options, patch) in VARIANTS.items():
        make = partial(StreamBoostClassifier, **options)
        with patch:
            wrong = np.array([[errors(make(), each, d) for each in streams] for d in DELAYS])
            rare = np.mean([rare_class_precision(make, seed) for seed in range(RARE_SEEDS)], axis=0)
        whole = wrong if whole is None else whole
        changes = [
            f"{geometric_mean(ratios) - 1:+.1%} ({np.median(ratios) - 1:+.1%})"
            for ratios in wrong / whole
        ]
        yield [name, *changes, f"{rare[0] / rare[1]:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, help="use only the first rows of each stream")
    options = parser.parse_args()
    header = ["Left out", "Errors, at once", "Errors, 1,000 late", "Rare classes"]
    print_table(
        "Ablation, with medians in brackets",
        header,
        rows(read_streams(options.folder, options.rows)),
    )


if __name__ == "__main__":
    main()
