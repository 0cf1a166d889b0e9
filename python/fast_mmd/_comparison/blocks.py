"""Tables that are read a block at a time, and passes over them."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from joblib import cpu_count

from fast_mmd._blas import one_blas_thread
from fast_mmd._comparison.vectors import spread_vectors, vector_names
from fast_mmd._containers import is_from, native
from fast_mmd._containers.frames import as_frame
from fast_mmd._progress import Progress, ProgressBar

#: Takes some rows of a table, and the position of the first. `merge` adds up what it returns.
Work: TypeAlias = Callable[[Any, int], Any]

_CHUNK_CELLS = 2**21
_CHUNK_ROWS = 2**14, 2**17


@dataclass(frozen=True)
class Block:
    """Some `rows` of a table, which `read` gives as frames with at least the columns it is given.

    `read` may also be the rows themselves, as a frame or as Dask's delayed partition.
    """

    rows: range
    read: Any


@dataclass(frozen=True)
class BlockTable:
    """A table that need not fit in memory.

    `origins` maps each column's name to the one that the blocks have for it, and `vectors` each
    column of vectors to the columns that it is spread over. `runs` says where blocks can be read.
    """

    name: str
    origins: dict[Hashable, Hashable]
    blocks: list[Block]
    runs: Literal["here", "anywhere", "in dask"] = "here"
    vectors: dict[Hashable, list[str]] = field(default_factory=dict)

    @property
    def columns(self) -> list[Hashable]:
        return list(self.origins)

    @property
    def n_rows(self) -> int:
        return self.blocks[-1].rows.stop

    @classmethod
    def of(cls, data: Any, name: str) -> BlockTable:
        """Open any container. Lazy frames are only counted."""
        if isinstance(data, cls):
            return data
        data = native(data)
        if is_from(data, "dask.dataframe", "DataFrame"):
            from fast_mmd._comparison.cluster import open_dask

            return open_dask(data, name)
        # Polars before 1.34 cannot give a query's result in batches, and `as_frame` collects it.
        if is_from(data, "polars", "LazyFrame") and hasattr(data, "collect_batches"):
            return _open_polars(data, name)
        frame = as_frame(data, name, flat_is_column=True)
        step = chunk_rows(frame.shape[1])
        parts = [frame.iloc[start : start + step] for start in range(0, len(frame), step)]
        sized = [(len(part), part) for part in parts]
        return cls.of_blocks(name, list(frame.columns), sized, vectors=vector_names(frame))

    @classmethod
    def of_blocks(
        cls,
        name: str,
        columns: Sequence[Hashable],
        parts: Iterable[tuple[int, Any]],
        runs: Literal["here", "anywhere", "in dask"] = "here",
        vectors: dict[Hashable, list[str]] | None = None,
    ) -> BlockTable:
        """Make a table of parts, each of which is a number of rows and the way to read them."""
        blocks, start, vectors = [], 0, vectors or {}
        for n_rows, read in parts:
            blocks += [Block(range(start, start + n_rows), read)] if n_rows else []
            start += n_rows
        if not blocks or not columns:
            raise ValueError(f"{name} is empty: it has {start} rows, {len(columns)} columns")
        names = [own for column in columns for own in vectors.get(column, [column])]
        if repeated := [own for own, n_columns in Counter(names).items() if n_columns > 1]:
            raise ValueError(f"{name} has more than one column called {repeated[0]!r}: rename them")
        return cls(name, {own: own for own in names}, blocks, runs, vectors)

    def renamed(self, names: Sequence[Hashable]) -> BlockTable:
        return replace(self, origins=dict(zip(names, self.origins.values(), strict=True)))


@dataclass(frozen=True)
class Pass:
    """What to do with each block of a table, of which only the columns `origins` are read."""

    table: str
    origins: dict[Hashable, Hashable]
    vectors: dict[Hashable, list[str]]
    work: Work

    def __call__(self, block: Block, on_rows: Callable[[int], object] = int) -> Any:
        total, start = None, block.rows.start
        for chunk in self._chunks(block):
            if start + len(chunk) <= block.rows.stop:
                total = merge(total, self.work(chunk, start))
                on_rows(len(chunk))
            start += len(chunk)
        if start != block.rows.stop:
            raise ValueError(
                f"{self.table} gave {start - block.rows.start:,} rows where it had given "
                f"{len(block.rows):,}. It is read several times, so save or persist it first."
            )
        return total

    def _chunks(self, block: Block) -> Iterator[pd.DataFrame]:
        holders: dict[Hashable, Hashable]
        holders = {own: name for name, spread in self.vectors.items() for own in spread}
        stored = list(dict.fromkeys(holders.get(own, own) for own in self.origins.values()))
        vectors = {name: self.vectors[name] for name in stored if name in self.vectors}
        step = chunk_rows(len(self.origins))
        for frame in [block.read] if isinstance(block.read, pd.DataFrame) else block.read(stored):
            for first in range(0, len(frame), step):
                chunk = spread_vectors(frame.iloc[first : first + step], vectors)
                if any(name != own for name, own in self.origins.items()):
                    chunk = chunk[list(self.origins.values())].set_axis(list(self.origins), axis=1)
                yield chunk


class Reader:
    """Makes passes over tables, on threads or on a cluster, and shows their progress."""

    def __init__(self, map_items: Callable[..., Iterable[Any]], bar: ProgressBar) -> None:
        self.map, self._bar = map_items, bar

    def fold(self, table: BlockTable, names: Iterable[Hashable], work: Work, share: float) -> Any:
        """Merge what `work` returns for all rows. That is this `share` of the progress bar."""
        task = Pass(table.name, {name: table.origins[name] for name in names}, table.vectors, work)

        def on_rows(n_rows: float) -> None:
            self._bar.advance(share * n_rows / table.n_rows)

        if table.runs == "in dask" or (table.runs == "anywhere" and _has_client()):
            from fast_mmd._comparison.cluster import fold_with_dask

            return fold_with_dask(table, task, on_rows)
        if len(table.blocks) == 1:
            return task(table.blocks[0], on_rows)
        total = None
        for block, part in zip(table.blocks, self.map(task, table.blocks), strict=True):
            total = merge(total, part)
            on_rows(len(block.rows))
        return total


@contextmanager
def reading(n_threads: int | None, progress: Progress, description: str) -> Iterator[Reader]:
    """Yield a reader. BLAS gets one thread, since its rounding depends on how many it has."""
    n_threads = min(n_threads or sys.maxsize, cpu_count())
    with (
        ProgressBar(progress, 1, description) as bar,
        one_blas_thread(),
        ThreadPoolExecutor(n_threads) as executor,
    ):
        yield Reader(executor.map if n_threads > 1 else map, bar)


def merge(total: Any, part: Any) -> Any:
    """Add `part` to `total`, which this may change. Lists are joined, and None is nothing."""
    if total is None or part is None:
        return part if total is None else total
    if isinstance(total, tuple):
        return tuple(map(merge, total, part))
    if isinstance(total, dict) and isinstance(part, Mapping):
        for key, value in part.items():
            total[key] = merge(total.get(key), value)
        return total
    total += part
    return total


def chunk_rows(n_columns: int) -> int:
    """Return how many rows to take at a time."""
    return int(np.clip(_CHUNK_CELLS // max(n_columns, 1), *_CHUNK_ROWS))


def _has_client() -> bool:
    if "distributed" not in sys.modules:
        return False
    from fast_mmd._two_sample.cluster import open_client

    return open_client() is not None


def _open_polars(query: Any, name: str) -> BlockTable:
    """A query is one block, since slices of one whose order is not fixed could overlap."""
    polars, schema = sys.modules["polars"], query.collect_schema()
    n_rows = query.select(polars.len()).collect().item()
    places = {own: place for place, own in enumerate(schema)}

    def select(names: Sequence[Hashable]) -> Any:
        # Polars would take a name such as "*" or "^a$" for a pattern.
        return query.select(polars.nth([places[own] for own in names]))

    vectors: dict[Hashable, list[str]] = {}
    for own in (own for own, dtype in schema.items() if dtype.is_nested()):
        if len(head := select([own]).drop_nulls().head(1).collect()):
            vectors |= vector_names(as_frame(head, name))

    def read(names: Sequence[Hashable]) -> Iterator[pd.DataFrame]:
        start = 0
        for batch in select(names).collect_batches(chunk_size=chunk_rows(len(names))):
            if len(batch):
                yield as_frame(batch, name).set_axis(pd.RangeIndex(start, start + len(batch)))
            start += len(batch)

    return BlockTable.of_blocks(name, list(schema), [(n_rows, read)], vectors=vectors)
