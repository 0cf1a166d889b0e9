"""What a single cell says: a number in either notation, a missing value, or text."""

from __future__ import annotations

import re
from datetime import datetime
from typing import TypeAlias

# Text without padding, "" if the cell is empty, or a number that a workbook stored as one.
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

_SPACERS = " '\u2019\u00a0\u2009\u202f"


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    mark = re.escape(decimal)
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}{_SPACERS}]\d{{3}})+"
    finite = rf"(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:e[+-]?\d+)?"
    return re.compile(rf"[+\-−]?(?:{finite}|inf|infinity)", re.IGNORECASE)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _SPACERS),
    ",": str.maketrans("−,", "-.", "." + _SPACERS),
}


def as_cell(value: object) -> str:
    """Write a stored value as a CSV file would have it: no padding, and no time at midnight."""
    text = str(value).strip()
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
