"""Many events at once: the same decisions as one at a time, with the loops compiled."""

import datetime as dt
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_boost.core.jit import interrupts_deferred
from stream_boost.core.live.history import NO_LABEL
from stream_boost.core.live.keys import NO_KEY
from stream_boost.core.live.steps import SCHEDULED
from stream_boost.encoding.frames import read_frame
from stream_boost.encoding.labels import MAX_CLASSES
from stream_boost.encoding.tables import Column, Table, read_column
from stream_boost.encoding.values import MISSING
from stream_boost.estimators import parameters
from stream_boost.serving.books import Books
from stream_boost.serving.decisions import Decisions
from stream_boost.serving.driver import Driver, ReadEvent
from stream_boost.serving.entities import as_category, entity_keys
from stream_boost.serving.features import check_texts, packed
from stream_boost.serving.join import DuplicateError
from stream_boost.serving.judged import Judged
from stream_boost.serving.options import duration

_WORTH_A_TABLE = 32  # events
_LONGEST_PIECE = 8192  # events whose rows are laid out at a time


class Batch(NamedTuple):
    """What comes with some events, checked."""

    times: np.ndarray
    ids: list[int]
    labels: list[Any]
    label_times: np.ndarray | None  # NaN for never; with `delay`, when each comes
    delay: int  # events

    @property
    def sure_times(self) -> np.ndarray:
        """The median of each row's time and its neighbours', which one absurd time cannot move."""
        padded = np.concatenate([self.times[:1], self.times, self.times[-1:]])
        return np.median([padded[:-2], self.times, padded[2:]], axis=0)


def score_many(
    driver: Driver, X: Any, t: Any, ids: Any, labels: Any, label_times: Any, delay: Any
) -> Decisions:
    events = _read_events(driver, X)
    n_rows = events.n_rows if isinstance(events, Table) else len(events)
    times = None if t is None else _read_times("t", t, n_rows)
    ids = [None] * n_rows if ids is None else parameters.one_each("ids", ids, n_rows)
    if isinstance(events, Table):
        events, times = _without_time(driver, events, times)
        check_texts([text for column in events.columns for text in column.texts])
        keys = _read_ids(driver, ids, times)
    else:
        each_time = [None] * n_rows if times is None else times.tolist()
        events = [driver.read(*row) for row in zip(events, ids, each_time, strict=True)]
        times, keys = np.array([event.time for event in events]), [event.id for event in events]
    if len(known := list(filter(None, keys))) > len(set(known)):
        twice = next(id for id, key in zip(ids, keys, strict=True) if key and keys.count(key) > 1)
        raise DuplicateError(f"duplicate: id {twice!r} has two events")
    batch = _with_labels(driver, times, keys, labels, label_times, delay)

    try:
        if batch.label_times is not None:
            _schedule(driver.books, batch)
            batch = batch._replace(labels=[None] * n_rows)
        if isinstance(events, Table):
            return _Replay(driver, events, batch).run()
        return _one_by_one(driver, events, batch)
    except BaseException:
        driver.books.cancel_unscored()
        raise


def _read_events(driver: Driver, X: Any) -> Table | Sequence[Any]:
    """A table if the compiled way can take it, or else dicts."""
    books = driver.books
    is_compiled = driver.is_ours or (
        hasattr(driver.model, "predict_proba_array") and not books.learns
    )
    # Reasons need the model as it was, and with so many labels only learning tells if they fit.
    is_compiled &= not books.options.reasons and len(books.labels.classes) < MAX_CLASSES // 2
    if not isinstance(X, Sequence):
        table = read_frame(X, driver.nominal)
        return table if is_compiled and table.n_rows else table.events()
    return (is_compiled and len(X) >= _WORTH_A_TABLE and Table.from_events(X, driver.nominal)) or X


def _read_times(name: str, values: Any, n_rows: int, may_lack: bool = False) -> np.ndarray:
    if not isinstance(values, np.ndarray) or values.shape != (n_rows,):
        is_one = isinstance(values, str) or not hasattr(values, "__len__")
        values = [values] * n_rows if is_one else parameters.one_each(name, values, n_rows)
    return _checked_times(name, read_column(name, values, nominal=False), may_lack)


def _checked_times(name: Any, column: Column, may_lack: bool = False) -> np.ndarray:
    is_bad = np.isinf(column.numbers) if may_lack else ~np.isfinite(column.numbers)
    is_bad |= column.which is not None and column.which >= 0
    if is_bad.any():
        row = int(is_bad.argmax())
        raise ValueError(
            f"{name} must be a number of seconds, a datetime or an ISO 8601 time; "
            f"row {row} has {column.values()[row]!r}"
        )
    return column.numbers


def _without_time(
    driver: Driver, table: Table, times: np.ndarray | None
) -> tuple[Table, np.ndarray]:
    name = driver.books.options.time
    if name is not None and times is None:
        column = next((column for column in table.columns if column.name == name), None)
        if column is None:
            raise ValueError(f"the events have no {name!r}, which is their time")
        times = _checked_times(repr(name), column)
    driver.check_timing(times is not None)
    table = Table([c for c in table.columns if name is None or c.name != name], table.n_rows)
    return table, np.full(table.n_rows, math.nan) if times is None else times


def _read_ids(driver: Driver, ids: list[Any], times: np.ndarray) -> list[int]:
    if ids.count(None) == len(ids):
        return [NO_KEY] * len(ids)
    return list(map(driver.read_new_id, ids, times.tolist()))


def _with_labels(
    driver: Driver, times: np.ndarray, ids: list[int], labels: Any, label_times: Any, delay: Any
) -> Batch:
    n_rows, n_events = len(times), 0
    if label_times is not None and delay is not None:
        raise ValueError("give label_times or delay, not both")
    if isinstance(delay, dt.timedelta | np.timedelta64):
        label_times = times + duration("delay", delay)
    elif delay is not None:
        if not isinstance(delay, numbers.Integral):
            raise ValueError(
                f"delay must be a whole number of events or a timedelta; got {delay!r}"
            )
        n_events = parameters.whole("delay", delay, 0)
    elif label_times is not None:
        label_times = _read_times("label_times", label_times, n_rows, may_lack=True)
    if label_times is not None and np.isnan(times).any():
        raise ValueError("labels that come by time need the events' times: pass t=")
    if n_events > 1:  # one event late is before the next, and so at once
        label_times = np.full(n_rows, -math.inf)

    labels = [None] * n_rows if labels is None else parameters.one_each("labels", labels, n_rows)
    try:
        distinct = [label for label in dict.fromkeys(labels) if label is not None]
    except TypeError:
        distinct = [
            label for label in labels if label is not None
        ]  # the check will name the culprit
    driver.check_labels(distinct)
    return Batch(times, ids, labels, label_times, n_events)


def _codes(books: Books, labels: list[Any]) -> np.ndarray:
    codes = {label: books.code(label) for label in dict.fromkeys(labels) if label is not None}
    return np.fromiter(map((codes | {None: NO_LABEL}).__getitem__, labels), np.int64, len(labels))


def _schedule(books: Books, batch: Batch) -> None:
    coming = np.zeros(len(batch.labels), SCHEDULED)
    coming["label"] = _codes(books, batch.labels)
    coming["serial"] = books.counts["scored"] + np.arange(len(coming))
    coming["due"] = coming["serial"] + max(batch.delay, 1)
    coming["time"] = batch.label_times
    if not batch.delay:  # no label comes before its event
        coming["time"] = np.maximum(coming["time"], np.maximum(batch.times, batch.sure_times))
    books.schedule(coming[(coming["label"] != NO_LABEL) & ~np.isnan(coming["time"])])


def _one_by_one(driver: Driver, events: Sequence[ReadEvent], batch: Batch) -> Decisions:
    books, decisions, last_codes = driver.books, [], []
    sure_times = [None] * len(events) if batch.label_times is None else batch.sure_times.tolist()
    for each in zip(events, batch.labels, sure_times, strict=True):
        with interrupts_deferred():
            decisions.append(driver.score(*each))
        ledger = books.live.ledger
        last_codes.append(ledger.entries["last_label"][ledger.n_used - 1])
    served = [decision.probabilities for decision in decisions]
    classes = list(dict.fromkeys([*driver.classes, *(y for each in served for y in each)]))
    table = np.array([[each.get(label, 0.0) for label in classes] for each in served], float)
    return Decisions(
        classes,
        table.reshape(len(served), len(classes)),
        np.array([decision.alert for decision in decisions], bool),
        _labels(books, np.array(last_codes, int)),
        [decision.reasons for decision in decisions] if books.options.reasons else None,
    )


def _labels(books: Books, codes: np.ndarray) -> list[Any]:
    return list(map([*books.labels.classes, None].__getitem__, codes.tolist()))


class _Replay:
    """Takes a table in pieces. The kernel first lists a piece's lessons, and then the model gets
    its predictions and its lessons together, in the order in which they would have come.
    """

    def __init__(self, driver: Driver, table: Table, batch: Batch) -> None:
        self._driver, self._books, books = driver, driver.books, driver.books
        names, by_name = books.options.entities, {column.name: column for column in table.columns}
        absent = Column(None, np.full(table.n_rows, MISSING), [], None)
        self._entities = [by_name.pop(name, absent._replace(name=name)) for name in names]
        self._own = Table(list(by_name.values()), table.n_rows)
        keys = [entity_keys(kind, column) for kind, column in enumerate(self._entities)]
        if names:
            is_there = {column.name: ~np.isnan(column.numbers) for column in self._own.columns}
            present = [name for name, rows in is_there.items() if rows.any()]
            books.follow(sorted(present, key=lambda name: is_there[name].argmax()))

        codes = _codes(books, batch.labels)
        events = self._events = books.events(table.n_rows)
        events.ids[:], events.times[:], events.labels[:] = batch.ids, batch.times, codes
        if batch.label_times is not None:
            events.is_replayed[0], events.sure_times[:] = True, batch.sure_times
        for kind, its_keys in enumerate(keys):
            events.entity_keys[:, kind] = its_keys
        for place, name in enumerate(books.numbers):
            events.numbers[:, place] = by_name.get(name, absent).numbers
        for row, id in enumerate(batch.ids) if books.early_labels else ():
            early = driver.early_code(id, float(batch.times[row]))
            events.labels[row] = early if codes[row] == NO_LABEL else codes[row]

    def run(self) -> Decisions:
        driver, books, events = self._driver, self._books, self._events
        pieces, last_codes, start, n_rows = [], [], 0, len(events.ids)
        while start < n_rows:
            with interrupts_deferred():  # between the kernel and the model, lessons would be lost
                first = books.live.ledger.n_used
                stop = books.take_events(events, start, min(n_rows, start + _LONGEST_PIECE))
                if stop == start:
                    driver.make_room()
                    continue
                driver.is_timed = not math.isnan(events.times[start])
                places = np.arange(first, first + stop - start)
                pieces.append(self._take_piece(np.arange(start, stop), places))
            last_codes.append(books.live.ledger.entries["last_label"][places])
            driver.announce_pause(stop - start)
            start = stop

        classes = driver.classes
        table = np.concatenate([_widened(piece, len(classes)) for piece in pieces])
        alerts = (
            self._alerts(table, classes) if books.options.has_alerts else np.zeros(n_rows, bool)
        )
        return Decisions(classes, table, alerts, _labels(books, np.concatenate(last_codes)), None)

    def _take_piece(self, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Return the probabilities of these rows, which the kernel has put at these places."""
        books, events, model = self._books, self._events, self._driver.model
        own, entries = self._own.take(rows), books.live.ledger.entries
        shown = Table([*own.columns, *self._shown_entities(rows)], len(rows))
        scored, lessons = self._with_history(shown, places), books.take_lessons()
        after = lessons["before"] - entries["serial"][places[0]]  # rows scored before each
        is_prompt = (
            np.array_equal(lessons["place"], places) and (np.diff(after, prepend=0) == 1).all()
        )
        is_kept = entries["is_reachable"][places] | (events.labels[rows] != NO_LABEL) & (
            not is_prompt
        )
        if books.learns and is_kept.any():
            shape = books.packer.shape(tuple(column.name for column in shown.columns))
            kept = shown.take(is_kept.nonzero()[0]).values()
            for place, values in zip(places[is_kept].tolist(), kept, strict=True):
                books.rows[place] = packed((shape, *values))

        if not is_prompt:
            has_row = [bool(books.rows[place]) for place in lessons["place"].tolist()]
            lessons, after = lessons[has_row], after[has_row]
        labels, taught = _labels(books, lessons["label"]), None
        if not books.learns:
            table = model.predict_proba_array(scored)
        elif is_prompt:
            table = model.predict_learn_many(scored, labels, t=_model_times(lessons["time"]))
        else:
            table, taught = self._replay(scored, lessons, labels, after)
        table[events.is_paused[rows] & (np.count_nonzero(table, axis=1) < 2)] = 0

        if monitor := self._driver.monitor:
            classes = self._driver.classes
            self._keep_served(places[is_kept], table[is_kept], classes)
            times = None if math.isnan(events.times[0]) else events.times[rows]
            are_own = after.all() and np.array_equal(lessons["place"], places[after - 1])
            if taught is None or are_own:
                own_labels = dict(zip(after.tolist(), labels, strict=True))
                y = list(map(own_labels.get, range(1, len(rows) + 1)))
                monitor.observe_many(own, table, classes, y, t=times)
            else:
                judged = self._judged(taught, lessons, after, classes)
                monitor.observe_many(own, table, classes, t=times, judged=judged)
        return table

    def _replay(
        self, scored: Table, lessons: np.ndarray, labels: list[Any], after: Any
    ) -> tuple[np.ndarray, Table | list[Any]]:
        """Return the predictions, and the lessons' events as a table if they make one."""
        packer, blobs = (
            self._books.packer,
            [self._books.rows[at] for at in lessons["place"].tolist()],
        )
        n_rows, table = scored.n_rows, packer.table(blobs, self._driver.nominal)
        taught = [] if table else list(map(packer.unpack, blobs))
        order = np.concatenate([2 * np.arange(n_rows) + 1, 2 * after]).argsort(kind="stable")
        both: Any = scored
        if table:
            both = scored.followed_by(self._with_history(table, lessons["place"])).take(order)
        elif taught:
            both = [*scored.events(), *map(self._books.event, lessons["place"].tolist())]
            both = [both[row] for row in order.tolist()]
        y = [None] * n_rows + labels
        times = np.concatenate(
            [np.full(n_rows, np.fmin.reduce(lessons["time"], initial=0)), lessons["time"]]
        )
        y, t = [y[row] for row in order.tolist()], _model_times(times[order])
        return self._driver.model.replay_many(both, y, t), table or taught

    def _shown_entities(self, rows: np.ndarray) -> list[Column]:
        """Their ids as categories, for the rows at which there were still few."""
        columns = []
        for column, has_few in zip(self._entities, self._events.has_few[rows].T, strict=True):
            shown = Column(column.name, np.full(len(rows), MISSING), [], None)
            if column.which is not None and has_few.any():
                ids = np.array([*map(as_category, column.texts), None], object)
                texts = ids[np.where(has_few, column.which[rows], -1)].tolist()
                shown = read_column(column.name, texts, nominal=True)
            columns.append(shown)
        return columns

    def _with_history(self, table: Table, places: np.ndarray) -> Table:
        if not self._entities:
            return table
        history = self._books.names.columns(self._books.live.ledger.features[places])
        return Table([*table.columns, *history], table.n_rows)

    def _keep_served(self, places: np.ndarray, table: np.ndarray, classes: list[Any]) -> None:
        books = self._books
        codes = _codes(books, classes)
        by_code = np.zeros((len(table), len(books.labels.classes) or 1))
        by_code[:, codes] = table
        for place, row in zip(places.tolist(), by_code, strict=True):
            books.served[place] = row.tobytes()

    def _judged(
        self, taught: Table | list[Any], lessons: np.ndarray, after: np.ndarray, classes: list[Any]
    ) -> Judged:
        books, entities = self._books, self._books.options.entities
        blobs = [books.served[place] for place in lessons["place"].tolist()]
        rows = (np.array(list(map(bool, blobs)), bool) & ~lessons["is_correction"]).nonzero()[0]
        n_codes = len(books.labels.classes)
        # Zeros fill the places of the classes that came later.
        by_code = np.array(blobs, f"S{8 * n_codes}")[rows].view(float)
        if not isinstance(taught, Table):
            taught = _as_table(taught, self._driver.nominal)
        columns = [column for column in taught.columns if column.name not in entities]
        return Judged(
            Table(columns, taught.n_rows).take(rows),
            by_code.reshape(len(rows), n_codes)[:, _codes(books, classes)],
            _labels(books, lessons["label"][rows]),
            _labels(books, books.live.ledger.entries["last_label"][lessons["place"][rows]]),
            after[rows],
        )

    def _alerts(self, table: np.ndarray, classes: list[Any]) -> np.ndarray:
        scores, positive = np.full(len(table), math.nan), self._books.options.positive
        if positive in classes:
            of_positive = table[:, classes.index(positive)]
            is_ranked = (np.count_nonzero(table, axis=1) > 1) & (of_positive > 0)
            scores[is_ranked] = of_positive[is_ranked]
        return self._driver.alerts(scores, self._events.clocks)


def _model_times(times: np.ndarray) -> np.ndarray | None:
    return None if np.isnan(times).any() else np.ascontiguousarray(times)


def _widened(table: np.ndarray, n_columns: int) -> np.ndarray:
    return np.pad(table, ((0, 0), (0, n_columns - table.shape[1])))


def _as_table(events: list[Any], nominal: frozenset[Any]) -> Table:
    names = dict.fromkeys(name for x in events for name in x)
    columns = [read_column(name, [x.get(name) for x in events], name in nominal) for name in names]
    return Table(columns, len(events))
