"""Reading a table from a file as people save them."""

from __future__ import annotations

import logging
from collections.abc import Hashable
from pathlib import Path

import pandas as pd

from .arrays import read_numpy, read_parquet
from .atomic import PathLike
from .cells import find_decimal_mark
from .columns import Converter
from .delimited import read_delimited
from .layout import find_table
from .names import find_name, find_names, flag, listing, quoted
from .options import TableOptions
from .workbooks import read_workbook

__all__ = ["TableOptions", "has_header", "read_table"]

_log = logging.getLogger(__name__)

_NOT_READ = {".xls", ".xlsb", ".ods", ".json", ".jsonl", ".pkl", ".pickle", ".joblib", ".feather"}
_PACKED = {".gz", ".bz2", ".xz", ".zip", ".zst"}


def read_table(path: PathLike, options: TableOptions | None = None) -> pd.DataFrame:
    """Read CSV, TSV, xlsx, Parquet, .npy or .npz into columns of numbers, truth values or text.

    Rows are numbered from 0, and what is missing is NaN. Columns are named as in the file, so
    look a user's name for one up with `names.find_name`. What was skipped or assumed is logged.
    A ValueError names the file, the cause and the option that settles it.
    """
    path, options = Path(path), options or TableOptions()
    try:
        cells, point_is_usual = _read_cells(path, options)
        cells = _chosen_columns(cells, options)
        table = _converted(cells, options, point_is_usual)
        return _without_gaps(table, options, path).reset_index(drop=True)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def has_header(table: pd.DataFrame) -> bool:
    """Tell whether the file named its columns. If not, they have numbers, counted from 1."""
    return isinstance(table.columns[0], str)


def _read_cells(path: Path, options: TableOptions) -> tuple[pd.DataFrame, bool]:
    """Return the data, indexed by row number, and whether its format favors a decimal point."""
    suffix = path.suffix.lower()
    if suffix in _PACKED:
        raise ValueError("it is compressed. Unpack it first.")
    if suffix in _NOT_READ:
        raise ValueError(f"{suffix} is not read. Save it as CSV, xlsx, Parquet or .npy.")
    if suffix in (".parquet", ".pq"):
        return _stored_cells(read_parquet(path), options), True
    if suffix in (".npy", ".npz"):
        return _stored_cells(read_numpy(path, options.sheet), options), True
    if suffix in (".xlsx", ".xlsm"):
        return find_table(read_workbook(path, options.sheet), options.header, str(path)), True
    grid, separator = read_delimited(path, options)
    return find_table(grid, options.header, str(path)), separator != ";"


def _stored_cells(table: pd.DataFrame, options: TableOptions) -> pd.DataFrame:
    """Make cells, as a CSV file has them, of the columns that are not numbers or categories."""
    _check_names(table)
    table.index = pd.RangeIndex(1, len(table) + 1)
    declared = find_names(list(table.columns), options.categorical, "--categorical")
    for name, dtype in table.dtypes.items():
        if dtype.kind not in "biufc" and not isinstance(dtype, pd.CategoricalDtype):
            column = table[name].astype(object)
            text = column.map(lambda cell: str(cell).strip()).astype(object)
            if name in declared:  # Codes such as "007" were stored as text on purpose.
                table[name] = text.where(column.notna()).astype("category")
            else:
                table[name] = text.where(column.notna(), "")
    return table


def _check_names(table: pd.DataFrame) -> None:
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise ValueError(
            f"several columns are named {quoted(repeated)}. Rename them, or check --header."
        )


def _chosen_columns(cells: pd.DataFrame, options: TableOptions) -> pd.DataFrame:
    _check_names(cells)
    if cells.empty:
        raise ValueError("it has no rows of data")
    names: list[Hashable] = list(cells.columns)
    dropped = set(find_names(names, options.drop, "--drop"))
    if options.keep and has_header(cells):
        wanted = {find_name(names, name, option) for name, option in options.keep}
        wanted.update(find_names(names, options.categorical, "--categorical"))
        dropped.update(set(names) - wanted)
    if len(dropped) == len(names):
        raise ValueError("--drop leaves no columns")
    return cells.drop(columns=list(dropped))


def _converted(cells: pd.DataFrame, options: TableOptions, point_is_usual: bool) -> pd.DataFrame:
    names: list[Hashable] = list(cells.columns)
    declared = find_names(names, options.categorical, "--categorical")
    text = None if options.text is None else find_name(names, options.text, "--text")
    written = cells.loc[:, (cells.dtypes == "object") & ~cells.columns.isin([text, *declared])]
    decimal = options.decimal or find_decimal_mark(
        zip(written.index, written.to_numpy(), strict=True), point_is_usual=point_is_usual
    )
    converter = Converter(decimal, options)
    return pd.DataFrame(
        {
            name: column.astype(object).where(column.notna(), "").map(str)
            if name == text
            else converter.convert(column, categorical=name in declared)
            for name, column in cells.items()
        }
    )


def _without_gaps(table: pd.DataFrame, options: TableOptions, path: Path) -> pd.DataFrame:
    """Leave out columns with no values, and refuse or drop missing numbers if asked to."""
    empty = list(table.columns[table.isna().all()])
    if len(empty) == table.shape[1]:
        raise ValueError("all of its values are missing")
    if empty:
        _log.warning("%s: left out %s, with no values.", path, listing(empty))
        table = table.drop(columns=empty)
    if options.missing_numbers == "keep":
        return table

    declared = find_names([*table.columns, *empty], options.categorical, "--categorical")
    gaps = table.select_dtypes(float).drop(columns=declared, errors="ignore").isna()
    incomplete = gaps.any(axis="columns")
    if not incomplete.any():
        return table
    count = f"{incomplete.sum():,} of {len(table):,} rows"
    if options.missing_numbers == "drop":
        _log.info("%s: left out %s, for missing numbers.", path, count)
        return table[~incomplete]
    row, name = incomplete.idxmax(), gaps[incomplete].iloc[0].idxmax()
    raise ValueError(
        f"row {row}, column {quoted(name)}: the number is missing. Pass --drop-missing to leave "
        f"out such rows ({count}), or {flag('--drop', name)}."
    )
