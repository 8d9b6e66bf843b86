"""Classification metrics in constant memory."""

from typing import Any

import numpy as np

from stream_boost.monitor.outcomes import MAX_CLASSES, NONE

MAX_CONFUSION_CLASSES = 20
CALIBRATION_BINS = 10
RARE_SHARE = 0.2  # a class with less of the labels is the positive one
LEAST_PROBABILITY = 1e-15  # keeps the log loss finite

# Scores are binned by asinh(log-odds): steps of 0.007 near even odds, and room for any double.
_SCORE_BINS = 2048
_BINS_PER_UNIT = 140
# Sums are whole numbers of this unit, so they do not depend on how a stream is cut into calls.
UNIT = 2.0**-24

_SHAPES = {
    "support": (MAX_CLASSES,),
    "right": (MAX_CLASSES,),
    "unchanged": (1,),
    "unanswered": (1,),
    "confusion": (MAX_CONFUSION_CLASSES, MAX_CONFUSION_CLASSES),
    "scores": (2, _SCORE_BINS),
    "predictions": (CALIBRATION_BINS,),
    "hits": (CALIBRATION_BINS,),
    "confidence": (CALIBRATION_BINS,),
    "loss": (CALIBRATION_BINS,),
}


class Tally:
    """The counts from which every metric follows."""

    def __init__(self, counts: dict[str, np.ndarray] | None = None) -> None:
        self.counts = counts or {name: np.zeros(shape, np.int64) for name, shape in _SHAPES.items()}

    def __sub__(self, earlier: "Tally") -> "Tally":
        return Tally({name: now - earlier.counts[name] for name, now in self.counts.items()})

    def copy(self) -> "Tally":
        return Tally({name: counts.copy() for name, counts in self.counts.items()})

    def add(self, outcomes: np.ndarray) -> None:
        """Count outcomes that have a label. One with no prediction judges no baseline either."""
        answered = outcomes["predicted"] != NONE
        self.counts["unanswered"] += np.count_nonzero(~answered)
        outcomes = outcomes if answered.all() else outcomes[answered]
        label, predicted = outcomes["label"], outcomes["predicted"]
        hit = predicted == label
        self._count("support", label)
        self._count("right", label[hit])
        self.counts["unchanged"] += np.count_nonzero(label == outcomes["last_label"])

        shown = np.maximum(label, predicted) < MAX_CONFUSION_CLASSES
        self._count("confusion", (label * MAX_CONFUSION_CLASSES + predicted)[shown])

        tiny = np.finfo(float).tiny
        log_odds = np.log(outcomes["of_second"] + tiny) - np.log(outcomes["of_first"] + tiny)
        score = np.rint(np.arcsinh(log_odds) * _BINS_PER_UNIT).astype(int) + _SCORE_BINS // 2
        self._count("scores", (label * _SCORE_BINS + score)[label < 2])

        confidence = outcomes["confidence"]
        loss = -np.log(np.maximum(outcomes["of_label"], LEAST_PROBABILITY))
        bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        self._count("predictions", bins)
        self._count("hits", bins[hit])
        self._count("confidence", bins, np.rint(confidence / UNIT).astype(np.int64))
        self._count("loss", bins, np.rint(loss / UNIT).astype(np.int64))

    def headline(self) -> dict[str, Any]:
        """Return the accuracy, the log loss and the baselines."""
        counts = self.counts
        judged, unanswered = int(counts["support"].sum()), int(counts["unanswered"][0])
        return {
            "labels": judged + unanswered,
            "unanswered": unanswered,
            "accuracy": _ratio(counts["hits"].sum(), judged),
            "log_loss": _ratio(counts["loss"].sum() * UNIT, counts["predictions"].sum()),
            "no_change_accuracy": _ratio(counts["unchanged"][0], judged),
            "majority_accuracy": _ratio(counts["support"].max(), judged),
        }

    def metrics(self, names: list[str], positive: int | None) -> dict[str, Any]:
        """Return every metric; those that are undefined are None."""
        counts, size = self.counts, len(names)
        seen = counts["support"][:size].nonzero()[0]
        recalls = counts["right"][seen] / counts["support"][seen]
        auc, average_precision = self._ranking(positive)
        columns = (counts["confidence"] * UNIT, counts["hits"], counts["predictions"])
        bins = list(zip(*(column.tolist() for column in columns), strict=True))
        gap = sum(abs(confidence - hits) for confidence, hits, _ in bins)
        confusion = counts["confusion"][:size, :size].tolist()
        return self.headline() | {
            "balanced_accuracy": _ratio(recalls.sum(), len(seen)),
            "auc": auc,
            "average_precision": average_precision,
            "positive_class": None if positive is None else names[positive],
            "calibration_error": _ratio(gap, counts["predictions"].sum()),
            "calibration": [[confidence / n, hits / n, n] for confidence, hits, n in bins if n],
            "confusion": confusion if size <= MAX_CONFUSION_CLASSES else None,
        }

    def positive_class(self, names: list[str]) -> int | None:
        """Of two classes, return the rare one, or else the later by name, as True or "yes"."""
        if len(names) != 2:
            return None
        support = self.counts["support"][:2]
        if support.min() < RARE_SHARE * support.sum():
            return int(support.argmin())
        return names.index(max(names))

    def to_state(self) -> dict[str, np.ndarray]:
        """Return the place and the value of each count that is not 0."""
        cells = {name: counts.ravel() for name, counts in self.counts.items()}
        return {name: np.stack([c.nonzero()[0], c[c != 0]]) for name, c in cells.items()}

    @classmethod
    def from_state(cls, state: dict[str, np.ndarray]) -> "Tally":
        tally = cls()
        state = {"unanswered": np.zeros((2, 0), np.int64)} | state  # 0.1.0 counted them as wrong
        for name in _SHAPES:
            tally._count(name, *state[name])
        return tally

    def _count(self, name: str, cells: np.ndarray, amounts: np.ndarray | int = 1) -> None:
        np.add.at(self.counts[name].ravel(), cells, amounts)

    def _ranking(self, positive: int | None) -> tuple[float | None, float | None]:
        scores = self.counts["scores"]
        if positive is None or not scores.any(axis=1).all():
            return None, None
        scores = scores[:, (scores[0] + scores[1]).nonzero()[0]].astype(float)
        # Most positive first. The scores are those of class 1.
        negatives, positives = scores[:, ::-1] if positive == 1 else scores[::-1]
        found, mistaken = positives.cumsum(), negatives.cumsum()
        auc = (negatives * (found - positives / 2)).sum() / (found[-1] * mistaken[-1])
        return float(auc), float((positives * found / (found + mistaken)).sum() / found[-1])


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
