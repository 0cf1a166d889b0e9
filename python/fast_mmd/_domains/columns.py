"""One column of a table: whether it holds numbers or categories, and the categories' codes."""

from __future__ import annotations

import numbers
import re
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._containers import EXACT_INTEGERS, is_missing
from fast_mmd._containers.frames import infer_types, is_long_integer

#: The code of a category that a column does not know.
UNKNOWN = -1

_NUMERIC_CONTENT = {"floating", "integer", "mixed-integer-float", "decimal"}
_TIME_CONTENT = {"date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64"}
_MISSING = "missing", None  # Stands for None, NaN, NA and NaT alike, which do not compare equal.
_KEY_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|key|index|no|nr|number)$|^id[\W_])|[a-z]I[dD]$")
_MIN_IDENTIFIED_ROWS = 10


def is_number(value: Any) -> bool:
    """Return whether `value` is a real number or a boolean."""
    return isinstance(value, (numbers.Real, np.bool_))


def looks_like_identifier(name: Hashable, cells: pd.Series) -> bool:
    """Tell whether a column only names its rows.

    That is text of which nearly every row has its own, or distinct integers that are in order,
    packed closely, or named as a key.
    """
    values = cells.dropna().infer_objects()
    if len(values) < _MIN_IDENTIFIED_ROWS or pd.api.types.infer_dtype(values) in _TIME_CONTENT:
        return False
    if values.dtype.kind not in "iuf":
        return values.nunique() >= max(_MIN_IDENTIFIED_ROWS, 0.8 * len(values))
    if (values.astype(float) % 1 != 0).any() or not values.is_unique:
        return False
    is_packed = float(values.max()) - float(values.min()) < 1.2 * len(values)
    return bool(_KEY_NAME.search(str(name)) or values.is_monotonic_increasing or is_packed)


def category_name(value: Any) -> str:
    """Return a category as an explanation or a report shows it."""
    if is_missing(value):
        return "(missing)"
    return str(value + 0.0).removesuffix(".0") if isinstance(value, float) else str(value)


def as_objects(cells: pd.Series | pd.DataFrame) -> np.ndarray:
    """Return cells as objects. `to_numpy` alone passes integer categories with gaps via floats."""
    return cells.astype(object).to_numpy()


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
            return cls(cells.name, cells.dtype, None)
        if not categorical and content.startswith("mixed"):
            _refuse_stray_text(cells, where)
        if not categorical and content in _TIME_CONTENT:
            warnings.warn(
                f"{where} holds dates or times, which are taken as unordered categories: give "
                "them as numbers, or list the column in categorical if that is meant",
                stacklevel=2,
            )
        try:
            distinct = _distinct(as_objects(cells))
        except TypeError as error:
            raise TypeError(
                f"{where} holds values that are neither numbers nor categories ({error}): drop it"
            ) from None
        return cls(cells.name, cells.dtype, tuple(sorted(distinct, key=_sort_key)))

    @cached_property
    def has_long_codes(self) -> bool:
        """Whether some categories are integers that floats cannot tell apart."""
        return any(map(is_long_integer, self.categories or ()))

    def encode(self, cells: np.ndarray) -> np.ndarray:
        """Return the code of each category in an object array, or `UNKNOWN`."""
        codes = np.fromiter(map(self._codes.get, cells, repeat(UNKNOWN)), np.intp, len(cells))
        if _MISSING in self._codes:
            codes[pd.isna(cells)] = self._codes[_MISSING]
        return codes

    def decode(self, codes: np.ndarray) -> Any:
        """Return the categories that have these codes, as a column for a DataFrame."""
        cells = self._cells.array.take(codes.astype(np.intp))
        # pandas would infer another dtype for a bare array of objects.
        return pd.Series(cells, dtype=object) if self._cells.dtype == object else cells

    def including(self, cells: np.ndarray) -> Column:
        """Return this column with any new categories in `cells` coded after the old ones."""
        new = cells[self.encode(cells) == UNKNOWN]
        if not new.size:
            return self
        return replace(self, categories=(*(self.categories or ()), *_distinct(new)))

    def conform(self, cells: pd.Series) -> Any:
        """Return categorical `cells` with this column's dtype and spelling, where they fit it."""
        values = as_objects(cells)
        floats = (float(value) for value in values if isinstance(value, (float, np.floating)))
        if self.has_long_codes and any(abs(value) >= EXACT_INTEGERS for value in floats):
            raise ValueError(
                f"column {self.name!r} has integer codes too long for floats, but was given as "
                "floats: keep its dtype, and select a row with frame.iloc[[i]], not frame.iloc[i]"
            )
        column = self.including(values)
        return column.decode(column.encode(values))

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
        except (TypeError, ValueError, OverflowError):
            return infer_types(cells)
        unchanged = list(map(_lookup_key, typed)) == list(map(_lookup_key, cells))
        return typed if unchanged else infer_types(cells)


def _lookup_key(value: Any) -> Hashable:
    return _MISSING if is_missing(value) else value


def _distinct(cells: np.ndarray) -> list[Any]:
    """Return the distinct values, and last the first missing one: encoders tell None from NaN."""
    missing = pd.isna(cells)
    return [*dict.fromkeys(cells[~missing]), *cells[missing][:1]]


def _sort_key(value: Any) -> tuple[int, Any]:
    return (2, 0) if is_missing(value) else (0, value) if is_number(value) else (1, str(value))


def _refuse_stray_text(cells: pd.Series, where: str) -> None:
    present = cells.dropna()
    text = present[[isinstance(value, str) for value in present]]
    if 0 < len(text) < sum(map(is_number, present)):
        raise ValueError(
            f"{where} holds numbers, but row {text.index[0]!r} is {text.iloc[0]!r}: "
            "correct it, or list the column in categorical"
        )


def kolmogorov_smirnov(x: np.ndarray, y: np.ndarray, *, are_sorted: bool = False) -> np.ndarray:
    """Return SciPy's two-sample statistic for all columns at once, without its costly p-values."""
    pooled = np.ascontiguousarray(np.concatenate([x, y]).T)
    # A stable sort is slower in general, but merges two sorted runs in linear time.
    order = pooled.argsort(kind="stable" if are_sorted else None)
    gaps = np.where(order < len(x), len(y), -len(x)).cumsum(axis=1)[:, :-1]
    pooled = np.take_along_axis(pooled, order, axis=1)
    ends_tie = pooled[:, 1:] > pooled[:, :-1]
    return np.abs(gaps * ends_tie).max(axis=1) / (len(x) * len(y))


def total_variation(x: np.ndarray, y: np.ndarray) -> float:
    """Return half the summed gaps between the shares of each category code in `x` and in `y`."""
    distinct, codes = np.unique(np.concatenate([x, y]), return_inverse=True)
    counts = (np.bincount(own, minlength=len(distinct)) for own in np.split(codes, [len(x)]))
    return total_variation_of_counts(*counts)


def total_variation_of_counts(x: np.ndarray, y: np.ndarray) -> float:
    """Return the total variation distance, given each category's count in `x` and in `y`."""
    m, n = int(x.sum()), int(y.sum())
    return float(np.abs(n * x - m * y).sum() / (2 * m * n))
