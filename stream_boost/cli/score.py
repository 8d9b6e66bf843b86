"""`stream-boost score`: from a model and a file to predictions."""

import contextlib
import dataclasses
import logging
import sys
from argparse import Namespace
from typing import Any

from stream_boost.cli.files.reader import open_events
from stream_boost.cli.files.request import Batch, Request, listed
from stream_boost.cli.form_watch import FormCheck
from stream_boost.cli.models import request_for
from stream_boost.cli.outputs import check_outputs
from stream_boost.cli.predictions import PredictionWriter, Scored
from stream_boost.cli.progress import with_progress
from stream_boost.cli.time_order import in_time_order
from stream_boost.estimators.saving import load
from stream_boost.serving.live import LiveModel
from stream_boost.storage import replacing

log = logging.getLogger("stream_boost")


def main(arguments: Namespace) -> None:
    check_outputs([arguments.output], inputs=[arguments.file, arguments.model_file])
    saved = load(arguments.model_file)
    model = saved.freeze(min_events=1)  # any kind; no more labels will come
    if not len(model.classes) or not model.features:
        raise ValueError(f"{arguments.model_file}: the model has learned nothing yet")
    writer, request = _writer(arguments, model), _request(arguments, model)
    writer.check(model.classes)
    is_batch = hasattr(saved, "fit")
    check = FormCheck(saved.freeze() if is_batch else saved, arguments.as_is)

    def scored(batch: Batch) -> Scored:
        if isinstance(model, LiveModel):
            return writer.scored(batch, model.score_many(batch.events, t=batch.times))
        probabilities = model.predict_proba_array(batch.events)
        return Scored(batch.lines, batch.is_reordered, model.classes, probabilities, batch.kept)

    to_file = arguments.output is not None
    with (
        open_events(arguments.file, request) as rows,
        replacing(arguments.output)
        if to_file
        else contextlib.nullcontext(sys.stdout.buffer) as out,
        with_progress(in_time_order(rows), wanted=to_file or not sys.stdout.isatty()) as batches,
    ):
        writer.write(map(scored, check.passing(batches)), model.classes, out)
    lacking = [name for name in request.features if name not in rows.names]
    if lacking := [name for name in lacking if name != getattr(model, "time", None)]:
        log.warning("the file lacks these features, scored as missing: %s", listed(lacking))
    if empty := [name for name in check.empty if name in rows.names]:
        log.warning("these features have no value in any row: %s", listed(empty))


def _writer(arguments: Namespace, model: Any) -> PredictionWriter:
    if not (isinstance(model, LiveModel) and model.has_alerts):
        if arguments.reasons:
            raise ValueError(
                "--reasons needs a model with alerts; train it with --positive, "
                "and --alerts-per-day or --threshold"
            )
        return PredictionWriter(arguments.keep, arguments.json)
    if arguments.reasons is not None:
        model.with_alerts(
            positive=model.positive,
            alerts_per_day=model.alerts_per_day,
            threshold=model.threshold,
            reasons=arguments.reasons,
        )
    return PredictionWriter(arguments.keep, arguments.json, True, bool(model.reasons))


def _request(arguments: Namespace, model: Any) -> Request:
    request = request_for(arguments, model, only_known_features=True)
    is_live = isinstance(model, LiveModel)
    if arguments.time and not (is_live and model.is_timed):
        raise ValueError(f"{arguments.model_file} was trained without times; drop --time")
    time = arguments.time or request.time
    if time is None and is_live and model.is_timed and (model.entities or model.alerts_per_day):
        raise ValueError(
            f"{arguments.model_file} needs each event's time, and was never told a column for it; "
            "name one with --time"
        )
    return dataclasses.replace(request, time=time)
