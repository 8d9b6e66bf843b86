"""A progress bar, on a terminal only."""

import contextlib
import sys
from collections.abc import Iterator

from stream_boost.cli.files.request import Batch, Rows


@contextlib.contextmanager
def with_progress(rows: Rows, wanted: bool = True) -> Iterator[Iterator[Batch]]:
    """Yield the batches of `rows`, showing how far through them the caller is."""
    if not (wanted and sys.stderr.isatty()):
        yield rows.batches
        return
    from rich.console import Console
    from rich.progress import Progress

    def batches() -> Iterator[Batch]:
        count = 0
        for batch in rows.batches:
            yield batch
            count += len(batch)
            done = rows.fraction_read()
            total = None if done is None else 1
            bar.update(task, description=f"{count:,} rows", completed=done, total=total)

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None)
        yield batches()
