"""The containers that users keep tables in, to and from pandas."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from fast_mmd._domains.columns import as_objects, infer_types


@dataclass(frozen=True, eq=False)
class Form:
    """A kind of container. `polars_dtypes` has a Polars frame's Categorical and Enum columns."""

    container: Literal["pandas", "polars", "array"]
    polars_dtypes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any) -> Form:
        """Return the form of the table `data`."""
        if isinstance(data, (pd.DataFrame, pd.Series)):
            return cls("pandas")
        polars = sys.modules.get("polars")
        if polars is None or not isinstance(data, polars.DataFrame):
            return cls("array")
        coded = polars.Categorical, polars.Enum
        return cls("polars", {name: t for name, t in data.schema.items() if isinstance(t, coded)})

    @property
    def has_names(self) -> bool:
        """Whether columns have names, rather than only positions."""
        return self.container != "array"

    def convert(self, frame: pd.DataFrame, *, as_floats: bool) -> Any:
        """Return a copy of `frame` in this form. An array holds objects unless `as_floats`."""
        if self.container == "pandas":
            return frame.copy()
        if self.container == "array":
            cells = frame.to_numpy(float) if as_floats else as_objects(frame)
            return np.array(cells, order="C")
        import polars

        lists = frame.astype(object).where(frame.notna(), None).to_dict("list")
        table = polars.DataFrame(lists, infer_schema_length=None)
        for name, dtype in self.polars_dtypes.items():
            with suppress(polars.exceptions.PolarsError):  # An Enum lacks an instance's category.
                table = table.cast({name: dtype})
        return table


def as_frame(data: Any, name: str) -> pd.DataFrame:
    """Return a table as a DataFrame. A Series or a 1-D array is one row."""
    if isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, pd.Series):
        frame = _typed(data.to_frame().T)
    elif Form.of(data).container == "polars":
        frame = _typed(pd.DataFrame(data.to_dict(as_series=False), dtype=object))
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
        raise ValueError(
            f"{name} must be a DataFrame or an array of rows and columns, "
            f"not a {type(data).__name__} with {cells.ndim} axes"
        )
    cells = cells.astype(cells.dtype.newbyteorder("="), copy=False)
    return cells if cells.ndim == 2 else cells[None]


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    if not any(map(pd.api.types.is_object_dtype, frame.dtypes)):
        return frame
    columns = {j: infer_types(cells) for j, (_, cells) in enumerate(frame.items())}
    return pd.DataFrame(columns).set_axis(frame.columns, axis=1)
