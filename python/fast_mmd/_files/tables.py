"""Reading a table from a file as people save them."""

from __future__ import annotations

import logging
from collections.abc import Collection, Hashable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fast_mmd._atomic import PathLike
from fast_mmd._files.columns import Converter
from fast_mmd._files.names import find_name, find_names
from fast_mmd._files.numerals import find_decimal_mark
from fast_mmd._files.options import TableOptions
from fast_mmd._files.sources import Source, blaming, has_header, read_source
from fast_mmd._wording import listing

__all__ = ["TableOptions", "convert", "read_table"]

_log = logging.getLogger(__name__)


def read_table(path: PathLike, options: TableOptions | None = None) -> pd.DataFrame:
    """Read CSV, TSV, xlsx, Parquet, .npy or .npz into columns of numbers, truth values or text.

    Rows are numbered from 0, and what is missing is NaN. Columns are named as in the file, so
    look a user's name for one up with `names.find_name`. What was skipped or assumed is logged.
    A ValueError names the file, the cause and the option that settles it.
    """
    path, options = Path(path), options or TableOptions()
    source = read_source(path, options)
    with blaming(path):
        names = list(source.cells.columns)
        dropped = find_names(names, options.drop, "--drop")
        categorical = find_names(names, options.categorical, "--categorical")
        text = None if options.text is None else find_name(names, options.text, "--text")
        needed = []
        if has_header(source.cells):
            needed = [find_name(names, name, option) for name, option in options.keep]
        for name, (_, option) in zip(needed, options.keep, strict=False):
            if name in dropped:
                raise ValueError(f"--drop leaves out {listing([name])}, which {option} needs")
        if needed:
            dropped = list(set(names) - set(needed))
        cells = source.cells.drop(columns=dropped)
        table = convert(replace(source, cells=cells), options, categorical, text)
        return _without_empty_columns(table, needed, path).reset_index(drop=True)


def convert(
    source: Source, options: TableOptions, categorical: Collection[Hashable], text: Hashable = None
) -> pd.DataFrame:
    """Give each column of `source` its type. The column `text` is kept as written."""
    cells = source.cells
    if cells.empty:
        raise ValueError("--drop leaves no columns")
    written = cells.loc[:, (cells.dtypes == "object") & ~cells.columns.isin([text, *categorical])]
    decimal = options.decimal or find_decimal_mark(written, point_is_usual=source.point_is_usual)
    converter = Converter(decimal, options, source.typed)
    # Embeddings are stored with thousands of columns, which would be slow to take one by one.
    floats = cells.select_dtypes([np.float32, np.float64]).drop(columns=[text], errors="ignore")
    values = floats.to_numpy(float, na_value=np.nan)
    is_final = np.isfinite(values).all(axis=0) & (values != np.trunc(values)).any(axis=0)
    is_final &= not options.missing
    final = pd.DataFrame(values[:, is_final], cells.index, floats.columns[is_final])
    converted = {
        name: column.astype(object).where(column.notna(), "").map(str)
        if name == text
        else converter.convert(column, categorical=name in categorical)
        for name, column in cells.drop(columns=final.columns).items()
    }
    return pd.concat([final, pd.DataFrame(converted, cells.index)], axis="columns")[cells.columns]


def _without_empty_columns(table: pd.DataFrame, needed: list[str], path: Path) -> pd.DataFrame:
    empty = list(table.columns[table.isna().all()])
    if len(empty) == table.shape[1]:
        raise ValueError("all of its values are missing")
    if lacking := [name for name in empty if name in needed]:
        raise ValueError(f"there are no values in {listing(lacking)}")
    if empty:
        _log.warning("%s: left out %s, with no values.", path, listing(empty))
    return table.drop(columns=empty)
