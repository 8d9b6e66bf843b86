"""MOA's learners, run and timed inside the JVM."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from capymoa.classifier import AdaptiveRandomForestClassifier, NoChange, OzaBoost
from capymoa.evaluation import prequential_evaluation
from capymoa.stream import ARFFStream

from benchmarks.common import Stream

LEARNERS = {"MOA ARF": AdaptiveRandomForestClassifier, "MOA OzaBoost": OzaBoost}


def run(name: str, stream: Stream) -> tuple[float, float]:
    """Accuracy and seconds on a numeric stream, less the time that MOA takes to read it."""
    labels, classes = pd.factorize(pd.Series(stream.y))
    header = [
        "@relation stream",
        *(f"@attribute x{place} numeric" for place in range(stream.X.shape[1])),
        f"@attribute label {{{','.join(map(str, range(len(classes))))}}}",
        "@data",
    ]
    rows = stream.X.assign(label=labels).to_csv(header=False, index=False, na_rep="?")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "stream.arff").write_text("\n".join([*header, rows]))
        source = ARFFStream(str(path))

        def evaluate(learner: Any, rows: int | None = None) -> Any:
            return prequential_evaluation(source, learner(source.get_schema()), rows)

        evaluate(LEARNERS[name], 500)  # lets the JVM compile
        reading = min(evaluate(NoChange).wallclock() for _ in range(2))
        result = evaluate(LEARNERS[name])
    return result.cumulative.accuracy() / 100, result.wallclock() - reading
