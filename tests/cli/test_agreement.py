"""Every way of driving a LiveModel gives the same decisions, to the last bit."""

import json
from pathlib import Path

import pytest

from stream_boost.beam import ScoreAndLearn
from tests.beam.running import run as run_pipeline
from tests.beam.streams import shuffled
from tests.cli.commands import read_jsonl, write_jsonl
from tests.serving.payments import FLAGS, OPTIONS, as_they_come, live_loop, payments

ROWS = payments(1200)
RECORDS = as_they_come(ROWS)
BACKTEST = [*FLAGS, "--label", "label", "--label-time", "chargeback", "--ignore", "id"]


@pytest.fixture(scope="module")
def expected():
    decisions = live_loop(RECORDS)
    assert 20 < sum(decision.alert for decision in decisions) < 200
    assert len({decision.probabilities.get(1) for decision in decisions}) > 500
    return [({str(y): p for y, p in d.probabilities.items()}, d.alert) for d in decisions]


def decided(replies):
    """A batch lists, with probability 0, the classes that were not known yet."""
    return [({y: p for y, p in r["probabilities"].items() if p}, r["alert"]) for r in replies]


def run(cli, records, *options):
    lines = "".join(json.dumps(record) + "\n" for record in records)
    replies = read_jsonl(cli("run", "--state", "state", *options, stdin=lines).out)
    assert not Path("state/rejects.jsonl").exists()
    return decided(replies)


def test_evaluate(cli, tmp_path, expected):
    file = write_jsonl(tmp_path / "payments.jsonl", ROWS)
    cli("evaluate", file, *BACKTEST, "--predictions", "predictions.jsonl")
    assert decided(read_jsonl(Path("predictions.jsonl").read_text())) == expected


def test_train_and_then_run(cli, tmp_path, expected):
    cli("train", write_jsonl(tmp_path / "past.jsonl", ROWS[:700]), *BACKTEST, "-o", "past.sb")
    assert run(cli, as_they_come(ROWS[700:]), "--from", "past.sb") == expected[700:]


def test_run(cli, expected):
    assert run(cli, RECORDS, *FLAGS) == expected


def test_run_across_restarts_with_its_options_and_without(cli, expected):
    before = run(cli, RECORDS[:150], *FLAGS) + run(cli, RECORDS[150:800], *FLAGS)
    assert before + run(cli, RECORDS[800:]) == expected


def test_score_and_learn(expected):
    out = run_pipeline(ScoreAndLearn(id="id", time="time", **OPTIONS), shuffled(RECORDS))
    assert decided(row._asdict() for row in out.predictions) == expected
