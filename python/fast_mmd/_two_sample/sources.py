"""Both samples, unread, for the tests that fetch a few pooled rows and then sum all in blocks."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fast_mmd._containers import is_from
from fast_mmd._two_sample.arrays import as_views, take_rows
from fast_mmd._two_sample.blocks import LocalRows, RowSource, Summing, pool
from fast_mmd._two_sample.rounding import Spellings, respell

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from fast_mmd._core import _Numbers, _OnProgress, _Plan, _Rows, _Sums


class Sources:
    """Where the rows of x and of y come from. Their shapes are checked, but not their values."""

    def __init__(self, x: Any, y: Any) -> None:
        samples = {"x": x, "y": y}
        local = {name: it for name, it in samples.items() if not is_from(it, "dask.array", "Array")}
        views = dict(zip(local, as_views(**local), strict=True))
        self.x, self.y = (_open(name, it, views) for name, it in samples.items())
        if self.x.n_columns != self.y.n_columns:
            raise ValueError(
                f"x has {self.x.n_columns} columns but y has {self.y.n_columns}; "
                "both need the same columns"
            )
        self.sizes = self.x.n_rows, self.y.n_rows
        self.n_rows, self.n_columns = sum(self.sizes), self.x.n_columns
        self.is_sparse = self.x.is_sparse or self.y.is_sparse
        self.spellings: list[Spellings] = []  # All rows are read with these respelled.

    def take(self, positions: NDArray[np.int64]) -> _Rows:
        """Fetch the pooled rows at these positions, in this order."""
        # Reading in ascending order names the first bad value, and spares a memory map's disk.
        order = positions.argsort()
        in_x, in_y = np.split(positions[order], [np.count_nonzero(positions < self.x.n_rows)])
        parts = [self.x.take(in_x), self.y.take(in_y - self.x.n_rows)]
        return respell(pool(parts, order.argsort()), self.spellings)

    def by_sample(self, rows: _Rows, positions: NDArray[np.int64]) -> tuple[_Rows, _Rows]:
        """Return those of x and those of y, among the `rows` that were taken at `positions`."""
        in_x = positions < self.x.n_rows
        return take_rows(rows, np.flatnonzero(in_x)), take_rows(rows, np.flatnonzero(~in_x))

    def sums(
        self,
        plan: _Plan,
        landmarks: _Rows | None,
        cells: _Numbers | None,
        n_threads: int | None,
        on_progress: _OnProgress,
    ) -> tuple[_Sums, _Sums]:
        """Return the sums of x and of y. With groups, `cells` has each pooled row's."""
        own_cells = (None, None) if cells is None else np.split(cells, [self.x.n_rows])
        stages = split_progress(on_progress, self.sizes)
        summing = Summing(plan, landmarks, 0, n_threads, self.spellings)
        x_sums, y_sums = (
            source.sums(summing._replace(sample=at), own_cells[at], stages[at])
            for at, source in enumerate((self.x, self.y))
        )
        return x_sums, y_sums


def _open(name: str, sample: Any, views: dict[str, Any]) -> RowSource:
    if name in views:
        source: RowSource = LocalRows(name, views[name])
    else:
        from fast_mmd._two_sample.cluster import DaskRows

        source = DaskRows(name, sample)
    if source.n_columns == 0:
        raise ValueError(f"{name} has no columns; each row needs at least one value")
    if source.n_rows < 2:
        raise ValueError(
            f"{name} needs at least two rows but has {source.n_rows}; each row is one observation"
        )
    return source


def split_progress(on_progress: _OnProgress, times: tuple[float, ...]) -> list[_OnProgress]:
    """Return, for stages that take these times, functions that report the share of one stage."""

    def stage(start: float, end: float) -> _OnProgress:
        return lambda share: on_progress(start + share * (end - start))

    ends = np.cumsum([0, *times]) / sum(times)
    return [stage(start, end) for start, end in pairwise(ends.tolist())]
