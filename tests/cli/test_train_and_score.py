import csv
import io
import os

import numpy as np
import pandas as pd
import pytest

from stream_boost import AdaBoostClassifier
from stream_boost.cli.files.request import BATCH_ROWS
from stream_boost.estimators.blended import StreamBoostClassifier
from stream_boost.estimators.frozen import fit_events
from stream_boost.estimators.saving import load
from tests.cli.commands import read_jsonl, stream, write_csv, write_jsonl

EVENTS = list(stream(600))


@pytest.fixture
def trained(cli, tmp_path):
    cli("train", write_csv(tmp_path / "a.csv", EVENTS[:300]), "--label", "label", "-o", "a.sb")
    return tmp_path / "a.sb"


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_training_on_csv_and_then_json_equals_one_loop(cli, tmp_path, trained):
    later = [{"SIZE": x["size"], "colour": x["colour"], "label": str(y)} for x, y in EVENTS[300:]]
    path = write_jsonl(tmp_path / "b.jsonl", [*later, {"size": 9, "label": None}])
    assert "300 rows" in cli("train", path, "--label", "label", "--from", trained, "-o", "b.sb").out

    expected, model = StreamBoostClassifier(), load("b.sb")
    for x, y in EVENTS:
        expected.learn_one(x, y)
    for x, _ in EVENTS[:20]:
        assert model.predict_proba_one(x) == pytest.approx(expected.predict_proba_one(x))


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("names", [None, ["width", "height"]])
def test_the_batch_estimator_scores_a_file_whose_columns_are_names_or_positions(
    cli, names, is_frozen
):
    X = np.random.default_rng(0).random((200, 2))
    frame = pd.DataFrame(X, columns=names)
    model = AdaBoostClassifier(max_depth=2).fit(frame if names else X, X[:, 0] > X[:, 1])
    (model.freeze() if is_frozen else model).save("batch.sb")
    frame.to_csv("rows.csv", index=False)
    said = [float(row["p_True"]) for row in table(cli("score", "batch.sb", "rows.csv").out)]
    assert said == pytest.approx(model.predict_proba(frame if names else X)[:, 1])


def test_a_model_whose_features_are_numbered_does_not_go_on_under_other_names(cli, tmp_path):
    model = StreamBoostClassifier()
    model.learn_one({0: 1.0}, "yes")
    model.save("numbered.sb")
    (tmp_path / "rows.csv").write_text("0,label\n1.5,yes\n")
    failed = cli(
        "train", "rows.csv", "--label", "label", "--from", "numbered.sb", "-o", "b.sb", status=1
    )
    assert "not text" in failed.err


def test_scores_are_the_frozen_models_as_csv_and_as_json(cli, trained):
    model = load(trained).freeze(min_events=1)
    rows = table(cli("score", trained, "a.csv", "--keep", "label").out)
    records = read_jsonl(cli("score", trained, "a.csv", "--json").out)
    for (x, y), row, record in zip(EVENTS[:300], rows, records, strict=True):
        assert row["label"] == str(y)
        assert int(row["prediction"]) == record["prediction"] == model.predict_one(x)
        assert float(row["p_1"]) == record["probabilities"]["1"]
        assert float(row["p_1"]) == pytest.approx(model.predict_proba_one(x)[1])


def test_a_frozen_model_scores_with_its_nominal_features_but_cannot_learn(cli):
    events, labels = [{"zip": "1,5"}, {"zip": "02"}] * 50, ["a", "b"] * 50
    fit_events(events, labels, nominal_attributes=["zip"]).save("frozen.sb")
    rows = table(cli("score", "frozen.sb", "-", stdin='ZIP\n02\n"1,5"\n').out)
    assert [row["prediction"] for row in rows] == ["b", "a"]
    refused = cli("train", "-", "--label", "y", "--from", "frozen.sb", "-o", "b.sb", status=1)
    assert "cannot go on learning" in refused.err


@pytest.mark.parametrize("stdin", ["Size,price\n1,12 kg\n", '{"size": 1, "tags": ["a"]}'])
def test_score_names_missing_features_and_reads_no_others(cli, trained, stdin):
    result = cli("score", trained, "-", stdin=stdin)
    assert "lacks these features, scored as missing: 'colour'" in result.err
    assert len(table(result.out)) == 1


@pytest.mark.parametrize("stdin", ["a,b\n1,2\n", '{"a": 1}'])
def test_score_refuses_a_file_with_no_feature(cli, trained, stdin):
    assert "'size'" in cli("score", trained, "-", stdin=stdin, status=1).err


def test_text_stays_text_in_a_spreadsheet(cli):
    rows = "a,=id,y\n" + "1,@SUM(A1),=1+1\n-2,-2+3,-1\n" * 300
    cli("train", "-", "--label", "y", "--ignore", "=id", "-o", "m.sb", stdin=rows)
    first, second, *_ = table(cli("score", "m.sb", "-", "--keep", "=id", stdin=rows).out)
    assert (first["'=id"], first["prediction"]) == ("'@SUM(A1)", "'=1+1")
    assert (second["'=id"], second["prediction"]) == ("'-2+3", "-1")


@pytest.mark.parametrize("command", [["score", "a.sb", "-"], ["train", "-", "--label", "label"]])
def test_a_late_error_leaves_the_earlier_output(cli, tmp_path, trained, command):
    (tmp_path / "out").write_text("earlier")
    rows = "size,label\n" + "1,0\n" * 2 * BATCH_ROWS + "1\n"
    assert "expected 2 fields" in cli(*command, "-o", "out", stdin=rows, status=1).err
    assert (tmp_path / "out").read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "a.sb", "out", "stdin"}


@pytest.mark.parametrize("output", ["a.csv", "a.sb", "link"])
def test_no_input_is_overwritten(cli, trained, output):
    os.link("a.csv", "link")
    for command in [
        ["score", trained, "a.csv"],
        ["train", "a.csv", "--label=label", "--from=a.sb"],
    ]:
        assert "also an input" in cli(*command, "-o", output, status=1).err


def test_a_file_that_is_no_model_is_named(cli, trained):
    assert "a.csv: not a stream_boost file" in cli("score", "a.csv", trained, status=1).err


def test_a_learned_category_scores_alike_with_or_without_other_rows(cli):
    cli("train", "-", "--label", "y", "-o", "m.sb", stdin="x;y\n" + "1,5;1\na;0\nb;0\nc;0\n" * 150)
    [alone] = table(cli("score", "m.sb", "-", stdin="id;x\n1;1,5\n").out)
    assert alone == table(cli("score", "m.sb", "-", stdin="id;x\n1;1,5\n2;a\n3;b\n").out)[0]
    assert alone["prediction"] == "1"


def test_a_saved_model_can_gain_a_class_named_na(cli):
    cli("train", "-", "--label=y", "-o", "a.sb", stdin="x,y\n1,EU\n")
    cli("train", "-", "--label=y", "--nominal=y", "--from=a.sb", "-o", "b.sb", stdin="x,y\n2,NA\n")
    assert load("b.sb").classes == ["EU", "NA"]


@pytest.mark.parametrize(
    "stdin",
    ['size\n1\n""\n2\n', 'size\n""\n1\n""\n', "size\n1\n\n2\n", "size,colour\n,\n1,red\n\n,\n"],
)
def test_a_row_of_missing_values_is_scored(cli, trained, stdin):
    assert len(table(cli("score", trained, "-", stdin=stdin).out)) == 3
