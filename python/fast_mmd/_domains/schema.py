"""Tables as the user gave them, as DataFrames, and as matrices of numbers and category codes."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from fast_mmd._domains.columns import Column

Categorical: TypeAlias = Iterable[Hashable] | str | int | None

MAX_CATEGORIES = 100_000


@dataclass(frozen=True, eq=False)
class TableSchema:
    """The columns of a table, and the `form` in which the user gave it.

    `conform` turns any user's table into a DataFrame with these columns, numbers as floats.
    `encode` and `decode` convert between that and a float matrix, in which a missing number is
    NaN and a category is its code. `present` goes back to the user's form.
    """

    columns: tuple[Column, ...]
    form: Literal["pandas", "polars", "array"]

    @classmethod
    def fit(cls, data: Any, name: str, categorical: Categorical = None) -> TableSchema:
        """Describe the table `data`, which error messages call `name`."""
        frame = _as_frame(data, name)
        declared = find_columns(categorical, list(frame.columns))
        columns = tuple(
            Column.fit(cells, name, categorical=position in declared)
            for position, (_, cells) in enumerate(frame.items())
        )
        for column in columns:
            if len(column.categories or ()) > MAX_CATEGORIES:
                raise ValueError(
                    f"column {column.name!r} of {name} has over {MAX_CATEGORIES:,} categories: "
                    "drop it if it is an identifier, or merge its rare values"
                )
        if isinstance(data, (pd.DataFrame, pd.Series)):
            return cls(columns, "pandas")
        return cls(columns, "polars" if _is_polars(data) else "array")

    @staticmethod
    def names_in(data: Any, name: str) -> list[Hashable]:
        """Return the column names of the table `data`."""
        return list(_as_frame(data, name).columns)

    @cached_property
    def names(self) -> list[Hashable]:
        """The column names, which for an array are the positions."""
        return [column.name for column in self.columns]

    @cached_property
    def numeric(self) -> list[int]:
        """The positions of the numeric columns."""
        return [j for j, column in enumerate(self.columns) if column.categories is None]

    @cached_property
    def categories(self) -> dict[int, tuple[Any, ...]]:
        """The categories of each categorical column, by its position."""
        return {j: c.categories for j, c in enumerate(self.columns) if c.categories is not None}

    def conform(self, data: Any, name: str) -> pd.DataFrame:
        """Check `data` and return it with these columns, matched by name if both have names."""
        frame = self._align(_as_frame(data, name), name)
        numbers = np.zeros(frame.shape)
        numbers[:, self.numeric] = _as_numbers(frame.take(self.numeric, axis=1), name)
        cells = {j: self.columns[j].conform(frame.iloc[:, j]) for j in self.categories}
        return self._assemble(numbers, cells)

    def including(self, frame: pd.DataFrame) -> TableSchema:
        """Return this schema with any new categories in `frame` coded after the old ones."""
        columns = list(self.columns)
        for j, cells in self._categorical_cells(frame):
            columns[j] = columns[j].including(cells)
        return self if tuple(columns) == self.columns else replace(self, columns=tuple(columns))

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """Return a conformed frame as a matrix of numbers and category codes."""
        codes = np.empty(frame.shape)
        numbers = frame.take(self.numeric, axis=1) if self.categories else frame
        codes[:, self.numeric] = numbers.to_numpy(float)
        for j, cells in self._categorical_cells(frame):
            codes[:, j] = self.columns[j].encode(cells)
        return codes

    def decode(self, codes: np.ndarray) -> pd.DataFrame:
        """Undo `encode`."""
        cells = {j: self.columns[j].decode(codes[:, j]) for j in self.categories}
        return self._assemble(codes, cells)

    def present(self, frame: pd.DataFrame) -> Any:
        """Return a copy of a conformed frame in the user's form."""
        if self.form == "pandas":
            return frame.copy()
        if self.form == "polars":
            import polars

            cells = frame.astype(object).where(frame.notna(), None)
            return polars.DataFrame(cells.to_dict("list"), infer_schema_length=None)
        all_numbers = all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
        return np.array(frame.to_numpy(float if all_numbers else object), order="C")

    def _categorical_cells(self, frame: pd.DataFrame) -> Iterable[tuple[int, np.ndarray]]:
        """Convert all categorical columns at once, since pandas is slow to hand out each."""
        if not self.categories:
            return ()
        cells = frame.take(list(self.categories), axis=1).to_numpy(object)
        return zip(self.categories, cells.T, strict=True)

    def _assemble(self, numbers: np.ndarray, cells: dict[int, Any]) -> pd.DataFrame:
        frame = pd.DataFrame(dict(enumerate(numbers.T)) | cells if cells else numbers)
        frame.columns = self._header
        return frame

    @cached_property
    def _header(self) -> pd.Index:
        return pd.Index(self.names)

    def _align(self, frame: pd.DataFrame, name: str) -> pd.DataFrame:
        given = list(frame.columns)
        if set(given) == set(self.names):
            return frame.loc[:, self.names]
        if not (_are_positions(given) or _are_positions(self.names)):
            lacking = [column for column in self.names if column not in given]
            extra = [column for column in given if column not in self.names]
            faults = [f"lacks {lacking}"] * bool(lacking) + [f"also has {extra}"] * bool(extra)
            raise ValueError(
                f"{name} must have the same columns as the real data, but {' and '.join(faults)}"
            )
        if len(given) != len(self.names):
            raise ValueError(
                f"{name} has {len(given)} columns, but the real data has {len(self.names)}"
            )
        return frame.set_axis(self._header, axis=1)


def find_columns(categorical: Categorical, names: list[Hashable]) -> set[int]:
    """Return the positions of the columns that `categorical` lists by name or by position."""
    if categorical is None:
        return set()
    lone = isinstance(categorical, str) or not isinstance(categorical, Iterable)
    positions = set()
    for column in [categorical] if lone else categorical:  # type: ignore[union-attr]
        if isinstance(column, (bool, np.bool_)):
            raise TypeError("categorical must list column names or positions, not a boolean mask")
        if column in names:
            positions.add(names.index(column))
        elif isinstance(column, (int, np.integer)) and -len(names) <= column < len(names):
            positions.add(int(column) % len(names))
        else:
            shown = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
            raise ValueError(f"categorical lists {column!r}, but the columns are {shown}")
    return positions


def _are_positions(names: list[Any]) -> bool:
    return names == list(range(len(names)))


def _is_polars(data: Any) -> bool:
    return "polars" in sys.modules and isinstance(data, sys.modules["polars"].DataFrame)


def _as_frame(data: Any, name: str) -> pd.DataFrame:
    """Return a table as a DataFrame. A Series or a 1-D array is one row."""
    if sparse.issparse(data):
        raise TypeError(
            f"{name} is sparse, but a table must be dense: call .toarray() on it, or give the "
            "columns from before they were encoded. For documents, use audit_text."
        )
    if isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, pd.Series):
        frame = data.to_frame().T.infer_objects()
    elif _is_polars(data):
        frame = pd.DataFrame(data.to_dict(as_series=False))
    else:
        cells = np.asanyarray(data, dtype=object if isinstance(data, (list, tuple)) else None)
        if cells.ndim not in (1, 2):
            raise ValueError(
                f"{name} must be a DataFrame or an array of rows and columns, "
                f"not a {type(data).__name__} with {cells.ndim} axes"
            )
        cells = cells.astype(cells.dtype.newbyteorder("="), copy=False)
        frame = pd.DataFrame(cells if cells.ndim == 2 else cells[None]).infer_objects()
    if frame.empty:
        raise ValueError(f"{name} is empty: it has {len(frame)} rows, {frame.shape[1]} columns")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"{name} has more than one column called {repeated!r}: rename them")
    return frame


def _as_numbers(cells: pd.DataFrame, name: str) -> np.ndarray:
    converted = cells
    if not all(map(pd.api.types.is_numeric_dtype, cells.dtypes)):
        converted = cells.astype(object).apply(pd.to_numeric, errors="coerce")
    numbers = converted.astype(float).to_numpy()
    wrong = ~np.isfinite(numbers) & cells.notna().to_numpy(bool)
    if wrong.any():
        row, column = np.argwhere(wrong)[0].tolist()
        raise ValueError(
            f"column {cells.columns[column]!r} of {name} must hold finite numbers, but row "
            f"{cells.index[row]} is {cells.iat[row, column]!s}: correct it or mark it as missing"
        )
    return numbers
