"""The two files of `fast-mmd test` as one table, which has every column and every number."""

from __future__ import annotations

import logging
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fast_mmd._files.names import find_name
from fast_mmd._files.options import TableOptions
from fast_mmd._files.pairs import read_frames
from fast_mmd._wording import flag, listing, quoted

_log = logging.getLogger(__name__)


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


def read_pair(
    first: Path,
    second: Path,
    options: TableOptions,
    *,
    drop_missing: bool,
    group: str | None = None,
) -> Pair:
    """Read two files, with numbers as floats and categories as text."""
    frames = read_frames(first, second, options, group, real_dates=False)
    files = [(first, frames.first), (second, frames.second)]
    for (path, table), (other_path, other) in (files, files[::-1]):
        if lacking := [name for name in other if name not in table]:
            raise ValueError(
                f"{path} lacks {listing(lacking)}, which {other_path} has. Name the "
                f"columns alike, or leave them out, as with {flag('--drop', lacking[0])}."
            )
    names = list(frames.first)
    text = {name for _, table in files for name in names if table[name].dtype.kind not in "biuf"}
    categorical = [name for name in names if name in text or name in frames.categorical]
    a, b = (_uniform(_complete(*file, categorical, drop_missing), categorical) for file in files)
    pooled, row_numbers = pd.concat([a, b], ignore_index=True)[names], a.index.append(b.index)
    groups = None
    if group is not None:
        name = find_name(names, group, "--group")
        groups, pooled = pooled[name], pooled.drop(columns=[name])
        categorical.remove(name)
        if len(names) == 1:
            raise ValueError("--group names the only column, so there is nothing to test")
        if groups.hasnans:
            row = int(groups.isna().argmax())
            raise ValueError(
                f"{files[row >= len(a)][0]}: row {row_numbers[row]} has no {quoted(name)}. "
                "Give every row a --group, and a new one to a row that stands alone."
            )
    return Pair(pooled, len(a), categorical, row_numbers, groups)


def _complete(
    path: Path, table: pd.DataFrame, categorical: list[Hashable], drop_missing: bool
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
    words = {}
    for name in categorical:
        codes, distinct = pd.factorize(table[name])
        texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in distinct]
        words[name] = np.array([*texts, np.nan], dtype=object)[codes]  # Code -1 is missing.
    numbers = table.drop(columns=categorical).astype(float)
    return pd.concat([numbers, pd.DataFrame(words, table.index, dtype=object)], axis="columns")
