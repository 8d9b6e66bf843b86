"""The folder in which `run` keeps its checkpoint, model, snapshots and rejects."""

import fcntl
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from stream_boost.cli.checkpoint import Checkpoint
from stream_boost.cli.outputs import json_lines
from stream_boost.serving.live import LiveModel
from stream_boost.storage import write_atomically


class StateFolder:
    """A context that holds the folder for one process."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.checkpoint = self.path / "checkpoint.sb"
        self.model = self.path / "model.sb"
        self.snapshots = self.path / "snapshots.jsonl"
        self.rejects = self.path / "rejects.jsonl"
        self._freezer = ThreadPoolExecutor(1)
        self._freezing: Future[None] | None = None

    def __enter__(self) -> "StateFolder":
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise ValueError(f"another `run` is using {self.path}") from None
        return self

    def __exit__(self, *error: object) -> None:
        self._freezer.shutdown()  # nothing may be written once the folder is another's
        os.close(self._lock)

    def load(self) -> Checkpoint | None:
        if not self.checkpoint.exists():
            if self.model.exists():
                raise ValueError(f"{self.model} would be replaced; give --state a new folder")
            return None
        try:
            return Checkpoint.from_bytes(self.checkpoint.read_bytes())
        except ValueError as error:
            raise ValueError(f"{self.checkpoint}: {error}") from None

    def save(self, checkpoint: Checkpoint, is_last: bool) -> None:
        data, copy = checkpoint.pack()
        write_atomically(self.checkpoint, data)
        if not copy.entities and copy.time is None:
            checkpoint.live.model.save(self.model)
        elif is_last:
            self._finish_freezing()
            self._save_frozen(copy)
        elif self._freezing is None or self._freezing.done():
            # Freezing takes up to a second, for which no event should wait.
            self._finish_freezing()
            self._freezing = self._freezer.submit(self._save_frozen, copy)

    def _save_frozen(self, live: LiveModel) -> None:
        live.freeze().save(self.model)

    def _finish_freezing(self) -> None:
        """Wait for the model that is being written, and raise its error if it had one."""
        freezing, self._freezing = self._freezing, None
        if freezing is not None:
            freezing.result()


def append(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    """Add JSON lines to a file, after ending any line that a crash left unfinished."""
    with path.open("a+b") as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            file.write(b"\n")
        file.write(json_lines(records))
