"""`stream-boost evaluate`: how well would a model have done on this file, as a stream?"""

import json
import shutil
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from typing import IO, Any

from stream_boost.cli import summary
from stream_boost.cli.files.reader import open_events
from stream_boost.cli.models import new_model, request_for
from stream_boost.cli.outputs import check_outputs, json_lines
from stream_boost.cli.progress import with_progress
from stream_boost.cli.replay import PERIOD, by_period, replay, replay_late
from stream_boost.monitor import DriftMonitor
from stream_boost.storage import replacing


def main(arguments: Namespace) -> None:
    check_outputs([arguments.report, arguments.snapshots], inputs=[arguments.file])
    if arguments.report or arguments.snapshots:
        with tempfile.TemporaryFile() as spool:  # a long stream's snapshots do not fit in memory
            result = _evaluate(arguments, spool)
            _write_snapshots(arguments, spool)
    else:
        result = _evaluate(arguments, spool=None)

    if arguments.json:
        print(json.dumps(result))
    else:
        print(summary.figures(result), summary.alarms(result["alarms"]), sep="\n")


def _evaluate(arguments: Namespace, spool: IO[bytes] | None) -> dict[str, Any]:
    alarms: list[dict[str, Any]] = []
    with open_events(arguments.file, request_for(arguments)) as rows:
        model = new_model(arguments, rows.nominal)
        monitor = DriftMonitor(
            model if spool else None,
            period=PERIOD,
            nominal_attributes=model.nominal_attributes,
            max_waiting=max(arguments.delay, 1),
            on_alarm=alarms.append,
        )
        start = time.perf_counter()
        with with_progress(rows) as batches:
            if arguments.delay > 1:  # a delay of 1 has each label learned before the next row
                snapshots = replay_late(batches, model, monitor, arguments.delay)
            elif spool:
                snapshots = replay(by_period(batches, PERIOD), model, monitor)
            else:
                snapshots = replay(batches, model, monitor)
            for snapshot in snapshots:
                if spool:
                    spool.write(json_lines([snapshot]))
        seconds = time.perf_counter() - start
        if not model.n_events:
            raise ValueError(f"no row has a label in column {arguments.label!r}")
    return {
        "rows": monitor.rows,
        "classes": model.classes,
        **monitor.totals(),
        "events_per_second": monitor.rows / seconds,
        "alarms": alarms,
    }


def _write_snapshots(arguments: Namespace, spool: IO[bytes]) -> None:
    if arguments.snapshots:
        spool.seek(0)
        with replacing(arguments.snapshots) as file:
            shutil.copyfileobj(spool, file)
    if arguments.report:
        from stream_boost.dashboard.report import write_report

        spool.seek(0)
        title = "standard input" if arguments.file == "-" else Path(arguments.file).name
        write_report(map(json.loads, spool), arguments.report, title)
