"""Parquet files and folders of any size, read a block at a time.

A few rows from all over the table, its *head*, stand in for it while a command's files are matched
and typed. Each block is then typed together with some of those rows, and so comes out alike.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fast_mmd._extras import import_extra
from fast_mmd._files.formats import signatures
from fast_mmd._files.formats.arrow import as_source, measured_batches, parquet_file, with_intervals
from fast_mmd._files.formats.errors import library_errors
from fast_mmd._files.formats.folders import parquet_parts, partitions
from fast_mmd._files.formats.nested import spread_nested
from fast_mmd._files.formats.text import STANDARD_INPUT
from fast_mmd._files.names import match_names, named_among
from fast_mmd._files.options import TableOptions, check_shape, check_size
from fast_mmd._files.sources import SourceFile, by_name
from fast_mmd._files.tables import typed_frames
from fast_mmd._wording import flag, listing, quoted

#: A block has about so many cells. A table that has no more is its own head.
BLOCK_CELLS = 2**20

_HEAD_BLOCKS = 8
_ANCHOR_CELLS = 2**13
_LEAST_ANCHOR_ROWS = 64


class _RowGroup(NamedTuple):
    part: Path
    number: int
    n_rows: int
    partitions: dict[str, str | None]


def is_parquet(path: Path) -> bool:
    """Tell whether `path` is a Parquet file on disk, or a folder."""
    if path == STANDARD_INPUT:
        return False
    return path.is_dir() or signatures.signature_of(path) == signatures.PARQUET


class ParquetTable:
    """A Parquet file or folder, of which only the `head` has been read."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        self._path, self._options, arrow = path, options, _arrow()
        with _naming(path):
            groups, schemas = _row_groups(path)
            self._schema = _one_schema(schemas, options)
            if not groups or not len(self._schema):
                raise ValueError("it has no rows of data")
            check_shape(1, len(self._schema))
            self._step = max(BLOCK_CELLS // _width(groups[0], self._schema), 1)
            self._runs = list(_runs(groups, self._step))
            self._starts = np.cumsum([0, *(sum(it.n_rows for it in run) for run in self._runs)])
            self.is_whole = bool(self._starts[-1] <= self._step)
            self._head, self._rows = self._read_head()
            head = self._head  # What any part stores as categories is to be typed as such.
            for schema in schemas.values():
                for field in filter(lambda it: arrow.types.is_dictionary(it.type), schema):
                    place = head.schema.get_field_index(field.name)
                    head = head.set_column(place, field.name, head[place].dictionary_encode())
            with library_errors(signatures.PARQUET):
                self.head = _renumbered(as_source(head, path, options), pd.Index(self._rows))

    def blocks(self, typed_head: pd.DataFrame) -> list[tuple[int, Any]]:
        """Return each block's number of rows and its reader, given what became of the head."""
        own = list(spread_nested(self.head, self._options, typed_head.columns).columns)
        origins = {name: found[0] for name, found in match_names(own, typed_head.columns).items()}
        n_anchors = max(_ANCHOR_CELLS // len(own), _LEAST_ANCHOR_ROWS)
        # A column's first value keeps its type known, even where it is nearly empty.
        firsts = typed_head.notna().to_numpy().argmax(axis=0)
        anchors = np.union1d(np.linspace(0, len(self._head) - 1, n_anchors, dtype=int), firsts)
        words = {origins[name] for name, cells in typed_head.items() if _are_words(cells)}
        anchor, rows = self._head.take(anchors), self._rows[anchors]
        typing = _Typing(self._path, self._options, anchor, rows, origins, words, self._step)
        spans = zip(self._runs, pairwise(self._starts.tolist()), strict=True)
        return [(end - start, partial(typing.read, run, start)) for run, (start, end) in spans]

    def _read_head(self) -> tuple[Any, np.ndarray]:
        """Return the first rows of some blocks, and their numbers."""
        chosen = np.unique(np.linspace(0, len(self._runs) - 1, _HEAD_BLOCKS, dtype=int))
        size = self._step if self.is_whole else max(self._step // _HEAD_BLOCKS // 2, 1)
        read = partial(_tables, schema=self._schema, size=size, options=self._options)
        tables = [next(read(self._runs[place])) for place in chosen]
        firsts = zip(self._starts[chosen] + 1, tables, strict=True)
        rows = [first + np.arange(len(table)) for first, table in firsts]
        return _arrow().concat_tables(tables), np.concatenate(rows)


@dataclass(frozen=True)
class _Typing:
    """How blocks become frames: the `anchor` rows of the head, and what its columns became.

    `origins` maps the frames' names to the file's, of which `words` are those of categories.
    It can be pickled.
    """

    path: Path
    options: TableOptions
    anchor: Any
    anchor_rows: np.ndarray
    origins: dict[Hashable, Hashable]
    words: set[Hashable]
    step: int

    def read(
        self, groups: list[_RowGroup], start: int, names: Sequence[Hashable]
    ) -> Iterator[pd.DataFrame]:
        """Yield some columns of a block's row groups, whose first row is at `start`."""
        stored, own = self.anchor.column_names, {self.origins[name] for name in names}
        # An entry of a list or a field of a record is not stored under its own name.
        fields = [field for field in stored if field in own] if own <= set(stored) else stored
        tables = _tables(groups, self.anchor.select(fields).schema, self.step, self.options)
        while True:
            with _naming(self.path):
                table = next(tables, None)
            if table is None:
                return
            yield self._frame(table, start, names)
            start += len(table)

    def _frame(self, table: Any, first_row: int, names: Sequence[Hashable]) -> pd.DataFrame:
        own = [self.origins[name] for name in names]
        rows = pd.RangeIndex(first_row + 1, first_row + 1 + len(table))
        with _naming(self.path):
            with library_errors(signatures.PARQUET):
                both = _arrow().concat_tables([self.anchor.select(table.column_names), table])
                source = as_source(both, self.path, self.options)
            source = _renumbered(source, pd.Index(self.anchor_rows).append(rows))
            source = spread_nested(source, self.options, self.origins.values())
            if lacking := [name for name in own if name not in source.columns]:
                raise ValueError(
                    f"from row {first_row + 1:,} on, its lists no longer all have one length, so "
                    f"there is no {listing(lacking[:1])}. Leave their column out with --drop."
                )
        (frame,) = typed_frames([source], own, self.words, self.options, real_dates=True)
        return frame.iloc[len(self.anchor) :].set_axis(rows).set_axis(list(names), axis=1)


def _row_groups(path: Path) -> tuple[list[_RowGroup], dict[Path, Any]]:
    """Return the row groups that have rows, and each distinct schema by its first part."""
    groups, schemas = [], dict[Path, Any]()
    for part in parquet_parts(path) if path.is_dir() else [path]:
        in_folders = partitions(part.relative_to(path))
        with part.open("rb") as file, library_errors(signatures.PARQUET):
            parquet = parquet_file(file)
            schema = with_intervals(
                _arrow().Table.from_batches([], parquet.schema_arrow), parquet
            ).schema
            metadata = parquet.metadata
            sizes = [metadata.row_group(it).num_rows for it in range(metadata.num_row_groups)]
        for name in (name for name in in_folders if name not in schema.names):
            schema = schema.append(_arrow().field(name, "string"))
        if schema not in schemas.values():
            schemas[part] = schema
        # A worker on a cluster may have started in another folder.
        found = (_RowGroup(part.resolve(), *pair, in_folders) for pair in enumerate(sizes))
        groups += [group for group in found if group.n_rows]
    return groups, schemas


def _one_schema(schemas: dict[Path, Any], options: TableOptions) -> Any:
    """Return a schema that any part fits, whichever columns it lacks or stores as categories."""
    arrow, types = _arrow(), dict[str, Any]()
    for part, schema in schemas.items():
        by_name((field.name, field) for field in schema)  # This refuses a name that comes twice.
        for name, own in zip(schema.names, schema.types, strict=True):
            own = own.value_type if arrow.types.is_dictionary(own) else own
            if (earlier := types.setdefault(name, own)) == own:
                continue
            both = [arrow.schema({name: it}) for it in (earlier, own)]
            try:
                (types[name],) = arrow.unify_schemas(both, promote_options="permissive").types
            except arrow.ArrowException:
                if not named_among([name], options.drop):
                    raise ValueError(
                        f"column {quoted(name)} is {own} in {part}, but {earlier} in earlier "
                        f"parts. Save them with one type, or pass {flag('--drop', name)}."
                    ) from None
    return arrow.schema(types, next(iter(schemas.values())).metadata)


def _width(group: _RowGroup, schema: Any) -> int:
    """Return about how many values a row has, with the entries of its lists."""
    with group.part.open("rb") as file, library_errors(signatures.PARQUET):
        stored = parquet_file(file).metadata.row_group(group.number)
        n_values = sum(stored.column(it).num_values for it in range(stored.num_columns))
    return max(n_values // group.n_rows, len(schema))


def _runs(groups: list[_RowGroup], size: int) -> Iterator[list[_RowGroup]]:
    """Join small row groups into blocks, since each block has a fixed cost."""
    run: list[_RowGroup] = []
    n_rows = 0
    for group in groups:
        if run and n_rows + group.n_rows > size:
            yield run
            run, n_rows = [], 0
        run.append(group)
        n_rows += group.n_rows
    yield run


def _tables(
    groups: list[_RowGroup], schema: Any, size: int, options: TableOptions
) -> Iterator[Any]:
    """Read row groups as tables with this schema. All but the last have at least `size` rows.

    Columns that the user drops are not read, and come out as missing.
    """
    names = set(schema.names) - set(named_among(schema.names, options.drop))
    held, n_rows, n_bytes = [], 0, 0
    for part, same in groupby(groups, attrgetter("part")):
        own = list(same)
        numbers = [group.number for group in own]
        with part.open("rb") as file, library_errors(signatures.PARQUET):
            for batch, more in measured_batches(file, numbers, names, size):
                check_size(n_bytes := n_bytes + more)
                held.append((batch, own[0].partitions))
                if (n_rows := n_rows + len(batch)) >= size:
                    yield _joined(held, schema)
                    held, n_rows, n_bytes = [], 0, 0
    if held:
        with library_errors(signatures.PARQUET):
            yield _joined(held, schema)


def _joined(batches: list[tuple[Any, dict[str, str | None]]], schema: Any) -> Any:
    """Give batches one schema. What a part lacks is missing, unless its folder's name has it."""
    tables = []
    for batch, in_folders in batches:
        for name in set(schema.names) - set(batch.column_names):
            value, n_rows = in_folders.get(name), len(batch)
            nulls = _arrow().nulls(n_rows, schema.field(name).type)
            cells = nulls if value is None else _arrow().repeat(value, n_rows)
            batch = batch.append_column(name, cells)
        tables.append(batch.select(schema.names).cast(schema))
    return _arrow().concat_tables(tables)


def _arrow() -> Any:
    return import_extra("pyarrow", "files", "Reading a Parquet file")


def _renumbered(source: SourceFile, rows: pd.Index) -> SourceFile:
    """Give the rows their numbers in the whole table, for messages."""
    columns = {
        name: column.set_axis(rows) if isinstance(column, pd.Series) else column
        for name, column in source.columns.items()
    }
    return replace(source, rows=rows, columns=columns)


def _are_words(cells: pd.Series) -> bool:
    return cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells) in ("string", "categorical")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
