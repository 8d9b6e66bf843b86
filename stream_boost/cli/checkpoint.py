"""All that `run` needs to go on after a restart, as one file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_boost import storage
from stream_boost.estimators.saving import loads
from stream_boost.monitor import DriftMonitor
from stream_boost.serving.step import ScoreThenLearn

_KIND = "run checkpoint"


@dataclass
class Checkpoint:
    """A model, the events that wait for labels, and the monitor, all as of the same moment."""

    step: ScoreThenLearn
    monitor: DriftMonitor

    @classmethod
    def start(cls, model: Any, max_waiting: int) -> "Checkpoint":
        nominal = model.nominal_attributes
        return cls(
            ScoreThenLearn(model, max_waiting=max_waiting),
            DriftMonitor(model, nominal_attributes=nominal, max_waiting=max_waiting),
        )

    def to_bytes(self) -> bytes:
        model = self.step.model.to_bytes()
        loads(model)  # or it would replace a checkpoint that can be opened
        state = {
            "model": np.frombuffer(model, np.uint8),
            "max_waiting": self.step.join.max_waiting,
            "step": self.step.to_state(),
            "monitor": self.monitor.to_state(),
        }
        return storage.dumps(_KIND, state)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Checkpoint":
        kind, state = storage.loads(data)
        if kind != _KIND:
            raise storage.ModelFileError(f"the file holds a {kind!r}, not a checkpoint")
        try:
            model = loads(state["model"].tobytes())
            step = cls.start(model, state["max_waiting"]).step
            step.load_state(state["step"])
            return cls(step, DriftMonitor.from_state(state["monitor"], model))
        except (LookupError, TypeError, AttributeError) as error:
            raise storage.ModelFileError(f"the checkpoint is damaged ({error!r})") from error
