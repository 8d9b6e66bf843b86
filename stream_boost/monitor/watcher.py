"""Feeds every drift test its blocks."""

import functools
from collections.abc import Hashable
from dataclasses import asdict
from typing import Any

import numpy as np

from stream_boost.encoding.tables import Column
from stream_boost.monitor.alarms import Finding
from stream_boost.monitor.backlog import Backlog
from stream_boost.monitor.columns import Columns
from stream_boost.monitor.concept import ConceptWatch
from stream_boost.monitor.errors import STEP
from stream_boost.monitor.features import FeatureSet
from stream_boost.monitor.mix import describe_mix, update_mix
from stream_boost.monitor.reading import Piece
from stream_boost.monitor.shift import WARM_UP_BLOCKS, ShiftTest
from stream_boost.monitor.snapshot import tidy
from stream_boost.monitor.tables import BLOCK
from stream_boost.monitor.witness import TRAINING_BLOCKS, Witness

ECHO_STEPS = 15  # after a concept alarm; a shift of the labels not found by then is put down to it


class Watcher:
    """Events are examined in blocks, and so are labels; the two differ when labels are late."""

    def __init__(self, nominal: frozenset[Hashable]) -> None:
        _load_kernels()
        self.nominal = nominal
        self.scored = Backlog(nominal)
        self.judged = Backlog(nominal)
        self.wrong = bytearray()  # a flag for each prediction judged in the unfinished step
        self.blocks = 0
        self.features = FeatureSet()
        self.mixes = {"prediction": ShiftTest(), "label": ShiftTest()}
        self.concept = ConceptWatch()

    @property
    def warming_up(self) -> bool:
        return self.blocks < WARM_UP_BLOCKS

    def add_scored(self, events: Piece, outcomes: np.ndarray) -> None:
        self.scored.extend(events, outcomes["predicted"])

    def add_judged(self, events: Piece, outcomes: np.ndarray) -> None:
        self.judged.extend(events, outcomes["label"])
        self.wrong += (outcomes["predicted"] != outcomes["label"]).tobytes()

    def examine(self, classes: list[str]) -> list[Finding]:
        """Run the tests whose step or block is full. None may have been given more than that."""
        found = []
        if len(self.wrong) == STEP:
            found += self.concept.add_errors(np.frombuffer(self.wrong, np.uint8))
            self.wrong = bytearray()
            if self.concept.steps_since_alarm == ECHO_STEPS:
                self._start_afresh("label")

        columns = None
        if len(self.judged) == BLOCK:
            labelled, labels = self.judged.columns(), self.judged.codes
            found += self.concept.add_block(labelled, labels)
            found += update_mix(self.mixes["label"], "label", labels, classes)
            if self.judged.holds_same_as(self.scored):
                columns = labelled
            self.judged = Backlog(self.nominal)

        if found:  # a model that learns will follow the labels
            self._start_afresh("prediction")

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
            "blocks": self.blocks,
            "wrong": np.array(self.wrong, np.uint8),
            "scored": self.scored.to_state(),
            "judged": self.judged.to_state(),
            "features": asdict(self.features),
            "mixes": {kind: asdict(test) for kind, test in self.mixes.items()},
            "concept": self.concept.to_state(),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.blocks, self.wrong = state["blocks"], bytearray(state["wrong"])
        self.scored.load_state(state["scored"])
        self.judged.load_state(state["judged"])
        self.features = FeatureSet.from_state(state["features"])
        self.mixes = {kind: ShiftTest.from_state(state["mixes"][kind]) for kind in self.mixes}
        self.concept.load_state(state["concept"])

    def _start_afresh(self, kind: str) -> None:
        """Keep a mix of classes from reporting a change that has had its alarm."""
        if self.mixes[kind].state != "drifted":
            self.mixes[kind].restart()


@functools.cache
def _load_kernels() -> None:
    """Run every kernel once, so that none compiles in mid-stream."""
    features, witness, labels = FeatureSet(), Witness(), np.arange(BLOCK) % 2
    columns: Columns = {"x": Column("x", labels.astype(np.float64), [], None)}
    for _ in range(TRAINING_BLOCKS + 1):
        features.update(columns, BLOCK)
        witness.mistakes(columns, labels)
