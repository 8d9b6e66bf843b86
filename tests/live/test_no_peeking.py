"""Changing a label that has not come yet changes no prediction."""

import datetime as dt

import pandas as pd
import pytest

from tests.live.streams import ALERTS, ENTITIES, HOUR, POLICY, payments, quick, served

ROWS, CUT, N_LATE, LATE = payments(380), 260, 40, 9 * HOUR
ARRIVALS = {
    "at once": lambda n, row: n < CUT,
    "events": lambda n, row: n + N_LATE <= CUT,
    "timedelta": lambda n, row: n < CUT and row.t + LATE <= ROWS[CUT].t,
    "label_times": lambda n, row: n < CUT and (row.label_time or 1e18) <= ROWS[CUT].t,
}
CHANGES = {
    "swapped": lambda label: "ok" if label == "fraud" else "fraud",
    "never given": lambda label: None,
    "a new class": lambda label: "refund",
}


def decide(options, arrival, labels):
    late = {
        "at once": {},
        "events": {"delay": N_LATE},
        "timedelta": {"delay": dt.timedelta(seconds=LATE)},
        "label_times": {"label_times": [row.label_time for row in ROWS]},
    }[arrival]
    X, t = pd.DataFrame([row.x for row in ROWS]), [row.t for row in ROWS]
    batch = quick(**options).score_many(X, t=t, labels=labels, **late)
    return list(zip(served(batch), batch.alerts.tolist(), batch.last_labels, strict=True))


@pytest.mark.parametrize("arrival", ARRIVALS)
@pytest.mark.parametrize("options", [{"entities": ENTITIES}, POLICY], ids=["on arrival", "waiting"])
def test_labels_still_to_come_change_nothing_up_to_then(options, arrival):
    expected = decide(options | ALERTS, arrival, [row.label for row in ROWS])
    for name, change in CHANGES.items():
        labels = [
            row.label if ARRIVALS[arrival](n, row) else change(row.label)
            for n, row in enumerate(ROWS)
        ]
        decisions = decide(options | ALERTS, arrival, labels)
        assert decisions[: CUT + 1] == expected[: CUT + 1], name
        assert decisions != expected, name


def test_a_label_dated_before_its_event_is_not_known_until_that_is_scored():
    X, t = [row.x for row in ROWS[:100]], [row.t for row in ROWS[:100]]
    labels = [row.label for row in ROWS[:100]]
    early = quick(entities=ENTITIES).score_many(X, t=t, labels=labels, label_times=[0] * 100)
    assert served(early) == served(quick(entities=ENTITIES).score_many(X, t=t, labels=labels))
