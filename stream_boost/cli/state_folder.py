"""The folder in which `run` keeps its checkpoint, model, snapshots and rejects."""

import fcntl
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stream_boost.cli.checkpoint import Checkpoint
from stream_boost.cli.outputs import json_lines
from stream_boost.storage import write_atomically


class StateFolder:
    """A context that holds the folder for one process."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.checkpoint = self.path / "checkpoint.sb"
        self.model = self.path / "model.sb"
        self.snapshots = self.path / "snapshots.jsonl"
        self.rejects = self.path / "rejects.jsonl"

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

    def save(self, checkpoint: Checkpoint) -> None:
        write_atomically(self.checkpoint, checkpoint.to_bytes())
        checkpoint.step.model.save(self.model)


def append(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    """Add JSON lines to a file, after ending any line that a crash left unfinished."""
    with path.open("a+b") as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            file.write(b"\n")
        file.write(json_lines(records))
