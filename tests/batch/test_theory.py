"""The textbook's identities, recomputed from what the model predicts."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.datasets import load_iris, make_hastie_10_2
from sklearn.ensemble import AdaBoostClassifier as SklearnAdaBoost
from sklearn.tree import DecisionTreeClassifier

from stream_boost import AdaBoostClassifier
from stream_boost.core.tuning import LEAF_RIDGE


@pytest.fixture(scope="module")
def hastie():
    X, y = make_hastie_10_2(12_000, random_state=1)
    return X[:2000], y[:2000], X[2000:], y[2000:]


@pytest.fixture(scope="module")
def fitted(hastie):
    X, y = hastie[:2]
    model = AdaBoostClassifier(n_estimators=60).fit(X, y)
    return model, y, np.array(list(model.staged_decision_function(X)))


def plain_adaboost(rows, labels, weights, n_rounds):
    """SAMME, trying every stump for the least weighted error. Yields ε, α and predictions."""
    classes, weights = sorted(set(labels)), [w / sum(weights) for w in weights]
    for _ in range(n_rounds):
        stumps = []
        for feature in range(len(rows[0])):
            for threshold in sorted({row[feature] for row in rows})[:-1]:
                sides = [row[feature] > threshold for row in rows]
                mass = {(side, label): 0.0 for side in (False, True) for label in classes}
                for side, label, weight in zip(sides, labels, weights, strict=True):
                    mass[side, label] += weight
                named = [
                    max(classes, key=lambda c: round(mass[side, c], 13)) for side in (False, True)
                ]
                error = 1 - mass[False, named[0]] - mass[True, named[1]]
                stumps.append((error, [named[side] for side in sides]))
        least = min(error for error, _ in stumps)
        error, predicted = next(stump for stump in stumps if stump[0] <= least + 1e-12)
        if not 1e-12 < error < 1 - 1 / len(classes) - 1e-9:
            return
        alpha = 0.5 * math.log((1 - error) / error * (len(classes) - 1))
        yield error, alpha, predicted
        weights = [
            weight * math.exp(-alpha if guess == label else alpha)
            for weight, guess, label in zip(weights, predicted, labels, strict=True)
        ]
        weights = [weight / sum(weights) for weight in weights]


@example(seed=9732, n_rows=6, n_features=1, n_classes=2, weighted=False)  # a leaf's classes tie
@given(
    st.integers(0, 10_000), st.integers(6, 30), st.integers(1, 3), st.integers(2, 4), st.booleans()
)
def test_agrees_with_plain_python_round_by_round(seed, n_rows, n_features, n_classes, weighted):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (n_rows, n_features)).astype(float)
    X[:2, 0] = 0, 1
    y = rng.permutation(np.arange(n_rows) % n_classes)
    weights = rng.uniform(0.1, 3, n_rows) if weighted else np.ones(n_rows)
    expected = list(plain_adaboost(X.tolist(), y.tolist(), weights.tolist(), 8))
    model = AdaBoostClassifier(n_estimators=8).fit(X, y, weights)
    assert model.estimator_errors_[: len(expected)] == pytest.approx([e for e, _, _ in expected])
    assert model.estimator_weights_[: len(expected)] == pytest.approx([a for _, a, _ in expected])
    votes = np.zeros((n_rows, n_classes))
    for (_, alpha, predicted), stage in zip(expected, model.staged_predict_proba(X), strict=False):
        votes[np.arange(n_rows), predicted] += 2 * alpha
        assert stage == pytest.approx(np.exp(votes) / np.exp(votes).sum(axis=1, keepdims=True))


def test_the_five_point_example():
    model = AdaBoostClassifier(n_estimators=3).fit([[1], [2], [3], [4], [5]], [1, 1, -1, 1, -1])
    assert model.estimator_errors_ == pytest.approx([1 / 5, 1 / 8, 3 / 14])


@pytest.mark.parametrize(("wrong", "alpha"), [(3, 0.4236), (4, 0.2027)])
def test_worked_votes(wrong, alpha):
    X = [[0]] * 10 + [[1]] * 10
    y = [1] * wrong + [0] * (10 - wrong) + [0] * wrong + [1] * (10 - wrong)
    model = AdaBoostClassifier(n_estimators=1).fit(X, y)
    assert model.estimator_weights_[0] == pytest.approx(alpha, abs=5e-5)


def test_the_last_learner_is_left_at_chance(fitted):
    _, y, F = fitted
    for before, after in zip([0, *F], F, strict=False):
        weights = np.exp(-y * after)
        assert np.average(np.sign(after - before) != y, weights=weights) == pytest.approx(0.5)


def test_the_loss_is_the_product_of_z_and_bounds_the_error(fitted):
    model, y, F = fitted
    for row, scores in zip(model.diagnostics(), F, strict=True):
        assert row["z"] == pytest.approx(2 * math.sqrt(row["error"] * (1 - row["error"])))
        assert row["edge"] == pytest.approx(0.5 - row["error"])
        assert row["exponential_loss"] == pytest.approx(np.exp(-y * scores).mean())
        assert row["training_error"] == pytest.approx((np.where(scores > 0, 1, -1) != y).mean())
        assert row["training_error"] <= row["z_bound"] <= row["edge_bound"]
    edges = 0.5 - model.estimator_errors_
    assert row["edge_bound"] == pytest.approx(math.exp(-2 * (edges**2).sum()))


def test_each_vote_minimises_the_exponential_loss(fitted):
    _, y, F = fitted
    for before, after in zip([0, *F], F, strict=False):
        losses = [np.exp(-y * (before + s * (after - before))).mean() for s in (0.98, 1, 1.02)]
        assert np.argmin(losses) == 1


def test_margins(fitted, hastie):
    (model, y, F), X = fitted, hastie[0]
    margins = model.margins(X, y)
    assert margins == pytest.approx(y * F[-1] / model.estimator_weights_.sum())
    assert np.array_equal(margins > 0, model.predict(X) == y)
    thresholds, shares = model.margin_distribution(X, y)
    assert shares == pytest.approx([(margins <= threshold).mean() for threshold in thresholds])
    assert model.predict_proba(X)[:, 1] == pytest.approx(1 / (1 + np.exp(-2 * F[-1])))


def test_the_z_bound_holds_for_real_leaves_and_shrinkage(hastie):
    X, y = hastie[:2]
    model = AdaBoostClassifier(algorithm="real", learning_rate=0.5, max_depth=2).fit(X, y)
    last = model.diagnostics()[-1]
    assert last["z_bound"] == pytest.approx(np.exp(-y * model.decision_function(X)).mean())
    assert (last["alpha"], last["edge_bound"]) == (None, None)


def test_figures_that_do_not_apply_are_none():
    X, y = load_iris(return_X_y=True)
    samme = AdaBoostClassifier().fit(X, y).diagnostics()[0]
    logistic = AdaBoostClassifier(algorithm="logistic").fit(X, y == 1).diagnostics()[0]
    assert (samme["z_bound"], samme["edge_bound"], logistic["z"], logistic["z_bound"]) == (
        None,
    ) * 4


def test_a_foreign_learner_gives_scikit_learns_rounds():
    X, y = load_iris(return_X_y=True)
    X = X + np.random.default_rng(0).normal(0, 0.4, X.shape)
    stump = DecisionTreeClassifier(max_depth=1)
    ours = AdaBoostClassifier(stump, n_estimators=15).fit(X, y)
    theirs = SklearnAdaBoost(stump, n_estimators=15, random_state=0).fit(X, y)
    assert ours.estimator_errors_ == pytest.approx(theirs.estimator_errors_)
    assert 2 * ours.estimator_weights_ == pytest.approx(theirs.estimator_weights_)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_deep_trees_split_as_scikit_learns_gini_trees_do(n_classes):
    rng = np.random.default_rng(n_classes)
    X = rng.integers(0, 40, (3000, 6)) * (rng.random((3000, 6)) < [1, 1, 1, 1, 0.3, 0.3])
    y = (X[:, 0] // 9 + X[:, 1] // 15 + X[:, 4] // 20 + (rng.random(3000) < 0.2)) % n_classes
    weights = rng.uniform(0.5, 2, 3000)
    ours = AdaBoostClassifier(n_estimators=1, max_depth=4).fit(X, y, weights)
    theirs = DecisionTreeClassifier(max_depth=4).fit(X, y, weights)
    assert np.array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_leaves_take_a_newton_step(n_classes):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 500)
    y = (x + (rng.random(500) < 0.4) * rng.integers(0, n_classes, 500)) % n_classes
    model = AdaBoostClassifier(algorithm="logistic", n_estimators=3, learning_rate=0.5).fit(
        x[:, None], y
    )
    scores = np.tile(np.log(np.bincount(y) / 500), (500, 1))
    for stage in model.staged_predict_proba(x[:, None]):
        p = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        for leaf in (x == 0, x == 1):
            step = (np.eye(n_classes)[y] - p)[leaf].sum(axis=0) / (
                (p * (1 - p))[leaf].sum(axis=0) + LEAF_RIDGE
            )
            scores[leaf] += 0.5 * (n_classes - 1) / n_classes * step
        assert stage == pytest.approx(np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True))


def test_logistic_trees_move_on_from_a_split_that_is_used_up():
    """Weights alone would choose the first feature for ever, as it parts the classes best."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (20_000, 2))
    y = np.where(X[:, 0], 2 + (rng.random(20_000) < 0.5), rng.random(20_000) < 0.35 + 0.3 * X[:, 1])
    model = AdaBoostClassifier(algorithm="logistic", n_estimators=30, max_samples=None).fit(X, y)
    assert model.predict_proba([[0, 0], [0, 1]])[:, 1] == pytest.approx([0.35, 0.65], abs=0.03)


def test_a_large_sampled_fit_is_as_good_as_an_exact_one():
    X, y = make_hastie_10_2(100_000, random_state=0)
    sampled, exact = (
        AdaBoostClassifier(algorithm="logistic", n_estimators=30, max_depth=4, max_samples=most)
        .fit(X[:80_000], y[:80_000])
        .score(X[80_000:], y[80_000:])
        for most in (8000, None)
    )
    assert sampled > exact - 0.01 > 0.9


@pytest.mark.parametrize(("algorithm", "most"), [("discrete", 0.14), ("real", 0.065)])
def test_hastie_10_2(hastie, algorithm, most):
    X, y, X_test, y_test = hastie
    model = AdaBoostClassifier(n_estimators=400, algorithm=algorithm).fit(X, y)
    assert 1 - model.score(X_test, y_test) <= most


def with_wrong_labels(y, share):
    flipped = np.random.default_rng(0).random(len(y)) < share
    return np.where(flipped, -y, y), flipped


def test_logistic_loss_beats_exponential_on_wrong_labels(hastie):
    X, y, X_test, y_test = hastie
    noisy, _ = with_wrong_labels(y, 0.1)
    accuracy = {
        algorithm: AdaBoostClassifier(
            n_estimators=400, algorithm=algorithm, learning_rate=0.5, max_samples=None
        )
        .fit(X, noisy)
        .score(X_test, y_test)
        for algorithm in ("discrete", "real", "logistic")
    }
    assert accuracy["logistic"] > max(accuracy["discrete"], accuracy["real"])


def test_the_heaviest_rows_are_the_wrong_labels(hastie):
    noisy, flipped = with_wrong_labels(hastie[1], 0.03)
    rows, _ = AdaBoostClassifier(algorithm="real").fit(hastie[0], noisy).heaviest_rows(20)
    assert flipped[rows].mean() >= 0.8


def test_test_error_keeps_falling_after_training_error_is_zero(hastie):
    X, y, X_test, y_test = hastie
    model = AdaBoostClassifier(n_estimators=400, max_depth=5).fit(X, y)
    perfect_at = [row["training_error"] for row in model.diagnostics()].index(0)
    accuracy = list(model.staged_score(X_test, y_test))
    assert accuracy[-1] > accuracy[perfect_at] + 0.015


def test_real_leaves_do_not_run_away_on_wrong_labels(hastie):
    X, y, X_test, y_test = hastie
    model = AdaBoostClassifier(algorithm="real", n_estimators=1000).fit(
        X, with_wrong_labels(y, 0.05)[0]
    )
    steps = np.diff(list(model.staged_decision_function(X)), axis=0)
    accuracy = list(model.staged_score(X_test, y_test))
    assert np.abs(steps).max() <= 0.5 * math.log(2 * len(y) + 1)
    assert accuracy[-1] > max(accuracy) - 0.05
