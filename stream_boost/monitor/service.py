"""What the process that drives a monitor has said of itself: starts, stops and heartbeats."""

from dataclasses import dataclass, field
from typing import Any

from stream_boost.monitor import tuning
from stream_boost.monitor.state import to_data

NOTICES = {
    "started": "Started",
    "resumed": "Resumed",
    "rolled_back": "Rolled back",
    "stopped": "Stopped",
}


@dataclass
class ServiceLog:
    """Its times are the caller's wall clock. No metric or alarm depends on it."""

    state: str | None = None
    heartbeat: float | None = None  # seconds within which the next is promised
    seen_at: float | None = None
    busy_at: float | None = None  # when it was last seen to have had events,
    busy_row: int = -1  # and how many by then
    notices: list[dict[str, Any]] = field(default_factory=list)

    def note(
        self, kind: str, message: str | None, at: float | None, row: int, time: float | None
    ) -> None:
        message = message or f"{NOTICES[kind]} at event {row:,}."
        notice = {"kind": kind, "row": row, "time": time, "at": at, "message": message}
        self.notices = [*self.notices, notice][-tuning.SHOWN_NOTICES :]
        self.state = "stopped" if kind == "stopped" else "running"
        if at is None:
            self.heartbeat = None
        else:
            self._see(at, row)

    def beat(self, at: float, every: float, row: int) -> None:
        self.state, self.heartbeat = "running", every
        self._see(at, row)

    def see_events(self) -> None:
        """Events after a stop mean that somebody is running it, without saying so."""
        if self.state == "stopped":
            self.state = self.heartbeat = None

    def describe(self, row: int) -> dict[str, Any]:
        idle = None
        if self.seen_at is not None and self.busy_at is not None:
            idle = self.seen_at - self.busy_at if row == self.busy_row else 0.0
        shown = {"state": self.state, "heartbeat": self.heartbeat, "seen_at": self.seen_at}
        return shown | {"idle": idle, "notices": to_data(self.notices)}

    def _see(self, at: float, row: int) -> None:
        self.seen_at = at
        if row != self.busy_row:
            self.busy_at, self.busy_row = at, row
