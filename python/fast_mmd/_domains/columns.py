"""One column of a table: whether it holds numbers or categories, and the categories' codes."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

#: The code of a category that a column does not know.
UNKNOWN = -1

_NUMERIC_CONTENT = {"floating", "integer", "mixed-integer-float", "decimal"}
_MISSING = "missing", None  # Stands for None, NaN, NA and NaT alike, which do not compare equal.


def is_missing(value: Any) -> bool:
    """Return whether `value` is one of the markers of a missing cell."""
    return pd.isna(value) is True or pd.isna(value) is np.True_


def is_number(value: Any) -> bool:
    """Return whether `value` is a real number or a boolean."""
    return isinstance(value, (numbers.Real, np.bool_))


def category_name(value: Any) -> str:
    """Return a category as an explanation or a report shows it."""
    if is_missing(value):
        return "(missing)"
    return f"{value:.15g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True, eq=False)
class Column:
    """A numeric column, or one whose `categories` are coded by position. Missing is a category."""

    name: Hashable
    dtype: Any
    categories: tuple[Any, ...] | None

    @classmethod
    def fit(cls, cells: pd.Series, argument: str, *, categorical: bool) -> Column:
        """Describe `cells`, which are categories if `categorical` or if they are not numbers."""
        where = f"column {cells.name!r} of {argument}"
        content = pd.api.types.infer_dtype(cells, skipna=True)
        if content == "complex":
            raise TypeError(f"{where} holds complex numbers: split it into two real columns")
        if not categorical and content in _NUMERIC_CONTENT:
            return cls(cells.name, np.dtype(float), None)
        if not categorical and content.startswith("mixed"):
            _refuse_stray_text(cells, where)
        try:
            _, distinct = _factorize(cells)
        except TypeError as error:
            raise TypeError(
                f"{where} holds values that are neither numbers nor categories ({error}): drop it"
            ) from None
        return cls(cells.name, cells.dtype, tuple(_sorted(distinct)))

    def encode(self, cells: pd.Series) -> np.ndarray:
        """Return the code of each cell's category, or `UNKNOWN`."""
        positions, distinct = _factorize(cells)
        codes = [self._codes.get(_lookup_key(value), UNKNOWN) for value in distinct]
        return np.array(codes, dtype=np.intp)[positions]

    def decode(self, codes: np.ndarray) -> pd.Series:
        """Return the categories that have these codes."""
        return self._cells.take(codes.astype(np.intp)).reset_index(drop=True)

    def including(self, cells: pd.Series) -> Column:
        """Return this column with any new categories in `cells` coded after the old ones."""
        if self.categories is None:
            return self
        new = [value for value in _factorize(cells)[1] if _lookup_key(value) not in self._codes]
        return replace(self, categories=(*self.categories, *new)) if new else self

    def conform(self, cells: pd.Series) -> pd.Series:
        """Return categorical `cells` with this column's dtype and spelling, where they fit it."""
        column = self.including(cells)
        return column.decode(column.encode(cells))

    @cached_property
    def _codes(self) -> dict[Hashable, int]:
        return {_lookup_key(value): code for code, value in enumerate(self.categories or ())}

    @cached_property
    def _cells(self) -> pd.Series:
        """The categories in the column's dtype, or as objects if that would change one."""
        cells = pd.Series(self.categories, dtype=object)
        dtype = self.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            new = [value for value in cells.dropna() if value not in dtype.categories]
            dtype = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered) if new else dtype
        try:
            typed = cells.astype(dtype)
        except (TypeError, ValueError):
            return cells.infer_objects()
        unchanged = list(map(_lookup_key, typed)) == list(map(_lookup_key, cells))
        return typed if unchanged else cells.infer_objects()


def _lookup_key(value: Any) -> Hashable:
    return _MISSING if is_missing(value) else value


def _factorize(cells: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each cell's place among the distinct values, and those, a missing one last."""
    positions, distinct = pd.factorize(cells)
    values = distinct.tolist()
    missing = np.flatnonzero(positions < 0)
    if missing.size:  # Encoders tell None from NaN, so keep the user's own marker.
        positions[missing] = len(values)
        values.append(cells.iloc[missing[0]])
    return positions, values


def _sorted(values: Iterable[Any]) -> list[Any]:
    def order(value: Any) -> tuple[int, Any]:
        return (2, 0) if is_missing(value) else (0, value) if is_number(value) else (1, str(value))

    return sorted(values, key=order)


def _refuse_stray_text(cells: pd.Series, where: str) -> None:
    present = cells.dropna()
    text = present[[isinstance(value, str) for value in present]]
    if 0 < len(text) < sum(map(is_number, present)):
        raise ValueError(
            f"{where} holds numbers, but row {text.index[0]!r} is {text.iloc[0]!r}: "
            "correct it, or list the column in categorical"
        )
