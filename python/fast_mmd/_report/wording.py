"""Numbers, names and lists as the report writes them."""

from __future__ import annotations

import math
from collections.abc import Iterable

from fast_mmd._style import printable

UNDEFINED = "-"


def number(value: float | None, digits: int = 3) -> str:
    """Write a figure to a few significant digits."""
    if value is None or math.isnan(value):
        return UNDEFINED
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"  # Adding zero makes -0.0 plain.


def percent(share: float) -> str:
    """Write a share so that only none reads as 0%, and only all as 100%."""
    if math.isnan(share):
        return UNDEFINED
    if 0 < share < 0.0095:
        return f"{share:.1%}" if share >= 0.0005 else "<0.1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def name(value: object, limit: int = 40) -> str:
    """Write a user's label on one short line, keeping both ends, where labels tend to differ."""
    text = printable(value)
    return text if len(text) <= limit else f"{text[: limit - 13]}...{text[-10:]}"


def column(value: object, limit: int = 40) -> str:
    """Write a column's name, or its number if it has none."""
    return f"column {value}" if isinstance(value, int) else name(value, limit)


def aligned(value: float) -> str:
    """Write a figure for a table, where trailing zeros keep the digits in line."""
    return f"{value:#.3g}" if 0 < abs(value) < 99 else number(value)


def count(amount: int, noun: str) -> str:
    """Write "1 row" or "2,000 rows"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def series(items: Iterable[str], more: int = 0) -> str:
    """Write "a, b and c", or "a, b and 3 more"."""
    *others, last = [*items, *[f"{more:,} more"] * (more > 0)]
    return f"{', '.join(others)} and {last}" if others else last
