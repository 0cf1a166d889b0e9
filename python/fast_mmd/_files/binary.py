"""Binary formats: Parquet, Feather, NumPy and Excel workbooks."""

from __future__ import annotations

import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np
import pandas as pd

from fast_mmd._extras import import_extra
from fast_mmd._files.cells import Cell, as_cell, is_number
from fast_mmd._files.layout import SAMPLE_ROWS, Grid, cut_table, find_layout
from fast_mmd._files.names import choose_part
from fast_mmd._files.options import TableOptions, check_shape, check_size
from fast_mmd._files.sources import Source, library_errors, stored_source
from fast_mmd._wording import listing

PARQUET_SUFFIXES = (".parquet", ".pq")

_NUMPY = "a NumPy array of numbers; pickled objects are never loaded"
_WORKBOOK = "an Excel workbook"
_MIN_TABLE_ROWS = 3
_MERGED_RANGE = re.compile(rb"mergeCell\s+ref=[\"']([A-Z]+\d+:[A-Z]+\d+)")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(path: Path, options: TableOptions) -> Source:
    """Read a Parquet file, or a folder of parts as Spark, Dask and Arrow write them."""
    parquet = import_extra("pyarrow.parquet", "files", "Reading a Parquet file")
    arrow = import_extra("pyarrow", "files", "Reading a Parquet file")
    parts = _parquet_parts(path) if path.is_dir() else [path]
    n_bytes = n_cells = 0
    for part in parts:  # All of them, before any is unpacked.
        with part.open("rb") as file, library_errors("Parquet"):
            metadata = parquet.read_metadata(file)
            check_shape(metadata.num_rows, metadata.num_columns)
            for group in map(metadata.row_group, range(metadata.num_row_groups)):
                n_bytes += group.total_byte_size
                n_cells += sum(group.column(j).num_values for j in range(group.num_columns))
        check_size(n_bytes)
        check_shape(n_cells, 1)

    tables: list[Any] = []
    for part in parts:
        with part.open("rb") as file, library_errors("Parquet"):
            # Arrow aborts the process if a memory cap keeps it from starting a thread.
            table = parquet.ParquetFile(file).read(use_threads=False)
        for name, value in _partitions(part.relative_to(path)).items():
            if name not in table.column_names:
                values = arrow.repeat(arrow.scalar(value, arrow.string()), len(table))
                table = table.append_column(name, values)
        if tables and (odd := set(table.column_names) ^ set(tables[0].column_names)):
            raise ValueError(
                f"only one of its parts {parts[0]} and {part} has {listing(sorted(odd))}. "
                "Keep the parts of one table in a folder of their own."
            )
        tables.append(table)
    with library_errors("Parquet"):
        frame = _as_frame(arrow.concat_tables(tables, promote_options="permissive"), arrow)
    return stored_source(path, frame)


def read_feather(path: Path, options: TableOptions) -> Source:
    """Read a Feather file, which is also called Arrow IPC."""
    arrow = import_extra("pyarrow", "files", "Reading a Feather file")
    check_size(path.stat().st_size)
    with path.open("rb") as file, library_errors("Feather"):
        reader = arrow.ipc.open_file(file, options=arrow.ipc.IpcReadOptions(use_threads=False))
        batches, n_rows, n_bytes = [], 0, 0
        for batch in map(reader.get_batch, range(reader.num_record_batches)):
            batches.append(batch)
            n_rows, n_bytes = n_rows + len(batch), n_bytes + batch.nbytes
            check_shape(n_rows, batch.num_columns)
            check_size(n_bytes)
        frame = _as_frame(arrow.Table.from_batches(batches, reader.schema), arrow)
    return stored_source(path, frame)


def read_numpy(path: Path, options: TableOptions) -> Source:
    """Read an array's rows, flattened. Columns are numbered from 1, unless it has fields."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".npz":
            array = _load_zipped(file, options.sheet)
        else:
            check_size(path.stat().st_size)
            with library_errors(_NUMPY):
                array = np.lib.format.read_array(file, allow_pickle=False)
    if array.ndim == 0:
        raise ValueError("it holds a single value, not rows")
    width = math.prod(array.shape[1:])
    check_shape(len(array), width)
    with library_errors(_NUMPY):
        native = array.dtype.newbyteorder("=")
        if array.dtype.names:
            frame = pd.DataFrame(array.astype(native))
        else:
            by_column = np.asarray(array.reshape(len(array), width), native, order="F")
            frame = pd.DataFrame(by_column, columns=range(1, width + 1), copy=False)
    return stored_source(path, frame)


def read_workbook(path: Path, options: TableOptions) -> Source:
    """Read the sheet that the user names, or the only one with a table."""
    openpyxl = import_extra("openpyxl", "files", "Reading an Excel workbook")
    with path.open("rb") as file, warnings.catch_warnings():
        # It warns of styles and other features that it skips, none of which hold data.
        warnings.filterwarnings("ignore", module="openpyxl")
        with library_errors(_WORKBOOK):
            _check_unpacked_size(file)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            sheets = {worksheet.title: worksheet for worksheet in book.worksheets}
            names = list(sheets)
            if options.sheet is None:
                names = [name for name in names if _holds_table(sheets[name])] or names
            sheet = sheets[choose_part(names, options.sheet, "sheet")]
            grid = _grid(sheet)
            # In its mode for large files, openpyxl does not report merged cells.
            with library_errors(_WORKBOOK), sheet._get_source() as xml:
                merged = [text.decode() for text in _MERGED_RANGE.findall(xml.read())]
                ranges = list(map(openpyxl.utils.range_boundaries, merged))

    sample_size = SAMPLE_ROWS + (options.header or 0)
    for left, top, _, bottom in ranges:
        # Only downward for now, since a title that spans the table would pass for its header.
        _fill(grid, left, top, left, bottom)
    layout = find_layout(grid[:sample_size], options.header, path)
    for left, top, right, bottom in ranges:
        if top > layout.last_skipped:
            _fill(grid, left, top, right, bottom)
    body = grid.below(layout.last_skipped)
    # Text in a workbook was typed or pasted in some country's way, and nothing says which.
    return cut_table(path, layout, pd.Index(body.numbers), body.columns(), point_is_usual=False)


def _parquet_parts(folder: Path) -> list[Path]:
    """Return the parts in their numbers' order, without hidden files and unfinished work."""
    parts = [
        part
        for part in folder.rglob("*")
        if part.suffix.lower() in PARQUET_SUFFIXES
        and part.is_file()
        and not any(name.startswith((".", "_")) for name in part.relative_to(folder).parts)
    ]
    if not parts:
        raise ValueError("it is a folder, and holds no Parquet files. Name a file in it.")
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), str(part)))


def _partitions(part: Path) -> dict[str, str | None]:
    """Return the columns that are kept in the names of folders, such as "shop=north"."""
    pairs = (unquote(folder).split("=", 1) for folder in part.parts[:-1] if "=" in folder)
    return {name: None if value == _NO_PARTITION else value for name, value in pairs}


def _as_frame(table: Any, arrow: Any) -> pd.DataFrame:
    """Convert an Arrow table. An index that pandas stored in it does not become a column."""
    # Integers with gaps would otherwise become floats, which merge long codes.
    exact = {arrow.int64(): pd.Int64Dtype(), arrow.uint64(): pd.UInt64Dtype()}
    frame = table.to_pandas(use_threads=False, split_blocks=True, types_mapper=exact.get)
    levels = (name if isinstance(name, tuple) else [name] for name in frame.columns)
    frame.columns = ["_".join(filter(None, map(str, name))) for name in levels]
    return frame


def _load_zipped(file: BinaryIO, name: str | None) -> np.ndarray:
    with library_errors(_NUMPY):
        _check_unpacked_size(file)
        arrays = np.load(file, allow_pickle=False)
    with arrays:
        name = choose_part(arrays.files, name, "array")
        with library_errors(_NUMPY):
            return np.asarray(arrays[name])


def _check_unpacked_size(file: BinaryIO) -> None:
    with zipfile.ZipFile(file) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    file.seek(0)


def _grid(worksheet: Any) -> Grid:
    rows, width = {}, 0
    for number, row in enumerate(_rows(worksheet), 1):
        if row:
            rows[number], width = row, max(width, len(row))
            check_shape(len(rows), width, as_objects=True)
    return Grid.of({number: row + [""] * (width - len(row)) for number, row in rows.items()})


def _rows(worksheet: Any) -> Iterator[list[Cell]]:
    worksheet.reset_dimensions()  # Many writers state the wrong ones.
    with library_errors(_WORKBOOK):
        for values in worksheet.iter_rows(values_only=True):
            row = list(map(as_cell, values))
            while row and row[-1] == "":  # Formatting alone makes a cell exist.
                row.pop()
            yield row


def _holds_table(worksheet: Any) -> bool:
    """Tell a sheet of data from one of notes."""
    rows = (row for row in _rows(worksheet) if len(row) > 1 or (row and is_number(row[0])))
    return len(list(islice(rows, _MIN_TABLE_ROWS))) == _MIN_TABLE_ROWS


def _fill(grid: Grid, left: int, top: int, right: int, bottom: int) -> None:
    """Give every cell of a merged range its value, which the file has only in the first."""
    start, stop = np.searchsorted(grid.numbers, [top, bottom + 1])
    if start < stop and grid.numbers[start] == top and left <= grid.cells.shape[1]:
        grid.cells[start:stop, left - 1 : right] = grid.cells[start, left - 1]
        grid.filled[start:stop, left - 1 : right] = grid.filled[start, left - 1]
