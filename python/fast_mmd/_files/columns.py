"""Deciding whether a column holds numbers or categories, and converting it."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fast_mmd._files.cells import PANDAS_MISSING, Cell, is_missing, is_number, parse_number
from fast_mmd._files.numerals import parse_numbers, plain_numbers
from fast_mmd._files.options import TableOptions
from fast_mmd._wording import flag, quoted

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
            written = column.astype(object).where(column.notna(), "").to_numpy()
            return self._as_text(column, *pd.factorize(written))
        if column.dtype.kind in "iuf":
            return self._as_numbers(column, column.to_numpy(float, na_value=np.nan))
        cells = column.to_numpy()
        stored_as_text = categorical and self.typed  # Codes such as "007", on purpose.
        numbers = None if stored_as_text else plain_numbers(cells, self.decimal)
        if numbers is not None:
            return self._as_numbers(column, numbers)
        codes, distinct = pd.factorize(cells)
        if not stored_as_text:
            numbers = self._written_numbers(column, codes, distinct, categorical)
        if numbers is not None:
            return self._as_numbers(column, numbers)
        return self._as_text(column, codes, distinct)

    def _is_missing(self, cell: Cell, *, among_numbers: bool) -> bool:
        if self.options.missing is not None:
            return cell == "" or cell in self.options.missing
        if self.options.as_pandas and not among_numbers:
            return cell in PANDAS_MISSING
        return is_missing(cell, among_numbers=among_numbers)

    def _written_numbers(
        self, column: pd.Series, codes: np.ndarray, distinct: np.ndarray, categorical: bool
    ) -> np.ndarray | None:
        """Convert a column that is mostly numbers, or return None for any other."""
        numbers = parse_numbers(distinct, self.decimal)
        stray = np.isnan(numbers)
        stray[stray] = [not self._is_missing(cell, among_numbers=True) for cell in distinct[stray]]
        if not stray.any():  # Without any number, "none" and "missing" are categories.
            is_text = np.isnan(numbers).all() and not all(map(is_missing, distinct))
            return None if is_text else numbers[codes]
        if categorical:
            return None
        present = stray | ~np.isnan(numbers)
        numeric = present & [is_number(cell) for cell in distinct]
        if 2 * numeric[codes].sum() > present[codes].sum():
            raise self._stray(column, stray[codes])
        with_unit = sum(bool(_WITH_UNIT.fullmatch(str(cell))) for cell in distinct)
        if with_unit >= max(_MIN_MEASUREMENTS, len(distinct) / 2):
            raise self._stray(column, stray[codes], "Remove the unit")
        return None

    def _stray(self, column: pd.Series, strays: np.ndarray, cure: str = "") -> ValueError:
        position = int(strays.argmax())
        row, cell = column.index[position], column.iloc[position]
        if is_number(cell):
            cure = f"The decimal mark is taken to be '{self.decimal}' (see --decimal). Correct it"
        elif not cure:
            cure = f"Correct it, mark it as missing with {flag('--missing', str(cell)[:60])}"
        others = f" (the first of {strays.sum():,})" if strays.sum() > 1 else ""
        return ValueError(
            f"row {row}, column {quoted(column.name)}: {quoted(cell)} is not a number{others}. "
            f"{cure}, or pass {flag('--categorical', column.name)} or "
            f"{flag('--drop', column.name)}. If that row holds the column names, pass "
            f"--header {row}."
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

    def _as_text(self, column: pd.Series, codes: np.ndarray, distinct: np.ndarray) -> pd.Series:
        words = {
            code: unicodedata.normalize("NFC", str(cell))
            for code, cell in enumerate(distinct)
            if not self._is_missing(cell, among_numbers=False)
        }
        is_truth = all(word.lower() in _TRUTH for word in words.values())
        values = {code: _TRUTH[word.lower()] for code, word in words.items()} if is_truth else words
        meanings = pd.Series([values.get(code, np.nan) for code in range(len(distinct))])
        return meanings.take(codes).set_axis(column.index)
