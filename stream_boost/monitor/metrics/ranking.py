"""How well scores, on any scale, put the positives first; and which of two sets does so better."""

from typing import Any

import numpy as np

from stream_boost.monitor import tuning
from stream_boost.monitor.inputs.outcomes import ALERTS, NONE, log_odds
from stream_boost.monitor.metrics.tally import ratio

_STANDARD_ERRORS = 1.96  # a margin of 95%
# A sample is a matrix with a column for each judged event that has an incumbent's score.
_SIDE, _LOG_ODDS, _INCUMBENT, _WEIGHT, _ALERTS = range(5)
SAMPLE_FIELDS = 6


class Ranking:
    """Equal scores count as one step. A row's weight is how many rows it stands for."""

    def __init__(self, scores: np.ndarray, truth: np.ndarray, weights: Any = 1.0) -> None:
        self._truth, weights = truth, weights * np.ones(len(truth))
        steps, self._step_of = np.unique(-scores, return_inverse=True)
        # From the highest score down: the rows so far, and the positives among them.
        self._rows = np.append(0, np.bincount(self._step_of, weights, len(steps)).cumsum())
        self._positives = np.bincount(self._step_of, weights * truth, len(steps))
        self._found = np.append(0, self._positives.cumsum())

    def figures(self) -> dict[str, Any]:
        """Return the average precision and the AUC, which need rows of both kinds."""
        if self._truth.all() or not self._truth.any():
            return {"average_precision": None, "auc": None}
        found, mistaken = self._found, self._rows - self._found
        area = (np.diff(mistaken) * (found[1:] + found[:-1])).sum() / 2
        return {
            "average_precision": float((self._positives * self._precisions).sum() / found[-1]),
            "auc": float(area / (found[-1] * mistaken[-1])),
        }

    def caught_by_top(self, alerts: float) -> float:
        """Return the positives among so many of the highest scores; in a tie, those expected."""
        return float(np.interp(alerts, self._rows, self._found))

    def ranks(self) -> np.ndarray:
        return self._rows[1:][self._step_of]

    def influence(self) -> np.ndarray:
        """Return how far one more row like each would move the average precision."""
        precisions, n_positives = self._precisions, self._found[-1]
        # A row also changes the precision at every positive that is ranked below it.
        below = self._positives / self._rows[1:]
        of_negative = -(below * precisions)[::-1].cumsum()[::-1]
        mean = (self._positives * precisions).sum() / n_positives
        of_positive = of_negative + below[::-1].cumsum()[::-1] + precisions - mean
        steps = self._step_of
        return np.where(self._truth, of_positive[steps], of_negative[steps]) / n_positives

    @property
    def _precisions(self) -> np.ndarray:
        return self._found[1:] / self._rows[1:]


def detection(caught: Any, alerts: Any, positives: Any) -> dict[str, Any]:
    caught, alerts, positives = (round(float(count)) for count in (caught, alerts, positives))
    return {
        "caught": caught,
        "missed": positives - caught,
        "false_alerts": alerts - caught,
        "precision": ratio(caught, alerts),
        "recall": ratio(caught, positives),
    }


def comparison(
    name: str,
    truth: np.ndarray,
    scores: np.ndarray,
    alerts: np.ndarray,
    incumbent: np.ndarray,
    weights: np.ndarray,
    known: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Judge the model and an incumbent on the same rows, with as many alerts each.

    The margin of the difference in average precision is paired, by the infinitesimal jackknife.
    `known` are the model's figures on all the rows, of which these are a weighted sample. They
    stand, and the incumbent's move with them.
    """
    ours, theirs = Ranking(scores, truth, weights), Ranking(incumbent, truth, weights)
    n_alerts, n_positives = weights[alerts].sum(), weights[truth].sum()
    model = ours.figures() | detection(weights[truth & alerts].sum(), n_alerts, n_positives)
    other = theirs.figures() | detection(theirs.caught_by_top(n_alerts), n_alerts, n_positives)
    if known and model["auc"] is not None:
        for figure in ("average_precision", "auc", "caught"):
            other[figure] = max(0, known[figure] + (other[figure] - model[figure]))
        n_alerts, n_positives = (known["caught"] + known[n] for n in ("false_alerts", "missed"))
        model = {figure: known[figure] for figure in ("average_precision", "auc")}
        model |= detection(known["caught"], n_alerts, n_positives)
        other |= {figure: min(other[figure], 1.0) for figure in ("average_precision", "auc")}
        other |= detection(min(other["caught"], n_alerts, n_positives), n_alerts, n_positives)
    margin = None
    if min(truth.sum(), (~truth).sum()) >= tuning.POSITIVES_TO_JUDGE:
        variance = np.square(weights * (ours.influence() - theirs.influence())).sum()
        margin = _STANDARD_ERRORS * float(variance) ** 0.5
    return {
        "column": name,
        "rows": round(weights.sum()),
        "model": model,
        "incumbent": other,
        "verdict": _verdict(name, model["average_precision"], other["average_precision"], margin),
    }


def sample_of(outcomes: np.ndarray) -> np.ndarray:
    """Return the judged outcomes on which the model and the incumbent can be compared."""
    rows = outcomes[~np.isnan(outcomes["incumbent"])]
    rows = rows[(rows["predicted"] != NONE) & (rows["side"] != NONE)]
    fields = rows["side"], log_odds(rows), rows["incumbent"], np.ones(len(rows))
    return np.array([*fields, *(rows[name] for name in ALERTS)], float)


def compare_sample(
    name: str, sample: np.ndarray, side: int, known: dict[str, Any] | None
) -> dict[str, Any]:
    truth, scores = _of_side(sample, side)
    alerts = sample[_ALERTS + side] > 0
    return comparison(name, truth, scores, alerts, sample[_INCUMBENT], sample[_WEIGHT], known)


def thinned(sample: np.ndarray, size: int, side: int, seed: int) -> np.ndarray:
    """Return about `size` weighted rows whose sums estimate those of all.

    The positives and the highest scores are likeliest to stay, since the figures turn on them.
    """
    (truth, scores), weights = _of_side(sample, side), sample[_WEIGHT]
    ranks = np.minimum(*(Ranking(s, truth, weights).ranks() for s in (scores, sample[_INCUMBENT])))
    at_top, n_positives = weights / (ranks + weights[truth].sum()), weights[truth].sum() or 1
    chances = size * (at_top / at_top.sum() + weights * truth / n_positives) / 2
    for _ in range(4):  # what the certain rows cannot use goes to the others
        chances = np.minimum(chances * size / chances.sum(), 1)
    # Evenly spaced draws, along the ranking, vary far less than independent ones.
    order = np.lexsort((scores, truth))
    reached = np.floor(np.random.default_rng(seed).random() + chances[order].cumsum())
    kept = np.sort(order[np.diff(reached, prepend=0) > 0])
    sample = sample[:, kept]
    sample[_WEIGHT] /= chances[kept]
    return sample


def _of_side(sample: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    return sample[_SIDE] == side, sample[_LOG_ODDS] * (1 if side else -1)


def _verdict(name: str, ours: float, theirs: float, margin: float | None) -> dict[str, Any]:
    if margin is None:
        text = f"Too few labels of each class have come to compare the model with {name}."
        unknown = dict.fromkeys(("ahead", "difference", "margin"))
        return unknown | {"could_be_chance": True, "text": text}
    difference = ours - theirs
    could_be_chance = abs(difference) <= margin or not difference
    place = "ahead of" if difference > 0 else "behind" if difference else "level with"
    chance = "could be chance" if could_be_chance else "is more than chance"
    return {
        "ahead": "model" if difference > 0 else "incumbent" if difference else None,
        "difference": difference,
        "margin": margin,
        "could_be_chance": could_be_chance,
        "text": f"The model is {place} {name}: average precision {ours:.3f} against {theirs:.3f}."
        + (f" That {chance} (±{margin:.3f})." if difference else ""),
    }
