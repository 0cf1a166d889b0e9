"""Numbers, names and lists as reports and messages write them."""

from __future__ import annotations

import math
import operator
import shlex
import textwrap
from collections.abc import Iterable, Mapping, Sequence

UNDEFINED = "-"

_MAX_LISTED = 12
_MAX_QUOTED = 60
_TERMINAL_WIDTH = 80


def number(value: float | None, digits: int = 3) -> str:
    """Write a figure to a few significant digits."""
    if value is None or math.isnan(value):
        return UNDEFINED
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"  # Adding zero makes -0.0 plain.


def fixed(value: float, decimals: int = 2) -> str:
    """Write a figure with so many decimals, so that a column of them lines up."""
    return UNDEFINED if math.isnan(value) else f"{value:z.{decimals}f}"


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
    words = list(items)
    if more > 0:
        words.append(f"{more:,} more")
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def quoted(value: object) -> str:
    """Quote a user's text for a message, shortened if it is long."""
    text = str(value)
    return repr(text if len(text) <= _MAX_QUOTED else text[: _MAX_QUOTED - 3] + "...")


def listing(names: Sequence[object]) -> str:
    """List names for a message."""
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(map(quoted, names[:_MAX_LISTED])) + more


def flag(option: str, value: object) -> str:
    """Write an option and its value so that they can be pasted into a shell."""
    text = str(value)
    return f"{option}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"


def printable(text: object) -> str:
    """Spell out the control characters in a user's text, so that a terminal cannot obey them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def wrap(text: str, bullet: str = "") -> str:
    """Fit a paragraph to the terminal, without breaking the names and options in it."""
    return textwrap.fill(
        text,
        _TERMINAL_WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def text_table(lines: Sequence[Sequence[str]], n_labels: int) -> str:
    """Line up cells in columns, the first `n_labels` to the left and the others to the right."""
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    aligners = [str.ljust if place < n_labels else str.rjust for place in range(len(widths))]
    return "\n".join("  ".join(map(operator.call, aligners, line, widths)) for line in lines)


def titled_table(title: str, rows: Sequence[Mapping[str, object]]) -> str:
    """Return `rows` under their keys, with the first column as their labels."""
    lines = [list(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]
    return f"{wrap(title)}\n{text_table(lines, 1)}"


def column_option(argument: str, flag_name: str, names: Sequence[object], command: bool) -> str:
    """Write an option that lists columns, ready to paste into a `command` or else into Python."""
    if not command:
        return f"{argument}={list(names)!r}"
    texts = list(map(str, names))
    values = texts if any("," in text for text in texts) else [",".join(texts)]
    return printable(" ".join(flag(flag_name, value) for value in values))
