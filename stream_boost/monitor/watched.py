"""The score-then-learn step, with a monitor told of whatever the model took."""

from typing import Any

from stream_boost.monitor.drift_monitor import DriftMonitor
from stream_boost.monitor.snapshot import Snapshot
from stream_boost.serving.step import Features, Probabilities, ScoreThenLearn


def serve(
    step: ScoreThenLearn,
    monitor: DriftMonitor | None,
    x: Features | None,
    label: Any,
    id: Any,
    time: float | None = None,
    shown_time: float | None = None,
) -> tuple[Probabilities | None, list[Snapshot]]:
    """Take an event, or with no `x` a late label. Return any prediction, and any snapshots.

    The model gets `time`, and the monitor `shown_time`. The step alone decides what is bad or a
    duplicate, and the monitor sees a label only once it is learned, so the two never disagree.
    """
    learned, probabilities, early_label = step.learned, None, None
    if x is None:
        step.label(id, label, time)
    else:
        if monitor and id is not None and label is None:
            early_label = step.join.label_for(id, time)
        probabilities = step.event(x, label, id, time)
    if monitor is None:
        return probabilities, []

    taken = (early_label if label is None else label) if step.learned > learned else None
    if x is None or probabilities is None:
        return None, [] if taken is None else monitor.label(id, taken)
    if taken is not None or id is None:
        return probabilities, monitor.observe(x, probabilities, taken, t=shown_time)
    monitor.forget(id)  # the step may have let go of an id that the monitor still holds
    return probabilities, monitor.observe(x, probabilities, id=id, t=shown_time)
