"""The latest snapshots as Prometheus metrics, with a bounded set of labels."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_boost.dashboard.follow import Follower
from stream_boost.dashboard.health import KeyHealth, health_of_keys
from stream_boost.dashboard.history import KeyHistory
from stream_boost.dashboard.names import short_name
from stream_boost.dashboard.records import Scores, Snapshot
from stream_boost.monitor.alarms import KINDS
from stream_boost.monitor.health import STATUSES

# The first names seen keep their places: a changing choice would fill Prometheus with old series.
MAX_KEYS = 50
MAX_NAMES = 50  # of each key's features, and of its classes

SCORES = (
    *("accuracy", "no_change_accuracy", "majority_accuracy", "balanced_accuracy"),
    *("log_loss", "auc", "average_precision", "calibration_error"),
)
CATCHES = {
    "caught": "Positives that had an alert",
    "missed": "Positives that had no alert",
    "false_alerts": "Alerts on events that were not positive",
}

# name: (help, labels after "key"). Names that end in _total are counters.
_KEY_METRICS = {
    "healthy": ("1 if there is evidence that all is well, and else 0.", ()),
    "status": ("1 for each status that holds; there may be several.", ("status",)),
    "snapshot_timestamp_seconds": ("When the key's latest snapshot was written.", ()),
    "events_total": ("Events seen.", ()),
    "labels_total": ("Labels judged.", ()),
    "alarms_total": ("Alarms raised.", ()),
    "waiting_events": ("Events seen and not yet judged.", ()),
    "active_alarms": ("Alarms that are not over.", ("kind",)),
    "recent_labels": ("How many labels the scores are of.", ()),
    **{score: (f"The {score.replace('_', ' ')} on the latest labels.", ()) for score in SCORES},
    "estimated_accuracy": ("The mean confidence of the latest predictions.", ()),
    "frozen_accuracy": ("The accuracy of the frozen reference model.", ()),
    **{
        f"recent_{n}": (f"{text}, in the latest labels.", ("class",)) for n, text in CATCHES.items()
    },
    **{f"{n}_total": (f"{text}, in the whole run.", ("class",)) for n, text in CATCHES.items()},
    "daily_alerts": ("Alerts a day, lately.", ("class",)),
    "recall": ("Share of a class that was predicted as it, in the latest labels.", ("class",)),
    "precision": ("Share of a class's predictions that were right, likewise.", ("class",)),
    "incumbent_average_precision": ("The incumbent's average precision, likewise.", ()),
    "incumbent_verdict": ("1 if ahead of it beyond chance, -1 if behind it so, else 0.", ()),
    "prediction_distance": ("Distance of the predicted classes from the reference, 0 to 1.", ()),
    "label_distance": ("Distance of the true classes from the reference, 0 to 1.", ()),
    "feature_distance": ("Distance of a feature from the reference, 0 to 1.", ("feature",)),
    "feature_missing_ratio": ("Share of events that lack a feature.", ("feature",)),
    "feature_drifted": ("1 while a feature is in alarm.", ("feature",)),
    "feature_importance": ("A feature's share of the booster's importance.", ("feature",)),
    "blend_share": ("A member's share of the blend.", ("member",)),
}

Sample = tuple[str, tuple[str, ...], float | None]


@dataclass
class _Labelled:
    """The names that have series of their own, within one key."""

    features: set[str] = field(default_factory=set)
    classes: set[str] = field(default_factory=set)


class SnapshotCollector(Collector):
    """Exports what the page shows: the same health, and the scores of its tiles."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._labelled: dict[str, _Labelled] = {}  # by key

    def collect(self) -> Iterator[Metric]:
        follower = self._follower
        yield _single("loading", "1 until the files have been read once.", not follower.caught_up)
        yield _single("skipped_lines_total", "Lines that could not be used.", follower.n_skipped)
        if not follower.caught_up:
            return  # old snapshots would pass for the present, and fire alerts
        yield _single(
            "last_snapshot_timestamp_seconds",
            "When the latest snapshot was written; 0 if there is none.",
            follower.written_at or 0,
        )
        keys = health_of_keys(follower.history, time.time())
        statuses = Counter(health["status"] for _, health in keys)
        by_status = _family("keys", "Keys by their worst status, labelled or not.", ("status",))
        for status in STATUSES:
            by_status.add_metric([status], statuses[status])
        yield by_status
        first_seen = islice(follower.history.keys, MAX_KEYS)
        self._labelled = {name: self._labelled.get(name, _Labelled()) for name in first_seen}
        levels = Counter(health["level"] for key, health in keys if key.name not in self._labelled)
        for level, name in [("alarm", "in_alarm"), ("caution", "in_caution")]:
            text = f"Keys at the level {level}, beyond the {MAX_KEYS} with series of their own."
            yield _single(f"unlabelled_keys_{name}", text, levels[level])
        yield from self._per_key([each for each in keys if each.key.name in self._labelled])

    def _per_key(self, keys: list[KeyHealth]) -> Iterator[Metric]:
        families = {
            name: _family(name, text, ("key", *labels))
            for name, (text, labels) in _KEY_METRICS.items()
        }
        for key, health in keys:
            labelled = self._labelled[key.name]
            for name, labels, value in [
                *_health_samples(key, health),
                *_score_samples(key.latest, labelled.classes),
                *_event_samples(key, labelled.features),
            ]:
                if value is not None:
                    families[name].add_metric([key.name, *map(short_name, labels)], value)
        yield from families.values()


def _health_samples(key: KeyHistory, health: dict[str, Any]) -> Iterator[Sample]:
    latest, holding = key.latest, {reason["status"] for reason in health["reasons"]}
    yield "healthy", (), health["status"] == "ok"
    for status in STATUSES:
        yield "status", (status,), status in holding
    yield "snapshot_timestamp_seconds", (), key.origin.written_at if key.origin else None
    yield "events_total", (), latest.row
    yield "labels_total", (), latest.totals.labels
    yield "alarms_total", (), latest.totals.alarms
    yield "waiting_events", (), latest.waiting
    kinds = Counter(alarm.kind if alarm.kind in KINDS else "other" for alarm in latest.active)
    for kind in dict.fromkeys([*KINDS, *kinds]):
        yield "active_alarms", (kind,), kinds[kind]


def _score_samples(latest: Snapshot, classes: set[str]) -> Iterator[Sample]:
    recent: Scores = latest.recent or latest.performance
    yield "recent_labels", (), recent.labels
    for score in SCORES:
        yield score, (), getattr(recent, score)
    yield "frozen_accuracy", (), latest.frozen_accuracy
    if latest.positive:
        positive = (latest.positive.name,)
        yield "daily_alerts", positive, recent.alerts_per_day
        for name in CATCHES:
            yield f"recent_{name}", positive, getattr(recent, name)
            yield f"{name}_total", positive, getattr(latest.totals, name)
    for name in _admit(recent.by_class, classes):
        labels, right, predicted = recent.by_class[name]
        yield "recall", (name,), right / labels if labels else None
        yield "precision", (name,), right / predicted if predicted else None
    if compare := recent.compare:
        ahead = None if compare.verdict.could_be_chance else compare.verdict.ahead
        yield "incumbent_average_precision", (), compare.incumbent.average_precision
        yield "incumbent_verdict", (), (ahead == "model") - (ahead == "incumbent")


def _event_samples(key: KeyHistory, features: set[str]) -> Iterator[Sample]:
    """From the latest snapshot that had events, since a heartbeat describes none."""
    snapshot = next((each for each in key.newest_first() if each.events), key.latest)
    yield "estimated_accuracy", (), snapshot.estimated_accuracy
    yield "prediction_distance", (), snapshot.predictions.distance
    yield "label_distance", (), key.latest.labels.distance
    for name in _admit(snapshot.features, features):
        feature = snapshot.features[name]
        yield "feature_distance", (name,), feature.distance
        yield "feature_missing_ratio", (name,), feature.missing
        yield "feature_drifted", (name,), feature.state == "drifted"
    if snapshot.booster:
        for name, share in snapshot.booster.importances.items():
            if name in features:
                yield "feature_importance", (name,), share
        for member, share in snapshot.booster.shares.items():
            yield "blend_share", (member,), share


def _admit(names: Iterable[str], labelled: set[str]) -> Iterator[str]:
    """Yield the names that have a series, giving one to new names while there is room."""
    for name in names:
        if len(labelled) < MAX_NAMES:
            labelled.add(name)
        if name in labelled:
            yield name


def _family(
    name: str, text: str, labels: tuple[str, ...]
) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"stream_boost_{name}", text, labels=labels)


def _single(name: str, text: str, value: float) -> Metric:
    family = _family(name, text, ())
    family.add_metric([], value)
    return family
