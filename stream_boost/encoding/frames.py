"""The one boundary with pandas, polars and arrow, through narwhals."""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from stream_boost.encoding.tables import Table, read_column


def is_frame(data: Any) -> bool:
    return isinstance(nw.from_native(data, eager_only=True, pass_through=True), nw.DataFrame)


def read_frame(X: Any, nominal: frozenset[Hashable], names: Sequence[Hashable] = ()) -> Table:
    """`names` stand in for the frame's own."""
    if isinstance(X, Table):
        return X
    frame = _wrap(X)
    columns = [
        read_column(name, _values(series, name in nominal), name in nominal)
        for name, series in zip(names or frame.columns, frame.iter_columns(), strict=True)
    ]
    return Table(columns, len(frame))


def column_names(X: Any) -> list[Hashable]:
    return list(_wrap(X).columns)


def categorical_places(X: Any) -> list[int]:
    """The columns that are declared categorical, whatever their values spell."""
    dtypes = _wrap(X).schema.dtypes()
    return [place for place, dtype in enumerate(dtypes) if dtype in (nw.Categorical, nw.Enum)]


def frame_events(X: Any) -> list[dict[Any, Any]]:
    frame = _wrap(X)
    events = list(frame.iter_rows(named=True))
    for series in frame.iter_columns():
        if hasattr(native := series.to_native(), "sparse"):
            for row in np.setdiff1d(np.arange(len(frame)), native.array.sp_index.indices).tolist():
                del events[row][series.name]
    return events


def to_list(values: Any) -> list[Any]:
    if len(getattr(values, "shape", ())) > 1:
        raise ValueError(f"expected one value for each row; got a table of shape {values.shape}")
    series = nw.from_native(values, series_only=True, pass_through=True)
    return series.to_list() if isinstance(series, nw.Series) else list(values)


def frame_like(X: Any, matrix: np.ndarray, columns: list[Any]) -> Any:
    """A frame of X's kind, with its index. Only pandas has column names that are not strings."""
    like = _wrap(X)
    if like.implementation.is_pandas_like():
        return nw.get_native_namespace(like).DataFrame(matrix, X.index, columns)
    by_name = {str(name): matrix[:, at] for at, name in enumerate(columns)}
    return nw.from_dict(by_name, backend=like.implementation).to_native()


def series_like(X: Any, values: list[Any]) -> Any:
    like = _wrap(X)
    if like.implementation.is_pandas_like():
        return nw.get_native_namespace(like).Series(values, X.index)
    return nw.new_series("label", values, backend=like.implementation).to_native()


def _wrap(X: Any) -> nw.DataFrame[Any]:
    if not is_frame(X):
        raise TypeError(
            f"X must be a pandas, polars or arrow frame, or a list of dicts; got {type(X).__name__}"
        )
    return nw.from_native(X, eager_only=True)


def _values(series: Any, nominal: bool) -> np.ndarray | list[Any]:
    dtype, native = series.dtype, series.to_native()
    if hasattr(native, "sparse"):  # what a sparse column leaves out is absent, as it is from a dict
        values = np.full(len(native), np.nan, float if native.dtype.kind in "fiub" else object)
        values[native.array.sp_index.indices] = native.array.sp_values
        return values
    is_number = dtype.is_float() or dtype.is_integer()
    if not nominal and (is_number or dtype in (nw.Boolean, nw.Datetime, nw.Duration)):
        numbers = series.to_numpy()
        if numbers.dtype.kind in "fiubmM":
            return numbers
    return series.to_list()
