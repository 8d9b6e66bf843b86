"""`stream-boost train`: from a file to a saved model."""

from argparse import Namespace
from datetime import timedelta

from stream_boost.cli import summary
from stream_boost.cli.files.reader import open_events
from stream_boost.cli.files.request import Batch, LineError
from stream_boost.cli.form_watch import FormCheck, digit_ids
from stream_boost.cli.hints import with_hints
from stream_boost.cli.models import (
    around,
    asks_for_live_model,
    label_name,
    model_to_continue,
    new_model,
    request_for,
)
from stream_boost.cli.outputs import check_outputs
from stream_boost.cli.progress import with_progress
from stream_boost.cli.replay import LabelCheck, label_delay, replay
from stream_boost.cli.sorted_files import in_learning_order
from stream_boost.cli.time_order import in_time_order
from stream_boost.estimators.stream import StreamClassifier
from stream_boost.serving.join import DuplicateError, identifier
from stream_boost.serving.live import LiveModel


def main(arguments: Namespace) -> None:
    check_outputs([arguments.output], inputs=[arguments.file, arguments.start])
    saved = model_to_continue(arguments)
    arguments.label = label_name(arguments, saved)
    is_live = isinstance(saved, LiveModel) or asks_for_live_model(arguments)
    # Wrong options are refused before the file is read, though only it can say what is nominal.
    live = around(new_model(arguments, ()) if saved is None else saved, arguments)
    request = request_for(arguments, saved, keep=[arguments.id] if arguments.id else [])
    delay = label_delay(arguments, request.time)
    ids: dict[str, bool | None] = {}
    with open_events(arguments.file, request) as rows:
        if saved is None:
            live = around(new_model(arguments, rows.nominal), arguments)
        before, labels = live.model.n_events, LabelCheck(arguments.label, live)
        with with_progress(in_time_order(rows)) as read:
            batches = labels.passing(with_hints(read, request))
            if saved is not None:  # later on, the model has learned what the file is like
                batches = FormCheck(saved, arguments.as_is).passing(batches, only_first=True)
            if not request.time:
                batches = in_learning_order(batches, arguments.seed or 0)
            for batch in batches:
                ids = ids or digit_ids(batch, request.entities)
                if is_live:
                    _replay(batch, live, delay, arguments.id)
                else:
                    _learn(batch, live.model)
    features = filter(request.is_feature, rows.names)
    conventions = rows.finder.found(features, request.label, request.time)
    live.model.conventions = conventions._replace(digit_ids=ids)
    model = live if is_live else live.model
    model.save(arguments.output)
    print(
        f"learned {live.model.n_events - before:,} rows; the model has "
        f"{len(live.model.features):,} features and {len(model.classes):,} classes"
    )
    if is_live and live.counts["waiting"]:
        print(f"{live.counts['waiting']:,} rows are still waiting, and are saved with the model")
        if not arguments.id:
            print("they can get only the labels in this file; for later ones, name their --id")
    for note in summary.learning_notes(live.paused, live.counts):
        print(note)


def _replay(batch: Batch, live: LiveModel, delay: int | timedelta | None, id: str | None) -> None:
    try:
        replay(batch, live, delay, id)
    except DuplicateError as error:  # it changed nothing, so the culprit can be looked for
        lines: dict[str, int] = {}
        for line, each in zip(batch.lines, batch.kept[id or ""], strict=True):
            if each in (None, ""):
                continue
            if each in live or lines.setdefault(identifier(each), line) != line:
                problem = f"the id {each!r} in column {id!r} already has an event"
                raise LineError(line, problem) from error
        raise


def _learn(batch: Batch, model: StreamClassifier) -> None:
    """A row with no label borrows one and has weight 0, so that it changes nothing."""
    if None not in batch.labels:
        model.learn_many(batch.events, batch.labels)
    elif (borrowed := next((y for y in batch.labels if y is not None), None)) is not None:
        labels = [borrowed if y is None else y for y in batch.labels]
        model.learn_many(batch.events, labels, [float(y is not None) for y in batch.labels])
