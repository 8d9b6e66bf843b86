"""Generated card payments, with rare frauds that are reported only by late chargebacks.

A fraud has one of two causes. At a compromised terminal most payments are frauds, and look like any
other. A stolen card is used anywhere, at any hour, for more than its owner would spend.
Neither shows in one payment alone, so a model needs the history of customers and terminals.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

DAY = 86_400
START = 1_735_689_600  # 1 January 2025, UTC
CHARGEBACK_DAYS = (2, 6)  # after the payment, at the least and at the most

_CUSTOMERS, _TERMINALS, _DAILY_PAYMENTS = 400, 300, 600
_USUAL_TERMINALS = 6  # of a customer
_DAYS_BETWEEN_COMPROMISES, _COMPROMISED_DAYS, _SKIMMED_SHARE = 4, 21, 0.9
_DAILY_THEFTS, _THEFT_DAYS, _THIEF_PAYMENTS, _THIEF_GREED = 1, 2, 6, 4.0


class _Payments(NamedTuple):
    days: np.ndarray  # since the start, with a fraction
    customers: np.ndarray
    terminals: np.ndarray
    amounts: np.ndarray
    is_fraud: np.ndarray


def card_payments(n_days: int = 70, seed: int = 0) -> pa.Table:
    """Return payments in time order.

    `fraud` is the truth, 0 or 1. `chargeback` is when a fraud was reported, and null for the rest.
    `old_score` is a rule to compare with: the amount over the mean of its customer's earlier ones.
    """
    rng = np.random.default_rng(seed)
    usual_amounts = rng.lognormal(3.4, 0.7, _CUSTOMERS)
    parts = _by_owners(rng, n_days, usual_amounts), _by_thieves(rng, n_days, usual_amounts)
    both = _Payments(*map(np.concatenate, zip(*parts, strict=True)))
    order = both.days.argsort(kind="stable")[: (both.days < n_days).sum()]
    days, customers, terminals, amounts, is_fraud = (column[order] for column in both)
    reported = days + rng.uniform(*CHARGEBACK_DAYS, len(days))
    amounts = amounts.round(2)
    return pa.table(
        {
            "time": _times(days),
            "customer": np.char.add("c", customers.astype(str)),
            "terminal": np.char.add("t", terminals.astype(str)),
            "amount": amounts,
            "old_score": _over_earlier_mean(amounts, customers).round(2),
            "chargeback": _times(reported, mask=~is_fraud),
            "fraud": is_fraud.astype(np.int64),
        }
    )


def _by_owners(rng: np.random.Generator, n_days: int, usual_amounts: np.ndarray) -> _Payments:
    n = n_days * _DAILY_PAYMENTS
    days = rng.integers(n_days, size=n) + rng.normal(14, 4, n) % 24 / 24  # busiest after noon
    customers = rng.integers(_CUSTOMERS, size=n)
    usual_terminals = rng.integers(_TERMINALS, size=(_CUSTOMERS, _USUAL_TERMINALS))
    terminals = usual_terminals[customers, rng.integers(_USUAL_TERMINALS, size=n)]
    amounts = usual_amounts[customers] * rng.lognormal(0, 0.4, n)

    starts = np.arange(0, n_days, _DAYS_BETWEEN_COMPROMISES)[:_TERMINALS]
    compromised_at = np.full(_TERMINALS, np.inf)
    compromised_at[rng.permutation(_TERMINALS)[: len(starts)]] = starts
    age = days - compromised_at[terminals]
    is_fraud = (age >= 0) & (age < _COMPROMISED_DAYS) & (rng.random(n) < _SKIMMED_SHARE)
    return _Payments(days, customers, terminals, amounts, is_fraud)


def _by_thieves(rng: np.random.Generator, n_days: int, usual_amounts: np.ndarray) -> _Payments:
    n_thefts = n_days * _DAILY_THEFTS
    thefts = np.repeat(np.arange(n_thefts), rng.poisson(_THIEF_PAYMENTS, n_thefts))
    n = len(thefts)
    days = rng.uniform(0, n_days, n_thefts)[thefts] + rng.uniform(0, _THEFT_DAYS, n)
    customers = rng.integers(_CUSTOMERS, size=n_thefts)[thefts]
    amounts = usual_amounts[customers] * _THIEF_GREED * rng.lognormal(0, 0.4, n)
    return _Payments(days, customers, rng.integers(_TERMINALS, size=n), amounts, np.ones(n, bool))


def _over_earlier_mean(amounts: np.ndarray, customers: np.ndarray) -> np.ndarray:
    """A customer's first payment gets 1."""
    order = customers.argsort(kind="stable")
    grouped = amounts[order]
    firsts = customers[order].searchsorted(customers[order])
    before = grouped.cumsum() - grouped
    n_earlier, spent = np.arange(len(order)) - firsts, before - before[firsts]
    ratios = np.divide(grouped * n_earlier, spent, out=np.ones(len(order)), where=n_earlier > 0)
    return ratios[order.argsort()]


def _times(days: np.ndarray, mask: np.ndarray | None = None) -> pa.Array:
    return pa.array(START + (days * DAY).astype(np.int64), pa.timestamp("s"), mask=mask)
