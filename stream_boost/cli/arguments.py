"""The command line. It imports nothing heavy, so that help is instant."""

import argparse
import codecs
from collections.abc import Callable
from typing import Any

MAX_DELAY = 1_000_000


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser("stream-boost", description="Boosting on event streams.")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> Any:
        """Return the function that adds the command's arguments."""
        description = f"{summary.capitalize()}."
        return commands.add_parser(name, help=summary, description=description).add_argument

    add = command("demo", "watch a model learn a drifting stream")
    add("--report", default="stream-boost-demo.html", metavar="PAGE", help="default: %(default)s")

    add = command("evaluate", "score and then learn each row of a file, and print how well it went")
    _labelled_file(add)
    _new_model(add)
    add(
        "--delay",
        type=_within(0, MAX_DELAY),
        default=0,
        metavar="N",
        help="a row's label comes just before the Nth row after it",
    )
    add("--report", metavar="PAGE", help="write an HTML report")
    add("--snapshots", metavar="FILE", help="write the monitor's snapshots, for `dashboard`")
    add("--json", action="store_true", help="print one JSON object")
    _file_spelling(add)

    add = command("train", "learn the rows of a file, and save the model")
    _labelled_file(add)
    add("-o", "--output", required=True, metavar="MODEL", help="where to save the model")
    add("--from", dest="start", metavar="MODEL", help="go on from a saved model")
    _new_model(add)
    _file_spelling(add)

    add = command("score", "predict each row of a file with a saved model")
    add("model_file", metavar="MODEL")
    _file(add)
    _columns(add, "--keep", "copy this column to the output")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    add("--json", action="store_true", help="write JSON Lines, not CSV")
    _file_spelling(add)

    add = command("run", "serve and learn the events and labels that come on standard input")
    add("--state", required=True, metavar="FOLDER", help="for checkpoints, snapshots and rejects")
    add("--label", default="label", metavar="KEY", help="default: %(default)s")
    add("--id", default="id", metavar="KEY", help="joins a label to its event (default: id)")
    add("--from", dest="start", metavar="MODEL", help="start from a saved model")
    add("--checkpoint-every", type=_within(1), default=60, metavar="SECONDS", help="default: 60")
    add("--max-waiting", type=_within(1), metavar="N", help="events kept for their labels")
    _new_model(add)
    _value_spelling(add)

    add = command("dashboard", "serve a live page and /metrics from a file of snapshots")
    add("snapshots", metavar="SNAPSHOTS", help="a file, a folder of them, or a quoted glob")
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=_within(0, 65535), default=8050, help="default: %(default)s")
    return root


def _file(add: Any) -> None:
    add("file", metavar="FILE", help="CSV, TSV, JSON Lines, Parquet or ARFF; - is standard input")


def _labelled_file(add: Any) -> None:
    _file(add)
    add("--label", required=True, metavar="COLUMN", help="the column to predict")


def _new_model(add: Any) -> None:
    add("--model", choices=["blended", "windowed", "online"], help="default: blended")
    add("--seed", type=_within(0, 2**32 - 1), metavar="N", help="default: 0")
    _columns(add, "--ignore", "leave this column out")
    _columns(add, "--nominal", "this column's values are categories, even if they spell numbers")


def _columns(add: Any, flag: str, meaning: str) -> None:
    add(flag, action="append", default=[], metavar="COLUMN", help=f"{meaning} (repeatable)")


def _value_spelling(add: Any) -> None:
    unclear = "where the input leaves it open"
    add("--decimal", choices=["point", "comma"], help=f"how to read 1.234, {unclear}")
    orders = ["day-first", "month-first", "year-first"]
    add("--dates", choices=orders, help=f"how to read 01/02/2024, {unclear}")


def _file_spelling(add: Any) -> None:
    _value_spelling(add)
    add("--encoding", type=_encoding, default="utf-8", help="default: %(default)s")


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def _within(least: int, most: int = 10**9) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most:,}; got {text}")
        return int(text)

    return integer
