"""A file's cells, whatever its format, before their columns are given types."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fast_mmd._files.arrays import read_numpy, read_parquet
from fast_mmd._files.cells import as_cell
from fast_mmd._files.delimited import read_delimited
from fast_mmd._files.layout import find_table
from fast_mmd._files.options import TableOptions
from fast_mmd._files.workbooks import read_workbook
from fast_mmd._wording import quoted

_NOT_READ = {".xls", ".xlsb", ".ods", ".json", ".jsonl", ".pkl", ".pickle", ".joblib", ".feather"}
_PACKED = {".gz", ".bz2", ".xz", ".zip", ".zst"}


@dataclass(frozen=True)
class Source:
    """The data of a file, indexed by row number. Columns without names are numbered from 1.

    A column of dtype object holds cells as the user wrote them. If `typed`, the format stores
    types, so text in it is text on purpose.
    """

    path: Path
    cells: pd.DataFrame
    typed: bool = False
    point_is_usual: bool = True


def read_source(path: Path, options: TableOptions) -> Source:
    """Read the file in the format that its suffix names, or else as delimited text."""
    with blaming(path):
        source = _read(path, options)
        names = source.cells.columns
        if names.has_duplicates:
            raise ValueError(
                f"several columns are named {quoted(names[names.duplicated()][0])}. "
                "Rename them, or check --header."
            )
        if source.cells.empty:
            raise ValueError("it has no rows of data")
    return source


def has_header(table: pd.DataFrame) -> bool:
    """Tell whether a table's file named its columns."""
    return isinstance(table.columns[0], str)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Put the file's name before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _read(path: Path, options: TableOptions) -> Source:
    suffix = path.suffix.lower()
    if suffix in _PACKED:
        raise ValueError("it is compressed. Unpack it first.")
    if suffix in _NOT_READ:
        raise ValueError(f"{suffix} is not read. Save it as CSV, xlsx, Parquet or .npy.")
    if suffix in (".parquet", ".pq"):
        return _typed(path, read_parquet(path))
    if suffix in (".npy", ".npz"):
        return _typed(path, read_numpy(path, options.sheet))
    if suffix in (".xlsx", ".xlsm"):
        return Source(path, find_table(read_workbook(path, options.sheet), options.header, path))
    grid, separator = read_delimited(path, options)
    return Source(path, find_table(grid, options.header, path), point_is_usual=separator != ";")


def _typed(path: Path, table: pd.DataFrame) -> Source:
    """Write out the columns that are not numbers or categories, as a CSV file would have them."""
    table.index = pd.RangeIndex(1, len(table) + 1)
    for name, dtype in table.dtypes.items():
        if dtype.kind not in "biufc" and not isinstance(dtype, pd.CategoricalDtype):
            column = table[name]
            text = list(map(as_cell, column.astype(object).where(column.notna(), "")))
            table[name] = pd.Series(text, table.index, dtype=object)
    return Source(path, table, typed=True)
