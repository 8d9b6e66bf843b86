"""`stream-boost score`: from a model and a file to predictions."""

import contextlib
import logging
import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from stream_boost.cli.files.reader import open_events
from stream_boost.cli.files.request import Batch, listed
from stream_boost.cli.models import request_for
from stream_boost.cli.outputs import check_outputs, json_lines, prediction
from stream_boost.cli.progress import with_progress
from stream_boost.estimators.saving import load
from stream_boost.storage import replacing

# What a spreadsheet would run as a formula. A signed number is not among them.
_FORMULA = re.compile(r"(?![+-][0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?\Z)(\s*[=+\-@]|[\t\r])")

log = logging.getLogger("stream_boost")


def main(arguments: Namespace) -> None:
    check_outputs([arguments.output], inputs=[arguments.file, arguments.model_file])
    model = load(arguments.model_file).freeze(min_events=1)  # any kind; no more labels will come
    if not len(model.classes) or not model.features:
        raise ValueError(f"{arguments.model_file}: the model has learned nothing yet")
    own = {"prediction", "probabilities", *(f"p_{label}" for label in model.classes)}
    if clashes := own.intersection(arguments.keep):
        raise ValueError(f"cannot keep {listed(clashes)}: the output has a column of that name")

    request = request_for(arguments, model, only_known_features=True)
    write = _write_json if arguments.json else _write_csv
    to_file = arguments.output is not None
    with (
        open_events(arguments.file, request) as rows,
        replacing(arguments.output)
        if to_file
        else contextlib.nullcontext(sys.stdout.buffer) as out,
        with_progress(rows, wanted=to_file or not sys.stdout.isatty()) as batches,
    ):
        write(batches, model, list(dict.fromkeys(arguments.keep)), out)
    if lacking := [name for name in request.features if name not in rows.names]:
        log.warning("the file lacks these features, scored as missing: %s", listed(lacking))


def _write_json(batches: Iterable[Batch], model: Any, keep: list[str], out: IO[bytes]) -> None:
    for batch in batches:
        scores = model.predict_proba_array(batch.events).tolist()
        records = (
            {name: batch.kept[name][row] for name in keep}
            | prediction(dict(zip(model.classes, probabilities, strict=True)))
            for row, probabilities in enumerate(scores)
        )
        out.write(json_lines(records))


def _write_csv(batches: Iterable[Batch], model: Any, keep: list[str], out: IO[bytes]) -> None:
    classes = _text_cells(model.classes)
    schema = pa.schema(
        [(name, pa.string()) for name in _text_cells([*keep, "prediction"]).to_pylist()]
        + [(f"p_{label}", pa.float64()) for label in model.classes]
    )
    with pyarrow.csv.CSVWriter(out, schema) as writer:
        for batch in batches:
            scores = model.predict_proba_array(batch.events)
            kept = [_text_cells(batch.kept[name]) for name in keep]
            writer.write(
                pa.table([*kept, classes.take(scores.argmax(1)), *scores.T], schema=schema)
            )


def _text_cells(values: Iterable[Any]) -> pa.Array:
    texts = ["" if value is None else str(value) for value in values]
    return pa.array([f"'{text}" if _FORMULA.match(text) else text for text in texts], pa.string())
