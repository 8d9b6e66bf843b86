"""Oza and Russell's rule, against the paper written out in plain Python."""

import math
from collections import Counter

import numpy as np
import pytest
from river import base, datasets, ensemble, linear_model, naive_bayes, preprocessing, tree
from scipy import stats

from stream_boost import OnlineAdaBoostClassifier
from tests.streams.data import hits, run, slope


def uniforms(state):
    """SplitMix64."""
    while True:
        state = bits = (state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        yield ((bits ^ bits >> 31) >> 11) / 2**53


class Counting(base.Classifier):
    """Names the heaviest class seen with the same value of `a`; a tie goes to the lowest."""

    def __init__(self):
        self.counts = Counter()

    def learn_one(self, x, y, w=1.0):
        self.counts[x.get("a"), y] += w

    def predict_one(self, x):
        return max(range(3), key=lambda y: self.counts[x.get("a"), y])


def oza_and_russell(events, n_members, seed):
    """Yield each member's vote, and the classes' shares of the votes, after each event."""
    draws = uniforms(int(np.random.SeedSequence([seed, 0]).generate_state(1, np.uint64)[0]) >> 1)
    members, classes = [Counting() for _ in range(n_members)], set()
    right, wrong = [0.0] * n_members, [0.0] * n_members
    for x, y in events:
        classes.add(y)
        weight, k = 1.0, max(2, len(classes))
        for m, member in enumerate(members):
            member.learn_one(x, y, stats.poisson.ppf(next(draws), weight))
            if member.predict_one(x) == y:
                right[m] += weight
                weight *= (right[m] + wrong[m]) / (k * right[m])
            else:
                wrong[m] += weight
                weight *= (right[m] + wrong[m]) * (k - 1) / (k * wrong[m])
        votes = [
            max(0.0, math.log(r * (k - 1) / max(w, 1e-10 * r))) if r else 0.0
            for r, w in zip(right, wrong, strict=True)
        ]
        shares = dict.fromkeys(classes, 1e-9)
        for member, vote in zip(members, votes, strict=True):
            shares[member.predict_one(x)] += vote
        yield votes, {label: share / sum(shares.values()) for label, share in shares.items()}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("compiled", [False, True])
def test_the_papers_rule_draw_for_draw(n_classes, compiled):
    """With no features to split on, each of our own trees is a `Counting` too."""
    rng = np.random.default_rng(1)
    values = [*range(n_classes), *rng.integers(0, 4, 300).tolist()]
    labels = [a % n_classes if n < 3 or rng.random() < 0.7 else 0 for n, a in enumerate(values)]
    events = [({} if compiled else {"a": a}, y) for a, y in zip(values, labels, strict=True)]
    model = OnlineAdaBoostClassifier(None if compiled else Counting(), 5, seed=7, adaptive=False)
    for (x, y), (votes, shares) in zip(events, oza_and_russell(events, 5, 7), strict=True):
        model.learn_one(x, y)
        assert model.report()["online"]["votes"] == pytest.approx(votes, abs=1e-9)
        assert model.predict_proba_one(x) == pytest.approx(shares, abs=1e-6)


@pytest.mark.parametrize("adaptive", [False, True])
def test_our_trees_learn_many_classes(adaptive):
    events = [(x, int(x["a"] * 3) + 3 * (x["b"] > 0.5)) for x, _ in slope(4000)]
    assert hits(OnlineAdaBoostClassifier(adaptive=adaptive), events)[-1000:].mean() > 0.95


def test_only_the_default_follows_a_flip():
    events = [(x, y != (n >= 4000)) for n, (x, y) in enumerate(slope(4300))]
    assert hits(OnlineAdaBoostClassifier(), events)[-200:].mean() > 0.85
    assert hits(OnlineAdaBoostClassifier(adaptive=False), events)[-200:].mean() < 0.7


@pytest.mark.parametrize(
    "weak",
    [
        tree.HoeffdingTreeClassifier(),
        naive_bayes.GaussianNB(),
        preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    ],
    ids=str,
)
def test_it_takes_the_arguments_of_rivers_booster(weak):
    events = list(datasets.Phishing())
    theirs = hits(ensemble.AdaBoostClassifier(weak.clone(), 5, 42), events).mean()
    assert hits(OnlineAdaBoostClassifier(weak, 5, 42), events).mean() > theirs - 0.02


def test_nominal_attributes_reach_a_river_classifier_or_are_refused():
    codes = np.random.default_rng(0).integers(0, 40, 3000).tolist()
    events = [({"zip": code}, code % 2) for code in codes]
    model = OnlineAdaBoostClassifier(tree.HoeffdingTreeClassifier(), 2, nominal_attributes=["zip"])
    assert hits(model, events)[-500:].mean() > 0.98
    with pytest.raises(ValueError, match="nominal_attributes cannot be used"):
        OnlineAdaBoostClassifier(naive_bayes.GaussianNB(), nominal_attributes=["zip"])


def test_memory_is_bounded():
    model, rng, sizes = OnlineAdaBoostClassifier(), np.random.default_rng(0), []
    for seed in range(12):
        run(model, [(x, y != (rng.random() < 0.2)) for x, y in slope(10_000, seed)])
        sizes.append(len(model.to_bytes()))
    assert max(sizes[6:]) < 1.2 * max(sizes[:6])
