import datetime as dt
import json

import pytest

from stream_boost.cli.files.request import BATCH_ROWS


def utc(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC).timestamp()


@pytest.fixture(params=["csv", "jsonl"])
def column(request, read):
    """Read texts as one column, which must go alike in either format."""

    def column(*texts, **options):
        if request.param == "csv":
            content = "a,label\n" + "".join(
                f'"{text}",x\n' for text in (t.replace('"', '""') for t in texts)
            )
        else:
            content = "\n" + "".join(json.dumps({"a": t, "label": "x"}) + "\n" for t in texts)
        return [x.get("a") for x, _ in read(content, **options)]

    return column


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1,234", "12.5"], [1234, 12.5]),
        (["1.234", "12,5"], [1234, 12.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["0,125", "1,5E-3"], [0.125, 0.0015]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
        (["12,34,567.5"], [1234567.5]),
        (["(12.5)", "12.5-", "−3", "１２"], [-12.5, -12.5, -3, 12]),
        (["'0.1234", '="0.1234"', "0.5D+00", "-1.5d2"], [0.1234, 0.1234, 0.5, -150]),
        (["0 days 00:12:05", "-1 days +23:59:59.5", "1 day, 0:00:01"], [725, -0.5, 86401]),
        (["20240131T101500", "20240131T111500+0100"], [utc(2024, 1, 31, 10, 15)] * 2),
        (
            ["Tue Jan  2 10:15:00 2024", "Tue Jan 02 10:15:00 UTC 2024"],
            [utc(2024, 1, 2, 10, 15)] * 2,
        ),
        (["'s-Hertogenbosch", "3D5", "<none>"], ["'s-Hertogenbosch", "3D5", "<none>"]),
        (["TRUE", "false", "N/A"], [1, 0, None]),
        (["1", "2", "unknown"], [1, 2, "unknown"]),
        (["7 Eleven", "Spar", "Aldi"], ["7 Eleven", "Spar", "Aldi"]),
        (["9E", "12A", "1.2.10", "20-45-77"], ["9E", "12A", "1.2.10", "20-45-77"]),
        (["4.2", "4.3", "4.4", "5.0.3", "5.1-beta"], [4.2, 4.3, 4.4, "5.0.3", "5.1-beta"]),
        (["10115", "20095", "20095-1234"], [10115, 20095, "20095-1234"]),
        (["1,5", "1,234", "a", "b", "c"], [1.5, "1,234", "a", "b", "c"]),
        (["Store 1", "Store 2", "None", "-"], ["Store 1", "Store 2", "None", "-"]),
        (["2024-01-02 03:04:05.678", "NA"], [utc(2024, 1, 2, 3, 4, 5, 678000), None]),
        (["2024-01-02T03:00+01:00", "2024-01-02T02:00Z"], [utc(2024, 1, 2, 2)] * 2),
        (["01/02/2024", "13/02/2024"], [utc(2024, 2, 1), utc(2024, 2, 13)]),
        (["01/02/2024", "2/13/2024"], [utc(2024, 1, 2), utc(2024, 2, 13)]),
        (["31.01.2024 9:05", "2024/1/31"], [utc(2024, 1, 31, 9, 5), utc(2024, 1, 31)]),
        (
            ["1/13/2024 12:30 AM", "1/1/2024 1:00 pm"],
            [utc(2024, 1, 13, 0, 30), utc(2024, 1, 1, 13)],
        ),
        (["2 Jan 2024", "January 2nd, 2024", "02-JAN-24", "2024-1-2"], [utc(2024, 1, 2)] * 4),
        (["Tue, 02 Jan 2024 10:00:00 +0100", "2024-01-02 09:00:00 UTC"], [utc(2024, 1, 2, 9)] * 2),
    ],
)
def test_spellings_are_read_as_their_values(column, texts, values):
    assert column(*texts) == values


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["7", "1,234"], "line 3: '1,234' .* --decimal comma or --decimal point"),
        (["1/1/2024", "01/02/2024"], "line 3: .* --dates day-first or --dates month-first"),
        (["31/01/24"], "line 2: .* --dates day-first or --dates year-first"),
        (["13/01/2024", "01/13/2024"], "line 3: .* read with day-first dates"),
        (["12.5", "12,5"], "line 3: .* read with a decimal point"),
        (["2024-01-31", "2024-02-30"], "line 3: '2024-02-30' in column 'a'"),
        (["2024-01-31 10:00 EST"], "line 2: .* write its offset"),
        (["1", "2", "about 3"], "line 4: 'about 3' .* --nominal"),
        (["$12", "$13"], "line 2: .* no plain number"),
        (["12 kg", "13kg"], "line 2: .* no plain number"),
        (["<12.5", ">= 3"], "line 2: .* no plain number"),
        (["PT12M5S"], "line 2: .* no plain number"),
        (["1h 30m"], "line 2: .* no plain number"),
        (["Wed Jan 31 10:15:00 EST 2024"], "line 2: .* write its offset"),
        (["12%"], "line 2: .* no plain number"),
    ],
)
def test_no_value_is_guessed(column, texts, message):
    with pytest.raises(ValueError, match=message):
        column(*texts)


def test_options_settle_what_a_column_leaves_open(column):
    assert column("1,234", decimal="point") == [1234]
    assert column("1.234", decimal="comma") == [1234]
    assert column("01/02/03", dates="month-first") == [utc(2003, 1, 2)]
    assert column("12 kg", "007", "NA", nominal=["a"]) == ["12 kg", "007", "NA"]


def test_one_column_settles_another(read):
    assert read("a;b;label\n12.000;0,5;x\n")[0][0] == {"a": 12000, "b": 0.5}
    assert read("a;b;label\n12.000;0.5;x\n")[0][0] == {"a": 12, "b": 0.5}
    with pytest.raises(ValueError, match="ambiguous"):
        read("a;b;label\n12.000;5;x\n")


def test_a_column_may_change_its_type_late(column, caplog):
    early = ["7"] * (2 * BATCH_ROWS + 5)
    assert column(*early, "0,5", "high", "8")[-4:] == [7, 0.5, "high", 8]
    assert "holds numbers and also text, such as 'high'" in caplog.text


def test_a_late_value_that_disproves_the_reading_is_an_error(column):
    with pytest.raises(ValueError, match=f"line {2 * BATCH_ROWS + 2}: '0,5'"):
        column(*["1.234"] * (2 * BATCH_ROWS), "0,5")


def test_a_label_is_the_same_class_however_it_is_written(read):
    texts = ["1", "1.0", "1.000000e+00", " TRUE", "007", "0.5", "1.10", "-", "", "?"]
    labels = [y for _, y in read("a,label\n" + "".join(f"0,{text}\n" for text in texts))]
    assert list(map(repr, labels)) == list(
        map(repr, [1, 1, 1, True, "007", 0.5, "1.10", "-", None, None])
    )


@pytest.mark.parametrize("classes", [[0, 1], ["0", "1"], [False, True], [0.0, 1.0]])
def test_labels_take_the_type_that_the_model_knows(read, classes):
    for content in ["a,label\n5,1\n", '{"a": 5, "label": 1}', '{"a": 5, "label": "1"}']:
        [(_, label)] = read(content, classes=classes)
        assert repr(label) == repr(classes[1])


def test_an_empty_label_stays_empty_beside_a_class_named_na(read):
    assert [y for _, y in read("a,label\n1,NA\n2,\n", classes=["EU", "NA"])] == ["NA", None]


@pytest.mark.parametrize("company", [[], ["a", "b", "c"], ["7", "8", "9"]])
@pytest.mark.parametrize(
    ("text", "known", "value"),
    [
        ("1,5", {"1,5", "a"}, "1,5"),
        ("12 kg", {"12 kg"}, "12 kg"),
        ("NA", {"NA"}, "NA"),
        ("1,5", set(), 1.5),
        ("1,5", {"unknown"}, 1.5),
    ],
)
def test_a_models_feature_reads_alike_in_any_company(column, company, text, known, value):
    assert column(text, *company, features=["a"], categories={"a": known})[0] == value


@pytest.mark.parametrize("word", ["NA", "null"])
@pytest.mark.parametrize(("head", "row"), [("a,label\n", "1,%s\n"), ("", '{"a":1,"label":"%s"}\n')])
def test_a_label_that_spells_missing_is_counted_or_kept(read, caplog, word, head, row):
    content = head + "".join(row % label for label in ["EU", word, "", word])
    assert [y for _, y in read(content, nominal=["label"])] == ["EU", word, None, word]
    assert not caplog.text
    assert [y for _, y in read(content)] == ["EU", None, None, None]
    [note] = caplog.messages
    assert f"{word!r} was taken as missing in 2 rows" in note
    assert note.endswith("--nominal label")
