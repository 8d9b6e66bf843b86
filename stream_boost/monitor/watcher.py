"""Feeds every drift test its blocks."""

import functools
from collections.abc import Hashable
from dataclasses import asdict
from typing import Any

import numpy as np

from stream_boost.monitor.alarms import Finding
from stream_boost.monitor.backlog import Backlog
from stream_boost.monitor.columns import Piece
from stream_boost.monitor.concept import ConceptWatch
from stream_boost.monitor.errors import STEP
from stream_boost.monitor.features import FeatureSet
from stream_boost.monitor.mix import describe_mix, update_mix
from stream_boost.monitor.shift import WARM_UP_BLOCKS, ShiftTest
from stream_boost.monitor.snapshot import tidy
from stream_boost.monitor.tables import BLOCK


class Watcher:
    """Events are examined in blocks, and so are labels; the two differ when labels are late."""

    def __init__(self, nominal: frozenset[Hashable]) -> None:
        _load_kernels()
        self.nominal = nominal
        self.scored = Backlog(nominal)
        self.judged = Backlog(nominal)
        self.errors = 0  # in the unfinished step
        self.untested = 0  # labels in it
        self.blocks = 0
        self.features = FeatureSet()
        self.mixes = {"prediction": ShiftTest(), "label": ShiftTest()}
        self.concept = ConceptWatch(nominal)

    @property
    def warming_up(self) -> bool:
        return self.blocks < WARM_UP_BLOCKS

    def add_scored(self, events: Piece, outcomes: np.ndarray) -> None:
        self.scored.extend(events, outcomes["predicted"])

    def add_judged(self, events: Piece, outcomes: np.ndarray) -> None:
        self.judged.extend(events, outcomes["label"])
        self.errors += int(np.count_nonzero(outcomes["predicted"] != outcomes["label"]))
        self.untested += len(outcomes)

    def examine(self, classes: list[str]) -> list[Finding]:
        """Run the tests whose step or block is full. None may have been given more than that."""
        found = []
        if self.untested == STEP:
            found += self.concept.add_errors(self.errors)
            self.errors = self.untested = 0

        columns = None
        if len(self.judged) == BLOCK:
            labelled, labels = self.judged.columns(), self.judged.codes
            found += self.concept.add_block(labelled, labels)
            found += update_mix(self.mixes["label"], "label", labels, classes)
            if self.judged.holds_same_as(self.scored):
                columns = labelled
            self.judged = Backlog(self.nominal)

        if len(self.scored) == BLOCK:
            found += self.features.update(columns or self.scored.columns(), BLOCK)
            found += update_mix(self.mixes["prediction"], "prediction", self.scored.codes, classes)
            self.scored = Backlog(self.nominal)
            self.blocks += 1
        return found

    def is_over(self, kind: str, feature: str) -> bool:
        if kind == "concept":
            return self.concept.error_to_regain is None
        if kind in self.mixes:
            return self.mixes[kind].state != "drifted"
        return not self.features.is_drifted(kind, feature)

    def describe(self, n_classes: int, with_features: bool) -> dict[str, Any]:
        features = self.features if with_features else FeatureSet()
        if with_features and not self.blocks:  # show what there is, without learning from it
            features = FeatureSet()
            features.update(self.scored.columns(), len(self.scored))
        shown = features.describe()
        return {
            "frozen_accuracy": tidy(self.concept.frozen_accuracy),
            "features": shown,
            "features_omitted": len(features.watches) - len(shown),
            "predictions": describe_mix(self.mixes["prediction"], n_classes),
            "labels": describe_mix(self.mixes["label"], n_classes),
        }

    def to_state(self) -> dict[str, Any]:
        return {
            "counts": [self.errors, self.untested, self.blocks],
            "scored": self.scored.to_state(),
            "judged": self.judged.to_state(),
            "features": asdict(self.features),
            "mixes": {kind: asdict(test) for kind, test in self.mixes.items()},
            "concept": self.concept.to_state(),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.errors, self.untested, self.blocks = state["counts"]
        self.scored.load_state(state["scored"])
        self.judged.load_state(state["judged"])
        self.features = FeatureSet.from_state(state["features"])
        self.mixes = {kind: ShiftTest.from_state(state["mixes"][kind]) for kind in self.mixes}
        self.concept.load_state(state["concept"])


@functools.cache
def _load_kernels() -> None:
    """Run every kernel once, so that none compiles in mid-stream."""
    features = FeatureSet()
    for _ in range(WARM_UP_BLOCKS):
        features.update({"x": np.zeros(BLOCK)}, BLOCK)
