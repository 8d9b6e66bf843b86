"""One answer from the members' opinions.

The blended score of a class is an offset plus Σ weight · ln(opinion). The weights are the state of
a Kalman filter on the log loss: it knows which opinions say the same thing, so they are not counted
twice, and it expects the weights to wander, so it follows drift. The answer is then mixed with a
learned share of label noise, which keeps it calibrated on streams that are never certain.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from stream_boost.core import tuning
from stream_boost.core.jit import bind, inner, kernel
from stream_boost.core.records import Array, Between, require
from stream_boost.core.rows import Sizes
from stream_boost.core.softmax import softmax
from stream_boost.core.stream.attribution import Attribution, weighted_sum
from stream_boost.core.stream.chunk import LEARN, SCORE, Chunk, Step
from stream_boost.core.stream.member import reindexed


class BlendScorer(NamedTuple):
    """The blend's weights as they stand."""

    stacked: bool  # if not, the first opinion is the answer
    floor: Annotated[float, Between(ge=0, le=1)]  # added to every opinion
    weights: Annotated[np.ndarray, Array(float, "opinions")]
    offsets: Annotated[np.ndarray, Array(float, "classes")]  # what all members get wrong alike
    noise: Annotated[np.ndarray, Array(float, 1, low=0, high=1)]  # the share of random labels

    @staticmethod
    def start(n_opinions: int, n_classes: int, stacked: bool) -> "BlendScorer":
        weights = np.full(n_opinions, 1 / n_opinions) if stacked else np.eye(n_opinions)[0]
        floor = tuning.OPINION_FLOOR if stacked else 0.0
        return BlendScorer(stacked, floor, weights, np.zeros(n_classes), np.zeros(1))

    def bind(self, chunk: Chunk) -> Step:
        return bind(_score_events, self, _Scratch.around(chunk), chunk)

    def shares(self) -> np.ndarray:
        """Each opinion's part in the answer; they sum to 1."""
        support = self.weights.clip(min=0) + 1e-12
        return support / support.sum()

    def explain(
        self, attributions: list[Attribution], blended: np.ndarray, label: int, rival: int
    ) -> Attribution:
        """The log-odds of two classes in an answer, from those in each opinion."""
        if not self.stacked:
            return attributions[0]
        total = weighted_sum(attributions, self.weights.tolist())
        offset = float(self.offsets[label] - self.offsets[rival])
        signal, noise = 1 - float(self.noise[0]), float(self.noise[0]) / len(blended)
        pair = float(blended[label] + blended[rival] - 2 * noise) / signal
        return total._replace(baseline=total.baseline + offset).floored(pair, noise / signal)


class Blend(NamedTuple):
    """The weights, and how sure the filter is of them."""

    scorer: BlendScorer
    covariance: Annotated[np.ndarray, Array(float, "opinions", "opinions")]
    wander: Annotated[float, Between(ge=0, le=1)]
    noise_evidence: Annotated[np.ndarray, Array(float, 1, low=0)]
    noise_fading: Annotated[float, Between(ge=0, le=1)]

    @staticmethod
    def start(n_opinions: int, stacked: bool, memory: int) -> "Blend":
        return Blend(
            BlendScorer.start(n_opinions, 0, stacked),
            np.eye(n_opinions) * tuning.BLEND_DOUBT,
            tuning.BLEND_WANDER,
            np.array([tuning.NOISE_EVIDENCE]),
            1 - 1 / min(memory, tuning.NOISE_MEMORY),
        )

    def check(self, sizes: Sizes) -> None:
        require(len(self.covariance) == len(self.scorer.weights), "covariance")

    def with_classes(self, sources: np.ndarray) -> "Blend":
        offsets = reindexed(self.scorer.offsets, 0, sources)
        return self._replace(scorer=self.scorer._replace(offsets=offsets))

    def bind(self, chunk: Chunk) -> Step:
        return bind(_run, self, _Scratch.around(chunk), chunk)


class _Scratch(NamedTuple):
    logs: np.ndarray  # (opinions, classes), of the last event scored
    clean: np.ndarray  # its probabilities before noise
    slopes: np.ndarray  # by opinion
    gain: np.ndarray

    @staticmethod
    def around(chunk: Chunk) -> "_Scratch":
        _, n_opinions, n_classes = chunk.opinions.shape
        by_opinion = np.empty(n_opinions), np.empty(n_opinions)
        return _Scratch(np.empty((n_opinions, n_classes)), np.empty(n_classes), *by_opinion)


@kernel
def _score_events(
    blend: BlendScorer, scratch: _Scratch, chunk: Chunk, start: int, stop: int
) -> None:
    for event in range(start, stop):
        _score(blend, scratch, chunk.opinions[event], chunk.blended[event])


@kernel
def _run(blend: Blend, scratch: _Scratch, chunk: Chunk, start: int, stop: int, task: int) -> None:
    for event in range(start, stop):
        is_late = task & LEARN and chunk.delays[event] >= 0
        is_served = is_late and chunk.served[event, 0, 0] >= 0
        if task & SCORE or is_served:
            opinions = chunk.served[event] if is_served else chunk.opinions[event]
            _score(blend.scorer, scratch, opinions, chunk.blended[event])
        if task & LEARN and blend.scorer.stacked:
            # Neighbouring events err alike, and a correction shows only after the delay. At its
            # usual pace the blend would overshoot.
            trust = 1 / (1 + chunk.delays[event] / tuning.HALF_TRUST_DELAY) if is_late else 1.0
            trust = trust if trust > tuning.LEAST_TRUST else tuning.LEAST_TRUST
            label, influence = chunk.labels[event], chunk.influence[event]
            _learn_weights(blend, scratch, label, chunk.blended[event, label], influence, trust)
            _learn_noise(blend, scratch.clean, label, chunk.blended[event, label], influence)


@inner
def _score(blend: BlendScorer, scratch: _Scratch, opinions: np.ndarray, out: np.ndarray) -> None:
    if not blend.stacked:
        for label in range(len(out)):
            out[label] = opinions[0, label]
        return
    floor, logs, clean = blend.floor, scratch.logs, scratch.clean
    for label in range(len(out)):
        # Only differences between classes matter, so the first needs no logarithm.
        score = blend.offsets[label]
        for opinion in range(len(opinions)):
            odds = (opinions[opinion, label] + floor) / (opinions[opinion, 0] + floor)
            logs[opinion, label] = math.log(odds) if label else 0.0
            score += blend.weights[opinion] * logs[opinion, label]
        clean[label] = score
    softmax(clean)
    for label in range(len(out)):
        out[label] = (1 - blend.noise[0]) * clean[label] + blend.noise[0] / len(out)


@inner
def _learn_weights(
    blend: Blend, scratch: _Scratch, label: int, given: float, influence: float, trust: float
) -> None:
    """Observe the true class against the rest, which keeps the update to rank one."""
    weights, offsets, noise = blend.scorer.weights, blend.scorer.offsets, blend.scorer.noise[0]
    (logs, clean, slopes, gain), covariance = scratch, blend.covariance
    is_weighted = influence != 1
    influence *= trust
    rest = 1.0 - clean[label] + 1e-12
    for opinion in range(len(weights)):
        lead = 0.0
        for other in range(len(clean)):
            lead += clean[other] * (logs[opinion, label] - logs[opinion, other])
        slopes[opinion] = lead / rest
    response = (1 - noise) * clean[label] * rest
    gradient = influence * response / (given + 1e-300)
    information = gradient * response / (1 - given + 1e-12)
    # A blend that is sure and wrong would put every miss down to noise, and so stay wrong.
    distrust = (noise / tuning.MOST_NOISE) ** 8
    gradient += distrust * (influence * rest - gradient)

    # Only events' weights shift the classes' balance in a way that members are slow to follow.
    step = gradient / rest * tuning.OFFSET_RATE / (1 + influence * tuning.OFFSET_RATE)
    for other in range(len(offsets)):
        if is_weighted:
            offsets[other] += step * ((other == label) - clean[other])
        else:
            offsets[other] *= tuning.OFFSET_FADING * (abs(offsets[other]) > 1e-9)

    spread = 0.0
    for opinion in range(len(weights)):
        total = 0.0
        for other in range(len(weights)):
            total += covariance[opinion, other] * slopes[other]
        gain[opinion] = total
        spread += total * slopes[opinion]
    damping = 1 / (1 + information * abs(spread))
    # The loss is flat where the blend is sure, so one heavy surprise could turn it inside out.
    step = damping * gradient
    step /= math.sqrt(1 + (step * spread / tuning.LARGEST_BLEND_STEP) ** 2)
    for opinion in range(len(weights)):
        weights[opinion] += gain[opinion] * step
        for other in range(len(weights)):
            covariance[opinion, other] -= gain[opinion] * gain[other] * (information * damping)
        if covariance[opinion, opinion] < tuning.BLEND_DOUBT:
            covariance[opinion, opinion] += blend.wander * trust


@inner
def _learn_noise(
    blend: Blend, clean: np.ndarray, label: int, given: float, influence: float
) -> None:
    """One Newton step on the same loss."""
    noise, evidence, fading = blend.scorer.noise, blend.noise_evidence, blend.noise_fading
    gradient = (1 / len(clean) - clean[label]) / (given + 1e-3)
    evidence[0] = fading * evidence[0] + (1 - fading) * tuning.NOISE_EVIDENCE
    evidence[0] += influence * gradient * gradient
    share = noise[0] + influence * gradient / evidence[0]
    noise[0] = tuning.MOST_NOISE if share > tuning.MOST_NOISE else share if share > 0 else 0.0
