"""`stream-boost train`: from a file to a saved model."""

from argparse import Namespace

from stream_boost.cli.files.reader import open_events
from stream_boost.cli.models import lessons, model_to_continue, new_model, request_for
from stream_boost.cli.outputs import check_outputs
from stream_boost.cli.progress import with_progress
from stream_boost.cli.sorted_files import in_learning_order


def main(arguments: Namespace) -> None:
    check_outputs([arguments.output], inputs=[arguments.file, arguments.start])
    model = model_to_continue(arguments)
    with open_events(arguments.file, request_for(arguments, model)) as rows:
        if model is None:
            model = new_model(arguments, rows.nominal)
        before = model.n_events
        with with_progress(rows) as batches:
            for batch in in_learning_order(batches, arguments.seed or 0):
                if taught := lessons(batch):
                    model.learn_many(batch.events, *taught)
        if model.n_events == before:
            raise ValueError(f"no row has a label in column {arguments.label!r}")
    model.save(arguments.output)
    print(
        f"learned {model.n_events - before:,} rows; the model has {len(model.features):,} features "
        f"and {len(model.classes):,} classes"
    )
