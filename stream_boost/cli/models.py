"""The model that a command line asks for, and what that model needs of a file."""

from argparse import Namespace
from collections.abc import Collection
from typing import Any

from stream_boost.cli.files.request import Batch, Request
from stream_boost.estimators.saving import load
from stream_boost.estimators.stream import StreamClassifier
from stream_boost.serving.models import NAMED_MODELS


def new_model(arguments: Namespace, nominal: Collection[str]) -> StreamClassifier:
    kind = NAMED_MODELS[arguments.model or "blended"]
    return kind(seed=arguments.seed or 0, nominal_attributes=sorted(nominal) or None)


def model_to_continue(arguments: Namespace) -> StreamClassifier | None:
    """Return the model that --from names, if it is given."""
    if arguments.start is None:
        return None
    if arguments.model or arguments.seed is not None or set(arguments.nominal) - {arguments.label}:
        raise ValueError("--model, --seed and --nominal describe a new model; drop them or --from")
    model = load(arguments.start)
    if not isinstance(model, StreamClassifier):
        raise ValueError(f"{arguments.start}: this model can score, but cannot go on learning")
    if unnamed := [repr(name) for name in model.features if not isinstance(name, str)]:
        raise ValueError(
            f"{arguments.start}: no column can match a feature whose name is not text, "
            f"such as {unnamed[0]}"
        )
    return model


def request_for(arguments: Namespace, model: Any = None, **wanted: Any) -> Request:
    """Return the request that the arguments make, in the words of `model` if there is one."""
    options = ("label", "keep", "ignore", "nominal", "decimal", "dates", "encoding")
    wanted |= {name: getattr(arguments, name) for name in options if name in arguments}
    if model is not None:
        wanted["features"] = [str(name) for name in model.features]
        wanted["categories"] = {str(name): set(model.categories(name)) for name in model.features}
        of_label = {wanted.get("label")}.intersection(wanted.get("nominal", ()))
        wanted["nominal"] = [*map(str, model.nominal_attributes or ()), *of_label]
        wanted["classes"] = list(model.classes)
    return Request(**wanted)


def lessons(batch: Batch) -> tuple[list[Any], list[float] | None] | None:
    """Return the labels and weights that teach a batch in one call; None if it has no label.

    A row with no label borrows one and has weight 0, so it is scored and changes nothing.
    """
    if None not in batch.labels:
        return batch.labels, None
    borrowed = next((label for label in batch.labels if label is not None), None)
    if borrowed is None:
        return None
    labels = [borrowed if label is None else label for label in batch.labels]
    return labels, [float(label is not None) for label in batch.labels]
