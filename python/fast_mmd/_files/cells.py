"""What a written cell says: a number with either decimal mark, an amount, nothing, or text."""

from __future__ import annotations

import re
from datetime import datetime
from itertools import product
from typing import TypeAlias

import numpy as np

# Text without padding, "" if the cell is empty, or a number that the file stored as one.
Cell: TypeAlias = str | float
# What pandas.read_csv takes for missing.
PANDAS_MISSING = frozenset(
    {"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"}
    | {"<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
)


def _in_any_case(*words: str) -> frozenset[str]:
    cases = (product(*({letter, letter.upper()} for letter in word)) for word in words)
    return frozenset("".join(letters) for case in cases for letters in case)


MISSING = PANDAS_MISSING | _in_any_case(
    *("?", "na", "n/a", "n.a.", "nan", "null", r"\n", "-", "--", "–", "—", ".")
)
# In a column of categories, "none" and "missing" may be real values.
MISSING_AMONG_NUMBERS = MISSING | _in_any_case("none", "missing")

TRUTHS = {"true": True, "false": False}
INTEGER = re.compile(r"[+-]?\d{1,100}")
OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\u2019\u00a0\u2009\u202f"
_WIDE_POINT = "\uff0e"  # As typed with Chinese or Japanese digits.


def _unsigned_pattern(decimal: str, thousands: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}{_SPACERS}]\d{{3}})+"
    if thousands == ",":
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # As in India.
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
    rf"(?P<digits>{_UNSIGNED['.']}|{_UNSIGNED[',']})(?:\s?(?P<after>{_UNIT}))?"
    r"(?P<close>\))?(?P<last_sign>[\-−]?)"
)


def as_cell(value: object) -> Cell:
    """Return a stored number as it is, and anything else as a CSV file would have it."""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return value
    if isinstance(value, np.ndarray):  # Arrow's lists are spelled as JSON's are.
        value = value.tolist()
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


def is_word(cell: Cell) -> bool:
    """Tell whether `cell` could be a column's name."""
    return not is_number(cell) and cell not in MISSING


def fits_both_marks(numeral: Cell) -> bool:
    """Tell whether a numeral such as "1,234" is one number with each decimal mark."""
    numbers = {parse_number(numeral, mark) for mark in OTHER_MARK}
    return None not in numbers and len(numbers) == 2


def split_unit(cell: Cell) -> tuple[Cell, str]:
    """Split "12 kg" into "12" and "kg", and "($5)" into "-5" and "$". Text gives two blanks."""
    if is_number(cell):
        return cell, ""
    amount = _AMOUNT.fullmatch(str(cell))
    if amount is None or (amount["before"] and amount["after"]):
        return "", ""
    signs = "".join(filter(None, amount.group("open", "sign", "inner_sign", "last_sign")))
    if len(signs) > 1 or (signs == "(") != bool(amount["close"]):
        return "", ""
    # Accountants put a negative amount in brackets, or its sign after it.
    sign = "" if signs in ("", "+") else "-"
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
