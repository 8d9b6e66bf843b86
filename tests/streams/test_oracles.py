"""The blend and the linear member, against their equations written out in plain Python."""

import math
from collections import defaultdict

import numpy as np
import pytest

from stream_boost.core import tuning
from stream_boost.core.rows import Rows, Sizes
from stream_boost.core.stream.blend import Blend
from stream_boost.core.stream.chunk import LEARN, SCORE, Chunk
from stream_boost.core.stream.linear import Linear
from stream_boost.core.stream.member import NEW


def softmax(scores):
    odds = np.exp(scores - scores.max())
    return odds / odds.sum()


def kalman_blend(opinions, labels, memory):
    """An extended Kalman filter whose observation is "the true class, not one of the rest".

    Its derivatives are numerical, so that it shares no algebra with the kernel.
    """
    n_opinions, n_classes = opinions.shape[1:]
    weights, noise, evidence = np.full(n_opinions, 1 / n_opinions), 0.0, tuning.NOISE_EVIDENCE
    covariance = np.eye(n_opinions) * tuning.BLEND_DOUBT
    for logs, label in zip(np.log(opinions + tuning.OPINION_FLOOR), labels, strict=True):

        def log_odds(weights, logs=logs, label=label):
            scores = weights @ logs
            return scores[label] - np.logaddexp.reduce(np.delete(scores, label))

        clean = softmax(weights @ logs)
        answer = (1 - noise) * clean + noise / n_classes
        yield answer

        nudges = np.eye(n_opinions) * 1e-5
        slopes = np.array([log_odds(weights + d) - log_odds(weights - d) for d in nudges]) / 2e-5
        p, own = answer[label], clean[label]
        response = (1 - noise) * own * (1 - own)  # of p to the log-odds
        information = response**2 / (p * (1 - p))
        distrust = (noise / tuning.MOST_NOISE) ** 8
        gradient = (1 - distrust) * response / p + distrust * (1 - own)
        spread = slopes @ covariance @ slopes
        covariance = np.linalg.inv(
            np.linalg.inv(covariance) + information * np.outer(slopes, slopes)
        )
        move = covariance @ slopes * gradient
        assert slopes @ move == pytest.approx(spread * gradient / (1 + information * spread))
        weights = weights + move / math.hypot(1, slopes @ move / tuning.LARGEST_BLEND_STEP)
        covariance += np.diag(tuning.BLEND_WANDER * (covariance.diagonal() < tuning.BLEND_DOUBT))

        by_noise = (1 / n_classes - own) / (p + 1e-3)
        evidence += (tuning.NOISE_EVIDENCE - evidence) / memory + by_noise**2
        noise = min(max(noise + by_noise / evidence, 0), tuning.MOST_NOISE)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_blend_against_plain_python(n_classes):
    rng, n_events, n_opinions = np.random.default_rng(0), 400, 3
    truths = rng.integers(0, n_classes, n_events)
    scores = rng.normal(size=(n_events, n_opinions, n_classes))
    scores[np.arange(n_events), :, truths] += [3, 1, 0]
    chunk = Chunk.around(Rows.empty(n_events, 0, 0), 0, n_opinions, n_classes)
    chunk.opinions[:] = np.apply_along_axis(softmax, 2, scores)
    chunk.labels[:] = np.where(rng.random(n_events) < 0.2, rng.permutation(truths), truths)
    blend = Blend.start(n_opinions, True, 500).with_classes(np.full(n_classes, NEW))
    blend.bind(chunk)(0, n_events, SCORE | LEARN)
    expected = list(kalman_blend(chunk.opinions, chunk.labels, 500))
    assert chunk.blended == pytest.approx(np.array(expected), abs=1e-6)
    assert blend.scorer.noise[0] > 0.01
    assert blend.scorer.weights.argsort().tolist() == [2, 1, 0]


def adagrad(events, n_classes, memory, rate, doubt):
    weights, squares = defaultdict(lambda: np.zeros(n_classes)), defaultdict(float)
    moments = defaultdict(lambda: (0, 0.0, 0.0))
    for n_events, (numbers, category, label, influence) in enumerate(events):
        terms = {"intercept": 1.0, category: 1.0}
        for name, value in numbers.items():
            count, mean, variance = moments[name]
            if count > 1:
                limit = tuning.LARGEST_DEVIATION
                terms[name] = np.clip((value - mean) / math.sqrt(variance), -limit, limit)
            if count < n_events:
                terms[name, "is there"] = 1 - count / n_events
            share = 1 / min(count + 1, memory)
            variance = (1 - share) * (variance + share * (value - mean) ** 2)
            moments[name] = count + 1, mean + share * (value - mean), variance
        answer = softmax(sum(size * weights[term] for term, size in terms.items()))
        yield answer

        belief = (answer[label] + 0.1 * doubt) / (answer[label] + doubt)
        for term, size in terms.items():
            gradient = influence * belief * size * (answer - np.eye(n_classes)[label])
            squares[term] = tuning.LINEAR_FADING * squares[term] + gradient @ gradient
            weights[term] = weights[term] - rate * gradient / math.sqrt(1 + squares[term])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_linear_member_against_plain_python(n_classes):
    rng, n_events = np.random.default_rng(0), 300
    a, b = rng.normal(5, 2, n_events), rng.standard_cauchy(n_events)
    b[rng.random(n_events) < 0.4] = np.nan
    codes, influence = rng.integers(0, 3, n_events), rng.uniform(0.5, 2, n_events)
    labels = ((a > 5) + codes * np.isnan(b)) % n_classes
    rows = Rows.from_matrix(np.column_stack([a, b, codes]), np.array([0, 2, 5]))
    chunk = Chunk.around(rows, 6, len(tuning.LINEAR_RATES), n_classes)
    chunk.labels[:], chunk.influence[:] = labels, influence
    linear = Linear.start().with_classes(np.full(n_classes, NEW)).with_room(Sizes(n_classes, 6, 3))
    linear.bind(chunk, 0)(0, n_events, SCORE | LEARN)

    numbers = [{"a": u} | ({} if math.isnan(v) else {"b": v}) for u, v in zip(a, b, strict=True)]
    events = list(zip(numbers, codes, labels, influence, strict=True))
    paces = tuning.LINEAR_MEMORIES, tuning.LINEAR_RATES, tuning.LINEAR_LABEL_DOUBT
    for pace, constants in enumerate(zip(*paces, strict=True)):
        expected = np.array(list(adagrad(events, n_classes, *constants)))
        assert chunk.opinions[:, pace] == pytest.approx(expected, abs=1e-9)
