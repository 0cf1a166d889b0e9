"""Tied values that differ only by rounding, such as 0.1 in float64 and in float32.

Ranks and nearest neighbors tell such values apart however close they are, so the type that holds a
sample could pass for a difference.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from fast_mmd._core import _Floats, _Rows

TOLERANCE = 1e-6  # Of a value's size. That is a few roundings in float32.
# More values than this, so close together, are measurements far from their origin.
_MOST_SPELLINGS = 8
# Values that occur less often are no ties, and may well be close by chance.
_FEWEST_TIES = 3


class Spellings(NamedTuple):
    """In `column`, all values from one of the `lows` to its entry of `highs` count as that low."""

    column: int
    lows: _Floats
    highs: _Floats


def find_spellings(pooled: _Rows) -> list[Spellings]:
    """Return the tied values that these rows spell in several ways."""
    if isinstance(pooled, tuple):
        order = np.lexsort((pooled[2], pooled[1]))
        columns, values = pooled[1][order], pooled[2][order]
    else:
        columns = np.arange(pooled.shape[1]).repeat(len(pooled))
        values = np.sort(pooled.T).ravel()
    # Only a column in which a tie has a close neighbor needs a closer look.
    is_same = values[1:] == values[:-1]
    changes = np.flatnonzero(is_same[1:] != is_same[:-1])
    steps = changes + is_same[changes]
    below, above = values[steps], values[steps + 1]
    found = []
    for column in np.unique(columns[steps[(below < above) & _are_close(below, above)]]).tolist():
        own = slice(*np.searchsorted(columns, [column, column + 1]))
        lows, highs = _close_ties(*np.unique(values[own], return_counts=True))
        if len(lows):
            found.append(Spellings(column, lows, highs))
    return found


def _close_ties(distinct: _Floats, counts: Any) -> tuple[_Floats, _Floats]:
    """Return the ends of each run of ascending `distinct` values that spell one tied value."""
    is_first = np.r_[True, ~_are_close(distinct[:-1], distinct[1:])]
    firsts = np.flatnonzero(is_first)
    lengths = np.diff(firsts, append=len(distinct))
    lows, highs = distinct[firsts], distinct[firsts + lengths - 1]
    is_rounding = (lengths > 1) & (lengths <= _MOST_SPELLINGS) & _are_close(lows, highs)
    is_rounding &= np.maximum.reduceat(counts, firsts) >= _FEWEST_TIES
    # Whole numbers, such as the dates 20240101 and 20240102, are exact.
    is_rounding &= np.logical_or.reduceat(distinct % 1 != 0, firsts)
    return lows[is_rounding], highs[is_rounding]


def _are_close(lows: _Floats, highs: _Floats) -> Any:
    return highs / 2 - lows / 2 <= TOLERANCE / 2 * abs(highs)  # Halves cannot overflow.


def respell(rows: Any, spellings: list[Spellings]) -> Any:
    """Return dense or CSR rows in which each tied value is spelled in one way."""
    if not spellings:
        return rows
    is_sparse = isinstance(rows, tuple)
    values = np.array(rows[2] if is_sparse else rows, float)
    for column, lows, highs in spellings:
        where = rows[1] == column if is_sparse else np.s_[:, column]
        own = values[where]
        nearest = np.searchsorted(highs[:-1], own)
        is_spelling = (lows[nearest] <= own) & (own <= highs[nearest])
        values[where] = np.where(is_spelling, lows[nearest], own)
    return (*rows[:2], values, rows[3]) if is_sparse else values
