"""Watches a rare class, which the error rate cannot see: how it ranks, and how much is caught."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from stream_boost.monitor import tuning
from stream_boost.monitor.alarms import Evidence, Finding, percent
from stream_boost.monitor.inputs.outcomes import ALERTS, NONE, Positive, log_odds

_RANKS_BY_CHANCE = np.diff([0, *tuning.RANK_EDGES, 1])
_NONE_CAUGHT = np.array([0.0, 1.0])
_PRIOR_POSITIVES = 2.0  # imagined in the reference, so that no outcome seems impossible


@dataclass
class FailureTest:
    """A CUSUM, over the positives, of the log-likelihood ratio of a failed model to the usual one.

    Each positive falls in a bin, the best first. After an alarm the reference stays as it was, and
    the same sum runs the other way until the model has recovered.
    """

    reference: np.ndarray
    run: np.ndarray  # the positives since the sum was last at zero
    evidence: float = 0.0
    has_failed: bool = False

    @staticmethod
    def start(n_bins: int) -> "FailureTest":
        return FailureTest(np.zeros(n_bins), np.zeros(n_bins))

    def update(self, places: np.ndarray, failure: np.ndarray) -> np.ndarray | None:
        """Take some positives' bins, and return the counts of the run that shows a failure."""
        ratios, found = self._log_ratios(failure), None
        for place in places.tolist():
            surprise = -ratios[place] if self.has_failed else ratios[place]
            self.evidence = max(0.0, self.evidence + min(surprise, tuning.LARGEST_SURPRISE))
            self.run[place] += 1
            needed = tuning.RECOVERY_EVIDENCE if self.has_failed else tuning.FAILURE_EVIDENCE
            if self.evidence > needed:
                self.has_failed = not self.has_failed
                found = self.run.copy() if self.has_failed else None
                self.evidence, self.run[:] = 0.0, 0
            elif not self.evidence or self.run.sum() >= tuning.POSITIVES_MEMORY:
                if not self.has_failed:
                    self.reference += self.run
                self.evidence, self.run[:] = 0.0, 0
        if (size := self.reference.sum()) > tuning.POSITIVES_MEMORY:
            self.reference *= tuning.POSITIVES_MEMORY / size
        return found

    def _log_ratios(self, failure: np.ndarray) -> list[float]:
        """By bin. They are 0 until the reference shows skill that could be lost."""
        size = self.reference.sum()
        skill = failure[-1] - self.reference[-1] / max(size, 1)  # by the worst bin
        if size < tuning.REFERENCE_POSITIVES or skill < tuning.LEAST_SKILL:
            return [0.0] * len(failure)
        usual = (self.reference + _PRIOR_POSITIVES * failure) / (size + _PRIOR_POSITIVES)
        return np.log(tuning.FAILED_SKILL + (1 - tuning.FAILED_SKILL) * failure / usual).tolist()


@dataclass
class PositivesDetector:
    """Ranks each positive among the negatives that were judged with it, so no threshold matters."""

    side: int
    ranking: FailureTest = field(default_factory=lambda: FailureTest.start(len(_RANKS_BY_CHANCE)))
    recall: FailureTest = field(default_factory=lambda: FailureTest.start(len(_NONE_CAUGHT)))
    negatives: np.ndarray = field(default_factory=lambda: np.empty(0))  # scores, ascending
    rule_row: int = 0  # after which alerts have followed the present rule

    def forget_alerts(self, row: int) -> None:
        self.recall, self.rule_row = FailureTest.start(len(_NONE_CAUGHT)), row

    def add_block(self, outcomes: np.ndarray, positive: Positive) -> list[Finding]:
        sides = np.where(outcomes["predicted"] == NONE, NONE, outcomes["side"])
        scores, truth = log_odds(outcomes) * (1 if self.side else -1), sides == self.side
        if len(negatives := scores[sides == 1 - self.side]) >= tuning.LEAST_NEGATIVES:
            self.negatives = np.sort(negatives)
        if not (truth.any() and len(self.negatives)):
            return []

        below = self.negatives.searchsorted(scores[truth])
        up_to = self.negatives.searchsorted(scores[truth], "right")
        higher = 1 - (below + up_to) / (2 * len(self.negatives))  # a tie counts as half
        places = np.searchsorted(tuning.RANK_EDGES, higher, "right")
        found = []
        if (run := self.ranking.update(places, _RANKS_BY_CHANCE)) is not None:
            found.append(self._of_ranking(run, positive.name))
        is_missed = ~outcomes[ALERTS[self.side]][truth & (outcomes["row"] > self.rule_row)]
        if (run := self.recall.update(is_missed.astype(int), _NONE_CAUGHT)) is not None:
            measure = f'The share of cases of "{positive.name}" that the model catches'
            evidence = Evidence(
                measure, "positives", ["caught", "missed"], self.recall.reference, run, [0]
            )
            message = f"{evidence.sentence()}: {run[0]:.0f} of the last {run.sum():.0f}."
            found.append(Finding("recall", None, message, evidence))
        return found

    def _of_ranking(self, run: np.ndarray, name: str) -> Finding:
        reference, edges = self.ranking.reference, list(map(percent, tuning.RANK_EDGES))
        n_best = (
            int((reference.cumsum() / reference.sum() - run.cumsum() / run.sum())[:-1].argmax()) + 1
        )
        between = [f"{low} to {high}" for low, high in pairwise(edges)]
        bins = [f"top {edges[0]}", *between, f"bottom {percent(1 - tuning.RANK_EDGES[-1])}"]
        measure = f'The share of cases of "{name}" that score in the top {edges[n_best - 1]}'
        evidence = Evidence(measure, "positives", bins, reference, run, list(range(n_best)))
        change = f"{evidence.sentence()}, over the last {run.sum():.0f}"
        message = f'The model ranks "{name}" worse than it did. {change}.'
        return Finding("ranking", None, message, evidence)
