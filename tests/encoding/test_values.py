import datetime as dt
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_boost.encoding.events import sparse_rows
from stream_boost.encoding.frames import read_frame
from stream_boost.encoding.tables import Table
from stream_boost.encoding.values import interpret
from stream_boost.encoding.vocabulary import Vocabulary

NOON = 1_767_268_800.0  # 2026-01-01T12:00Z


@pytest.mark.parametrize(
    ("value", "meaning"),
    [
        (True, 1.0),
        (Decimal("2.5"), 2.5),
        (Fraction(1, 4), 0.25),
        (np.int8(3), 3.0),
        (-(10**400), -math.inf),
        (" -1.5e3 ", -1500.0),
        ("TRUE", 1.0),
        ("false", 0.0),
        ("1_000", "1_000"),
        ("2026-13-45", "2026-13-45"),
        ("red", "red"),
        (dt.datetime(2026, 1, 1, 12), NOON),
        (dt.date(2026, 1, 1), NOON - 43_200),
        ("2026-01-01T14:00:00+02:00", NOON),
        ("2026-01-01 12:00", NOON),
        (np.datetime64("2026-01-01T12:00", "ns"), NOON),
        (pd.Timestamp("2026-01-01 13:00", tz="Europe/Paris"), NOON),
        (dt.timedelta(minutes=2), 120.0),
        (np.timedelta64(2, "m"), 120.0),
    ],
)
def test_meanings(value, meaning):
    assert interpret("f", value) == meaning


def test_a_nominal_number_is_one_category_however_it_is_typed():
    assert {interpret("f", value, True) for value in (7, 7.0, "7", "7.0", np.int64(7))} == {"7"}
    assert {interpret("f", value, True) for value in (True, "true", "TRUE")} == {"True"}
    assert [interpret("f", text, True) for text in ("4.10", "07.0")] == ["4.10", "07.0"]
    assert interpret("f", 2**60 + 1, True) != interpret("f", 2**60, True)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "values",
    [
        [dt.datetime(2026, 1, 1, 12, 0, 0, 123_457), None],
        [dt.datetime(2026, 1, 1, 12, tzinfo=dt.timezone(dt.timedelta(hours=2))), None],
        [dt.date(2026, 1, 1), None],
        [dt.timedelta(seconds=1.5), None],
        [True, None],
        [True, False],
        [3, None],
        [Decimal("1.5"), None],
        ["2.5", ""],
    ],
    ids=str,
)
def test_a_frames_column_means_what_its_values_do(frame, values):
    (column,) = read_frame(frame({"f": values}), frozenset()).columns
    np.testing.assert_array_equal(column.numbers, [interpret("f", value) for value in values])


def entries(rows):
    return [
        [
            (c, v)
            for c, v in zip(rows.columns[a : a + n], rows.values[b : b + n], strict=True)
            if v == v
        ]
        for a, b, n in rows.spans
    ]


values = st.sampled_from(
    [None, 1, 1.0, True, 2.5, "2.5", "x", "y", "", math.nan, np.float32(3), 10**400]
)


@given(
    st.lists(
        st.tuples(st.fixed_dictionaries(dict.fromkeys("abc", values)), st.integers(1, 6)),
        min_size=1,
    )
)
def test_events_and_tables_encode_alike(runs):
    events = [x for x, repeats in runs for _ in range(repeats)]
    by_table, table = Vocabulary(["c"]), Table.from_events(events, frozenset("c"))
    by_table.add(table.news(by_table))
    assert entries(table.rows(by_table)) == entries(sparse_rows(events, Vocabulary(["c"])))
