"""Dask arrays as samples. Each block is a task, and only sums and a few rows come back."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.base import compute, get_scheduler
from dask.callbacks import Callback
from dask.core import literal
from dask.delayed import delayed

from fast_mmd._containers import is_sparse
from fast_mmd._two_sample import arrays
from fast_mmd._two_sample.blocks import LocalRows, Summing, pool

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from fast_mmd._core import _Numbers, _OnProgress, _Rows, _Sums

# Sums are added on the workers, this many at a time, until few enough are left to fetch.
_FAN_IN = 4
_MOST_FETCHED = 32


class DaskRows:
    """A Dask array, whose rows stay where its scheduler puts them."""

    def __init__(self, name: str, array: Any) -> None:
        if array.ndim == 0 or array.dtype.kind not in "biuf":
            raise TypeError(
                f"{name} must hold real numbers in one row per observation, but is a Dask array "
                f"of shape {array.shape} and type {array.dtype}; convert it with astype(float)"
            )
        if any(math.isnan(length) for length in array.shape):
            array = array.copy().compute_chunk_sizes()
        array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        self._name = name
        self.n_rows, self.n_columns = array.shape[0], math.prod(array.shape[1:])
        self.is_sparse = is_sparse(array._meta)
        lengths = array.chunks[0]
        spans = zip(array.to_delayed().ravel(), np.cumsum(lengths).tolist(), lengths, strict=True)
        # Each block's task, and the rows that it holds.
        self._blocks = [(task, range(end - length, end)) for task, end, length in spans if length]

    def take(self, positions: NDArray[np.int64]) -> _Rows:
        order = positions.argsort()
        ends = np.searchsorted(positions[order], [rows.stop for _, rows in self._blocks])
        tasks = [
            delayed(_take)(self._name, block, rows, wanted)
            for (block, rows), wanted in zip(
                self._blocks, np.split(positions[order], ends[:-1]), strict=True
            )
            if len(wanted)
        ]
        empty = np.empty((0, self.n_columns))
        return pool(
            [arrays.to_csr(empty) if self.is_sparse else empty, *compute(*tasks)], order.argsort()
        )

    def sums(self, summing: Summing, cells: _Numbers | None, on_progress: _OnProgress) -> _Sums:
        # Dask already runs one task on each of its threads, so a task starts no more by default.
        summing = summing._replace(n_threads=summing.n_threads or 1)
        # As a literal, its tuples and lists are not searched for Dask's keys and calls.
        shared = delayed(literal(summing), traverse=False)
        tasks = []
        for block, rows in self._blocks:
            own_cells = None if cells is None else cells[rows.start : rows.stop]
            tasks.append(delayed(_sums)(self._name, block, rows, own_cells, shared))
        return add_up(tasks, _add, on_progress)


def open_client() -> Any:
    """Return the client that Dask would use, or None if it would work in this process."""
    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "submit") and hasattr(client, "compute") else None


def add_up(tasks: list[Any], add: Callable[..., Any], on_progress: _OnProgress) -> Any:
    """Run delayed `tasks`, and return what `add` makes of all their results, in any order."""
    while len(tasks) > _MOST_FETCHED:
        groups = (tasks[first : first + _FAN_IN] for first in range(0, len(tasks), _FAN_IN))
        tasks = [delayed(add)(*group) for group in groups]
    if client := open_client():
        return _add_on_cluster(client, tasks, add, on_progress)

    def report(_key: Any, _result: Any, _graph: Any, state: Any, _worker: Any) -> None:
        counts = [len(state[stage]) for stage in ("finished", "running", "ready", "waiting")]
        on_progress(counts[0] / sum(counts))

    with Callback(posttask=report):
        return add(*compute(*tasks))


def _add_on_cluster(
    client: Any, tasks: list[Any], add: Callable[..., Any], on_progress: _OnProgress
) -> Any:
    from distributed import as_completed

    futures = client.compute(tasks)
    total = None
    try:
        for count, future in enumerate(as_completed(futures, loop=client.loop), start=1):
            total = future.result() if count == 1 else add(total, future.result())
            on_progress(count / len(futures))
    finally:
        if client.status == "running":
            client.cancel(futures)
    return total


def _local(name: str, block: Any, rows: range) -> LocalRows:
    local = LocalRows(name, arrays.as_view(name, block, rows.start), rows.start)
    if local.n_rows != len(rows):
        raise ValueError(
            f"{name} has a block of {local.n_rows:,} rows where its chunks say {len(rows):,}; "
            f"call {name}.compute_chunk_sizes() first"
        )
    return local


def _take(name: str, block: Any, rows: range, positions: NDArray[np.int64]) -> _Rows:
    return _local(name, block, rows).take(positions - rows.start)


def _sums(name: str, block: Any, rows: range, cells: _Numbers | None, shared: literal) -> _Sums:
    # Arrays that came over the network may be misaligned, and converting them aligns them.
    summing = shared.data
    if isinstance(summing.landmarks, tuple):
        summing = summing._replace(landmarks=arrays.as_csr(summing.landmarks))
    elif summing.landmarks is not None:
        summing = summing._replace(landmarks=arrays.as_matrix(name, summing.landmarks))
    cells = None if cells is None else np.require(cells, requirements=["C", "A"])
    return _local(name, block, rows).sums(summing, cells, lambda _: None)


def _add(first: _Sums, *others: _Sums) -> _Sums:
    return sum(others, first)
