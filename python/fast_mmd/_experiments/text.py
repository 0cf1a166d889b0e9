"""Tables for the terminal."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from fast_mmd._wording import UNDEFINED, wrap


def table(title: str, rows: Sequence[Mapping[str, object]]) -> str:
    """Return `rows` under their keys, with the first column to the left and the others right."""
    lines = [list(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    aligned = [[line[0].ljust(first), *map(str.rjust, line[1:], widths)] for line in lines]
    return "\n".join([wrap(title), *map("  ".join, aligned)])


def fixed(value: float, decimals: int = 2) -> str:
    """Write a figure with so many decimals, so that a column of them lines up."""
    return UNDEFINED if math.isnan(value) else f"{value:z.{decimals}f}"
