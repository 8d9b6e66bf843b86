import json
import math
import re
import sys

import pytest
from river.stream import simulate_qa

from stream_boost.estimators.blended import StreamBoostClassifier
from stream_boost.estimators.online import OnlineAdaBoostClassifier
from stream_boost.estimators.windowed import WindowedAdaBoostClassifier
from tests.cli.commands import read_jsonl, stream, write_csv, write_jsonl


def evaluate(cli, *arguments, **options):
    result = json.loads(cli("evaluate", *arguments, "--label", "label", "--json", **options).out)
    assert result.pop("events_per_second") > 0
    return result


def plain_loop(model, events, delay=0):
    """Return the accuracy of the model and of the no-change baseline, in river's order."""
    scored, judged, right, unchanged, last = 0, 0, 0, 0, None
    for row, x, *_ in simulate_qa(events, moment=None, delay=delay):
        y = events[row][1]
        if row == scored:
            predicted, scored = model.predict_one(x), scored + 1
            if y is not None and predicted is not None:
                judged += 1
                right += predicted == y
                unchanged += last == y
        elif y is not None:
            model.learn_one(x, y)
            last = y
    return pytest.approx((right / judged, unchanged / judged), abs=1e-5)


@pytest.mark.parametrize("delay", [0, 1, 2, 50])
@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ([], StreamBoostClassifier),
        (["--model", "windowed"], WindowedAdaBoostClassifier),
        (["--model", "online"], OnlineAdaBoostClassifier),
    ],
)
def test_it_equals_a_plain_loop_that_skips_empty_labels(cli, tmp_path, options, kind, delay):
    events = [(x, None if row % 7 == 0 else y) for row, (x, y) in enumerate(stream(1400))]
    path = write_csv(tmp_path / "a.csv", events)
    result = evaluate(cli, path, *options, "--delay", delay, "--seed", 3)
    assert (result["rows"], result["labels"]) == (1400, 1200)
    expected = plain_loop(kind(seed=3), events, delay)
    assert (result["accuracy"], result["no_change_accuracy"]) == expected
    assert 0 < result["log_loss"] < math.log(2)


def test_rows_before_the_first_label_count_for_neither_model_nor_baselines(cli, tmp_path):
    events = [(x, int(x["size"] > 2.2)) for x, _ in stream(3000)]
    path = write_csv(tmp_path / "a.csv", events)
    result = evaluate(cli, path, "--delay", 1000, "--report", "a.html")
    assert (result["labels"], result["unanswered"]) == (3000, 1000)
    assert result["majority_accuracy"] == sum(y == 0 for _, y in events[1000:]) / 2000
    assert result["accuracy"] > result["majority_accuracy"] - 0.01
    assert evaluate(cli, path, "--delay", 5000, "--report", "a.html")["accuracy"] is None


def test_the_format_and_the_report_do_not_change_the_result(cli, tmp_path):
    events = list(stream(1200))
    path = write_csv(tmp_path / "a.csv", events)
    lines = write_jsonl(tmp_path / "a.jsonl", [{**x, "label": y} for x, y in events])
    result = evaluate(cli, path)
    assert result["accuracy"] > 0.8
    assert evaluate(cli, lines) == result
    assert evaluate(cli, "-", stdin=path.read_bytes()) == result
    assert evaluate(cli, path, "--report", "a.html") == result


def test_a_terminal_shows_progress(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    result = cli("evaluate", write_csv(tmp_path / "a.csv", stream(50)), "--label", "label")
    assert re.search("50 rows.*100%", result.err)


def test_an_ignored_column_is_not_learned(cli):
    rows = "".join(f"{x['size']},{y},{y}\n" for x, y in stream(500))
    assert evaluate(cli, "-", stdin="size,Leak,label\n" + rows)["accuracy"] > 0.95
    hidden = evaluate(cli, "-", "--ignore", "leak", stdin="size,Leak,label\n" + rows)
    assert hidden["accuracy"] < 0.6


def test_flipped_labels_reach_the_summary_the_report_and_the_snapshots(cli, tmp_path):
    path = write_csv(tmp_path / "a.csv", stream(4200, flip_at=3000))
    outputs = ["--report", "a.html", "--snapshots", "a.jsonl"]
    printed = cli("evaluate", path, "--label", "label", *outputs).out
    assert re.search(r"row 3,[012]\d\d \(concept\)", printed)
    assert "no-change baseline" in printed
    assert '"concept"' in (tmp_path / "a.html").read_text()
    snapshots = read_jsonl((tmp_path / "a.jsonl").read_text())
    assert [s["booster"]["events"] for s in snapshots] == [*range(500, 4001, 500), 4200]


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["absent.csv"], "", "absent.csv: No such file"),
        (["."], "", "only Parquet files"),
        (["-"], "a,b\n1,2\n", "standard input: no column is named 'label'"),
        (["-"], "a,label\n", "no row has a label"),
        (["-"], "a,label\n1,\n", "no row has a label"),
        (["-"], "a,label\n" + "".join(f"1,{i}.5\n" for i in range(5000)), "continuous"),
        (["-", "--ignore", "b"], "a,label\n1,2\n", "no column is named 'b'"),
        (["-", "--report", "stdin"], "a,label\n1,2\n", "also an input"),
        (["-", "--report", "absent/a.html"], "a,label\n1,2\n", "folder is missing"),
        (["-", "--report", "."], "a,label\n1,2\n", "not a regular file"),
        (["-", "--report", "a", "--snapshots", "./a"], "a,label\n1,2\n", "two outputs"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_is_one_line(cli, arguments, stdin, message):
    result = cli("evaluate", *arguments, "--label", "label", stdin=stdin, status=1)
    [line] = result.err.splitlines()
    assert message in line
    assert result.out == ""
