"""Warnings that a difference which was found may come from how the rows were stored or gathered."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fast_mmd._two_sample.arrays import count_rows, stored_values, take_rows
from fast_mmd._two_sample.blocks import pool
from fast_mmd._two_sample.cautions import warn
from fast_mmd._two_sample.rounding import TOLERANCE, find_spellings

if TYPE_CHECKING:
    from fast_mmd._core import _Floats, _Rows

# Fewer repeated rows than this can hardly cause a rejection.
_FEWEST_REPEATED = 4
# Rows on a grid repeat by chance, but share their values. Copies bring this many new values each.
_VALUES_PER_ROW = 1.5
_ODD = np.uint64(0x9E3779B97F4A7C15)


def screen_rounding(x: _Rows, y: _Rows, bandwidth: float) -> None:
    """Warn if the bandwidth is so small that the kernel sees the rounding of tied values."""
    # The pool of a linear method may lack the rows of a small sample.
    rows = max(x, y, key=count_rows)
    values = stored_values(rows)
    if bandwidth / TOLERANCE > (values.size / count_rows(rows)) ** 0.5 * _largest(values):
        return
    pooled = pool([x, y], np.arange(count_rows(x) + count_rows(y)))
    for column, lows, highs in find_spellings(pooled):
        widest = (highs - lows).argmax()
        low, high = float(lows[widest]), float(highs[widest])
        if high - low > bandwidth / 100:
            warn(
                f"the bandwidth {bandwidth:.3g} is so small that the test sees rounding, such as "
                f"{low!r} against {high!r} in column {column}, so the p-value may be too small. "
                "Convert both samples to float32, round them, or give a bandwidth."
            )
            return


def _largest(values: _Floats) -> float:
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


def screen_repeats(x: _Rows, y: _Rows, least_share: float = 0) -> None:
    """Warn if a sample has copies of its own rows, as after a join or resampling.

    Independent draws from a few distinct rows repeat too, but then also across the samples.
    """
    of_x, of_y = _hashes(x), _hashes(y)
    for name, rows, own, others in ("first", x, of_x, of_y), ("second", y, of_y, of_x):
        ordered = np.sort(own)
        n_copies = np.count_nonzero(ordered[1:] == ordered[:-1])
        if n_copies < max(_FEWEST_REPEATED, least_share * len(own)):
            continue
        distinct, firsts, counts = np.unique(own, return_index=True, return_counts=True)
        repeated = firsts[counts > 1]
        # An independent row of the other sample would match as often as one of this sample does.
        expected = counts[counts > 1].sum() * len(others) / len(own)
        if len(repeated) < _FEWEST_REPEATED or np.isin(others, distinct).sum() >= expected / 10:
            continue
        some = repeated[:100]
        if len(np.unique(stored_values(take_rows(rows, some)))) >= _VALUES_PER_ROW * len(some):
            warn(
                f"the {name} sample has copies of its own rows, as after a join or resampling. "
                "Copies are not independent, so they alone can make the p-value small. Drop them, "
                "or label each row and its copies as a group."
            )
            return


def _hashes(rows: _Rows) -> Any:
    """Return a number for each row, which equal rows share."""
    if not isinstance(rows, tuple):
        return rows.view(np.uint64) @ _weights(np.arange(rows.shape[1]))
    starts, columns, values, _ = rows
    sums = np.r_[np.uint64(0), (values.view(np.uint64) * _weights(columns)).cumsum()]
    return np.diff(sums[starts])


def _weights(columns: Any) -> Any:
    mixed = (columns + 1).astype(np.uint64) * _ODD
    return (mixed ^ mixed >> np.uint64(29)) | np.uint64(1)
