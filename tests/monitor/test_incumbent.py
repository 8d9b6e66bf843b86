import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from stream_boost.monitor import DriftMonitor
from stream_boost.monitor.metrics.ranking import Ranking, comparison
from tests.monitor.streams import frauds, watch_frauds


def rival(is_fraud, separation, seed=1):
    """Scores on the scale of a credit bureau's."""
    return 600 + 40 * (
        np.random.default_rng(seed).normal(size=len(is_fraud)) + separation * is_fraud
    )


@pytest.mark.parametrize(("size", "tolerance"), [(2000, 1e-9), (40_000, 0.015)])
def test_the_incumbents_figures_agree_with_scikit_learn(size, tolerance):
    is_fraud, chances = frauds(size, rate=0.02)
    theirs, monitor = rival(is_fraud, 2), DriftMonitor(period=size, incumbent_name="bureau")
    watch_frauds(is_fraud, chances, monitor=monitor, incumbent=theirs)
    totals = monitor.totals()
    compared, top = totals["compare"], np.argsort(-theirs)[: (chances > 0.5).sum()]
    for name, scores in (("model", chances), ("incumbent", theirs)):
        oracle = average_precision_score(is_fraud, scores)
        assert compared[name]["average_precision"] == pytest.approx(oracle, abs=tolerance)
    assert compared["incumbent"]["caught"] == pytest.approx(is_fraud[top].sum(), rel=2 * tolerance)
    assert (compared["rows"], compared["model"]["caught"]) == (size, totals["caught"])
    assert compared["verdict"]["text"].startswith("The model is ahead of bureau")
    assert not compared["verdict"]["could_be_chance"]


def test_a_model_that_is_clearly_behind_is_not_healthy_and_its_twin_is_level():
    is_fraud, chances = frauds(4000, rate=0.03, separation=2)
    last = watch_frauds(is_fraud, chances, incumbent=rival(is_fraud, 4))[1][-1]
    assert last["status"] == "weak" and "behind the incumbent" in last["health"]["text"]
    last = watch_frauds(is_fraud, chances, incumbent=1000 * chances)[1][-1]
    assert (last["status"], last["recent"]["compare"]["verdict"]["ahead"]) == ("ok", None)


def test_only_the_rows_with_both_scores_are_compared():
    is_fraud, chances = frauds(1000, rate=0.01)
    theirs = [None if row % 2 else score for row, score in enumerate(rival(is_fraud, 1))]
    compared = watch_frauds(is_fraud, chances, incumbent=theirs)[0].totals()["compare"]
    assert compared["rows"] == 500 and compared["verdict"]["text"].startswith("Too few")


def test_equally_good_scores_differ_by_more_than_chance_about_once_in_20():
    n_beyond = 0
    for seed in range(400):
        truth = np.random.default_rng(seed).random(1000) < 0.06
        shared = rival(truth, 2, 1000 + seed)
        ours, theirs = (shared + rival(truth, 0, k + seed) / 2 for k in (2000, 3000))
        verdict = comparison("b", truth, ours, truth, theirs, np.ones(1000))["verdict"]
        n_beyond += not verdict["could_be_chance"]
    assert 8 <= n_beyond <= 36


def test_a_rows_influence_is_the_derivative_of_average_precision():
    truth = np.random.default_rng(0).random(60) < 0.3
    scores = np.round(rival(truth, 1) / 20)  # with ties
    more = 1 + 1e-6 * np.eye(60)
    moved = [average_precision_score(truth, scores, sample_weight=weights) for weights in more]
    slopes = (np.array(moved) - average_precision_score(truth, scores)) / 1e-6
    assert Ranking(scores, truth).influence() == pytest.approx(slopes, abs=1e-6)
