"""Whatever holds the user's data: its column names, its laziness, and its cells as an array.

pandas, Polars, Arrow, Dask, SciPy and PyTorch are recognized without being imported. `frames`
converts any table to pandas, and `labels` reads the labels of groups.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

EXACT_INTEGERS = 2**53  # From here on, a float stands for several integers.


def is_from(data: Any, module: str, *classes: str) -> bool:
    """Tell whether `data` is of one of a module's classes, without importing the module."""
    return any(isinstance(data, getattr(sys.modules.get(module), name, ())) for name in classes)


def is_sparse(data: Any) -> bool:
    """Tell whether `data` is one of SciPy's sparse matrices."""
    return is_from(data, "scipy.sparse", "sparray", "spmatrix")


def is_lazy(data: Any) -> bool:
    """Tell whether `data` is yet to be computed, as are Dask's collections and lazy frames."""
    # The class is asked, since a pandas frame has an attribute for each of its columns.
    return hasattr(type(data), "__dask_graph__") or is_from(data, "polars", "LazyFrame")


def native(data: Any) -> Any:
    """Return what a narwhals frame or series wraps, and anything else as it is."""
    is_wrapped = is_from(data, "narwhals", "DataFrame", "LazyFrame", "Series")
    return data.to_native() if is_wrapped else data


def load(data: Any) -> Any:
    """Compute lazy data, and make Arrow's batches tables and its arrays columns.

    Load once what is read several times: a lazy query may give its rows in another order each time.
    """
    data = native(data)
    if is_lazy(data):
        return data.collect() if is_from(data, "polars", "LazyFrame") else data.compute()
    if is_from(data, "pyarrow", "RecordBatch"):
        return sys.modules["pyarrow"].Table.from_batches([data])
    is_array = is_from(data, "pyarrow", "Array")
    return sys.modules["pyarrow"].chunked_array([data]) if is_array else data


def column_names(*tables: Any) -> list[Any] | None:
    """Return the column names of the first of `tables` that has any, without computing it."""
    for table in tables:
        if type(table) is np.ndarray:
            continue
        if is_from(table, "pyarrow", "Table", "RecordBatch"):
            index = stored_index(table)
            return [name for name in table.column_names if name not in index]
        if is_from(table, "polars", "DataFrame"):
            return table.columns  # Its schema takes far longer to build.
        if hasattr(type(table), "collect_schema"):
            return table.collect_schema().names()
        if getattr(table, "ndim", 2) == 2 and hasattr(table, "columns") and hasattr(table, "iloc"):
            return list(table.columns)
    return None


def stored_index(table: Any) -> list[str]:
    """Return the fields of an Arrow table that are no columns, but a pandas frame's index."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in index if name in table.column_names]


def columns_of(table: Any) -> list[Any]:
    """Return the columns of a loaded table that has names, in the order of `column_names`."""
    if is_from(table, "pyarrow", "Table"):
        return table.drop_columns(stored_index(table)).columns
    is_polars = is_from(table, "polars", "DataFrame")
    return table.get_columns() if is_polars else [cells for _, cells in table.items()]


def numeric_matrix(table: Any) -> np.ndarray | None:
    """Convert a loaded table to floats in one step, if it is all numbers and its library can."""
    dtypes = set(table.dtypes) if is_from(table, "polars", "DataFrame") else None
    if dtypes and all(dtype.is_numeric() for dtype in dtypes):
        are_floats = all(dtype.is_float() for dtype in dtypes)
        return (table if are_floats else table.cast(sys.modules["polars"].Float64)).to_numpy()
    if hasattr(type(table), "iloc") and all(dtype.kind in "biuf" for dtype in table.dtypes):
        return table.to_numpy(np.float64, na_value=np.nan)
    return None


def as_array(data: Any, dtype: Any = None) -> np.ndarray:
    """Convert to NumPy. A null becomes None or NaN, and what is masked stays masked."""
    data = load(data)
    if is_from(data, "pyarrow", "Table"):
        return np.column_stack([as_array(cells, dtype) for cells in columns_of(data)])
    if is_from(data, "pyarrow", "ChunkedArray") and data.null_count:
        # NumPy would get some value for a missing category.
        return np.fromiter(data.to_pylist(), object, len(data))
    if is_from(data, "polars", "Series") and str(data.dtype).endswith("Int128"):
        data = data.to_list()  # NumPy has no such type.
    elif hasattr(data, "detach") and hasattr(data, "is_floating_point"):
        # NumPy can read neither a tensor that tracks gradients nor bfloat16.
        data = data.detach()
        if data.is_floating_point() and str(getattr(data, "dtype", "")) != "torch.float32":
            data = data.double()
    kinds = set(map(type, data)) if isinstance(data, (list, tuple)) else ()
    if any(kind.__module__.startswith("numpy.ma") for kind in kinds):
        return np.ma.array(data, dtype)
    return np.asanyarray(data, dtype)


def first_masked(array: np.ndarray) -> tuple[int, int] | None:
    """Return the row and the column of an array's first masked cell, if it has one."""
    if not (is_from(array, "numpy.ma", "MaskedArray") and np.ma.is_masked(array)):
        return None
    return divmod(int(np.ma.getmaskarray(array).argmax()), array.size // len(array))


def is_missing(value: Any) -> bool:
    """Return whether `value` is one of the markers of a missing cell."""
    # Only NaN and NaT differ from themselves, and pandas' NA cannot be compared at all.
    if value is None or type(value).__name__ == "NAType":
        return True
    differs = value != value
    return differs is True or differs is np.True_
