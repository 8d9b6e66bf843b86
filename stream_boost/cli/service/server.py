"""Serves lines: the model takes them, the journal records them, and only then are they answered."""

import time
from dataclasses import dataclass
from typing import Any

from stream_boost.cli.outputs import json_lines, prediction
from stream_boost.cli.service.checkpoint import Checkpoint
from stream_boost.cli.service.journal import Journal, Record, pack
from stream_boost.cli.service.lines import Lines
from stream_boost.cli.service.pipes import Pipes
from stream_boost.cli.service.reporter import Reporter
from stream_boost.cli.service.saver import Saver, failure
from stream_boost.serving.join import DuplicateError
from stream_boost.serving.live import Decision

Reply = dict[str, Any]


class JournalError(OSError):
    """The model has taken lines that the journal lacks, so it must not be saved."""


@dataclass
class Server:
    """Each event and each bad line gets one reply, in the order of the input. A label gets none."""

    state: Checkpoint
    lines: Lines
    journal: Journal
    pipes: Pipes
    saver: Saver
    reporter: Reporter
    checkpoint_every: float

    def __post_init__(self) -> None:
        live = self._live = self.state.live
        self._has_alerts, self._has_reasons = live.has_alerts, bool(live.reasons)
        self._n_lines = 0

    def serve(self, lines: list[bytes]) -> None:
        """Answer these lines, and start a checkpoint if one is due."""
        now, n_waiting = time.time(), self._live.counts["waiting"]
        self.state.pass_time(now)
        numbered = [(n, line) for n, line in enumerate(lines, self._n_lines + 1) if line.strip()]
        self._n_lines += len(lines)

        records: list[bytes] = []
        replies = []
        for number, line in numbered:
            try:
                if reply := self._take(number, line, now, records):
                    replies.append(reply)
            except (ValueError, TypeError) as error:
                self.reporter.reject(number, line, str(error))
                replies.append(self._error(number, line, str(error)))
        if records or self._live.counts["waiting"] != n_waiting:
            self._record(now, records, numbered)
        self.pipes.send(json_lines(replies))

        self.reporter.catch_up()
        self.saver.save_if_due(self.journal.end, self.checkpoint_every)

    def close(self) -> None:
        """Save, and say how things stand."""
        self.lines.reader.labels.report()
        self.reporter.note("stopped")
        try:
            self.saver.save(self.journal.end)
        except OSError as error:
            raise OSError(failure(error)) from error
        self.reporter.say_counts()

    def _take(self, number: int, line: bytes, now: float, records: list[bytes]) -> Reply | None:
        record, id = self.lines.read(line, now)
        records.append(pack(record))
        decision = self._decide(record)
        if record.label is not None:
            self.reporter.see_label(record.label, number)
        if decision is None:
            return None
        alert = decision.alert if self._has_alerts else None
        reasons = decision.reasons if self._has_reasons else None
        fields = prediction(decision.probabilities, alert, reasons)
        return {"line": number, self.lines.id_key: id, **fields}

    def _decide(self, record: Record) -> Decision | None:
        """An event that comes again gets the decision that it got before."""
        try:
            decision = self.state.take(record)
        except DuplicateError:
            decision = None
            self.reporter.n_repeated += 1
        if record.x is None:
            return None
        if decision is not None:
            self.reporter.see_event(record.x)
        elif (decision := self._live.decision(record.id)) is None:
            taken = "" if record.label is None else "; its label is taken"
            raise ValueError(
                f"duplicate: id {record.id!r} has an event whose answer was not kept{taken}"
            )
        return decision

    def _record(self, now: float, records: list[bytes], lines: list[tuple[int, bytes]]) -> None:
        try:
            # Making a file would wait for the disk, while that takes a large checkpoint.
            self.journal.append(now, records, may_start_file=not self.saver.is_saving)
        except OSError as error:
            problem = f"not taken, since the journal cannot be written ({error.strerror})"
            self.pipes.send(json_lines(self._error(*each, problem) for each in lines))
            raise JournalError(error.errno, error.strerror, error.filename) from error

    def _error(self, number: int, line: bytes, problem: str) -> Reply:
        return {"line": number, self.lines.id_key: self.lines.id_in(line), "error": problem}
