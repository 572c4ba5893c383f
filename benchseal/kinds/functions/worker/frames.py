"""Reading the frames and series of pandas and polars as columns, in a form that is the same for both."""

from __future__ import annotations

import functools
import importlib.util
import sys

from .faults import UnreadableError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PANDAS_BY_TEXT = {
    "Timestamp": "datetime",
    "Timedelta": "Timedelta",
    "Period": "Period",
    "Interval": "Interval",
}


@functools.cache
def _has_numpy() -> bool:
    """Whether numpy is installed, which polars does not require."""
    return importlib.util.find_spec("numpy") is not None


def _pandas_column(column: Any) -> Any:
    """Return a series or an index as a numpy array, or else as a list with None for what is missing."""
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)  # of a nullable or an Arrow column
    kind = dtype.kind if isinstance(dtype, sys.modules["numpy"].dtype) else "O"
    if kind in "biufcmM" and dtype is column.dtype:
        return column.to_numpy()
    if kind == "f":
        return column.to_numpy(dtype, na_value=float("nan"))
    if getattr(column, "nlevels", 1) > 1:
        return column.tolist()
    return [None if missing else each for each, missing in zip(column.tolist(), column.isna().tolist())]


def _polars_column(polars: Any, column: Any) -> Any:
    """Return a series as a numpy array, or else as a list with None for what is missing."""
    dtype = column.dtype
    is_time = dtype in (polars.Datetime, polars.Duration) and not getattr(dtype, "time_zone", None)
    is_whole = dtype.is_integer() and "128" not in str(dtype) and not column.null_count()
    if (dtype.is_float() or is_time or is_whole) and _has_numpy():
        return column.to_numpy()
    return column.to_list()


def describe(value: Any) -> tuple[object, ...] | None:
    """Describe a value of pandas or polars as a tag and plain data, or return None for any other.

    A frame is its library, its columns' names, its columns and its index. A series has no names.
    """
    kind, pandas, polars = type(value), sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas:
        if kind is pandas.DataFrame:
            columns = [_pandas_column(each) for _, each in value.items()]
            return "frame", "pandas", value.columns.tolist(), columns, _pandas_column(value.index)
        if kind is pandas.Series:
            return "frame", "pandas", None, [_pandas_column(value)], _pandas_column(value.index)
        if issubclass(kind, pandas.Index) and kind.__module__.startswith("pandas"):
            return "frame", "pandas", None, [_pandas_column(value)], None
        if value is pandas.NA or value is pandas.NaT:
            return "plain", None
        if kind.__name__ in _PANDAS_BY_TEXT and kind is getattr(pandas, kind.__name__):
            return "text", _PANDAS_BY_TEXT[kind.__name__], str(value)
    if polars:
        if kind is polars.DataFrame:
            columns = [_polars_column(polars, each) for each in value.get_columns()]
            return "frame", "polars", value.columns, columns, None
        if kind is polars.Series:
            return "frame", "polars", None, [_polars_column(polars, value)], None
        if kind is polars.LazyFrame:
            raise UnreadableError("a LazyFrame, which does no work until its collect() is called")
    return None
