"""All that `run` needs to go on after a restart, as one file."""

import numpy as np

from stream_boost import storage
from stream_boost.core.records import Tree
from stream_boost.estimators.saving import loads
from stream_boost.monitor import DriftMonitor
from stream_boost.serving.live import LiveModel
from stream_boost.serving.migration import live_from_version_1

STATE_VERSION = 2
_KIND = "run checkpoint"


class Checkpoint:
    """A LiveModel and the monitor that watches it, as of the same moment."""

    def __init__(self, live: LiveModel, monitor_state: Tree | None = None) -> None:
        self.live = live
        if monitor_state is None:
            nominal = live.model.nominal_attributes
            self.monitor = DriftMonitor(live.model, nominal_attributes=nominal)
        else:
            self.monitor = DriftMonitor.from_state(monitor_state, live.model)
        live.monitor = self.monitor

    def pack(self) -> tuple[bytes, LiveModel]:
        """Return the file's content, and the copy of the model that proves that it opens."""
        live = self.live.to_bytes()
        state = {
            "version": STATE_VERSION,
            "live": np.frombuffer(live, np.uint8),
            "monitor": self.monitor.to_state(),
        }
        return storage.dumps(_KIND, state), loads(live)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Checkpoint":
        kind, state = storage.loads(data)
        if kind != _KIND:
            raise storage.ModelFileError(f"the file holds a {kind!r}, not a checkpoint")
        try:
            return cls(_open_live(state), state["monitor"])
        except (LookupError, TypeError, AttributeError) as error:
            raise storage.ModelFileError(f"the checkpoint is damaged ({error!r})") from error


def _open_live(state: Tree) -> LiveModel:
    version = state.get("version", 1)
    if version > STATE_VERSION:
        raise storage.ModelFileError(
            f"the checkpoint has version {version}, and this stream_boost reads up to version "
            f"{STATE_VERSION}; upgrade stream_boost to open it"
        )
    if version == 1:
        model, limit = loads(state["model"].tobytes()), state["max_waiting"]
        return live_from_version_1(model, state["step"], state["monitor"], max_waiting=limit)
    return loads(state["live"].tobytes())
