"""Serves lines: the model takes them, the journal records them, and only then are they answered."""

import logging
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from stream_boost.cli import describe, summary
from stream_boost.cli.files.text import MAX_LINE
from stream_boost.cli.outputs import json_lines, prediction
from stream_boost.cli.service.checkpoint import Checkpoint
from stream_boost.cli.service.folder import StateFolder, append
from stream_boost.cli.service.journal import Journal, Record, pack
from stream_boost.cli.service.lines import Lines
from stream_boost.cli.service.notices import Notices
from stream_boost.cli.service.pipes import Pipes
from stream_boost.cli.service.saver import Saver, failure
from stream_boost.serving.dispatch import dispatch
from stream_boost.serving.join import DuplicateError
from stream_boost.serving.live import Decision

Reply = dict[str, Any]

log = logging.getLogger("stream_boost")


class JournalError(OSError):
    """The model has taken lines that the journal lacks, so it must not be saved."""


class Server:
    """Each event and each bad line gets one reply, in the order of the input. A label gets none."""

    def __init__(
        self,
        arguments: Namespace,
        folder: StateFolder,
        state: Checkpoint,
        journal: Journal,
        saver: Saver,
        lines: Lines,
        pipes: Pipes,
    ) -> None:
        self._folder, self._state, self._live = folder, state, state.live
        self._journal, self._saver, self._pipes = journal, saver, pipes
        self._id_key, self._every = arguments.id, arguments.checkpoint_every
        self._has_alerts, self._has_reasons = self._live.has_alerts, bool(self._live.reasons)
        self._lines, self._notices = lines, Notices(state)
        self._n_lines = self._n_repeated = self._n_rejected = 0
        self._snapshots: list[dict[str, Any]] = []
        self._unwritable: set[Path] = set()
        state.monitor.on_snapshot = self._see_snapshot
        state.monitor.on_alarm = lambda alarm: log.warning("alarm at %s", summary.alarm_line(alarm))
        self._append(folder.snapshots, [])  # a dashboard can open it from the start

    def serve(self, lines: list[bytes]) -> None:
        """Answer these lines, and start a checkpoint if one is due."""
        now, n_waiting = time.time(), self._live.counts["waiting"]
        self._state.pass_time(now)
        numbered = list(enumerate(lines, self._n_lines + 1))
        numbered = [(number, line) for number, line in numbered if line.strip()]
        self._n_lines += len(lines)

        records: list[bytes] = []
        replies = []
        for number, line in numbered:
            try:
                if reply := self._take(number, line, now, records):
                    replies.append(reply)
            except (ValueError, TypeError) as error:
                replies.append(self.reject(number, line, str(error)))
        if records or self._live.counts["waiting"] != n_waiting:
            self._record(now, records, numbered)
        self._pipes.send(json_lines(replies))

        self._notices.see_unmatched()
        self._saver.save_if_due(self._journal.end, self._every)
        self._write_snapshots()

    def reject(self, number: int, line: bytes, problem: str) -> Reply:
        """Set a bad line aside, and return its reply."""
        text = line[:MAX_LINE].decode(errors="backslashreplace")
        reject = {"line": number, "time": time.time(), "error": problem, "text": text}
        self._append(self._folder.rejects, [reject])
        if not self._n_rejected:
            log.warning("line %d: %s (bad lines go to %s)", number, problem, self._folder.rejects)
        self._n_rejected += 1
        return self._error(number, line, problem)

    def close(self) -> None:
        """Save, and say how things stand."""
        self._lines.reader.labels.report()
        self._state.monitor.flush()
        self._write_snapshots()
        try:
            self._saver.save(self._journal.end)
        except OSError as error:
            raise OSError(failure(error)) from error

        live = self._live
        counts = live.counts | {"unmatched": live.n_unmatched, "repeated": self._n_repeated}
        shown = ["scored", "learned", "waiting"]
        shown += [name for name, count in counts.items() if count and name not in shown]
        listed = ", ".join(f"{counts[name]} {name}" for name in shown)
        paused = f"; {live.paused}" if live.paused else ""
        log.info("saved: %s; %d lines rejected%s", listed, self._n_rejected, paused)

    def _take(self, number: int, line: bytes, now: float, records: list[bytes]) -> Reply | None:
        record, id = self._lines.read(line, now)
        records.append(pack(record))
        decision = self._decide(record)
        if record.label is not None:
            self._notices.see_label(record, number)
        if decision is None:
            return None
        alert = decision.alert if self._has_alerts else None
        reasons = decision.reasons if self._has_reasons else None
        fields = prediction(decision.probabilities, alert, reasons)
        return {"line": number, self._id_key: id, **fields}

    def _decide(self, record: Record) -> Decision | None:
        """An event that comes again gets the decision that it got before."""
        live, x = self._live, record.x
        try:
            decision = dispatch(live, x, record.label, record.id, record.t)
        except DuplicateError:
            decision, self._n_repeated = None, self._n_repeated + 1
        if x is None:
            return None
        if decision is not None:
            self._lines.note_event(x)
        elif (decision := live.decision(record.id)) is None:
            taken = "" if record.label is None else "; its label is taken"
            raise ValueError(
                f"duplicate: id {record.id!r} is known from the model that this run started with, "
                f"which has no answer for it{taken}"
            )
        return decision

    def _record(self, now: float, records: list[bytes], lines: list[tuple[int, bytes]]) -> None:
        try:
            self._journal.append(now, records)
        except OSError as error:
            problem = f"not taken, since the journal cannot be written ({error.strerror})"
            self._pipes.send(json_lines(self._error(*each, problem) for each in lines))
            raise JournalError(error.errno, error.strerror, error.filename) from error

    def _error(self, number: int, line: bytes, problem: str) -> Reply:
        return {"line": number, self._id_key: self._lines.id_in(line), "error": problem}

    def _see_snapshot(self, snapshot: dict[str, Any]) -> None:
        self._snapshots.append(snapshot)
        self._saver.see_snapshot(snapshot)

    def _write_snapshots(self) -> None:
        if self._snapshots:
            self._append(self._folder.snapshots, self._snapshots)
            self._snapshots.clear()

    def _append(self, path: Path, records: list[dict[str, Any]]) -> None:
        """Serving matters more than these files, so their failure is only said."""
        try:
            append(path, records)
            self._unwritable.discard(path)
        except OSError as error:
            if path not in self._unwritable:
                log.warning("lines for %s are being lost: %s", path, describe(error))
            self._unwritable.add(path)
