import bz2
import csv
import datetime as dt
import gzip
import io
import json
import lzma

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_boost.cli.files.reader import open_events
from stream_boost.cli.files.request import BATCH_CELLS, BATCH_ROWS, Request
from stream_boost.cli.files.tables import MAX_COLUMNS
from stream_boost.cli.files.text import MAX_LINE
from tests.cli.reading import read_path

CLEAN = 'size,city,label\n1234.5,Zürich,yes\n-0.25,"Lima, PE",no\n,Oslo,yes\n'
EVENTS = [
    ({"size": 1234.5, "city": "Zürich"}, "yes"),
    ({"size": -0.25, "city": "Lima, PE"}, "no"),
    ({"city": "Oslo"}, "yes"),
]
JSONL = "".join(json.dumps({**x, "label": y}) + "\n" for x, y in EVENTS)
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": "Sales, by city,\n,,\n" + CLEAN,
    "comments": "# The label is yes or no\n# label, exported\n" + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "separator after the header": CLEAN.replace("label\n", "label,\n"),
    "separator after the rows": CLEAN.replace("\n", ",\n").replace("label,", "label"),
    "letter case": CLEAN.replace("label", " LABEL "),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "NA": CLEAN.replace("\n,", "\nNA,"),
    "question mark": CLEAN.replace("\n,", "\n?,"),
    "spreadsheet error": CLEAN.replace("\n,", "\n#DIV/0!,"),
    "joined files": CLEAN.replace("\n,Oslo", "\nsize,city,label\n,Oslo"),
    "spaces": 'size, city, label\n1234.5 , Zürich , yes\n-0.25, "Lima, PE", no\n, Oslo, yes\n',
    "semicolons": "size;city;label\n1.234,5;Zürich;yes\n-0,25;Lima, PE;no\n;Oslo;yes\n",
    "tabs": "size\tcity\tlabel\n1234.5\tZürich\tyes\n-0.25\tLima, PE\tno\n\tOslo\tyes\n",
    "pandas index": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
    "R row names": '"size","city","label"\n"1",1234.5,"Zürich","yes"\n'
    '"2",-0.25,"Lima, PE","no"\n"3",NA,"Oslo","yes"\n',
    "json lines": JSONL,
    "json lines, gzip": gzip.compress(JSONL.encode()),
    "json lines, as typed": "\ufeff" + JSONL.replace("-0.25", '"-0,25"').replace("label", "Label"),
    "arff": "% it's a test\r\n@RELATION r\r\n@attribute size numeric\r\n"
    "@attribute 'city' {Zürich,'Lima, PE',Oslo}\r\n@attribute label {yes,no}\r\n@data\r\n"
    "1234.5,Zürich,yes\r\n% don't\r\n-0.25,'Lima, PE',no\r\n?,Oslo,yes\r\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_gives_the_clean_result(read, form):
    assert read(SAVED_AS[form], name="events.txt") == EVENTS


def test_parquet_keeps_its_types_and_drops_the_pandas_index(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN)).astype({"city": "category"}).set_axis([7, 3, 5])
    frame.assign(day=dt.date(1970, 1, 2)).to_parquet(tmp_path / "events.parquet")
    assert read_path(tmp_path / "events.parquet") == [({**x, "day": 86400}, y) for x, y in EVENTS]


def test_a_nested_parquet_column_is_refused_unless_ignored(tmp_path):
    pq.write_table(pa.table({"a": [1], "tags": [[1]], "label": [0]}), tmp_path / "p")
    with pytest.raises(ValueError, match="column 'tags' holds list"):
        read_path(tmp_path / "p")
    assert read_path(tmp_path / "p", ignore=["tags"]) == [({"a": 1}, 0)]


def test_arff_codes_are_categories(read):
    arff = "@relation r\n@attribute zone {1,2}\n@attribute label {0,1}\n@data\n2,1\n?,?\n"
    assert read(arff) == [({"zone": "2"}, 1), ({}, None)]


def test_a_value_that_is_the_name_of_the_label_is_no_header(read):
    assert read("a,b,spam\n1,2,spam\n", label="spam") == [({"a": 1, "b": 2}, "spam")]
    with pytest.raises(ValueError, match="no column is named 'yes'"):
        read(CLEAN, label="yes")


def test_columns_take_the_models_spelling(read):
    assert read("Unit Price,label\n1,2\n", features=["unit_price"]) == [({"unit_price": 1}, 2)]


def test_names_that_differ_only_in_case_stay_apart(read):
    expected = [({"Y": 1}, 2)]
    assert read("Y,y\n1,2\n", label="y") == read('{"Y": 1, "y": 2}', label="y") == expected


def test_another_encoding_is_named_and_then_read(read):
    with pytest.raises(ValueError, match="--encoding"):
        read(CLEAN.encode("utf-16"))
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == EVENTS


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("text", [CLEAN, JSONL], ids=["csv", "jsonl"])
def test_wide_text_with_no_mark_is_named_and_then_read(read, text, encoding):
    for guess in ("utf-8-sig", "utf-16"):
        with pytest.raises(ValueError, match=f"no mark; pass --encoding {encoding}"):
            read(text.encode(encoding), encoding=guess)
    assert read(text.encode(encoding), encoding=encoding) == EVENTS


def test_a_folder_of_parquet_parts_is_read_in_the_order_of_their_numbers(tmp_path):
    for part in range(12):
        late = {"late": ["new"]} if part == 11 else {}
        pq.write_table(pa.table({"a": [part], "label": [0], **late}), tmp_path / f"part-{part}")
    (tmp_path / "_SUCCESS").touch()
    expected = [({"a": part}, 0) for part in range(11)] + [({"a": 11, "late": "new"}, 0)]
    assert read_path(tmp_path) == expected


def test_a_folders_partitions_are_columns_as_they_were_written(tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3], "zip": ["02134", "10115", None], "label": [0, 1, 1]})
    pq.write_to_dataset(pa.table(frame), tmp_path, partition_cols=["zip", "label"])
    expected = [({"a": 1, "zip": "02134"}, 0), ({"a": 2, "zip": "10115"}, 1), ({"a": 3}, 1)]
    assert read_path(tmp_path, nominal=["zip"]) == expected


REFUSED = {
    "line 3: expected 3 fields, and found 2": "a,b,label\n1,2,x\n1,x\n1,2,x\n",
    "line 6: expected 3 fields, and found 4": 'a,b,label\n1,"two\nlines",x\n\n1,c,x\n1,2,3,x\n',
    "line 2: expected 2 fields, and found 3": "a,label\n1,5,x\n2,5,y\n",
    "line 3: a quote is left open": 'a,label\n1,x\n"2,y\n3,z\n',
    "line 3: the last row holds totals": "a,b,label\nx,1,0\nTotal,1,0\n",
    "line 2: the row holds units": "a,b,label\nkg,m/s,\n1,2,x\n",
    "2 columns are named 'a'": "a,a,label\n1,2,x\n",
    "did you mean 'labels'": "a,labels\n1,x\n",
    "the file has 'a', 'b'": "a;b\n1;x\n",
    "no column is left": "label\nx\n",
    "the file is empty": "\n",
    "line 2: not valid JSON": '{"a": 1, "label": 1}\n{"a": 1,}\n',
    "line 1: not a JSON object": '[{"a": 1, "label": 1}]',
    "line 2: the value of 'a' is nested": '{"a": 1, "label": 1}\n{"a": [1], "label": 1}',
    "line 1: the label is nested": '{"a": 1, "label": [1]}',
    "line 1: the line is nested too deeply": '{"a":' * 100_000,
    "no column is named 'label'": '{"a": 1}',
    "line 5: sparse ARFF": "@relation r\n@attribute a real\n@attribute label real\n@data\n{0 1}",
    "line 2: the line is longer": "a,label\n" + "1" * (MAX_LINE + 1),
    "the limit is 20,000": "label" + ",a" * MAX_COLUMNS,
    "cut short": gzip.compress(CLEAN.encode())[:-12],
    "damaged": bz2.compress(CLEAN.encode())[:20] + bytes(40),
    "damaged or cut": pa.compress(CLEAN.encode() * 50, "zstd", asbytes=True)[:-9],
    "workbook": b"PK\x03\x04...",
    "Parquet": b"PAR1 and then nothing",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(read, message):
    with pytest.raises(ValueError, match=f"events.csv: .*{message}"):
        read(REFUSED[message])


@pytest.mark.parametrize("bad", ["7,8,9,x", "7,x", "7,5 kg,x"])
def test_line_numbers_hold_far_into_a_file(read, bad):
    rows = "1,2,x\n" * (BATCH_ROWS + 500)
    with pytest.raises(ValueError, match=f"line {2 * BATCH_ROWS + 1003}: "):
        read(f"a,b,label\n{rows}\n{rows}{bad}\n{rows}")


def test_a_quoted_cell_may_span_two_batches(read):
    rows = "a,x\n" * (BATCH_ROWS - 1) + '"b\n\nc",x\nd,x\n'
    assert [x["a"] for x, _ in read("a,label\n" + rows)[-3:]] == ["a", "b\n\nc", "d"]
    with pytest.raises(ValueError, match=f"line {BATCH_ROWS + 5}: expected"):
        read("a,label\n" + rows + "e\n")


def test_a_wide_file_comes_in_short_batches(tmp_path):
    header = ",".join(f"x{i}" for i in range(999))
    (tmp_path / "wide.csv").write_text(f"{header},label\n" + ("0," * 999 + "1\n") * 1500)
    with open_events(str(tmp_path / "wide.csv"), Request(label="label")) as rows:
        sizes = [len(batch) for batch in rows.batches]
    assert sum(sizes) == 1500
    assert max(sizes) * 1000 <= BATCH_CELLS


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    rows=st.lists(
        st.tuples(st.floats(allow_nan=False), st.text('ab ,;\t"\n', max_size=6)), min_size=1
    ),
    delimiter=st.sampled_from(",;\t|"),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter):
    rows = [(0.5, ""), *rows]
    path = tmp_path_factory.mktemp("written") / "events.csv"
    with path.open("w", newline="") as file:
        table = [("n", "text", "label"), *((n, f"<{text}>", 1) for n, text in rows)]
        csv.writer(file, delimiter=delimiter).writerows(table)
    assert read_path(path) == [({"n": n, "text": f"<{text}>"}, 1) for n, text in rows]
