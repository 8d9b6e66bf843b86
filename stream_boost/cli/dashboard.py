"""`stream-boost dashboard`: the live page."""

from argparse import Namespace
from pathlib import Path

_EXTRA = {"prometheus_client", "starlette", "uvicorn"}


def main(arguments: Namespace) -> None:
    try:
        from stream_boost.dashboard.server import serve
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA:
            raise
        raise ValueError(
            'the dashboard is an extra; in the clone, run: pip install ".[dashboard]"'
        ) from None
    if Path(arguments.snapshots, "snapshots.jsonl").is_file():  # `run` keeps other files beside it
        raise ValueError(f"{arguments.snapshots} is a folder; name the snapshots.jsonl in it")
    serve(arguments.snapshots, host=arguments.host, port=arguments.port)
