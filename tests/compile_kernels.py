"""Fill the kernels' cache once, so that the test workers do not each compile the same ones."""

import numpy as np

from stream_boost import AdaBoostClassifier, DriftMonitor, LiveModel

if __name__ == "__main__":
    X = np.random.default_rng(0).normal(size=(100, 2))
    AdaBoostClassifier().fit(X, X[:, 0] > 0).predict_proba(X)
    live = LiveModel()
    live.monitor = DriftMonitor()
    for a, b in X.tolist():
        live.score({"a": a, "b": b}, label=a > 0)
    live.freeze().score({"a": 1})
