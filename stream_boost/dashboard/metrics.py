"""The latest snapshots as Prometheus metrics, with a bounded set of labels."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_boost.dashboard.follow import Follower
from stream_boost.dashboard.history import KeyHistory, short_name
from stream_boost.dashboard.snapshots import AlarmKind, Snapshot, Status
from stream_boost.dashboard.timeline import SCORES

# The first names seen keep their places: a changing choice would fill Prometheus with old series.
MAX_KEYS = 50
MAX_FEATURES = 50

# name: (help, labels after "key"). Names that end in _total are counters.
_KEY_METRICS = {
    "events_total": ("Events seen.", ()),
    "labels_total": ("Labels judged.", ()),
    "alarms_total": ("Alarms raised.", ()),
    "waiting_events": ("Events seen and not yet judged.", ()),
    "active_alarms": ("Alarms that are not over.", ("kind",)),
    **{
        score: (f"The {score.replace('_', ' ')} of the latest period.", ())
        for score in (*SCORES, "estimated_accuracy", "frozen_accuracy")
    },
    "prediction_distance": ("Distance of the predicted classes from the reference, 0 to 1.", ()),
    "label_distance": ("Distance of the true classes from the reference, 0 to 1.", ()),
    "feature_distance": ("Distance of a feature from the reference, 0 to 1.", ("feature",)),
    "feature_missing_ratio": ("Share of events that lack a feature.", ("feature",)),
    "feature_drifted": ("1 while a feature is in alarm.", ("feature",)),
    "feature_importance": ("A feature's share of the booster's importance.", ("feature",)),
    "blend_share": ("A member's share of the blend.", ("member",)),
}

Sample = tuple[str, tuple[str, ...], float | None]


class SnapshotCollector(Collector):
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._features: dict[str, set[str]] = {}  # the labelled features of each labelled key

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
        keys = list(follower.history.keys.values())
        statuses = Counter(key.status for key in keys)
        by_status = _family("keys", "Keys by status, labelled or not.", ("status",))
        for status in get_args(Status):
            by_status.add_metric([status], statuses[status])
        yield by_status
        labelled = self._labelled(keys)
        yield _single(
            "unlabelled_keys_in_alarm",
            f"Keys in alarm beyond the {MAX_KEYS} that have series of their own.",
            statuses["alarm"] - sum(key.status == "alarm" for key in labelled),
        )
        yield from self._per_key(labelled)

    def _labelled(self, keys: list[KeyHistory]) -> list[KeyHistory]:
        for key in islice(keys, MAX_KEYS):
            if len(self._features) < MAX_KEYS:
                self._features.setdefault(key.name, set())
        return [key for key in keys if key.name in self._features]

    def _per_key(self, keys: list[KeyHistory]) -> Iterator[Metric]:
        families = {
            name: _family(name, text, ("key", *labels))
            for name, (text, labels) in _KEY_METRICS.items()
        }
        for key in keys:
            latest, features = key.latest(), self._features[key.name]
            new_features = [name for name in latest.features if name not in features]
            features.update(new_features[: MAX_FEATURES - len(features)])
            for name, labels, value in _samples(latest, features):
                if value is not None:
                    families[name].add_metric([key.name, *map(short_name, labels)], value)
        yield from families.values()


def _samples(snapshot: Snapshot, features: set[str]) -> Iterator[Sample]:
    yield "events_total", (), snapshot.row
    yield "labels_total", (), snapshot.totals.labels
    yield "alarms_total", (), snapshot.totals.alarms
    yield "waiting_events", (), snapshot.waiting
    for kind in get_args(AlarmKind):
        yield "active_alarms", (kind,), sum(alarm.kind == kind for alarm in snapshot.active)
    for score in SCORES:
        yield score, (), getattr(snapshot.performance, score)
    yield "estimated_accuracy", (), snapshot.estimated_accuracy
    yield "frozen_accuracy", (), snapshot.frozen_accuracy
    yield "prediction_distance", (), snapshot.predictions.distance
    yield "label_distance", (), snapshot.labels.distance
    for name, feature in snapshot.features.items():
        if name in features:
            yield "feature_distance", (name,), feature.distance
            yield "feature_missing_ratio", (name,), feature.missing
            yield "feature_drifted", (name,), feature.state == "drifted"
    if snapshot.booster:
        for name, share in snapshot.booster.importances.items():
            if name in features:
                yield "feature_importance", (name,), share
        for member, share in snapshot.booster.shares.items():
            yield "blend_share", (member,), share


def _family(
    name: str, text: str, labels: tuple[str, ...]
) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"stream_boost_{name}", text, labels=labels)


def _single(name: str, text: str, value: float) -> Metric:
    family = _family(name, text, ())
    family.add_metric([], value)
    return family
