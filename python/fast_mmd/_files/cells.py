"""What written cells say: numbers with either decimal mark, amounts, missing values or text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

# Text without padding, "" if the cell is empty, or a number that the file stored as one.
Cell: TypeAlias = str | float

# What pandas.read_csv takes for missing.
PANDAS_MISSING = frozenset(
    {"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"}
    | {"<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
)
_ALSO_MISSING = frozenset(
    {"?", "na", "n/a", "n.a.", "nan", "null", r"\n", "-", "--", "–", "—", "."}
)
# Among categories, these are answers.
_MISSING_AMONG_NUMBERS = frozenset({"none", "missing"})
_MISSING_INITIALS = list(
    {
        case(text[:1])
        for text in PANDAS_MISSING | _ALSO_MISSING | _MISSING_AMONG_NUMBERS
        for case in (str.lower, str.upper)
    }
)

OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\u2019\u00a0\u2009\u202f"
_WIDE_POINT = "\uff0e"  # As typed with Chinese or Japanese digits.


def _unsigned_pattern(decimal: str, thousands: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}{_SPACERS}]\d{{3}})+"
    return rf"(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"


_UNSIGNED = {".": _unsigned_pattern("." + _WIDE_POINT, ","), ",": _unsigned_pattern(",", ".")}
_NUMBER = {
    mark: re.compile(rf"[+\-−]?(?:{digits}|(?i:inf|infinity))")
    for mark, digits in _UNSIGNED.items()
}
_TO_PYTHON = {
    ".": str.maketrans("−" + _WIDE_POINT, "-.", "," + _SPACERS),
    ",": str.maketrans("−,", "-.", "." + _SPACERS),
}

# Any three capitals before a number could be a product code, so currencies are listed.
_CURRENCY = (
    r"(?:US|[ACRS]|HK|NZ)?\$|[€£¥₹₩₽₺₪฿₫₴₦]|Rs\.?|kr\.?|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|"
    r"BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|ZAR|KRW|HKD|SGD"
)
_UNIT = rf"{_CURRENCY}|[%‰°℃℉]|[°/]?[^\W\d_]{{1,12}}(?:/[^\W\d_]{{1,6}})?\.?"
_AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<sign>[+\-−]?)(?:(?P<before>{_CURRENCY})\s?(?P<inner_sign>[+\-−(]?))?"
    rf"(?P<digits>{_UNSIGNED['.']}|{_UNSIGNED[',']})(?:\s?(?P<after>{_UNIT}))?(?P<close>\))?"
)
_N_PROBES = 200


def as_cell(value: object) -> Cell:
    """Return a stored number as it is, and anything else as a CSV file would have it."""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return value
    text = "" if value is None else str(value).strip()
    return text.removesuffix(" 00:00:00") if isinstance(value, datetime) else text


def parse_number(cell: Cell, decimal: str) -> float | None:
    """Return the number that `cell` is with this decimal mark, if it is one."""
    if not isinstance(cell, str):
        return float(cell)
    return float(cell.translate(_TO_PYTHON[decimal])) if _NUMBER[decimal].fullmatch(cell) else None


def is_number(cell: Cell) -> bool:
    """Tell whether `cell` is a number with either decimal mark."""
    return not isinstance(cell, str) or any(form.fullmatch(cell) for form in _NUMBER.values())


def is_missing(cell: Cell, *, among_numbers: bool = False) -> bool:
    """Tell whether `cell` is one of the usual spellings of a missing value."""
    text = str(cell)
    return (
        text in PANDAS_MISSING
        or text.lower() in _ALSO_MISSING
        or (among_numbers and text.lower() in _MISSING_AMONG_NUMBERS)
    )


def split_unit(cell: Cell) -> tuple[Cell, str]:
    """Split "12 kg" into "12" and "kg", and "($5)" into "-5" and "$". Text gives two blanks."""
    if is_number(cell):
        return cell, ""
    amount = _AMOUNT.fullmatch(str(cell))
    if amount is None or (amount["before"] and amount["after"]):
        return "", ""
    signs = (amount["open"] or "") + amount["sign"] + (amount["inner_sign"] or "")
    if len(signs) > 1 or (signs == "(") != bool(amount["close"]):
        return "", ""
    sign = "" if signs in ("", "+") else "-"  # Accountants put negative amounts in brackets.
    return sign + amount["digits"], amount["before"] or amount["after"] or ""


def plain_numbers(cells: np.ndarray, decimal: str) -> np.ndarray | None:
    """Convert in bulk the usual column, which has only ungrouped numbers and empty cells."""
    texts = cells.tolist()
    if parse_number(next(filter(None, texts), 0), decimal) is None:
        return None
    joined = "\0".join(map(str, texts))  # No file's text has this character.
    if "_" in joined or OTHER_MARK[decimal] in joined:  # float("1_2") is 12.
        return None
    if decimal == ",":
        texts = joined.replace(",", ".").split("\0")
    if "\0\0" in f"\0{joined}\0":
        texts = ["nan" if text == "" else text for text in texts]
    try:
        return np.fromiter(map(float, texts), float, len(texts))
    except (ValueError, OverflowError):
        return None


@dataclass(frozen=True, eq=False)
class Written:
    """A column as it is written: its `distinct` cells, and the position of each row's among them.

    `stored_as_text` is true if a format with types says that these are text, not numbers.
    """

    codes: np.ndarray
    distinct: np.ndarray
    stored_as_text: bool = False

    @classmethod
    def of(cls, values: Any, *, stored_as_text: bool = False) -> Written:
        """Take an array or a Series of text, or of any values that a file stores."""
        codes, distinct = pd.factorize(values)
        cells = distinct.tolist()
        try:
            cells = list(map(str.strip, cells))
        except TypeError:
            cells = list(map(as_cell, cells))
        if (codes < 0).any():
            codes = np.where(codes < 0, len(cells), codes)
            cells.append("")
        codes = codes.astype(np.min_scalar_type(len(cells)))
        return cls(codes, np.array(cells, dtype=object), stored_as_text)

    def take(self, kept: np.ndarray) -> Written:
        """Return the rows where `kept` is true."""
        codes, used = pd.factorize(self.codes[kept])
        return Written(codes, self.distinct[used], self.stored_as_text)

    def first(self, chosen: np.ndarray) -> tuple[int, Cell]:
        """Return the position and the cell of the first row that has a `chosen` distinct cell."""
        position = int(chosen[self.codes].argmax())
        return position, self.distinct[self.codes[position]]

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows have each distinct cell."""
        return np.bincount(self.codes, minlength=len(self.distinct))

    def missing(self, *, among_numbers: bool) -> np.ndarray:
        """Tell for each distinct cell whether it is a usual spelling of a missing value."""
        return self._missing_among_numbers if among_numbers else self._find_missing(False)

    @cached_property
    def _missing_among_numbers(self) -> np.ndarray:
        return self._find_missing(True)

    def _find_missing(self, among_numbers: bool) -> np.ndarray:
        # Few cells start as a missing value does, and only those are worth a closer look.
        missing = np.isin(self._initials, _MISSING_INITIALS)
        cells = self.distinct[missing]
        missing[missing] = [is_missing(cell, among_numbers=among_numbers) for cell in cells]
        return missing

    @cached_property
    def _initials(self) -> np.ndarray:
        return self.distinct.astype("U1")

    def contains(self, character: str) -> bool:
        """Tell whether any cell's text has this character."""
        return character in self._joined

    @cached_property
    def _joined(self) -> str:
        return "".join(map(str, self.distinct.tolist()))

    @cached_property
    def amounts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each distinct cell's numeral and its unit, or "" where it has none.

        A column of many different texts is not searched for the odd number among them.
        """
        missing = self.missing(among_numbers=True)
        numerals = np.where(missing, "", self.distinct)
        units = np.full(len(numerals), "", dtype=object)
        if (step := len(numerals) // _N_PROBES) > 1:
            probes = [*numerals[::step], *numerals[np.argsort(self.counts)[-_N_PROBES:]]]
            if all(split_unit(cell)[0] == "" for cell in probes):
                return units, units
        if all(plain_numbers(numerals, mark) is None for mark in OTHER_MARK):
            for place in np.flatnonzero(~missing):
                numerals[place], units[place] = split_unit(numerals[place])
        return numerals, units

    def numbers(self, decimal: str) -> np.ndarray:
        """Return each distinct cell's number without its unit, or NaN where it has none."""
        numerals = self.amounts[0]
        numbers = plain_numbers(numerals, decimal)
        if numbers is None:
            return np.array([parse_number(numeral, decimal) for numeral in numerals], dtype=float)
        return numbers

    def is_mostly_numbers(self, missing: np.ndarray | None = None, *, units: bool = False) -> bool:
        """Tell whether most rows that are not missing hold a number, perhaps with `units`."""
        present = ~(self.missing(among_numbers=True) if missing is None else missing)
        numeric = present & (self.amounts[0] != "")
        if not units:
            numeric &= self.amounts[1] == ""
        return bool(2 * self.counts[numeric].sum() > self.counts[present].sum())


def fits_both_marks(numeral: Cell) -> bool:
    """Tell whether a numeral such as "1,234" is one number with each decimal mark."""
    numbers = {parse_number(numeral, mark) for mark in OTHER_MARK}
    return None not in numbers and len(numbers) == 2


def shown_decimal_mark(columns: Sequence[Written]) -> str | None:
    """Return the decimal mark that some numbers leave no doubt about, such as "0,5" or "1,234.5".

    If both are shown, the one in more rows wins, and the other is refused later with its row.
    """
    shown = [mark for mark in OTHER_MARK if any(_shares_showing(columns, mark))]
    if len(shown) == 2:
        return max(shown, key=lambda mark: sum(_shares_showing(columns, mark)))
    return shown[0] if shown else None


def _shares_showing(columns: Sequence[Written], mark: str) -> Iterator[float]:
    """Yield a share of rows, not a count, since some columns are only samples."""
    for column in columns:
        if not (column.contains(mark) and column.is_mostly_numbers(units=True)):
            continue
        for place, numeral in enumerate(column.amounts[0].tolist()):
            if (
                isinstance(numeral, str)
                and mark in numeral
                and parse_number(numeral, mark) is not None
                and parse_number(numeral, OTHER_MARK[mark]) is None
            ):
                yield column.counts[place] / len(column.codes)
