"""Deciding whether a column holds numbers or categories, and converting it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fast_mmd._files.cells import PANDAS_MISSING, Cell, is_missing, is_number, parse_number
from fast_mmd._files.names import flag, quoted
from fast_mmd._files.options import TableOptions

_TRUTH = {"true": True, "false": False}
_WITH_UNIT = re.compile(r"[+-]?[$€£¥] ?[+-]?[\d.,]+|[+-]?[\d., ]*\d\s?(?:[$€£¥%]|°?[^\W\d]{1,6})")
# With fewer values than this, "36 months" and "60 months" serve well as categories.
_MIN_MEASUREMENTS = 20


@dataclass(frozen=True)
class Converter:
    """Converts the columns of one file. Each is indexed by its rows' numbers in that file."""

    decimal: str
    options: TableOptions
    typed: bool

    def convert(self, column: pd.Series, *, categorical: bool) -> pd.Series:
        """Return `column` as numbers, truth values or text, with NaN for what is missing."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            return column
        if column.dtype.kind == "c":
            raise ValueError(f"column {quoted(column.name)} holds complex numbers")
        if column.dtype.kind == "b":
            return self._as_text(column.astype(object).where(column.notna(), ""))
        if column.dtype.kind in "iuf":
            return self._as_numbers(column, column.to_numpy(float, na_value=np.nan))
        if categorical and self.typed:  # Codes such as "007" were stored as text on purpose.
            return self._as_text(column)
        numbers = self._plain_numbers(column)
        if numbers is None:
            numbers = self._written_numbers(column, categorical)
        return self._as_text(column) if numbers is None else self._as_numbers(column, numbers)

    def _is_missing(self, cell: Cell, *, among_numbers: bool) -> bool:
        if self.options.missing is not None:
            return cell == "" or cell in self.options.missing
        if self.options.as_pandas and not among_numbers:
            return cell in PANDAS_MISSING
        return is_missing(cell, among_numbers=among_numbers)

    def _plain_numbers(self, column: pd.Series) -> np.ndarray | None:
        """Convert the usual column, in which every cell is a number as Python writes them."""
        cells = column.to_numpy()
        try:
            numbers = cells.astype(float) if self.decimal == "." else None
        except ValueError:
            return None
        return None if "_" in "".join(map(str, cells)) else numbers  # float("1_2") is 12.

    def _written_numbers(self, column: pd.Series, categorical: bool) -> np.ndarray | None:
        """Convert a column that is mostly numbers, or return None for any other."""
        codes, distinct = pd.factorize(column.to_numpy())

        def each(function: Callable[[Cell], object], dtype: type) -> np.ndarray:
            return np.array(list(map(function, distinct)), dtype=dtype)[codes]

        numbers = each(lambda cell: parse_number(cell, self.decimal), float)
        present = ~each(lambda cell: self._is_missing(cell, among_numbers=True), bool)
        strays = present & np.isnan(numbers)
        if not strays.any():
            return numbers if present.any() or column.map(is_missing).all() else None
        if categorical:
            return None
        if 2 * each(is_number, bool).sum() > present.sum():
            raise self._stray(column, strays)
        with_unit = sum(bool(_WITH_UNIT.fullmatch(str(cell))) for cell in distinct)
        if with_unit >= max(_MIN_MEASUREMENTS, len(distinct) / 2):
            raise self._stray(column, strays, "Remove the unit")
        return None

    def _stray(self, column: pd.Series, strays: np.ndarray, cure: str = "") -> ValueError:
        position = int(strays.argmax())
        row, cell = column.index[position], column.iloc[position]
        if is_number(cell):
            cure = f"The decimal mark is taken to be '{self.decimal}' (see --decimal). Correct it"
        elif not cure:
            cure = f"Correct it, mark it as missing with {flag('--missing', str(cell)[:60])}"
        others = f" (the first of {strays.sum():,})" if strays.sum() > 1 else ""
        header = f" If that row holds the column names, pass --header {row}." * (position < 2)
        return ValueError(
            f"row {row}, column {quoted(column.name)}: {quoted(cell)} is not a number{others}. "
            f"{cure}, or pass {flag('--categorical', column.name)} or "
            f"{flag('--drop', column.name)}.{header}"
        )

    def _as_numbers(self, column: pd.Series, numbers: np.ndarray) -> pd.Series:
        markers = [parse_number(text, self.decimal) for text in self.options.missing or ()]
        if markers:
            numbers = np.where(np.isin(numbers, np.array(markers, float)), np.nan, numbers)
        infinite = np.isinf(numbers)
        if infinite.any():
            raise ValueError(
                f"row {column.index[infinite.argmax()]}, column {quoted(column.name)}: the number "
                f"is infinite. Correct it, or pass {flag('--missing', numbers[infinite][0])}."
            )
        whole = ((numbers == np.trunc(numbers)) & (np.abs(numbers) < 2**53)).all()
        return pd.Series(numbers.astype(np.int64) if whole else numbers, column.index)

    def _as_text(self, column: pd.Series) -> pd.Series:
        words = {
            cell: unicodedata.normalize("NFC", str(cell))
            for cell in column.unique()
            if not self._is_missing(cell, among_numbers=False)
        }
        if words and all(word.lower() in _TRUTH for word in words.values()):
            return column.map({cell: _TRUTH[word.lower()] for cell, word in words.items()})
        return column.map(words)
