"""`stream-boost demo`: a model learns a generated stream, and says how it goes.

Each demo is a module with `events`, `show`, a `TITLE` for its report and a `NEXT_STEP` to suggest.
"""

from argparse import Namespace
from pathlib import Path

import pyarrow.csv
from rich.console import Console

from stream_boost.cli.demo import cards, parcels
from stream_boost.cli.outputs import check_outputs
from stream_boost.dashboard.report import write_report
from stream_boost.storage import replacing

_DEMOS = {"parcels": parcels, "cards": cards}
_UNQUOTED = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")


def main(arguments: Namespace) -> None:
    demo, output = _DEMOS[arguments.name], arguments.output
    if output and Path(output).suffix.lower() != ".csv":
        raise ValueError(f"--output writes CSV, so its name must end in .csv; got {output}")
    check_outputs([arguments.report, output])
    events = demo.events()
    if output:
        with replacing(output) as file:
            file.write(f"{','.join(events.column_names)}\n".encode())  # arrow would quote these
            pyarrow.csv.write_csv(events, file, _UNQUOTED)

    console = Console(highlight=False, markup=False, soft_wrap=True)
    write_report(demo.show(events, console), arguments.report, demo.TITLE)
    console.print(f"\nOpen the report: {Path(arguments.report).resolve().as_uri()}")
    console.print(f"Then try a file of yours: {demo.NEXT_STEP}")
