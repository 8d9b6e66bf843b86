"""The monitor's public face: checks what it is given, joins late labels, and buffers."""

import json
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from stream_boost import storage
from stream_boost.estimators.parameters import names, whole
from stream_boost.monitor.alarms import Alarm
from stream_boost.monitor.batches import (
    one_per_row,
    read_rows,
    with_earlier_events,
    with_own_labels,
)
from stream_boost.monitor.outcomes import as_list, check_label, check_probabilities
from stream_boost.monitor.reading import Event, plain, read_time, read_times
from stream_boost.monitor.recorder import Entry, Recorder, Served
from stream_boost.monitor.snapshot import Snapshot, booster_panel
from stream_boost.serving.join import MAX_WAITING, DuplicateError, LabelJoin
from stream_boost.serving.judged import Judged

STATE_VERSION = 1
_KIND = "DriftMonitor"


class DriftMonitor:
    """Watches any classifier's events, predictions and labels, in bounded memory.

    Every `period` events it makes a snapshot: a dict that JSON can hold, with performance, each
    feature's drift and the alarms. Each call returns the snapshots that it completed. `model` is
    only read, for its `report()`. `key` is copied into the snapshots. At most `max_waiting` events
    wait for a late label. Bad input raises ValueError or TypeError and changes nothing.

    >>> monitor = DriftMonitor()
    >>> for row in range(2000):
    ...     _ = monitor.observe({}, {"ok": 0.9, "fraud": 0.1}, "ok" if row < 1000 else "fraud")
    >>> monitor.alarms[0]["message"]
    "The model's error rose from 0% to 100% over 100 labels."
    """

    def __init__(
        self,
        model: Any = None,
        *,
        period: int = 500,
        key: Any = None,
        nominal_attributes: Collection[Hashable] | None = None,
        max_waiting: int = MAX_WAITING,
        on_snapshot: Callable[[Snapshot], Any] | None = None,
        on_alarm: Callable[[Alarm], Any] | None = None,
    ) -> None:
        try:
            key = json.loads(json.dumps(key, allow_nan=False))
        except (TypeError, ValueError):
            raise ValueError(f"key must be a value that JSON can hold; got {key!r}") from None
        self.model = model
        self.on_snapshot = on_snapshot
        self.on_alarm = on_alarm
        self._last_label: Any = None
        self._nominal = names("nominal_attributes", nominal_attributes)
        self._join: LabelJoin[Entry, Any] = LabelJoin(max_waiting)
        self._recorder = Recorder(whole("period", period, 1), key, self._nominal)
        # Single events wait here until the recorder has work to do, and then go as arrays.
        self._scored: list[Entry] = []
        self._judged: list[Entry] = []
        self._measure_room()

    @property
    def period(self) -> int:
        """The number of events in a snapshot."""
        return self._recorder.period

    @property
    def rows(self) -> int:
        """The number of events seen."""
        return self._recorder.rows + len(self._scored)

    @property
    def alarms(self) -> list[Alarm]:
        """The latest 1,000 alarms, oldest first."""
        return [dict(alarm) for alarm in self._recorder.log.kept]

    def observe(
        self, x: Event, probabilities: Served, y: Any = None, *, id: Any = None, t: Any = None
    ) -> list[Snapshot]:
        """Take an event and what was predicted for it. With an `id`, its label may come later."""
        entry = _entry(x, probabilities, y, self._last_label)
        time = None if t is None else read_time(t)
        new_classes = self._check(entry[1], y)
        if id is not None:
            try:
                first, y = self._join.add(id, entry, y)
            except DuplicateError:
                return self._count_duplicate()
            if first is not entry:
                return self._accept_label(first, y)
            entry = (entry[0], entry[1], y, entry[3])
        self._scored.append(entry)
        return self._accept(entry, new_classes, time)

    def label(self, id: Any, y: Any) -> list[Snapshot]:
        """Judge the event that was observed with `id`. A second label for it is ignored."""
        self._recorder.classes.check([y])
        try:
            waiting, _ = self._join.add(id, None, y)
        except DuplicateError:
            return self._count_duplicate()
        return self._accept_label(waiting, y)

    def judge(self, x: Event, probabilities: Served, y: Any, last_label: Any) -> list[Snapshot]:
        """Take the label of an event that was observed with no id, and that the caller has kept.

        `probabilities` are those served then, and `last_label` the latest label known then.
        """
        entry = _entry(x, probabilities, y, last_label)
        hash(last_label)  # a list would fail later, amid other events
        if y is None:
            check_label(y)
        return self._accept(entry, self._check(entry[1], y), None)

    def forget(self, id: Any) -> None:
        """Drop whatever is held under `id`, so that it can name a new event."""
        self._join.forget(id)

    def see_time(self, t: Any) -> None:
        """Note that it is now `t`, for snapshots and alarms, where events carry no time."""
        self._recorder.see_time(read_time(t))

    def observe_many(
        self,
        X: Any,
        probabilities: Any,
        classes: Sequence[Any],
        y: Any = None,
        *,
        t: Any = None,
        judged: Judged | None = None,
    ) -> list[Snapshot]:
        """Do as `observe` would for each row of a frame, or each dict of a list.

        `probabilities` has a column for each of `classes`; a row of zeros is no prediction.
        `judged`, in place of `y`, holds the calls of `judge` that come amid the rows.
        """
        if y is not None and judged is not None:
            raise ValueError("give the labels either in y or in judged, not both")
        classes, known = as_list(classes), self._recorder.classes
        rows = read_rows(X, probabilities, classes, y, self._nominal)
        times = None if t is None else read_times(one_per_row("t", t, len(rows.labels)))

        self._settle()
        if judged is None:
            scored, pairs, debuts = with_own_labels(rows, classes, known, self._last_label)
        else:
            scored, pairs, debuts = with_earlier_events(rows, classes, known, judged, self._nominal)
        if len(pairs.outcomes):
            self._last_label = list(known.codes)[pairs.outcomes["label"][-1]]
        self._recorder.add_batch(scored, pairs, times, debuts)
        return self._deliver()

    def flush(self) -> list[Snapshot]:
        """End the current period now, unless it is empty."""
        self._settle()
        recorder = self._recorder
        if recorder.ledger.events or recorder.ledger.labels:
            recorder.close_period(recorder.classes.names)
        return self._deliver()

    def totals(self) -> dict[str, Any]:
        """Return the metrics of every label so far."""
        self._settle()
        return self._recorder.ledger.totals(self._recorder.classes.names)

    def to_state(self) -> dict[str, Any]:
        """Return everything but the model and the callbacks, as data for `storage.dumps`."""
        self._settle()
        recorder = self._recorder
        return {
            "version": STATE_VERSION,
            "parameters": {
                "period": recorder.period,
                "key": recorder.key,
                "nominal_attributes": sorted(self._nominal, key=repr),
                "max_waiting": self._join.max_waiting,
            },
            "last_label": self._last_label,
            "join": self._join.to_state(lambda entry: [plain(entry[0], self._nominal), *entry[1:]]),
            "recorder": recorder.to_state(),
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], model: Any = None, **callbacks: Any
    ) -> "DriftMonitor":
        """Go on from what `to_state` returned, with `on_snapshot` and `on_alarm` if given."""
        try:
            if state["version"] > STATE_VERSION:
                raise storage.ModelFileError(
                    f"the monitor's state has version {state['version']}, and this stream_boost "
                    f"reads up to version {STATE_VERSION}; upgrade stream_boost to open it"
                )
            monitor = cls(model, **state["parameters"], **callbacks)
            monitor._last_label = state["last_label"]
            monitor._join.load_state(state["join"], tuple)
            monitor._recorder.load_state(state["recorder"])
        except storage.ModelFileError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise storage.ModelFileError(f"the monitor's state is damaged ({error!r})") from error
        monitor._measure_room()
        return monitor

    def to_bytes(self) -> bytes:
        return storage.dumps(_KIND, self.to_state())

    @classmethod
    def from_bytes(cls, data: bytes, model: Any = None, **callbacks: Any) -> "DriftMonitor":
        kind, state = storage.loads(data)
        if kind != _KIND:
            raise storage.ModelFileError(f"the bytes hold a {kind}, not a {_KIND}")
        return cls.from_state(state, model, **callbacks)

    def _check(self, probabilities: Served, y: Any) -> list[Any]:
        """Return the classes that an event brings in, or raise if it is unsound."""
        check_probabilities(probabilities)
        classes = self._recorder.classes
        if classes.known.issuperset(probabilities) and (y is None or y in classes.known):
            return []
        served = [label for label, probability in probabilities.items() if probability > 0]
        return classes.check(served if y is None else [*served, y])

    def _count_duplicate(self) -> list[Snapshot]:
        self._recorder.duplicates += 1
        return []

    def _accept_label(self, waiting: Entry | None, y: Any) -> list[Snapshot]:
        self._recorder.classes.register([y])
        if waiting is None:  # the label is early, and waits
            return []
        return self._accept((waiting[0], waiting[1], y, waiting[3]), [], None)

    def _accept(self, entry: Entry, new_classes: list[Any], time: float | None) -> list[Snapshot]:
        if new_classes:
            self._recorder.classes.register(new_classes)
        if time is not None:
            self._recorder.see_time(time)
        if entry[2] is not None:
            self._judged.append(entry)
            self._last_label = entry[2]
        if len(self._scored) < self._room_for_events and len(self._judged) < self._room_for_labels:
            return []
        self._settle()
        return self._deliver()

    def _settle(self) -> None:
        scored, judged = self._scored, self._judged
        self._scored, self._judged = [], []
        self._recorder.add_entries(scored, judged)
        self._measure_room()

    def _measure_room(self) -> None:
        self._room_for_events = self._recorder.room_for_events()
        self._room_for_labels = self._recorder.room_for_labels()

    def _deliver(self) -> list[Snapshot]:
        """Call back last of all, so that a callback that raises finds the monitor whole."""
        self._measure_room()
        alarms, snapshots = self._recorder.take_news()
        if snapshots:
            snapshots[-1]["booster"] = booster_panel(self.model)
        for callback, news in ((self.on_alarm, alarms), (self.on_snapshot, snapshots)):
            if callback is not None:
                for item in news:
                    callback(item)
        return snapshots


def _entry(x: Any, probabilities: Any, y: Any, last_label: Any) -> Entry:
    """The dicts are copied, because the caller may change them."""
    try:
        return dict(x), dict(probabilities), y, last_label
    except (TypeError, ValueError):
        if not hasattr(x, "keys"):
            raise TypeError(f"x must be a dict of features; got {x!r:.80}") from None
        raise TypeError(
            "probabilities must be a dict from label to probability, as predict_proba_one returns, "
            f"or {{}} for no prediction; got {probabilities!r:.80}"
        ) from None
