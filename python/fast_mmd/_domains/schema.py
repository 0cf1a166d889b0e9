"""Tables as the user gave them, as DataFrames, and as matrices of numbers and category codes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fast_mmd._containers.frames import as_frame, has_names, is_nullable
from fast_mmd._domains.columns import UNKNOWN, Column, as_objects, category_name
from fast_mmd._domains.forms import Form
from fast_mmd._wording import listing

Categorical: TypeAlias = Iterable[Hashable] | str | int | None

MAX_CATEGORIES = 100_000


@dataclass(frozen=True, eq=False)
class TableSchema:
    """The columns of a table, and the `form` in which the user gave it.

    `conform` turns any user's table into a DataFrame with these columns, numbers as floats.
    `encode` and `decode` convert between that and a float matrix, in which a missing number is
    NaN and a category is its code. `present` goes back to the user's form.

    The user's table may have further columns, which are `ignored`: only the model gets them.
    `layout` then has the names of all its columns, in order.
    """

    columns: tuple[Column, ...]
    form: Form
    ignored: tuple[Hashable, ...] = ()
    layout: tuple[Hashable, ...] = ()

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        name: str,
        categorical: Categorical,
        form: Form,
        ignore: Categorical,
    ) -> TableSchema:
        """Describe the table `frame`, which error messages call `name`."""
        names: list[Hashable] = list(frame.columns)
        declared, ignored = find_columns(categorical, names), find_columns(ignore, names, "ignore")
        if len(ignored) == len(names):
            raise ValueError(f"ignore lists every column of {name}: leave some to explain")
        columns = tuple(
            Column.fit(cells, name, categorical=column in declared)
            for column, cells in frame.items()
            if column not in ignored
        )
        for column in columns:
            if len(column.categories or ()) > MAX_CATEGORIES:
                raise ValueError(
                    f"column {column.name!r} of {name} has over {MAX_CATEGORIES:,} categories: "
                    "ignore it if it is an identifier, or merge its rare values"
                )
        # Samples have fractions, so numbers are sent as floats whatever their type was.
        numeric = {column.name for column in columns if column.categories is None}
        form = replace(form, dtypes={n: t for n, t in form.dtypes.items() if n not in numeric})
        return cls(columns, form, tuple(ignored), tuple(names) if ignored else ())

    @cached_property
    def names(self) -> list[Hashable]:
        """The column names, which for an array are the positions."""
        return [column.name for column in self.columns]

    @property
    def given_names(self) -> list[Hashable]:
        """The names of all columns of the user's table, the ignored ones included."""
        return list(self.layout) or self.names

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
        frame = self._select(data, name, self.names)
        numbers = np.zeros(frame.shape)
        numbers[:, self.numeric] = _as_numbers(frame.take(self.numeric, axis=1), name)
        cells = {j: self.columns[j].conform(frame.iloc[:, j]) for j in self.categories}
        return self._assemble(numbers, cells)

    def held(self, data: Any, name: str) -> pd.DataFrame | None:
        """Return the ignored columns of `data` as they are, or None if none are ignored."""
        if not self.ignored:
            return None
        return self._select(data, name, list(self.ignored)).reset_index(drop=True)

    def including(self, frame: pd.DataFrame) -> TableSchema:
        """Return this schema with any new categories in `frame` coded after the old ones."""
        columns = list(self.columns)
        for j, cells in self._categorical_cells(frame):
            columns[j] = columns[j].including(cells)
        return self if tuple(columns) == self.columns else replace(self, columns=tuple(columns))

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """Return a conformed frame as a matrix of numbers and category codes."""
        if not self.categories:
            return np.array(frame.to_numpy(float), order="C")
        codes = np.empty(frame.shape)
        codes[:, self.numeric] = frame.take(self.numeric, axis=1).to_numpy(float)
        for j, cells in self._categorical_cells(frame):
            codes[:, j] = self.columns[j].encode(cells)
        return codes

    def encode_all(self, frame: pd.DataFrame) -> tuple[TableSchema, np.ndarray]:
        """Return this schema `including` a conformed frame's categories, and the frame's codes."""
        codes = self.encode(frame)
        if not (codes[:, list(self.categories)] == UNKNOWN).any():
            return self, codes
        schema = self.including(frame)
        return schema, schema.encode(frame)

    def cell_name(self, position: int, codes: np.ndarray) -> str:
        """Write one cell of an encoded row, such as "age = 67"."""
        column, code = self.columns[position], codes[position]
        value = float(f"{code:.6g}") if column.categories is None else column.categories[int(code)]
        return f"{column.name} = {category_name(value)}"

    def decode(self, codes: np.ndarray) -> pd.DataFrame:
        """Undo `encode`. The frame may share its memory with `codes`."""
        cells = {j: self.columns[j].decode(codes[:, j]) for j in self.categories}
        return self._assemble(codes, cells)

    def present(
        self,
        frame: pd.DataFrame,
        held: pd.DataFrame | None = None,
        names: list[Hashable] | None = None,
    ) -> Any:
        """Return a copy of a conformed frame in the user's form, or only the columns `names`.

        `held` are the cells of the ignored columns: one row for all, or a row for each.
        """
        if self._float_types:
            frame = frame.astype(self._float_types)
        if held is not None:
            cells = held.take(np.arange(len(frame)) % len(held)).set_axis(frame.index)
            frame = pd.concat([frame, cells], axis="columns")[self.given_names]
        if names is not None and names != self.given_names:
            frame = frame[names]
        as_floats = (not self.categories and held is None) or (
            all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
            and not any(column.has_long_codes for column in self.columns)
        )
        return self.form.convert(frame, as_floats=as_floats)

    @cached_property
    def _float_types(self) -> Any:
        """The argument of `astype` that gives float32 and nullable floats their types back."""
        types = {
            c.name: c.dtype
            for c in map(self.columns.__getitem__, self.numeric)
            if c.dtype == np.float32 or (c.dtype.kind == "f" and is_nullable(c.dtype))
        }
        return np.float32 if list(types.values()) == [np.float32] * len(self.columns) else types

    def _categorical_cells(self, frame: pd.DataFrame) -> Iterable[tuple[int, np.ndarray]]:
        """Convert all categorical columns at once, since pandas is slow to hand out each."""
        if not self.categories:
            return ()
        cells = as_objects(frame.take(list(self.categories), axis=1))
        return zip(self.categories, cells.T, strict=True)

    def _assemble(self, numbers: np.ndarray, cells: dict[int, Any]) -> pd.DataFrame:
        if not cells:
            return pd.DataFrame(numbers, columns=self._header, copy=False)
        frame = pd.DataFrame(dict(enumerate(numbers.T)) | cells)
        frame.columns = self._header
        return frame

    @cached_property
    def _header(self) -> pd.Index:
        return pd.Index(self.names)

    def _select(self, data: Any, name: str, wanted: list[Hashable]) -> pd.DataFrame:
        """Return the `wanted` columns of a table that is like the user's."""
        frame, names = as_frame(data, name), self.given_names
        given = list(frame.columns)
        if has_names(data) and set(wanted) <= set(given) <= set(names):
            return frame.loc[:, wanted]
        if not (_are_positions(given) or _are_positions(names)):
            lacking = [column for column in wanted if column not in given]
            extra = [column for column in given if column not in names]
            faults = {"lacks": lacking, "also has": extra}
            listed = " and ".join(f"{verb} {found}" for verb, found in faults.items() if found)
            raise ValueError(f"{name} must have the same columns as the real data, but {listed}")
        if len(given) != len(names):
            raise ValueError(f"{name} has {len(given)} columns, but the real data has {len(names)}")
        return frame.set_axis(pd.Index(names), axis=1).loc[:, wanted]


def find_columns(
    listed: Categorical, names: list[Hashable], argument: str = "categorical"
) -> list[Hashable]:
    """Return the `names` that `argument` lists by name or by position, in the table's order."""
    if listed is None:
        return []
    positions = set()
    lone = isinstance(listed, str) or not isinstance(listed, Iterable)
    for column in [listed] if lone else listed:  # type: ignore[union-attr]
        if isinstance(column, (bool, np.bool_)):
            raise TypeError(f"{argument} must list column names or positions, not a boolean mask")
        if column in names:
            positions.add(names.index(column))
        elif isinstance(column, (int, np.integer)) and -len(names) <= column < len(names):
            positions.add(int(column) % len(names))
        else:
            raise ValueError(f"{argument} lists {column!r}, but the columns are {listing(names)}")
    return [names[position] for position in sorted(positions)]


def _are_positions(names: list[Any]) -> bool:
    return names == list(range(len(names)))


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
