"""Reading two files whose columns correspond."""

from __future__ import annotations

import logging
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fast_mmd._files.formats import read_source
from fast_mmd._files.formats.text import STANDARD_INPUT
from fast_mmd._files.names import find_name, find_names, match_names, named_among
from fast_mmd._files.options import TableOptions
from fast_mmd._files.sources import Source
from fast_mmd._files.tables import typed_frames
from fast_mmd._wording import flag, listing, quoted

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Frames:
    """Two files as they are, each indexed by its rows' numbers as a spreadsheet shows them.

    A column that both have has one name and one kind: numbers, truth values, dates (datetime64, in
    UTC if they name a zone) or text. Missing cells are kept, and so is a column that only one file
    has. `categorical` names the columns that hold text or were declared to be categories.
    """

    first: pd.DataFrame
    second: pd.DataFrame
    categorical: list[Hashable]


@dataclass(frozen=True)
class Pair:
    """The rows of two files in one table, the first file's `n_first` on top. No number is missing.

    `categorical` names the columns that hold text or dates, or were declared to be categories.
    `row_numbers` are the rows' numbers in their files, and `groups` their labels, if any.
    """

    pooled: pd.DataFrame
    n_first: int
    categorical: list[Hashable]
    row_numbers: pd.Index
    groups: pd.Series | None


def read_frames(
    first: Path, second: Path, options: TableOptions, group: str | None = None
) -> Frames:
    """Read two files, and match their columns by name, or by position if one has no header."""
    options = _with_group(options, group)
    sources, names = _read_both(first, second, options)
    if group is not None:
        find_name(names, group, "--group")
    return _typed(sources, names, options, real_dates=True)


def read_pair(
    first: Path,
    second: Path,
    options: TableOptions,
    *,
    drop_missing: bool,
    group: str | None = None,
) -> Pair:
    """Read two files for a joint test, which needs every column in both and every number."""
    options = _with_group(options, group)
    sources, names = _read_both(first, second, options)
    group_name = None if group is None else find_name(names, group, "--group")
    for source, other in (sources, sources[::-1]):
        if lacking := [name for name in names if name not in source.columns]:
            raise ValueError(
                f"{source.path} lacks {listing(lacking)}, which {other.path} has. Name the "
                f"columns alike, or leave them out, as with {flag('--drop', lacking[0])}."
            )
    frames = _typed(sources, names, options, real_dates=False)
    del sources, source, other  # They hold the files' text, which is larger than their numbers.
    categorical = frames.categorical
    tables = [
        _uniform(_complete(table, categorical, path, drop_missing), categorical)
        for table, path in ((frames.first, first), (frames.second, second))
    ]
    pooled = pd.concat(tables, ignore_index=True)[names]
    row_numbers = tables[0].index.append(tables[1].index)
    if group_name is None:
        return Pair(pooled, len(tables[0]), categorical, row_numbers, None)
    if names == [group_name]:
        raise ValueError("--group names the only column, so there is nothing to test")
    for table, path in zip(tables, (first, second), strict=True):
        if (unlabeled := table[group_name].isna()).any():
            raise ValueError(
                f"{path}: row {unlabeled.idxmax()} has no {quoted(group_name)}. Give every row "
                "a --group, and a new one to a row that stands alone."
            )
    categorical = [name for name in categorical if name != group_name]
    groups, pooled = pooled[group_name], pooled.drop(columns=[group_name])
    return Pair(pooled, len(tables[0]), categorical, row_numbers, groups)


def _with_group(options: TableOptions, group: str | None) -> TableOptions:
    """Declare the column of group labels to be categories, so that "007" and "7" stay apart."""
    if group is None:
        return options
    if named_among([group], options.drop):
        raise ValueError("--drop names the --group, which is not compared anyway")
    return replace(options, categorical=(*options.categorical, group))


def _read_both(
    first: Path, second: Path, options: TableOptions
) -> tuple[tuple[Source, Source], list[Hashable]]:
    """Return the two files, and the names of the columns that either has and none drops."""
    if first == second == STANDARD_INPUT:
        raise ValueError("only one of the two files can be '-', the standard input")
    a, b = _named_alike(read_source(first, options), read_source(second, options), options)
    names = list(a.columns | b.columns)
    dropped = set(find_names(names, options.drop, "--drop"))
    return (a, b), [name for name in names if name not in dropped]


def _typed(
    sources: tuple[Source, Source], names: list[Hashable], options: TableOptions, real_dates: bool
) -> Frames:
    all_names = list(sources[0].columns | sources[1].columns)
    declared = find_names(all_names, options.categorical, "--categorical")
    first, second = typed_frames(sources, names, declared, options, real_dates=real_dates)
    declared += [
        name
        for source in sources
        for name, column in source.columns.items()
        if isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)
    ]
    text = {
        name
        for table in (first, second)
        for name, dtype in table.dtypes.items()
        if dtype.kind not in "biufM"
    }
    return Frames(first, second, [name for name in names if name in declared or name in text])


def _named_alike(a: Source, b: Source, options: TableOptions) -> tuple[Source, Source]:
    """Give each column of one file the name of its counterpart in the other."""
    if not a.has_header and b.has_header:
        return _named_alike(b, a, options)[::-1]
    names = list(a.columns)
    if b.has_header:
        matches = match_names([name for name in names if name not in b.columns], b.columns)
        names = [
            candidates[0] if len(candidates) == 1 and name not in a.columns else name
            for name, candidates in matches.items()
        ]
        if len(set(names)) < len(names):  # Two would merge, so leave the user to it.
            return a, b
    elif a.has_header:
        _log.info("%s has no column names, so its columns are matched by position.", b.path)
        if len(b.columns) != len(names):
            dropped = find_names(names, options.drop, "--drop")
            names = [name for name in names if name not in dropped]
    if len(b.columns) != len(names):
        raise ValueError(
            f"the number of columns is {len(names):,} in {a.path}, but {len(b.columns):,} in "
            f"{b.path}, which has no names to match them by"
        )
    return a, replace(b, columns=dict(zip(names, b.columns.values(), strict=True)))


def _complete(
    table: pd.DataFrame, categorical: list[Hashable], path: Path, drop_missing: bool
) -> pd.DataFrame:
    """Refuse or leave out the rows that lack a number. A missing category is a category."""
    gaps = table.drop(columns=categorical).isna()
    incomplete = gaps.any(axis="columns")
    if incomplete.any():
        rows = f"{incomplete.sum():,} of {len(table):,} rows"
        name = gaps[incomplete].iloc[0].idxmax()
        if gaps[name].all():
            raise ValueError(
                f"{path}: column {quoted(name)} has no values. Pass {flag('--drop', name)}."
            )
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
    """Return numbers as floats and categories as text."""
    words = pd.DataFrame({name: _spelled(table[name]) for name in categorical}, table.index)
    return pd.concat([table.drop(columns=categorical).astype(float), words], axis="columns")


def _spelled(categories: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(categories)
    words = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in distinct]
    # The code of a missing cell is -1, which picks the last entry.
    return pd.Series(np.array([*words, np.nan], dtype=object)[codes], categories.index, object)
