"""The second step: every row is added to its cell's sums, which are whole numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._comparison import repeats
from fast_mmd._comparison.blocks import Reader, merge
from fast_mmd._comparison.features import Moments, Pair, whiten
from fast_mmd._comparison.fit import Features, Fit
from fast_mmd._comparison.inputs import Tables
from fast_mmd._comparison.splits import Deal

_PROGRESS_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class CellSums:
    """For each cell: its rows, each column's counts, each pair's moments, and the row features."""

    sizes: np.ndarray
    counts: list[np.ndarray]
    pairs: dict[Pair, Moments]
    rows: np.ndarray


def sum_tables(
    tables: Tables,
    fit: Fit,
    deals: Sequence[Deal],
    reader: Reader,
    hashed_share: float = 0,
) -> tuple[list[CellSums], list[repeats.Hashes]]:
    """Return the sums for each deal, and for each table the hashes of this share of its rows."""
    features, total, hashes = fit.features, None, []
    for side, table in enumerate(tables.tables):
        work = partial(_sum_rows, features, deals, side, table.name, hashed_share)
        share = _PROGRESS_SHARE * table.n_rows / tables.n_rows
        sums, own = reader.fold(table, tables.names_and_key, work, share)
        total = merge(total, sums)
        hashes.append(own)
    assert total is not None
    return [
        CellSums(
            deal.sizes, counts, features.pairs.moments(counts, pairs), whiten(fit.triangle, rows)
        )
        for deal, (counts, pairs, rows) in zip(deals, total, strict=True)
    ], hashes


def _sum_rows(
    features: Features,
    deals: Sequence[Deal],
    side: int,
    table: str,
    hashed_share: float,
    rows: pd.DataFrame,
    start: int,
) -> tuple[tuple[Any, ...], repeats.Hashes]:
    codes, hashes = [], np.zeros(len(rows), np.uint64)
    for column in features.columns:
        levels, bits = column.encode(rows[column.name], table)
        codes.append(levels)
        if hashed_share:
            repeats.mix(hashes, bits)
    sums = []
    for deal in deals:
        cells, n_cells = deal.cells(side, rows, start), len(deal.sizes)
        # A wide table has few rows a cell, and then a count takes one byte.
        dtype, places = np.min_scalar_type(deal.sizes.max()), cells.astype(np.intp)
        counts = []
        for column, levels in zip(features.columns, codes, strict=True):
            width = column.n_levels + 1
            own = np.bincount(places * width + levels, minlength=(n_cells + 1) * width)
            counts.append(own.reshape(-1, width)[:-1].astype(dtype))
        families = features.pairs, features.kernel
        sums.append((tuple(counts), *(it.sums(codes, cells, n_cells) for it in families)))
    return tuple(sums), repeats.lowest(hashes, hashed_share) if hashed_share else []
