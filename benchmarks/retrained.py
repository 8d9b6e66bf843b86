"""What teams run today: LightGBM, refitted on a schedule on the latest labels."""

import itertools
from collections.abc import Callable, Sequence

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.common import Stream

WINDOWS = (2000, 20_000)
SHORT_STREAM = 12_000


def fitter(stream: Stream) -> Callable[[slice], Callable[[slice], np.ndarray]]:
    """From the rows to fit, to a function from rows to their probabilities by class."""
    X, y = stream.X, stream.codes
    X = X.assign(**{name: pd.factorize(X[name])[0] for name in stream.categorical})
    categorical, n_classes = X.columns.get_indexer(stream.categorical).tolist(), int(y.max()) + 1
    matrix = X.to_numpy(float)
    options = {"learning_rate": 0.1, "max_bin": 63, "lambda_l2": 1, "num_threads": 1, "verbose": -1}
    options |= {"objective": "binary"}
    options |= {"objective": "multiclass", "num_class": n_classes} if n_classes > 2 else {}

    def fit(rows: slice) -> Callable[[slice], np.ndarray]:
        data = lightgbm.Dataset(matrix[rows], y[rows], categorical_feature=categorical)
        model = lightgbm.train(options, data, 40 if n_classes > 7 else 100)

        def predict(rows: slice) -> np.ndarray:
            said = model.predict(matrix[rows])
            return said if n_classes > 2 else np.column_stack([1 - said, said])

        return predict

    return fit


def refitted(stream: Stream, window: int, delays: Sequence[int]) -> dict[int, np.ndarray]:
    """Its probabilities for each row, by how many rows later than its own a label comes."""
    n_rows, n_classes, fit = len(stream.y), int(stream.codes.max()) + 1, fitter(stream)
    early, period = (
        ([50, 100, 200], 250) if n_rows < SHORT_STREAM else ([50, 100, 200, 400, 700], 1000)
    )
    said = {delay: np.full((n_rows, n_classes), 1 / n_classes) for delay in delays}
    for now, then in itertools.pairwise([*early, *range(period, n_rows, period), n_rows]):
        ahead = fit(slice(max(0, now - window), now))(slice(now, then + max(delays)))
        for delay in delays:
            said[delay][now + delay : then + delay] = ahead[delay : delay + then - now]
    return said
