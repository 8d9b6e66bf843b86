"""The card-fraud demo, its generated payments, and the files that demos write."""

import json
import re
from collections import defaultdict
from datetime import timedelta

import pytest

from stream_boost.cli.demo.payments import card_payments

BACKTEST = (
    "--label fraud --time time --entity customer --entity terminal --label-time chargeback "
    "--label-wait 7d --default-label 0 --positive 1 --alerts-per-day 15 --compare old_score "
    "--since 2025-02-12 --json"
)


def test_the_seed_decides_the_payments():
    assert card_payments(5) == card_payments(5) != card_payments(5, seed=1)


def test_payments_are_in_order_and_only_the_rare_frauds_have_chargebacks():
    rows = card_payments(30).to_pylist()
    times = [row["time"] for row in rows]
    assert times == sorted(times)
    assert timedelta(days=29) < times[-1] - times[0] < timedelta(days=30)
    assert all(bool(row["chargeback"]) == row["fraud"] for row in rows)
    delays = [row["chargeback"] - row["time"] for row in rows if row["fraud"]]
    assert timedelta(days=2) <= min(delays) < max(delays) <= timedelta(days=6)
    assert 0.005 < len(delays) / len(rows) < 0.03


def test_the_old_score_knows_only_earlier_payments():
    earlier = defaultdict(list)
    for row in card_payments(5).to_pylist():
        amounts = earlier[row["customer"]]
        expected = row["amount"] * len(amounts) / sum(amounts) if amounts else 1
        assert row["old_score"] == pytest.approx(expected, abs=0.0051)
        amounts.append(row["amount"])


def test_the_demo_beats_the_rule_and_agrees_with_a_backtest_of_its_file(cli, tmp_path):
    out = cli("demo", "cards", "--output", "cards.csv").out
    assert "amount / customer's mean" in out
    assert "card fraud" in (tmp_path / "stream-boost-demo.html").read_text()

    compared = json.loads(cli("evaluate", "cards.csv", *BACKTEST.split()).out)["compare"]
    model, rule = compared["model"], compared["incumbent"]
    assert re.search(rf"^the model +{model['caught']} +{model['missed']} ", out, re.M)
    assert model["average_precision"] > 0.7
    assert model["caught"] > 1.8 * rule["caught"]  # the tutorial says "about twice"


def test_the_parcels_can_be_written_too(cli):
    accuracy = re.search(r"^accuracy .*", cli("demo", "-o", "parcels.csv").out, re.M)[0]
    assert accuracy in cli("evaluate", "parcels.csv", "--label", "arrival").out


@pytest.mark.parametrize(
    ("output", "problem"), [("cards.parquet", "writes CSV"), ("absent/cards.csv", "cannot write")]
)
def test_a_bad_output_is_refused_before_any_work(cli, output, problem):
    result = cli("demo", "cards", "-o", output, status=1)
    assert (problem in result.err, result.out) == (True, "")
