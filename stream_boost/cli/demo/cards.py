"""`stream-boost demo cards`: a live model finds card fraud, with late chargebacks as its labels."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from rich.console import Console

from stream_boost.cli.demo.payments import CHARGEBACK_DAYS, DAY, START, card_payments
from stream_boost.cli.files.request import Batch
from stream_boost.cli.replay import PERIOD, by_period, replay
from stream_boost.cli.scorecard import Judging, Scorecard
from stream_boost.monitor import DriftMonitor
from stream_boost.monitor.snapshot import Snapshot
from stream_boost.serving.live import LiveModel

TITLE = "Demo: card fraud"
NEXT_STEP = "stream-boost evaluate FILE --label COLUMN --time COLUMN --entity COLUMN"

_WEEKS, _JUDGED_WEEKS, _WEEK = 10, 4, 7 * DAY
_ALERTS_PER_DAY = 15
_BAR = 30  # characters


def events() -> pa.Table:
    return card_payments(7 * _WEEKS)


def show(payments: pa.Table, console: Console) -> list[Snapshot]:
    soonest, latest = CHARGEBACK_DAYS
    console.print(f"Which card payments are frauds? The model has {_ALERTS_PER_DAY} alerts a day.")
    console.print(f"Its only labels are chargebacks, which come {soonest} to {latest} days late.")
    live = LiveModel(entities=["customer", "terminal"], label_wait=_WEEK, default_label=0)
    live.with_alerts(1, _ALERTS_PER_DAY)
    snapshots: list[Snapshot] = []
    live.monitor = monitor = DriftMonitor(
        live.model,
        period=PERIOD,
        incumbent_name="the rule on amounts",
        on_snapshot=snapshots.append,
    )
    since = START + (_WEEKS - _JUDGED_WEEKS) * _WEEK
    overall = Scorecard(Judging(1, True, "old_score", since, keeps_scores=True))

    console.print(f"\nweek  {'frauds caught':<{_BAR + 12}}false alerts", style="bold")
    for number, week in enumerate(_weeks(payments), 1):
        weekly = Scorecard(Judging(1, True, keeps_scores=True))
        for batch in by_period([week], PERIOD):
            decisions = replay(batch, live)
            weekly.add(batch, decisions)
            overall.add(batch, decisions)
        console.print(_week_line(number, weekly.figures(), sum(week.labels)))
    monitor.flush()

    compared = overall.figures()["compare"]
    console.print(f"\nThe last {_JUDGED_WEEKS} weeks, with as many alerts each:")
    console.print(f"{'':<26}{'caught':>8}{'missed':>8}{'average precision':>19}", style="bold")
    for name, key in (("the model", "model"), ("a rule on unusual amounts", "incumbent")):
        row = "{:<26}{caught:>8}{missed:>8}{average_precision:>19.2f}"
        console.print(row.format(name, **compared[key]))
    _explain_a_theft(live, payments, console)
    return snapshots


def _weeks(payments: pa.Table) -> Iterator[Batch]:
    times, label_times = (_seconds(payments[name]) for name in ("time", "chargeback"))
    whole = Batch(
        payments.select(["customer", "terminal", "amount"]),
        payments["fraud"].to_pylist(),
        range(len(payments)),
        times=times,
        label_times=label_times,
        compared=payments["old_score"].to_numpy(),
    )
    for start, stop in pairwise(times.searchsorted(START + _WEEK * np.arange(_WEEKS + 1))):
        yield whole[start:stop]


def _seconds(times: pa.ChunkedArray) -> np.ndarray:
    """NaN for null."""
    return times.cast(pa.int64()).cast(pa.float64()).to_numpy()


def _week_line(number: int, figures: dict[str, Any], n_frauds: int) -> str:
    if figures["unanswered"] == figures["rows"]:
        return f"{number:>4}  none yet: a payment is learned when it is a week old"
    caught = figures["caught"]
    bar = "=" * round(caught / n_frauds * _BAR)
    return f"{number:>4}  {bar:<{_BAR}} {caught:>3} of {n_frauds:<3} {figures['false_alerts']:>12}"


def _explain_a_theft(live: LiveModel, payments: pa.Table, console: Console) -> None:
    last = payments.slice(len(payments) - 1).to_pylist()[0]
    theft = {name: last[name] for name in ("customer", "terminal")} | {"amount": 950.0}
    live.with_alerts(1, threshold=0.1, reasons=3)
    decision = live.score(theft, t=last["time"] + timedelta(minutes=5))
    console.print(
        f"\nNow card {theft['customer']} is stolen, and pays {theft['amount']:.0f}. "
        f"The probability of fraud is {decision.probabilities[1]:.0%}, because of:"
    )
    for reason in decision.reasons:
        value = f"{reason.value:,.1f}" if isinstance(reason.value, float) else reason.value
        console.print(f"  {reason.feature} = {value}", style="yellow")
