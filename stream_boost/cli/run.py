"""`stream-boost run`: a model that serves and learns a live stream, and survives restarts."""

import logging
import math
import signal
import sys
import time
from argparse import Namespace
from typing import Any

from stream_boost.cli import summary
from stream_boost.cli.checkpoint import Checkpoint
from stream_boost.cli.files.jsonl import ObjectReader
from stream_boost.cli.files.request import LineError
from stream_boost.cli.files.text import MAX_LINE
from stream_boost.cli.live_input import LiveInput
from stream_boost.cli.models import live_model, request_for, with_options
from stream_boost.cli.outputs import check_outputs, json_lines, prediction
from stream_boost.cli.state_folder import StateFolder, append
from stream_boost.estimators.saving import loads
from stream_boost.serving.dispatch import dispatch
from stream_boost.serving.join import DuplicateError
from stream_boost.serving.live import LiveModel

log = logging.getLogger("stream_boost")

_REPLY_KEYS = ("prediction", "probabilities")
_ALERT_KEYS = ("alert", "reasons")


def main(arguments: Namespace) -> None:
    _check_id(arguments.id, [arguments.label, *_REPLY_KEYS])
    with StateFolder(arguments.state) as folder:
        check_outputs([str(folder.snapshots), str(folder.rejects)], inputs=["-"])
        service = _Service(arguments, _starting_point(arguments, folder), folder)
        with LiveInput() as arrivals:
            try:
                for lines in arrivals:
                    service.serve(lines)
            except OSError:  # raised only between events, as by a closed pipe
                service.save(is_last=True)
                raise
            service.close()
    if arrivals.stopped_by == signal.SIGINT:
        raise KeyboardInterrupt


def _check_id(key: str, taken: list[Any]) -> None:
    if key in taken:
        raise ValueError(f"--id cannot be {key!r}, which names something else")


def _starting_point(arguments: Namespace, folder: StateFolder) -> Checkpoint:
    if checkpoint := folder.load():
        live = with_options(checkpoint.live, arguments, folder.path)
        log.info("resuming the model in %s, after %d events", folder.path, live.counts["scored"])
    else:
        checkpoint = Checkpoint(live := live_model(arguments, arguments.nominal))
    _check_id(arguments.id, [live.time, *(_ALERT_KEYS if live.has_alerts else ())])
    if live.paused:  # it said so before it was saved, perhaps to someone else
        log.warning("%s", live.paused)
    return checkpoint


def _needs_wall_clock(live: LiveModel) -> bool:
    """Whether the model needs times, or has had them, and the lines carry none."""
    in_time_units = (live.label_wait, live.alerts_per_day, getattr(live.model, "max_age", None))
    needs_times = live.is_timed or any(option is not None for option in in_time_units)
    return live.time is None and needs_times


class _Service:
    def __init__(self, arguments: Namespace, state: Checkpoint, folder: StateFolder) -> None:
        self._arguments, self._state, self._folder = arguments, state, folder
        live = self._live = state.live
        self._has_alerts, self._on_wall_clock = live.has_alerts, _needs_wall_clock(live)
        self._not_features = {arguments.id, live.time}
        if live.model.n_held:  # reading names would learn them, though more of their kind may come
            live = loads(live.to_bytes())
        self._reader = ObjectReader(request_for(arguments, live, keep=[arguments.id]))
        self._snapshots: list[dict[str, Any]] = []
        self._line = self._saved_line = self._rejected = 0
        self._saved_at = time.monotonic()
        state.monitor.on_snapshot = self._snapshots.append
        state.monitor.on_alarm = lambda alarm: log.warning("alarm at %s", summary.alarm_line(alarm))
        append(folder.snapshots, [])  # a dashboard can open it from the start

    def serve(self, lines: list[bytes]) -> None:
        """Answer these lines, and save if it is time to."""
        now = time.time()
        if self._live.time is None:
            self._state.monitor.see_time(now)
        if self._on_wall_clock and self._live.label_wait is not None:
            self._live.advance(now)  # waits end on an idle stream too
        answers, rejects = [], []
        for line in lines:
            self._line += 1
            try:
                if line.strip() and (answer := self._take(line, now)):
                    answers.append(answer)
            except (ValueError, TypeError) as error:
                problem = error.problem if isinstance(error, LineError) else str(error)
                text = line[:MAX_LINE].decode(errors="backslashreplace")
                rejects.append({"line": self._line, "time": now, "error": problem, "text": text})
        if rejects:
            self._reject(rejects)
        sys.stdout.buffer.write(json_lines(answers))
        sys.stdout.buffer.flush()

        due = time.monotonic() >= self._saved_at + self._arguments.checkpoint_every
        if due and self._line > self._saved_line:
            self.save()
        self._write_snapshots()

    def save(self, is_last: bool = False) -> None:
        self._reader.labels.report()
        self._state.monitor.flush()  # a slow stream has a snapshot at least this often
        self._folder.save(self._state, is_last)
        self._saved_at, self._saved_line = time.monotonic(), self._line
        self._write_snapshots()

    def close(self) -> None:
        self.save(is_last=True)
        counts = self._live.counts
        shown = ["scored", "learned", "waiting"]
        shown += [name for name in ("corrected", "defaulted", "expired", "lost") if counts[name]]
        listed = ", ".join(f"{counts[name]} {name}" for name in shown)
        paused = f"; {self._live.paused}" if self._live.paused else ""
        log.info("saved: %s; %d lines rejected%s", listed, self._rejected, paused)

    def _take(self, line: bytes, now: float) -> dict[str, Any] | None:
        """Serve one line. Return its prediction, unless it only brings a label."""
        if len(line) > MAX_LINE:
            raise ValueError(f"the line is longer than {MAX_LINE:,} bytes")
        key, live = self._arguments.id, self._live
        row = self._reader.read([(self._line, line.decode().removeprefix("\ufeff"))])
        x, label, id = row.events[0], row.labels[0], row.kept[key][0]

        if id in (math.inf, -math.inf):
            raise ValueError(f"{key!r} cannot be infinite")
        values = [value for name, value in x.items() if name not in self._not_features]
        is_late_label = id is not None and label is not None and values.count(None) == len(values)
        if not (is_late_label or values):
            raise ValueError(f"no features, nor both {key!r} and {self._arguments.label!r}")
        t = now if self._on_wall_clock else x.get(live.time)
        try:
            decision = dispatch(live, None if is_late_label else x, label, id, t)
        except DuplicateError as error:
            hint = f", and this line has no {self._arguments.label!r} (--label)"
            raise DuplicateError(f"{error}{hint if label is None else ''}") from None
        if decision is None:
            return None
        alert = decision.alert if self._has_alerts else None
        reasons = decision.reasons if live.reasons else None
        return {"line": self._line, key: id, **prediction(decision.probabilities, alert, reasons)}

    def _reject(self, rejects: list[dict[str, Any]]) -> None:
        append(self._folder.rejects, rejects)
        if not self._rejected:
            line, error = rejects[0]["line"], rejects[0]["error"]
            log.warning("line %d: %s (bad lines go to %s)", line, error, self._folder.rejects)
        self._rejected += len(rejects)

    def _write_snapshots(self) -> None:
        if self._snapshots:
            append(self._folder.snapshots, self._snapshots)
            self._snapshots.clear()
