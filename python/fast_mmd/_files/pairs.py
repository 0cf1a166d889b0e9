"""Reading two files whose columns must correspond."""

from __future__ import annotations

import logging
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from fast_mmd._files.names import find_names, matches
from fast_mmd._files.options import TableOptions
from fast_mmd._files.sources import Source, blaming, has_header, read_source
from fast_mmd._files.tables import convert
from fast_mmd._wording import flag, listing, quoted

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pair:
    """The rows of two files in one table, the first file's `n_first` on top. No number is missing.

    `categorical` names the columns that hold text or were declared to be categories.
    """

    pooled: pd.DataFrame
    n_first: int
    categorical: list[Hashable]


def read_pair(first: Path, second: Path, options: TableOptions, *, drop_missing: bool) -> Pair:
    """Read two files, and match their columns by name, or by position if one has no header."""
    a, b = _named_alike(read_source(first, options), read_source(second, options), options)
    names: list[Hashable] = list(a.cells.columns.union(b.cells.columns, sort=False))
    dropped = find_names(names, options.drop, "--drop")
    declared = find_names(names, options.categorical, "--categorical")
    names = [name for name in names if name not in dropped]
    for source, other in ((a, b), (b, a)):
        if lacking := [name for name in names if name not in source.cells.columns]:
            raise ValueError(
                f"{source.path} lacks {listing(lacking)}, which {other.path} has. Name the "
                f"columns alike, or leave them out, as with {flag('--drop', lacking[0])}."
            )

    tables = []
    for source in (a, b):
        with blaming(source.path):
            tables.append(convert(replace(source, cells=source.cells[names]), options, declared))
    text = {name for table in tables for name in table.select_dtypes(exclude=["number", bool])}
    categorical = [name for name in names if name in declared or name in text]
    for name in categorical:
        if name not in declared:
            _check_same_kind(name, (first, second), tables)
    tables = [
        _complete(table, categorical, path, drop_missing)
        for table, path in zip(tables, (first, second), strict=True)
    ]
    pooled = pd.concat([_uniform(table, categorical) for table in tables], ignore_index=True)
    return Pair(pooled[names], len(tables[0]), categorical)


def _named_alike(a: Source, b: Source, options: TableOptions) -> tuple[Source, Source]:
    """Give each column of one file the name of its counterpart in the other."""
    if not has_header(a.cells) and has_header(b.cells):
        return _named_alike(b, a, options)[::-1]
    names = list(a.cells.columns)
    if has_header(b.cells):
        renamed = {
            name: found[0]
            for name in b.cells.columns.difference(names)
            if len(found := matches(names, name)) == 1 and found[0] not in b.cells.columns
        }
        if len(set(renamed.values())) < len(renamed):  # Two would merge, so leave the user to it.
            return a, b
        return a, replace(b, cells=b.cells.rename(columns=renamed))

    if has_header(a.cells):
        _log.info("%s has no column names, so its columns are matched by position.", b.path)
        if b.cells.shape[1] != len(names):
            dropped = find_names(names, options.drop, "--drop")
            names = [name for name in names if name not in dropped]
    if b.cells.shape[1] != len(names):
        raise ValueError(
            f"the number of columns is {len(names):,} in {a.path}, but {b.cells.shape[1]:,} in "
            f"{b.path}, which has no names to match them by"
        )
    return a, replace(b, cells=b.cells.set_axis(names, axis="columns"))


def _check_same_kind(name: Hashable, paths: tuple[Path, Path], tables: list[pd.DataFrame]) -> None:
    for side in (0, 1):
        numbers, words = tables[side][name].dropna(), tables[1 - side][name].dropna()
        if len(numbers) and numbers.dtype.kind in "iuf" and words.dtype.kind not in "iuf":
            raise ValueError(
                f"{paths[1 - side]}: row {words.index[0]}, column {quoted(name)}: "
                f"{quoted(words.iloc[0])} is text, where {paths[side]} has numbers. Correct it, "
                f"or pass {flag('--categorical', name)} or {flag('--drop', name)}."
            )


def _complete(
    table: pd.DataFrame, categorical: list[Hashable], path: Path, drop_missing: bool
) -> pd.DataFrame:
    """Refuse or leave out the rows that lack a number. A missing category is a category."""
    gaps = table.drop(columns=categorical).isna()
    incomplete = gaps.any(axis="columns")
    if incomplete.any():
        rows = f"{incomplete.sum():,} of {len(table):,} rows"
        name = gaps[incomplete].iloc[0].idxmax()
        if not drop_missing:
            raise ValueError(
                f"{path}: row {incomplete.idxmax()}, column {quoted(name)}: the number is missing. "
                f"Pass --drop-missing to leave out such rows ({rows}), or {flag('--drop', name)}."
            )
        _log.info("%s: left out %s for missing numbers.", path, rows)
        table = table[~incomplete].copy()
    if len(table) < 2:
        raise ValueError(f"{path}: the test needs two complete rows, and it has {len(table)}")
    return table


def _uniform(table: pd.DataFrame, categorical: list[Hashable]) -> pd.DataFrame:
    """Return numbers as floats and categories as text, whatever types this file gave them."""
    words = table[categorical].astype(object).map(_spelled, na_action="ignore").astype(object)
    return pd.concat([table.drop(columns=categorical).astype(float), words], axis="columns")


def _spelled(value: object) -> str:
    """Write a category so that 7, 7.0 and "7" are the same in both files."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
