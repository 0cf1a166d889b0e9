"""The containers that users keep tables in, to and from pandas."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from fast_mmd._domains.columns import as_objects, infer_types


@dataclass(frozen=True, eq=False)
class Form:
    """A kind of `container`: "array", "pandas", or another of narwhals' back ends.

    `coded` has the dtypes of the columns that such a back end stores as categories.
    """

    container: str
    coded: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any) -> Form:
        """Return the form of the table `data`."""
        if isinstance(data, (pd.DataFrame, pd.Series)):
            return cls("pandas")
        table = nw.from_native(data, eager_only=True, pass_through=True)
        if not isinstance(table, nw.DataFrame):
            return cls("array")
        coded = {name: t for name, t in table.schema.items() if t in (nw.Categorical, nw.Enum)}
        return cls(str(table.implementation), coded)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if dtypes := state.pop("polars_dtypes", None):  # The first release kept Polars' own.
            state["coded"] = dict(nw.Schema.from_polars(dtypes))
        vars(self).update({"coded": {}} | state)

    @property
    def has_names(self) -> bool:
        """Whether columns have names, rather than only positions."""
        return self.container != "array"

    def convert(self, frame: pd.DataFrame, *, as_floats: bool) -> Any:
        """Return a copy of `frame` in this form. An array holds objects unless `as_floats`."""
        if self.container == "pandas":
            return frame.copy()
        if self.container == "array":
            dtype = np.float32 if (frame.dtypes == np.float32).all() else float
            cells = frame.to_numpy(dtype) if as_floats else as_objects(frame)
            return np.array(cells, order="C")
        backend: Any = self.container
        table = nw.from_dict(
            {str(name): _from_pandas(c) for name, c in frame.items()}, backend=backend
        )
        for name in self.coded.keys() & set(frame.columns):
            dtype = self.coded[name]
            # An Enum that lacks an instance's category stays text.
            if dtype != nw.Enum or frame[name].dropna().isin(dtype.categories).all():
                table = table.with_columns(nw.col(name).cast(dtype))
        return table.to_native()


def _from_pandas(cells: pd.Series) -> Any:
    if cells.dtype.kind in "biuf" and not cells.hasnans:
        return cells.to_numpy(copy=True)
    return cells.astype(object).where(cells.notna(), None).tolist()


def _to_pandas(cells: nw.Series[Any]) -> pd.Series:
    """Convert a column without pyarrow, and without passing integers with gaps through floats."""
    if cells.dtype.is_float() or (cells.dtype.is_integer() and not cells.null_count()):
        return pd.Series(cells.to_numpy())
    if cells.dtype == nw.String and cells.null_count() < len(cells):
        # A Python string for each cell would take far more time and memory than the table does.
        distinct = cells.drop_nulls().unique().to_list()
        codes = cells.replace_strict(distinct, [*range(len(distinct))], return_dtype=nw.Int64)
        typed = infer_types(pd.Series([*distinct, None], dtype=object))
        return typed.take(codes.fill_null(len(distinct)).to_numpy()).reset_index(drop=True)
    return infer_types(pd.Series(cells.to_list(), dtype=object))


def as_frame(data: Any, name: str) -> pd.DataFrame:
    """Return a table as a DataFrame. A Series or a 1-D array is one row."""
    if isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, pd.Series):
        frame = _typed(data.to_frame().T)
    elif Form.of(data).has_names:
        columns = nw.from_native(data, eager_only=True).iter_columns()
        frame = pd.DataFrame({cells.name: _to_pandas(cells) for cells in columns})
    else:
        frame = _typed(pd.DataFrame(_as_matrix(data, name)))
    if frame.empty:
        raise ValueError(f"{name} is empty: it has {len(frame)} rows, {frame.shape[1]} columns")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"{name} has more than one column called {repeated!r}: rename them")
    return frame


def _as_matrix(data: Any, name: str) -> np.ndarray:
    if sparse.issparse(data):
        raise TypeError(
            f"{name} is sparse, but a table must be dense: call .toarray() on it, or give the "
            "columns from before they were encoded. For documents, use audit_text."
        )
    cells = np.asanyarray(data, dtype=object if isinstance(data, (list, tuple)) else None)
    if cells.dtype.names or (cells.size and isinstance(cells.flat[0], Mapping)):
        raise TypeError(f"{name} holds records with named fields: make a pandas DataFrame of them")
    if cells.ndim not in (1, 2):
        advice = ": flatten each row, and give a model that reshapes them" if cells.ndim > 2 else ""
        raise ValueError(
            f"{name} must be a DataFrame or an array of rows and columns, "
            f"not a {type(data).__name__} with {cells.ndim} axes{advice}"
        )
    cells = cells.astype(cells.dtype.newbyteorder("="), copy=False)
    return cells if cells.ndim == 2 else cells[None]


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    if not any(map(pd.api.types.is_object_dtype, frame.dtypes)):
        return frame
    columns = {j: infer_types(cells) for j, (_, cells) in enumerate(frame.items())}
    return pd.DataFrame(columns).set_axis(frame.columns, axis=1)
