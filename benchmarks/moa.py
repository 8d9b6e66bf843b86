"""MOA's learners, run and timed inside the JVM."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from capymoa.classifier import AdaptiveRandomForestClassifier, NoChange, OzaBoost, SAMkNN
from capymoa.evaluation import prequential_evaluation
from capymoa.stream import ARFFStream

from benchmarks.common import Stream

LEARNERS = {"MOA ARF": AdaptiveRandomForestClassifier, "MOA OzaBoost": OzaBoost}


@contextlib.contextmanager
def as_arff(stream: Stream) -> Iterator[ARFFStream]:
    """A numeric stream, as a file that the JVM reads for itself."""
    labels = stream.codes
    header = [
        "@relation stream",
        *(f"@attribute x{place} numeric" for place in range(stream.X.shape[1])),
        f"@attribute label {{{','.join(map(str, range(labels.max() + 1)))}}}",
        "@data",
    ]
    rows = stream.X.assign(label=labels).to_csv(header=False, index=False, na_rep="?")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "stream.arff").write_text("\n".join([*header, rows]))
        yield ARFFStream(str(path))


def run(name: str, stream: Stream) -> tuple[float, float]:
    """Accuracy and seconds on a numeric stream, less the time that MOA takes to read it."""
    with as_arff(stream) as source:

        def evaluate(learner: Any, rows: int | None = None) -> Any:
            return prequential_evaluation(source, learner(source.get_schema()), rows)

        evaluate(LEARNERS[name], 500)  # lets the JVM compile
        reading = min(evaluate(NoChange).wallclock() for _ in range(2))
        result = evaluate(LEARNERS[name])
    return result.cumulative.accuracy() / 100, result.wallclock() - reading


def sam_knn(stream: Stream) -> float:
    """Its accuracy, on category codes and numbers that are scaled over the whole file."""
    X = stream.X.assign(**{name: pd.factorize(stream.X[name])[0] for name in stream.categorical})
    scaled = ((X - X.min()) / (X.max() - X.min())).fillna(0)
    with as_arff(stream._replace(X=scaled)) as source:
        learner = SAMkNN(source.get_schema(), k=5, limit=5000)
        return prequential_evaluation(source, learner).cumulative.accuracy() / 100
