"""Judge a backtest's decisions by the label column, whether or not the model got each label."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from stream_boost.cli.files.request import Batch
from stream_boost.cli.ranking import Ranking
from stream_boost.monitor.outcomes import NONE, Classes
from stream_boost.monitor.tally import Tally
from stream_boost.serving.live import Decisions

_DAY = 86_400
_LONGEST_GAP = 30 * _DAY  # a longer one is a hole in the file or an absurd time, not quiet days


class Judging(NamedTuple):
    """What is asked of a scorecard."""

    positive: Any = None  # None: of two classes, the rare one
    has_alerts: bool = False  # otherwise an alert is a prediction of the positive class
    compare: str | None = None
    since: float = -math.inf
    keeps_scores: bool = False  # exact figures, for memory that grows with the rows
    empty_label: Any = None  # the class that an empty cell stands for


class _Kept(NamedTuple):
    """Judged rows. The middle two have a column for each class that may be the positive one."""

    labels: np.ndarray
    scores: np.ndarray
    alerts: np.ndarray
    compared: np.ndarray


class Scorecard:
    """The model, the baselines and any incumbent, judged on rows with a label and a prediction."""

    def __init__(self, judging: Judging) -> None:
        self.judging = judging
        self.rows = self.rows_before = 0  # from `since` on, and earlier
        self._classes, self._tally = Classes(), Tally()
        self._kept: list[_Kept] = []
        self._seconds, self._latest = 0.0, math.nan
        self._unanswered: Counter[int] = Counter()  # by label
        self._alerts = np.zeros(2, int)  # with or without a label

    def add(self, batch: Batch, decisions: Decisions) -> None:
        judging, labels = self.judging, batch.labels
        if judging.empty_label is not None:
            labels = [judging.empty_label if label is None else label for label in labels]
        classes, table = self._classes, (decisions.probabilities, decisions.classes, labels)
        classes.register_debuts(classes.find_debuts(*table, np.arange(len(batch))))
        outcomes = classes.read_matrix(*table)
        outcomes["last_label"] = classes.encode(decisions.last_labels)
        if judging.compare and judging.positive is None and len(classes) > 2:
            raise ValueError("with over two classes, --compare needs --positive")

        counted = np.ones(len(batch), bool)
        if batch.times is not None:
            counted = batch.times >= judging.since
            self._add_times(batch.times[counted])
        self.rows += int(counted.sum())
        self.rows_before += int((~counted).sum())
        labelled = counted & (outcomes["label"] != NONE)
        self._tally.add(outcomes[labelled])
        self._unanswered.update(
            outcomes["label"][labelled & (outcomes["predicted"] == NONE)].tolist()
        )

        if judging.keeps_scores:
            scores, alerts = self._candidates(outcomes, decisions)
            self._alerts += alerts[counted].sum(axis=0)
            judged = labelled & (outcomes["predicted"] != NONE)
            compared = np.empty(0) if batch.compared is None else batch.compared[judged]
            truths = outcomes["label"][judged].astype(np.int16)
            self._kept.append(_Kept(truths, scores[judged], alerts[judged], compared))

    def figures(self) -> dict[str, Any]:
        names, codes, asked = self._classes.names, self._classes.codes, self.judging.positive
        positive = self._tally.positive_class(names) if asked is None else codes.get(asked)
        figures = {"rows": self.rows, "classes": list(codes)}
        figures |= self._tally.metrics(names, positive if len(names) == 2 else None)
        if positive is None:
            return figures
        figures["unanswered_positives"] = self._unanswered[positive]
        if not self.judging.keeps_scores:
            confusion = self._tally.counts["confusion"]
            alerts, positives = confusion[:, positive].sum(), confusion[positive].sum()
            return figures | _detection(confusion[positive, positive], alerts, positives)

        kept = _Kept(*map(np.concatenate, zip(*self._kept, strict=True)))
        column = positive if asked is None else 0
        truth, scores, alerts = (
            kept.labels == positive,
            kept.scores[:, column],
            kept.alerts[:, column],
        )
        figures |= {"positive_class": names[positive], **_of_model(truth, scores, alerts)}
        if self._seconds:
            figures["alerts_per_day"] = float(self._alerts[column] * _DAY / self._seconds)
        if self.judging.compare:
            comparison = _comparison(truth, scores, alerts, kept.compared)
            figures["compare"] = {"column": self.judging.compare, **comparison}
        return figures

    def _candidates(self, outcomes: np.ndarray, decisions: Decisions) -> tuple[np.ndarray, ...]:
        """Return the scores and alerts of the named positive class, or else of the first two."""
        positive, classes = self.judging.positive, list(decisions.classes)
        predicted = outcomes["predicted"][:, None]
        if positive is None:
            return np.stack([outcomes["of_first"], outcomes["of_second"]], 1), predicted == [0, 1]
        scores = np.zeros((len(outcomes), 1))
        if positive in classes:
            scores[:, 0] = decisions.probabilities[:, classes.index(positive)]
        if self.judging.has_alerts:
            return scores, decisions.alerts[:, None]
        return scores, (predicted != NONE) & (predicted == self._classes.codes.get(positive, NONE))

    def _add_times(self, times: np.ndarray) -> None:
        if len(times):
            gaps = np.diff(times, prepend=self._latest)
            self._seconds += float(gaps[gaps <= _LONGEST_GAP].sum())
            self._latest = times[-1]


def _of_model(truth: np.ndarray, scores: np.ndarray, alerts: np.ndarray) -> dict[str, Any]:
    detection = _detection((truth & alerts).sum(), alerts.sum(), truth.sum())
    return Ranking(scores, truth).figures() | detection


def _comparison(
    truth: np.ndarray, scores: np.ndarray, alerts: np.ndarray, compared: np.ndarray
) -> dict[str, Any]:
    """Judge both where the incumbent has a score. It gets as many alerts as the model raised."""
    shared = ~np.isnan(compared)
    truth, alerts = truth[shared], alerts[shared]
    incumbent = Ranking(compared[shared], truth)
    caught = round(incumbent.caught_by_top(alerts.sum()))
    return {
        "rows": len(truth),
        "empty": len(shared) - len(truth),
        "model": _of_model(truth, scores[shared], alerts),
        "incumbent": incumbent.figures() | _detection(caught, alerts.sum(), truth.sum()),
    }


def _detection(caught: Any, alerts: Any, positives: Any) -> dict[str, Any]:
    caught, alerts, positives = int(caught), int(alerts), int(positives)
    return {
        "caught": caught,
        "missed": positives - caught,
        "false_alerts": alerts - caught,
        "precision": caught / alerts if alerts else None,
        "recall": caught / positives if positives else None,
    }
