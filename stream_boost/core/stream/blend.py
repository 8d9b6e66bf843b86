"""One answer from the members' opinions, weighted by how they have done lately.

The blended score of a class is an offset plus Σ weight · ln(opinion). The weights are the state of
a Kalman filter on the log loss: it knows which opinions say the same thing, so they are not counted
twice, and it expects the weights to wander, so it follows drift. The answer is then mixed with a
learned share of label noise, which keeps it calibrated on streams that are never certain.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_boost.core import state as check
from stream_boost.core import tuning
from stream_boost.core.jit import bind, inner, kernel
from stream_boost.core.softmax import softmax
from stream_boost.core.state import State
from stream_boost.core.stream.attribution import Account, weighted_sum
from stream_boost.core.stream.chunk import LEARN, SCORE, Chunk

_SHARE, _EVIDENCE = range(2)


class _Arrays(NamedTuple):
    weights: np.ndarray
    covariance: np.ndarray
    offsets: np.ndarray  # by class: what all members get wrong alike
    noise: np.ndarray  # its share, and the evidence behind that
    noise_fading: float
    wander: float
    trust: np.ndarray  # one number: how much the evidence at hand counts
    stacked: bool
    logs: np.ndarray  # (opinions, classes), of the last event scored
    clean: np.ndarray  # its probabilities before noise
    slopes: np.ndarray  # scratch, by opinion
    gain: np.ndarray


class Blend:
    def __init__(self, n_opinions: int, stacked: bool, memory: int) -> None:
        self.floor = tuning.OPINION_FLOOR if stacked else 0.0
        self.weights = np.full(n_opinions, 1 / n_opinions) if stacked else np.eye(n_opinions)[0]
        self._covariance = np.eye(n_opinions) * tuning.BLEND_DOUBT
        self._wander = tuning.BLEND_WANDER
        self._noise = np.array([0.0, tuning.NOISE_EVIDENCE])
        self._noise_fading, self._stacked = 1 - 1 / min(memory, tuning.NOISE_MEMORY), bool(stacked)
        self._offsets = np.zeros(0)
        self.resize(0)

    def resize(self, n_classes: int) -> None:
        n_opinions = len(self.weights)
        self._offsets = check.padded(self._offsets, 0, n_classes)
        self._arrays = _Arrays(
            self.weights,
            self._covariance,
            self._offsets,
            self._noise,
            self._noise_fading,
            self._wander,
            np.ones(1),
            self._stacked,
            np.empty((n_opinions, n_classes)),
            np.empty(n_classes),
            np.empty(n_opinions),
            np.empty(n_opinions),
        )
        self.run = bind(_run, self._arrays)

    def judge_late(self, chunk: Chunk, delay: int) -> None:
        """Learn from opinions served `delay` events ago.

        Neighbouring events err alike, and the answer to a correction comes only after the delay. At
        its usual pace the blend would overshoot, so it slows down.
        """
        self._arrays.trust[0] = max(tuning.LEAST_TRUST, 1 / (1 + delay / tuning.HALF_TRUST_DELAY))
        self.run(chunk, 0, 1, SCORE | LEARN)
        self._arrays.trust[0] = 1.0

    def shares(self) -> np.ndarray:
        """Each opinion's part in the answer; they sum to 1."""
        support = self.weights.clip(min=0) + 1e-12
        return support / support.sum()

    def explain(self, accounts: list[Account], label: int, rival: int) -> Account:
        """The log-odds of two classes for the event just scored."""
        if not self._stacked:
            return accounts[0]
        clean, noise = self._arrays.clean, float(self._noise[_SHARE])
        account = weighted_sum(accounts, self.weights.tolist())
        offset = float(self._offsets[label] - self._offsets[rival])
        account = account._replace(baseline=account.baseline + offset)
        return account.floored(float(clean[label] + clean[rival]), noise / len(clean) / (1 - noise))

    def to_state(self) -> State:
        return {
            "weights": self.weights,
            "covariance": self._covariance,
            "offsets": self._offsets,
            "noise": self._noise,
        }

    def restore(self, state: State, n_classes: int) -> None:
        self.weights[:] = check.floats(state, "weights", *self.weights.shape)
        self._covariance[:] = check.floats(state, "covariance", *self._covariance.shape)
        self._noise[:] = check.floats(state, "noise", 2, low=0)
        check.require(self._noise[_SHARE] <= tuning.MOST_NOISE, "noise")
        self._offsets = check.floats(state, "offsets", n_classes)
        self.resize(n_classes)


@kernel
def _run(blend: _Arrays, chunk: Chunk, start: int, stop: int, task: int) -> None:
    for event in range(start, stop):
        if not blend.stacked:
            for label in range(len(blend.clean)):
                chunk.blended[event, label] = chunk.opinions[event, 0, label]
            continue
        if task & SCORE:
            _score(blend, chunk.opinions[event], chunk.blended[event])
        if task & LEARN:
            label = chunk.labels[event]
            _learn_weights(blend, label, chunk.blended[event, label], chunk.influence[event])
            _learn_noise(blend, label, chunk.blended[event, label], chunk.influence[event])


@inner
def _score(blend: _Arrays, opinions: np.ndarray, out: np.ndarray) -> None:
    floor, logs = tuning.OPINION_FLOOR, blend.logs
    for label in range(len(out)):
        # Only differences between classes matter, so the first needs no logarithm.
        score = blend.offsets[label]
        for opinion in range(len(opinions)):
            odds = (opinions[opinion, label] + floor) / (opinions[opinion, 0] + floor)
            logs[opinion, label] = math.log(odds) if label else 0.0
            score += blend.weights[opinion] * logs[opinion, label]
        blend.clean[label] = score
    softmax(blend.clean)
    noise = blend.noise[_SHARE]
    for label in range(len(out)):
        out[label] = (1 - noise) * blend.clean[label] + noise / len(out)


@inner
def _learn_weights(blend: _Arrays, label: int, given: float, influence: float) -> None:
    """Observe the true class against the rest, which keeps the update to rank one."""
    weights, covariance, slopes, gain = blend.weights, blend.covariance, blend.slopes, blend.gain
    # Only weights shift the classes' balance in a way that the members are slow to follow.
    offset_rate = tuning.OFFSET_RATE * (influence != 1)
    influence *= blend.trust[0]
    rest = 1.0 - blend.clean[label] + 1e-12
    for opinion in range(len(weights)):
        lead = 0.0
        for other in range(len(blend.clean)):
            lead += blend.clean[other] * (blend.logs[opinion, label] - blend.logs[opinion, other])
        slopes[opinion] = lead / rest
    response = (1 - blend.noise[_SHARE]) * blend.clean[label] * rest
    gradient = influence * response / (given + 1e-300)
    information = gradient * response / (1 - given + 1e-12)
    # A blend that is sure and wrong would put every miss down to noise, and so stay wrong.
    distrust = (blend.noise[_SHARE] / tuning.MOST_NOISE) ** 8
    gradient += distrust * (influence * rest - gradient)

    step = gradient / rest * offset_rate / (1 + influence * offset_rate)
    for other in range(len(blend.offsets)):
        blend.offsets[other] += step * ((other == label) - blend.clean[other])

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
            covariance[opinion, opinion] += blend.wander * blend.trust[0]


@inner
def _learn_noise(blend: _Arrays, label: int, given: float, influence: float) -> None:
    """One Newton step on the same loss."""
    noise, fading = blend.noise, blend.noise_fading
    gradient = (1 / len(blend.clean) - blend.clean[label]) / (given + 1e-3)
    noise[_EVIDENCE] = fading * noise[_EVIDENCE] + (1 - fading) * tuning.NOISE_EVIDENCE
    noise[_EVIDENCE] += influence * gradient * gradient
    share = noise[_SHARE] + influence * gradient / noise[_EVIDENCE]
    noise[_SHARE] = tuning.MOST_NOISE if share > tuning.MOST_NOISE else share if share > 0 else 0.0
