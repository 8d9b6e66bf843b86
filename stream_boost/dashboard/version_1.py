"""The migration of version 1 snapshots: what version 2 added, as far as it can be worked out.

`upgrade` fills in what one snapshot tells. `look_back` adds what takes the ones before it too.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from msgspec.structs import replace

from stream_boost.dashboard.records import (
    Alarm,
    Distribution,
    Judged,
    Pace,
    Positive,
    Scores,
    Snapshot,
    Span,
)
from stream_boost.dashboard.sums import PERIOD_SCORES, Outcomes

# As version 1 had them, whatever the monitor uses today.
BLOCK = 500
RARE_SHARE = 0.2

RECENT_LABELS = 2_000
RECENT_POSITIVES = 50
MAX_CONFUSIONS = 20


def upgrade(snapshot: Snapshot) -> Snapshot:
    scores, row = snapshot.performance, snapshot.row
    snapshot.warming_up = snapshot.status == "warming_up"
    if scores.positive_class is not None:
        is_rare = (snapshot.totals.majority_accuracy or 0) > 1 - RARE_SHARE
        snapshot.positive = Positive(scores.positive_class, is_rare, leads=is_rare)
    if scores.confusion is not None:  # no matrix was kept above 20 classes
        _count_classes(scores, _pairs(snapshot))
    if labels := scores.labels - scores.unanswered:

        def total(mean: float | None) -> float | None:
            return None if mean is None else mean * labels

        # Which events the labels judge was not recorded, so they stand where they came.
        judged = Judged(
            from_row=min(row - snapshot.events + 1, row),
            to_row=row,
            labels=labels,
            right=total(scores.accuracy),
            unchanged=total(scores.no_change_accuracy),
            loss=total(scores.log_loss),
            support={name: counts[0] for name, counts in scores.by_class.items()},
            caught=scores.caught,
            missed=scores.missed,
            false_alerts=scores.false_alerts,
        )
        snapshot.judged = [judged]
    for alarm in snapshot.alarms:
        if row - alarm.row < BLOCK:  # or else the snapshot describes a later block
            alarm.distribution = _distribution(snapshot, alarm)
    return snapshot


def look_back(newest_first: Iterable[Snapshot]) -> tuple[Scores, Pace]:
    """Return `recent` and `pace` for the first of these snapshots."""
    snapshots = list(newest_first)
    if not snapshots:
        return Scores(labels=0), Pace()
    labelled = [snapshot for snapshot in snapshots if snapshot.judged]
    return _recent(snapshots[0], labelled), _pace(snapshots, labelled)


def _recent(newest: Snapshot, labelled: list[Snapshot]) -> Scores:
    if not labelled:
        return Scores(labels=0)
    pooled = []
    outcomes, pairs = Outcomes(0, 0), Counter[tuple[str, str]]()
    positive = newest.positive
    for snapshot in labelled:
        pooled.append(snapshot)
        outcomes.absorb(Outcomes.of(snapshot.judged[0], snapshot))
        pairs += _pairs(snapshot)
        lacks_positives = (
            positive and positive.is_rare and outcomes.support[positive.name] < RECENT_POSITIVES
        )
        if outcomes.labels >= RECENT_LABELS and not lacks_positives:
            break
    recent = Scores(
        labels=outcomes.labels,
        positive_class=newest.performance.positive_class,
        calibration=_calibration(pooled),
        span=Span(pooled[-1].judged[0].from_row, pooled[0].row),
    )
    for name in ("accuracy", "no_change_accuracy", "majority_accuracy", "log_loss", *PERIOD_SCORES):
        setattr(recent, name, outcomes.score(name))
    if all(snapshot.performance.confusion is not None for snapshot in pooled):
        _count_classes(recent, pairs)
        recalls = [right / labels for labels, right, _ in recent.by_class.values() if labels]
        recent.balanced_accuracy = sum(recalls) / len(recalls) if len(recalls) > 1 else None
        classes = newest.classes
        recent.confusion = [[pairs[true, predicted] for predicted in classes] for true in classes]
    return recent


def _pace(snapshots: list[Snapshot], labelled: list[Snapshot]) -> Pace:
    newest, oldest = snapshots[0], snapshots[-1]
    pace = Pace()
    if newest.time is not None and oldest.time is not None and len(snapshots) > 1:
        pace.period_seconds = (newest.time - oldest.time) / (len(snapshots) - 1)
    if labelled:
        rows = [snapshot.row for snapshot in labelled]
        pace.last_label_row = rows[0]
        pace.events_without_labels = max(0, newest.row - rows[0])
        gaps = [later - earlier for later, earlier in pairwise(rows)]
        pace.usual_without_labels = max([BLOCK, *gaps])
    return pace


def _pairs(snapshot: Snapshot) -> Counter[tuple[str, str]]:
    """How often each true class was predicted as each class."""
    classes, pairs = snapshot.classes, Counter[tuple[str, str]]()
    for true, row in zip(classes, snapshot.performance.confusion or [], strict=False):
        for predicted, count in zip(classes, row, strict=False):
            if count:
                pairs[true, predicted] = count
    return pairs


def _count_classes(scores: Scores, pairs: Counter[tuple[str, str]]) -> None:
    counts: dict[str, list[int]] = {name: [0, 0, 0] for pair in pairs for name in pair}
    for (true, predicted), count in pairs.items():
        counts[true][0] += count
        counts[true][1] += count * (true == predicted)
        counts[predicted][2] += count
    by_labels = sorted(counts.items(), key=lambda item: -item[1][0])
    scores.by_class = {name: (n, right, predicted) for name, (n, right, predicted) in by_labels}
    errors = [(*pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]]
    scores.confusions, scores.errors = errors[:MAX_CONFUSIONS], sum(n for *_, n in errors)
    if scores.positive_class is not None:
        labels, right, predicted_as = counts.get(scores.positive_class, (0, 0, 0))
        scores.caught, scores.missed = right, labels - right
        scores.false_alerts = predicted_as - right


def _calibration(snapshots: list[Snapshot]) -> list[tuple[float, float, int]]:
    tenths: dict[int, tuple[float, float, int]] = {}
    for snapshot in snapshots:
        for confidence, accuracy, count in snapshot.performance.calibration or []:
            tenth = int(min(max(confidence, 0) * 10, 9))
            sure, right, seen = tenths.get(tenth, (0.0, 0.0, 0))
            tenths[tenth] = sure + confidence * count, right + accuracy * count, seen + count
    return [(sure / n, right / n, n) for _, (sure, right, n) in sorted(tenths.items()) if n]


def _distribution(snapshot: Snapshot, alarm: Alarm) -> Distribution | None:
    if mix := {"prediction": snapshot.predictions, "label": snapshot.labels}.get(alarm.kind):
        return replace(mix, categories=snapshot.classes)
    feature = snapshot.features.get(alarm.feature or "")
    if feature and alarm.kind == "feature":  # its sentence gives shares of the values present
        return replace(feature, missing=None, reference_missing=None)
    return feature
