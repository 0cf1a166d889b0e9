"""Parquet and Arrow's own formats, which pyarrow reads."""

from __future__ import annotations

import io
import json
import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from fast_mmd._extras import import_extra
from fast_mmd._files.formats.batches import batch_sizes
from fast_mmd._files.formats.errors import library_errors
from fast_mmd._files.formats.folders import parquet_parts, partitions
from fast_mmd._files.formats.signatures import ARROW_STREAM, FEATHER, PARQUET, signature
from fast_mmd._files.options import TableOptions, check_shape, check_size
from fast_mmd._files.sources import SourceFile
from fast_mmd._wording import listing

_log = logging.getLogger(__name__)

_BATCH_ROWS = 8_192
_UNNAMED_INDEX = (None, "__null_dask_index__")


def read_parquet(path: Path, options: TableOptions, data: bytes | None = None) -> SourceFile:
    """Read a Parquet file or a folder of parts, or else the `data` that came out of `path`."""
    arrow = import_extra("pyarrow", "files", "Reading a Parquet file")
    parts = parquet_parts(path) if data is None and path.is_dir() else [path]
    n_bytes = n_cells = 0
    for part in parts:  # All of them, before any is kept in memory.
        with _open(part, data) as file, library_errors(PARQUET):
            for more_bytes, more_cells in _sizes(file):
                n_bytes, n_cells = n_bytes + more_bytes, n_cells + more_cells
                check_size(n_bytes)
                check_shape(n_cells, 1)

    tables: list[Any] = []
    for part in parts:
        with _open(part, data) as file, library_errors(PARQUET):
            # Arrow aborts the process if a memory cap keeps it from starting a thread.
            parquet = parquet_file(file)
            table = with_intervals(parquet.read(use_threads=False), parquet)
        for name, value in partitions(part.relative_to(path)).items():
            if name not in table.column_names:
                values = arrow.repeat(arrow.scalar(value, arrow.string()), len(table))
                table = table.append_column(name, values)
        if tables and (odd := set(table.column_names) ^ set(tables[0].column_names)):
            raise ValueError(
                f"only one of its parts {parts[0]} and {part} has {listing(sorted(odd))}. "
                "Keep the parts of one table in a folder of their own."
            )
        tables.append(table)
    with library_errors(PARQUET):
        return as_source(arrow.concat_tables(tables, promote_options="permissive"), path, options)


def parquet_file(file: BinaryIO, **options: Any) -> Any:
    """Open a Parquet file so that its values keep their meaning."""
    parquet = import_extra("pyarrow.parquet", "files", "Reading a Parquet file")
    # In nanoseconds, which is the default, Spark's dates after 2262 wrap around.
    return parquet.ParquetFile(file, coerce_int96_timestamp_unit="us", **options)


def measured_batches(
    file: BinaryIO, groups: Sequence[int], names: Collection[str], size: int
) -> Iterator[tuple[Any, int]]:
    """Yield some columns of a Parquet file's row groups, and the bytes that they take decoded.

    A text that repeats is stored once. It stays so here, as a dictionary, since a few kilobytes
    can decode to more than all memory.
    """
    arrow = import_extra("pyarrow", "files", "Reading a Parquet file")
    parquet, plain = parquet_file(file), (arrow.string(), arrow.large_string(), arrow.binary())
    fields = [field for field in parquet.schema_arrow if field.name in names]
    texts = {field.name for field in fields if field.type in plain}
    for group in map(parquet.metadata.row_group, groups):
        for chunk in map(group.column, range(group.num_columns if texts else 0)):
            # Arrow cannot read the delta encodings into a dictionary.
            if any(encoding.startswith("DELTA") for encoding in chunk.encodings):
                texts.discard(chunk.path_in_schema)
    coded = parquet_file(file, metadata=parquet.metadata, read_dictionary=list(texts))
    lengths = import_extra("pyarrow.compute", "files", "Reading a Parquet file").binary_length
    for group in groups:  # One at a time, since Arrow would else read ahead.
        # Arrow aborts the process if a memory cap keeps it from starting a thread.
        for batch in coded.iter_batches(size, [group], [it.name for it in fields], False):
            decoded = (lengths(batch[it].dictionary).take(batch[it].indices) for it in texts)
            n_bytes = batch.nbytes + sum(own.sum().as_py() or 0 for own in decoded)
            yield with_intervals(arrow.Table.from_batches([batch]), parquet), n_bytes


def with_intervals(table: Any, parquet: Any) -> Any:
    """Make durations of a Parquet file's intervals, which pyarrow leaves as bytes."""
    arrow = import_extra("pyarrow", "files", "Reading a Parquet file")
    intervals = {column.path for column in parquet.schema if column.converted_type == "INTERVAL"}
    for place, field in enumerate(table.schema):
        if field.name in intervals and field.type == arrow.binary(12):
            cells = table.column(place)
            packed = b"".join(cells.fill_null(bytes(12)).to_pylist())
            months, days, milliseconds = np.frombuffer(packed, "<u4").reshape(-1, 3).T.astype("i8")
            milliseconds += 86_400_000 * (30 * months + days)  # As DuckDB orders them.
            durations = arrow.array(milliseconds, arrow.duration("ms"), cells.is_null().to_numpy())
            table = table.set_column(place, field.name, durations)
    return table


def read_arrow(path: Path, options: TableOptions, data: bytes | None = None) -> SourceFile:
    """Read an Arrow stream or file, also called Feather, or the `data` that came out of `path`."""
    arrow = import_extra("pyarrow", "files", "Reading a Feather file")
    with _open(path, data) as file, library_errors(FEATHER):
        is_stream = signature(file) == ARROW_STREAM
        open_reader = arrow.ipc.open_stream if is_stream else arrow.ipc.open_file
        settings = arrow.ipc.IpcReadOptions(use_threads=False)
        file.seek(0)
        width, n_rows, n_bytes = len(open_reader(file, options=settings).schema), 0, 0
        for more_rows, more_bytes in batch_sizes(arrow, file, is_stream=is_stream):
            n_rows, n_bytes = n_rows + more_rows, n_bytes + more_bytes
            check_shape(n_rows, width)
            check_size(n_bytes)
        file.seek(0)
        table = open_reader(file, options=settings).read_all()
        check_size(table.nbytes)  # Arrow 0.17 did not mark packed batches in their headers.
        return as_source(table, path, options)


def as_source(table: Any, path: Path, options: TableOptions) -> SourceFile:
    """Convert an Arrow table, or a block of its rows."""
    arrow = import_extra("pyarrow", "files", "Reading an Arrow table")
    for place, field in enumerate(table.schema):
        if field.type == arrow.time64("ns"):  # Python's times end at microseconds.
            times = table.column(place).cast(arrow.time64("us"), safe=False)
            table = table.set_column(place, field.name, times)
    if metadata := table.schema.pandas_metadata:
        for column in metadata["columns"]:  # pandas cannot parse all the Arrow types that it saves.
            if str(column["numpy_type"]).endswith("[pyarrow]"):
                column["numpy_type"] = "object"
        table = table.replace_schema_metadata({"pandas": json.dumps(metadata)})
    # Integers with gaps would otherwise become floats, which merge long codes.
    exact = {arrow.int64(): pd.Int64Dtype(), arrow.uint64(): pd.UInt64Dtype()}
    frame = table.to_pandas(
        use_threads=False, split_blocks=True, date_as_object=False, types_mapper=exact.get
    )
    frame.columns = list(map(_joined, frame.columns))
    index = [
        name
        for name in frame.index.names
        if name not in _UNNAMED_INDEX and _joined(name) not in frame.columns
    ]
    if options.with_index:
        for place, name in enumerate(index):
            frame.insert(place, _joined(name), frame.index.get_level_values(name))
    elif index:
        _log.info("%s: its index, %s, is left out.", path, listing(index))
    return SourceFile.of(path, frame)


def _open(path: Path, data: bytes | None) -> BinaryIO:
    return path.open("rb") if data is None else io.BytesIO(data)


def _sizes(file: BinaryIO) -> Iterator[tuple[int, int]]:
    """Yield the bytes and the cells of a Parquet file, a portion at a time."""
    parquet = parquet_file(file)
    metadata = parquet.metadata
    check_shape(metadata.num_rows, metadata.num_columns)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            is_text = chunk.physical_type == "BYTE_ARRAY"
            yield 0 if is_text else chunk.total_uncompressed_size, chunk.num_values
    if paths := [column.path for column in parquet.schema if column.physical_type == "BYTE_ARRAY"]:
        texts = {*paths, *(path.split(".")[0] for path in paths)}  # Also lists and records of text.
        batches = measured_batches(file, range(metadata.num_row_groups), texts, _BATCH_ROWS)
        yield from ((n_bytes, 0) for _, n_bytes in batches)


def _joined(name: Any) -> str:
    """Join the levels of a column's name."""
    return "_".join(filter(None, map(str, name if isinstance(name, tuple) else [name])))
