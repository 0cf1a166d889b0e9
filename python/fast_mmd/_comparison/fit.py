"""The first step: levels and features, fitted on a sample that is blind to the rows' tables."""

from __future__ import annotations

from collections.abc import Collection, Container, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from fast_mmd._comparison.blocks import BlockTable, Reader
from fast_mmd._comparison.columns import MAX_VALUES, Bands, Identifiers, Levels, fit_levels
from fast_mmd._comparison.features import PairProducts, RowKernel, draw_landmarks
from fast_mmd._comparison.inputs import Tables
from fast_mmd._comparison.scales import kind_of
from fast_mmd._comparison.traits import Trait
from fast_mmd._domains.columns import looks_like_identifier
from fast_mmd._wording import listing

#: Some rows of each table, by its name.
_Rows: TypeAlias = dict[str, pd.DataFrame]

_SAMPLE_CELLS = 2**22
_SAMPLE_ROWS = 2**12, 2**15
# All columns together have about so many categories with a level, which bounds the sums' memory.
_LEVEL_BUDGET = 2**18
_MOST_CATEGORIES = 4096
_TOO_FEW_TO_TELL = 10
_LEAST_FILLED, _MANY_NAMES = 5, 100  # Rows with a placeholder, and others that show an identifier.
_REPEATED_SHARE = 0.2  # Of an identifier's rows, at most.
_PROGRESS_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Features:
    """All that is needed, besides a block, to sum it. Traits follow the tables' `columns`."""

    columns: list[Levels]
    pairs: PairProducts
    kernel: RowKernel


@dataclass(frozen=True, eq=False)
class Fit:
    """The `features`, the factor that whitens their kernel, and the pooled `sample` by table."""

    features: Features
    triangle: np.ndarray
    sample: _Rows


def fit(
    tables: Tables, reader: Reader, rng: np.random.Generator, unpaired: Container[int] = ()
) -> Fit:
    """Fit everything to a sample of the rows. `unpaired` columns get no pairs or traits."""
    if not tables.names:
        raise _nothing_to_compare(tables)
    sample_rng, pair_rng, row_rng = rng.spawn(3)
    samples, pooled = _sample(tables, reader, sample_rng)
    columns = [_fit_column(name, tables, samples, pooled) for name in tables.names]
    if all(isinstance(column, Identifiers) for column in columns):
        raise _nothing_to_compare(tables)
    paired = {j: column for j, column in enumerate(columns) if j not in unpaired}
    columns += _traits(paired, pooled)
    codes = [
        np.concatenate([it.encode(rows[it.name], table)[0] for table, rows in pooled.items()])
        for it in columns
    ]
    has_missing = [own.max() == it.n_levels for it, own in zip(columns, codes, strict=True)]
    landmarks = draw_landmarks(codes, tables.n_rows, row_rng)
    kernel, triangle = RowKernel.fit(columns, landmarks, has_missing)
    features = Features(columns, PairProducts.fit(paired, codes, pair_rng), kernel)
    return Fit(features, triangle, pooled)


def _sample(tables: Tables, reader: Reader, rng: np.random.Generator) -> tuple[_Rows, _Rows]:
    """Return enough rows of each table to show its types, and those of them that were drawn blind.

    The blind ones are a sample of the pooled rows, in which a small table has only a few.
    """
    size = int(np.clip(_SAMPLE_CELLS // len(tables.names), *_SAMPLE_ROWS))
    drawn, share = _draw(tables.n_rows, size, rng), _PROGRESS_SHARE / len(tables.tables)
    names = tables.names_and_key
    samples, pooled = {}, {}
    for table in tables.tables:
        blind, drawn = drawn[drawn < table.n_rows], drawn[drawn >= table.n_rows] - table.n_rows
        more = _draw(table.n_rows, size // 4, rng) if len(blind) < size // 4 else blind
        positions = np.union1d(blind, more)
        samples[table.name] = rows = _take(table, names, positions, reader, share)
        pooled[table.name] = rows if more is blind else rows[np.isin(positions, blind)]
    return samples, pooled


def _fit_column(name: Hashable, tables: Tables, samples: _Rows, pooled: _Rows) -> Levels:
    own = {table: rows[name] for table, rows in samples.items()}
    cells, declared = [rows[name] for rows in pooled.values()], name in tables.categorical
    if not declared and _is_identifier(name, own.values(), tables):
        return Identifiers(name, _placeholder(cells))
    most = int(np.clip(_LEVEL_BUDGET // len(tables.names), MAX_VALUES, _MOST_CATEGORIES))
    is_whole = sum(map(len, cells)) == tables.n_rows
    return fit_levels(name, own, cells, declared=declared, most_categories=most, is_whole=is_whole)


def _traits(columns: dict[int, Levels], pooled: _Rows) -> Iterator[Trait]:
    for j, column in columns.items():
        # Where each value has a band of its own, nothing is hidden within one.
        if isinstance(column, Bands) and not column.is_single[column.counts > 0].all():
            name, scale = column.name, column.scale
            values = [scale.values(rows[name], table) for table, rows in pooled.items()]
            if trait := Trait.find(name, j, scale, np.concatenate(values)):
                yield trait


def _nothing_to_compare(tables: Tables) -> ValueError:
    if len(tables.tables) == 1:
        return ValueError(
            "the table has no column to test, apart from identifiers, the time and those left out "
            f"on request. It has {listing(tables.tables[0].columns)}."
        )
    first, second = (listing(table.columns) for table in tables.tables)
    return ValueError(
        "the tables share no column to compare, apart from identifiers, the group and those left "
        f"out on request. The reference has {first}, and the current table has {second}."
    )


def _draw(n_rows: int, size: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(n_rows, size, replace=False)) if size < n_rows else np.arange(n_rows)


def _take(
    table: BlockTable, names: list[Hashable], positions: np.ndarray, reader: Reader, share: float
) -> pd.DataFrame:
    found = reader.fold(table, names, partial(_pick, positions), share)
    parts = [found[start] for start in sorted(found)]
    # Blocks may store a column differently, and pandas would join long integers as floats.
    if len(parts) > 1 and (odd := [n for n in names if len({p[n].dtype for p in parts}) > 1]):
        parts = [part.astype(dict.fromkeys(odd, object)) for part in parts]
    return pd.concat(parts) if len(parts) > 1 else parts[0]


def _pick(positions: np.ndarray, rows: pd.DataFrame, start: int) -> dict[int, pd.DataFrame]:
    own = positions[slice(*positions.searchsorted([start, start + len(rows)]))] - start
    return {start: rows if len(own) == len(rows) else rows.take(own)} if len(own) else {}


def _placeholder(samples: list[pd.Series]) -> str | None:
    """Return the commonest text of an identifier, if it is common at all."""
    texts = [cells.dropna().astype(str) for cells in samples if kind_of(cells) == "category"]
    counts = pd.concat(texts).value_counts() if texts else pd.Series()
    # Of equally common ones, the first to appear would tell the tables apart.
    return min(counts.index[counts == counts.max()]) if counts.max() >= _LEAST_FILLED else None


def _is_identifier(name: Hashable, samples: Collection[pd.Series], tables: Tables) -> bool:
    """Tell whether a column names the rows of all tables. If it does in one only, it changed."""
    answers = []
    for cells, table in zip(samples, tables.tables, strict=True):
        answers.append(_names_rows(name, present := cells.dropna(), len(cells) / table.n_rows))
        # A table with few values cannot show it, so there the other table decides.
        if not answers[-1] and len(present) >= _TOO_FEW_TO_TELL:
            return False
    return any(answers)


def _names_rows(name: Hashable, cells: pd.Series, sampled_share: float) -> bool:
    kind = kind_of(cells)
    try:
        if kind == "number" and cells.is_unique and all(float(it).is_integer() for it in cells):
            # In falling order, a measurement that the table is sorted by does not pass for a key.
            values = np.sort(pd.to_numeric(cells.to_numpy()))[::-1]
            is_packed = (float(values[0]) - float(values[-1])) * sampled_share < 1.2 * len(values)
            return looks_like_identifier(name, pd.Series(values)) or (
                sampled_share < 1 and is_packed
            )
        if kind != "category" or cells.dtype.kind == "c":
            return False
        if len(counts := cells.value_counts()) < _TOO_FEW_TO_TELL:
            return False
        if len(cells) - counts.max() >= _MANY_NAMES:  # The commonest may be a placeholder.
            cells = cells[cells != counts.idxmax()] if counts.max() >= _LEAST_FILLED else cells
        # A sample shows fewer of the repeats, the smaller it is.
        expected = _REPEATED_SHARE * sampled_share * len(cells) + _TOO_FEW_TO_TELL
        return looks_like_identifier(name, cells) and bool((counts > 1).sum() <= expected)
    except (TypeError, ValueError, NotImplementedError):  # Odd cells are refused by name later.
        return False
