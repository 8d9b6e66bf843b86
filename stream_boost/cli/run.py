"""`stream-boost run`: a model that serves and learns a live stream, and survives restarts."""

import copy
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
from stream_boost.cli.models import model_to_continue, new_model, request_for
from stream_boost.cli.outputs import check_outputs, json_lines, prediction
from stream_boost.cli.state_folder import StateFolder, append
from stream_boost.monitor.watched import serve
from stream_boost.serving.join import MAX_WAITING

log = logging.getLogger("stream_boost")


def main(arguments: Namespace) -> None:
    if arguments.id == arguments.label or arguments.id in ("prediction", "probabilities"):
        raise ValueError(f"--id cannot be {arguments.id!r}, which names something else")
    with StateFolder(arguments.state) as folder:
        check_outputs([str(folder.snapshots), str(folder.rejects)], inputs=["-"])
        service = _Service(arguments, _starting_point(arguments, folder), folder)
        with LiveInput() as arrivals:
            try:
                for lines in arrivals:
                    service.serve(lines)
            except OSError:  # raised only between events, as by a closed pipe
                service.save()
                raise
            service.close()
    if arrivals.stopped_by == signal.SIGINT:
        raise KeyboardInterrupt


def _starting_point(arguments: Namespace, folder: StateFolder) -> Checkpoint:
    if checkpoint := folder.load():
        log.info("resuming the model in %s, after %d events", folder.path, checkpoint.step.scored)
        if arguments.max_waiting not in (None, checkpoint.step.join.max_waiting):
            raise ValueError(f"{folder.path} was started with another --max-waiting")
        return checkpoint
    model = model_to_continue(arguments)
    if model is None:
        model = new_model(arguments, arguments.nominal)
    return Checkpoint.start(model, arguments.max_waiting or MAX_WAITING)


def _has_values(x: dict[str, Any], id_key: str) -> bool:
    return any(value is not None and name != id_key for name, value in x.items())


class _Service:
    def __init__(self, arguments: Namespace, state: Checkpoint, folder: StateFolder) -> None:
        self._arguments, self._state, self._folder = arguments, state, folder
        model = state.step.model
        if model.n_held:  # reading its names would learn them, though more of their kind may come
            model = copy.deepcopy(model)
        self._reader = ObjectReader(request_for(arguments, model, keep=[arguments.id]))
        self._snapshots: list[dict[str, Any]] = []
        self._line = self._saved_line = self._rejected = 0
        self._saved_at = time.monotonic()
        state.monitor.on_snapshot = self._snapshots.append
        state.monitor.on_alarm = lambda alarm: log.warning("alarm at %s", summary.alarm_line(alarm))
        append(folder.snapshots, [])  # a dashboard can open it from the start

    def serve(self, lines: list[bytes]) -> None:
        """Answer these lines, and save if it is time to."""
        now = time.time()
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

    def save(self) -> None:
        self._reader.labels.report()
        self._state.monitor.flush()  # a slow stream has a snapshot at least this often
        self._folder.save(self._state)
        self._saved_at, self._saved_line = time.monotonic(), self._line
        self._write_snapshots()

    def close(self) -> None:
        self.save()
        step = self._state.step
        counts = step.scored, step.learned, len(step.join), self._rejected
        log.info("saved: %d scored, %d learned, %d waiting; %d lines rejected", *counts)

    def _take(self, line: bytes, now: float) -> dict[str, Any] | None:
        """Serve one line. Return its prediction, unless it only brings a label."""
        if len(line) > MAX_LINE:
            raise ValueError(f"the line is longer than {MAX_LINE:,} bytes")
        key, step, monitor = self._arguments.id, self._state.step, self._state.monitor
        row = self._reader.read([(self._line, line.decode().removeprefix("\ufeff"))])
        x, label, id = row.events[0], row.labels[0], row.kept[key][0]

        if id in (math.inf, -math.inf):
            raise ValueError(f"{key!r} cannot be infinite")
        is_late_label = id is not None and label is not None and not _has_values(x, key)
        if not (is_late_label or x.keys() - {key}):
            raise ValueError(f"no features, nor both {key!r} and {self._arguments.label!r}")
        event = None if is_late_label else x
        probabilities, _ = serve(step, monitor, event, label, id, shown_time=now)
        if probabilities is None:
            return None
        return {"line": self._line, key: id, **prediction(probabilities)}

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
