"""What each part of the default model is worth: leave it out, and count the errors."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.common import Stream, geometric_mean, print_table, read_streams
from benchmarks.quality import accuracy, codes, log_loss, probabilities, rare_class_precision
from stream_boost import StreamBoostClassifier
from stream_boost.core import tuning


def windows_with(**changes: Any) -> Any:
    plans = tuple(plan._replace(**changes) for plan in tuning.WINDOWS)
    return mock.patch.object(tuning, "WINDOWS", plans)


SHORT, MIDDLE, LONG = (plan.size for plan in tuning.WINDOWS)
AS_IT_IS = contextlib.nullcontext()
VARIANTS = {
    "Nothing": ({}, AS_IT_IS),
    "The short window": ({"window_sizes": (None, MIDDLE, LONG)}, AS_IT_IS),
    "The middle window": ({"window_sizes": (SHORT, None, LONG)}, AS_IT_IS),
    "The long window": ({"window_sizes": (SHORT, MIDDLE, None)}, AS_IT_IS),
    "All windows": ({"window_sizes": (None, None, None)}, AS_IT_IS),
    "The online booster": ({"n_models": 0}, AS_IT_IS),
    "The linear member": ({"linear": False}, AS_IT_IS),
    "Refreshing leaves": ({}, windows_with(rates=(0.0,))),
    "Fading rows": ({}, windows_with(half_life=None)),
    "Thinning the long window": ({}, windows_with(thinned=False)),
    "Learning the blend's weights": (
        {},
        mock.patch.multiple(tuning, BLEND_DOUBT=0.0, BLEND_WANDER=0.0),
    ),
}


def rows(streams: list[Stream]) -> Iterator[list[str]]:
    whole = None
    for name, (options, patch) in VARIANTS.items():

        def make(options: dict[str, Any] = options) -> StreamBoostClassifier:
            return StreamBoostClassifier(**options)

        with patch:
            runs = [(probabilities(make(), stream), codes(stream)) for stream in streams]
            ours, best = np.mean([rare_class_precision(make, seed) for seed in range(5)], axis=0)
        losses = np.array([(100 - accuracy(*run), log_loss(*run)) for run in runs])
        whole = losses if whole is None else whole
        errors, log_losses = (f"{geometric_mean(column) - 1:+.1%}" for column in (losses / whole).T)
        worst = int((losses - whole)[:, 0].argmax())
        lost = (losses - whole)[worst, 0]
        yield [
            name,
            errors,
            log_losses,
            f"{streams[worst].name}, {lost:.1f}" if lost else "",
            f"{ours / best:.2f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    header = ["Left out", "Errors", "Log loss", "Most points lost", "Rare classes"]
    print_table("Ablation", header, rows(read_streams(parser.parse_args().folder)))


if __name__ == "__main__":
    main()
