"""Samples that are read a block at a time, so that no whole copy is made."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from fast_mmd import _core
from fast_mmd._two_sample import arrays
from fast_mmd._two_sample.rounding import Spellings, respell

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from fast_mmd._core import _Numbers, _OnProgress, _Plan, _Rows, _Sums

# A block that must be converted has about this many values.
_BLOCK_VALUES = 2_000_000


class Summing(NamedTuple):
    """All that is needed, besides a block, to sum it. It can be pickled."""

    plan: _Plan
    landmarks: _Rows | None  # Without them, the plan is for the omnibus test's columns.
    sample: int  # 0 for x and 1 for y
    n_threads: int | None
    spellings: list[Spellings]


class RowSource(Protocol):
    """Where a sample's rows come from."""

    n_rows: int
    n_columns: int
    is_sparse: bool

    def take(self, positions: NDArray[np.int64]) -> _Rows:
        """Fetch a few rows, and check them."""

    def sums(self, summing: Summing, cells: _Numbers | None, on_progress: _OnProgress) -> _Sums:
        """Sum all rows, and report the share that is done.

        With groups, `cells` says which sum each row goes into.
        """


class LocalRows:
    """Rows in memory or in a memory map: all of a sample, or those from `first_row` on."""

    def __init__(self, name: str, rows: Any, first_row: int = 0) -> None:
        """`rows` is an array of real numbers or, for CSR, `(indptr, indices, data, n_columns)`."""
        self._name, self._rows, self._first_row = name, rows, first_row
        self.is_sparse = isinstance(rows, tuple)
        self.n_rows = len(rows[0]) - 1 if self.is_sparse else len(rows)
        self.n_columns = rows[3] if self.is_sparse else math.prod(rows.shape[1:])

    def take(self, positions: NDArray[np.int64]) -> _Rows:
        rows = arrays.take_rows(self._rows, positions)
        if not self.is_sparse:
            rows = arrays.as_matrix(self._name, rows)
        self._check(rows, positions)
        return rows

    def sums(self, summing: Summing, cells: _Numbers | None, on_progress: _OnProgress) -> _Sums:
        plan, landmarks, sample, n_threads, spellings = summing
        wants_sparse = plan["layout"]["is_sparse"]
        step = self._block_rows(is_converted=wants_sparse or bool(spellings))

        def block_sums(start: int) -> _Sums:
            stop = min(start + step, self.n_rows)
            return _core.block_sums(
                plan if landmarks is None else (plan, landmarks),
                respell(self._block(start, stop, wants_sparse), spellings),
                (sample, self._first_row + start, None if cells is None else cells[start:stop]),
                n_threads,
                lambda share: on_progress((start + share * (stop - start)) / self.n_rows),
            )

        total = block_sums(0)
        for start in range(step, self.n_rows, step):
            on_progress(start / self.n_rows)
            total += block_sums(start)
        return total

    def _block_rows(self, *, is_converted: bool) -> int:
        if not is_converted and _is_readable(self._rows):
            return self.n_rows
        n_values = len(self._rows[2]) if self.is_sparse else self._rows.size
        return max(1, _BLOCK_VALUES * self.n_rows // max(n_values, 1))

    def _block(self, start: int, stop: int, wants_sparse: bool) -> Any:
        if self.is_sparse:
            starts, columns, values, n_columns = self._rows
            stored = slice(starts[start], starts[stop])
            own_starts = starts[start : stop + 1] - stored.start
            block: Any = arrays.as_csr((own_starts, columns[stored], values[stored], n_columns))
        else:
            block = self._rows[start:stop].reshape(stop - start, self.n_columns)
            if not wants_sparse:
                # The engine checks dense blocks as it reads them.
                return block if _is_readable(block) else arrays.as_matrix(self._name, block)
            block = arrays.to_csr(arrays.as_matrix(self._name, block))
        self._check(block, range(start, stop))
        return block

    def _check(self, rows: _Rows, positions: Any) -> None:
        """Refuse NaN and infinity, and name the row by its position in the whole sample."""
        values = arrays.stored_values(rows)
        is_finite = np.isfinite(values)
        if is_finite.all():
            return
        at = int(is_finite.argmin())
        if isinstance(rows, tuple):
            row, column = int(np.searchsorted(rows[0], at, side="right")) - 1, int(rows[1][at])
        else:
            row, column = divmod(at, self.n_columns)
        what = "NaN" if np.isnan(values[at]) else "infinity"
        arrays.refuse_missing(self._name, what, self._first_row + positions[row], column)


def _is_readable(array: Any) -> bool:
    """Whether the engine can read the array where it lies."""
    is_float = array.dtype == np.float64 or array.dtype == np.float32
    return is_float and array.flags.c_contiguous and array.flags.aligned


def pool(parts: list[_Rows], order: NDArray[np.int64]) -> _Rows:
    """Stack the parts, and put all their rows in this order. One sparse part makes all sparse."""
    dense = [part for part in parts if isinstance(part, np.ndarray)]
    if len(dense) == len(parts):
        # Each part goes straight to its places, which spares a copy of all rows.
        rows = np.empty((len(order), dense[0].shape[1]))
        places = np.split(order.argsort(), np.cumsum([len(part) for part in dense[:-1]], dtype=int))
        for part, own in zip(dense, places, strict=True):
            rows[own] = part
        return rows
    sparse = [arrays.to_csr(part) if isinstance(part, np.ndarray) else part for part in parts]
    starts, columns, values, widths = zip(*sparse, strict=True)
    lengths = np.concatenate([[0], *map(np.diff, starts)])
    stacked = lengths.cumsum(), np.concatenate(columns), np.concatenate(values), widths[0]
    return arrays.take_rows(stacked, order)
