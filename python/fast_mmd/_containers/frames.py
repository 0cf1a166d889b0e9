"""Any table as a pandas DataFrame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fast_mmd import _containers as containers
from fast_mmd._containers import EXACT_INTEGERS


def has_names(data: Any) -> bool:
    """Tell whether a table's columns have names. A pandas Series is a row that has them."""
    return isinstance(data, pd.Series) or containers.column_names(data) is not None


def as_frame(data: Any, name: str, *, flat_is_column: bool = False) -> pd.DataFrame:
    """Convert the table `name`. A flat sequence is one row, unless `flat_is_column`."""
    data = containers.load(data)
    if isinstance(data, pd.DataFrame):
        frame = data
    elif (names := containers.column_names(data)) is not None:
        columns = zip(names, containers.columns_of(data), strict=True)
        arrays = [_as_series(cells, f"column {own!r} of {name}") for own, cells in columns]
        frame = pd.DataFrame(dict(enumerate(arrays))).set_axis(names, axis=1)
        frame = frame if (index := index_of(data)) is None else frame.set_axis(index)
    elif isinstance(data, pd.Series):
        frame = data.to_frame() if flat_is_column else _typed(data.to_frame().T)
    elif flat_is_column and nw.dependencies.is_into_series(data):
        frame = _as_series(data, name).to_frame(getattr(data, "name", "") or 0)
    else:
        cells = _as_cells(data, name)
        flat_shape = (-1, 1) if flat_is_column else (1, -1)
        frame = _typed(pd.DataFrame(cells if cells.ndim == 2 else cells.reshape(flat_shape)))
    if frame.empty:
        raise ValueError(f"{name} is empty: it has {len(frame)} rows, {frame.shape[1]} columns")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"{name} has more than one column called {repeated!r}: rename them")
    return frame


def index_of(data: Any) -> pd.Index | None:
    """Return the labels of a loaded table's or column's rows, if it has any."""
    if containers.is_from(data, "pyarrow", "Table") and (stored := containers.stored_index(data)):
        return data.select(stored).to_pandas().index
    return data.index if isinstance(data, (pd.DataFrame, pd.Series)) else None


def infer_types(cells: pd.Series) -> pd.Series:
    """Give a column of objects its natural dtype, unless floats would merge its integers."""
    typed = cells.infer_objects()
    if cells.dtype == object and typed.dtype.kind == "f":
        long = cells[typed.abs() >= EXACT_INTEGERS]
        return cells if any(map(is_long_integer, long)) else typed
    return typed


def is_nullable(dtype: Any) -> bool:
    """Tell whether a dtype is one of pandas' nullable or Arrow ones."""
    return getattr(dtype, "na_value", None) is pd.NA


def is_long_integer(value: Any) -> bool:
    """Tell whether `value` is an integer that a float may not hold exactly."""
    return isinstance(value, (int, np.integer)) and abs(int(value)) > EXACT_INTEGERS


def _as_series(column: Any, where: str) -> pd.Series:
    try:
        return _converted(nw.from_native(column, series_only=True))
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise TypeError(f"{where} cannot be read ({error}): cast it or drop it") from error


def _converted(cells: nw.Series[Any]) -> pd.Series:
    """Convert a column to the dtype that pandas would have for it. Polars needs no pyarrow."""
    dtype = cells.dtype
    if dtype.is_numeric() and dtype not in (nw.Decimal, nw.Int128, nw.UInt128):
        if dtype.is_float() or not cells.null_count():
            return pd.Series(cells.to_numpy())
        mask = cells.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(cells.fill_null(0).to_numpy(), mask))
    if dtype in (nw.Datetime, nw.Duration):
        times, zone = cells.to_numpy(), getattr(dtype, "time_zone", None)
        return pd.Series(pd.DatetimeIndex(times, tz="UTC").tz_convert(zone) if zone else times)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return infer_types(pd.Series(cells.to_list(), dtype=object))
    if not cells.implementation.is_polars():
        native = cells.to_native()
        if dtype != nw.String and any(chunk.dictionary.null_count for chunk in native.chunks):
            # pandas takes a missing category only as a null among the indices.
            native = native.cast(native.type.value_type).dictionary_encode()
        return native.to_pandas()
    # A Python string for each cell would take far more time and memory than the table does.
    polars, text = nw.get_native_namespace(cells), cells.cast(nw.String).to_native()
    distinct = dtype.categories if isinstance(dtype, nw.Enum) else text.drop_nulls().unique().sort()
    codes = text.cast(polars.Enum(distinct)).to_physical().cast(int).fill_null(-1).to_numpy()
    if dtype != nw.String:
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index([*distinct]), dtype == nw.Enum))
    return pd.Series([*distinct, None]).take(codes).reset_index(drop=True)


def _as_cells(data: Any, name: str) -> np.ndarray:
    if containers.is_sparse(data):
        raise TypeError(
            f"{name} is sparse, but a table must be dense: call .toarray() on it, or give the "
            "columns from before they were encoded. For documents, use audit_text."
        )
    cells = containers.as_array(data, object if isinstance(data, (list, tuple)) else None)
    if cells.dtype.names or (cells.size and isinstance(cells.item(0), Mapping)):
        raise TypeError(f"{name} holds records with named fields: make a pandas DataFrame of them")
    if cells.ndim not in (1, 2):
        advice = ": flatten each row, and give a model that reshapes them" if cells.ndim > 2 else ""
        raise ValueError(
            f"{name} must be a DataFrame or an array of rows and columns, "
            f"not a {type(data).__name__} with {cells.ndim} axes{advice}"
        )
    return cells.astype(cells.dtype.newbyteorder("="), copy=False)


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    if not any(map(pd.api.types.is_object_dtype, frame.dtypes)):
        return frame
    columns = {j: infer_types(cells) for j, (_, cells) in enumerate(frame.items())}
    return pd.DataFrame(columns).set_axis(frame.columns, axis=1)
