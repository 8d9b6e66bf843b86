"""What a window's fit looked like, in a few numbers for `report()`."""

import numpy as np

from stream_boost.core import state as check
from stream_boost.core.batch.boosting import Round, Rule
from stream_boost.core.batch.fitting import Dataset
from stream_boost.core.state import State

MARGIN_BINS = 20
SUSPECTS = 5


def summarise(
    data: Dataset, rounds: list[Round], rule: Rule, serials: np.ndarray, classes: np.ndarray
) -> State:
    margins = rule.margins()
    bins = np.minimum((margins + 1) * (MARGIN_BINS / 2), MARGIN_BINS - 1).astype(np.int64)
    wrong = (margins < 0).nonzero()[0]
    suspects = wrong[margins[wrong].argsort(kind="stable")[:SUSPECTS]]
    class_weights = np.bincount(data.labels, data.weights)
    by_chance = 1 - float(class_weights.max() / class_weights.sum())
    return {
        "rows": len(margins),
        "errors": [round_.vote.error for round_ in rounds],
        "chance": 1 - 1 / len(classes),
        "training_error": rounds[-1].update.training_error if rounds else by_chance,
        "bound": rule.error_bound(),
        "margins": np.bincount(bins, minlength=MARGIN_BINS).tolist(),
        "suspects": [
            [
                int(serials[row]),
                int(classes[data.labels[row]]),
                float(rule.weights[row] / rule.total),
            ]
            for row in suspects
        ],
    }


def check_summary(summary: State, n_classes: int) -> State:
    def share(value: float) -> float:
        return check.number(value, "a fit's summary", 0, 2)

    return {
        "rows": check.integer(summary["rows"], "rows"),
        "errors": [share(error) for error in summary["errors"]],
        "chance": share(summary["chance"]),
        "training_error": share(summary["training_error"]),
        "bound": None if summary["bound"] is None else share(summary["bound"]),
        "margins": [check.integer(count, "margins") for count in summary["margins"]],
        "suspects": [
            [
                check.integer(event, "event"),
                check.integer(label, "label", 0, n_classes - 1),
                share(weight),
            ]
            for event, label, weight in summary["suspects"]
        ],
        "at_event": check.integer(summary["at_event"], "at_event"),
    }
