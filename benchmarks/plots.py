"""Draw the manual's plots of AdaBoost's theory, on Hastie 10.2."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_hastie_10_2

from stream_boost import AdaBoostClassifier

ROWS, LABELS = make_hastie_10_2(12_000, random_state=1)
X, Y, X_TEST, Y_TEST = ROWS[:2000], LABELS[:2000], ROWS[2000:], LABELS[2000:]


def held_out_errors(model: AdaBoostClassifier) -> np.ndarray:
    return 1 - np.array(list(model.staged_score(X_TEST, Y_TEST)))


def bounds(axes: plt.Axes) -> None:
    rounds = AdaBoostClassifier(n_estimators=300, max_depth=3).fit(X, Y).diagnostics()
    names = {"edge_bound": "exp(−2Σγ²)", "z_bound": "∏Z", "training_error": "Training error"}
    for key, name in names.items():
        axes.plot([row["round"] for row in rounds], [row[key] for row in rounds], label=name)
    axes.set(xlabel="Round", title="Trees of depth 3")


def margins(errors: plt.Axes, distribution: plt.Axes) -> None:
    for n_rounds in (10, 50, 400):
        model = AdaBoostClassifier(n_estimators=n_rounds, max_depth=5).fit(X, Y)
        distribution.plot(*model.margin_distribution(X, Y), label=f"{n_rounds} rounds")
    distribution.set(xlabel="θ", ylabel="Share of margins ≤ θ", xlim=(-0.3, 1))
    rounds = np.arange(model.n_iter_) + 1
    errors.plot(rounds, held_out_errors(model), label="Test error")
    errors.plot(
        rounds, [row["training_error"] for row in model.diagnostics()], label="Training error"
    )
    errors.set(xlabel="Round", xscale="log", title="Trees of depth 5")


def noise(axes: plt.Axes) -> None:
    noisy = np.where(np.random.default_rng(0).random(len(Y)) < 0.1, -Y, Y)
    for algorithm in ("discrete", "real", "logistic"):
        model = AdaBoostClassifier(
            n_estimators=1000, algorithm=algorithm, learning_rate=0.5, max_samples=None
        )
        axes.plot(np.arange(1000) + 1, held_out_errors(model.fit(X, noisy)), label=algorithm)
    axes.set(
        xlabel="Round", ylabel="Test error", ylim=(0.08, 0.3), title="Stumps, learning rate 0.5"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for draw, panels in ((bounds, 1), (margins, 2), (noise, 1)):
        figure, _ = plt.subplots(1, panels, figsize=(3.5 + 2.5 * panels, 3.2), layout="constrained")
        draw(*figure.axes)
        for axes in figure.axes:
            axes.legend(frameon=False)
        figure.savefig(folder / f"{draw.__name__}.png", dpi=100)


if __name__ == "__main__":
    main()
