"""Rows dealt into the engine's cells, and the ways to split those between the two tables.

Every statistic is a sum over rows, so it needs only each cell's sum, and a split costs the same at
any size. Permuting whole cells is valid because they are dealt at random: see Domingo-Enrich,
Dwivedi and Mackey, "Cheap Permutation Testing" (arXiv 2502.07672).
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fast_mmd import _core
from fast_mmd._comparison.blocks import BlockTable, Reader
from fast_mmd._containers import as_array
from fast_mmd._containers.labels import comparable
from fast_mmd._domains.columns import as_objects
from fast_mmd._options import smallest_pvalue

_USUAL_NOISE = 0.95  # Noise below this quantile of all splits' is chance, and is not corrected.
_LOPSIDED = 2  # One table has so many times the other's number of groups of its own.


@dataclass(frozen=True, eq=False)
class Splits:
    """A `deal` of the rows into cells, and which cells each split gives the current table.

    `in_current` has a row for each split, the observed one first. If `exact`, those are all that
    exist. `units` counts the rows or groups that only the reference has, only the current table,
    and both. `inflation` is the most by which unlike group sizes can raise an observed statistic.
    """

    deal: Deal
    in_current: np.ndarray
    exact: bool
    units: tuple[int, int, int]
    inflation: float
    smallest_pvalue: float


@dataclass(frozen=True, eq=False)
class RowDeal:
    """A row's cell follows from its position, so blocks can come in any order."""

    sizes: np.ndarray
    n_rows: tuple[int, int]
    seed: int

    def cells(self, side: int, rows: pd.DataFrame, start: int) -> np.ndarray:
        return _core.cells_of_rows(self.n_rows, self.seed, side, start, start + len(rows))


@dataclass(frozen=True, eq=False)
class LabelDeal:
    """A row's cell follows from its label: `by_label` has each table's cells, indexed by label.

    `label` turns some cells into their labels, if those are not the cells themselves.
    """

    sizes: np.ndarray
    column: Hashable
    by_label: Sequence[pd.Series]
    label: Any = None

    def cells(self, side: int, rows: pd.DataFrame, start: int) -> np.ndarray:
        cells = rows[self.column]
        codes, labels = pd.factorize(self.label(cells) if self.label else cells)
        places = self.by_label[side].index.get_indexer(_plain_index(labels))
        if places.min() < 0 or codes.min() < 0:
            raise ValueError(f"column {self.column!r} changed while it was read: save it first")
        return self.by_label[side].to_numpy(np.uint32)[places][codes]


#: `sizes` counts each cell's rows. `cells` returns the cell of each of some rows of a table, the
#: first of which is at `start`, or `len(sizes)` for a row that is in none.
Deal: TypeAlias = RowDeal | LabelDeal


def split_rows(n_rows: tuple[int, int], n_permutations: int, seed: int) -> Splits:
    """Deal and split rows that are independent."""
    units = *n_rows, 0
    fields = _core.table_splits(units, False, n_permutations, seed)
    return _splits(fields, RowDeal(np.array(fields["sizes"]), n_rows, seed), units, n_permutations)


def mixed_deal(n_rows: int, seed: int) -> RowDeal:
    """Deal one table's rows at random. The engine deals two tables, so it gets this one twice."""
    sizes = split_rows((n_rows, n_rows), 1, seed).deal.sizes
    return RowDeal(sizes[: len(sizes) // 2], (n_rows, n_rows), seed)


def split_groups(
    labels: Sequence[pd.Series], n_permutations: int, seed: int, level: float
) -> list[Splits]:
    """Deal and split whole groups, given each table's count of rows by label.

    A group that one table has moves as a whole, and one that both have swaps its two parts. So
    new groups hardly move if the other table has few of its own. A second deal then sets them
    against all of the other table's groups, if its p-values can be as small as `level`.
    """
    column = labels[0].index.name
    named = zip(("reference", "current"), labels, strict=True)
    spelled = comparable({f"column {column!r} of {t}": as_array(own.index) for t, own in named})
    # Sorting them makes the deal independent of the blocks.
    pooled = _plain_index(np.concatenate(spelled, dtype=object))
    codes, distinct = pd.factorize(pooled, sort=True)
    groups = np.split(codes, [len(labels[0])])
    sizes = np.array([np.bincount(*own, len(distinct)) for own in zip(groups, labels, strict=True)])
    found = [_split_parts(labels, groups, sizes, n_permutations, seed)]
    *own, n_shared = found[0].units
    side = int(own[1] > own[0])
    if n_shared and own[side] > _LOPSIDED * own[1 - side]:
        sizes[side, sizes[1 - side] > 0] = 0
        second = _split_parts(labels, groups, sizes, n_permutations, seed ^ 1)
        found += [second] if second.smallest_pvalue <= level else []
    return found


def count_labels(table: BlockTable, column: Hashable, reader: Reader, label: Any = None) -> Any:
    """Count the rows with each label, and those with none. `label` is as in `LabelDeal`."""
    parts, n_missing = reader.fold(table, [column], partial(_count_labels, column, label), 0.02)
    labels = _plain_index(np.concatenate([as_objects(pd.Series(own)) for own, _ in parts]))
    codes, distinct = pd.factorize(labels)
    counts = np.bincount(codes, np.concatenate([own for _, own in parts])).astype(int)
    return pd.Series(counts, _plain_index(distinct).rename(column)), n_missing


def _count_labels(column: Hashable, label: Any, rows: pd.DataFrame, _start: int) -> Any:
    codes, labels = pd.factorize(label(rows[column]) if label else rows[column])
    counts = np.bincount(codes + 1)
    return [(labels, counts[1:])], int(counts[0])


def _plain_index(labels: Any) -> pd.Index:
    """Return labels as objects, which match whatever type each block stores them as."""
    return pd.Index(as_objects(pd.Series(labels)), dtype=object, tupleize_cols=False)


def _split_parts(
    labels: Sequence[pd.Series],
    groups: Sequence[np.ndarray],
    sizes: np.ndarray,
    n_permutations: int,
    seed: int,
) -> Splits:
    """`sizes` has each table's rows in each group, or 0 to leave that part of the group out."""
    has_rows = sizes > 0
    shared = np.flatnonzero(has_rows.all(axis=0))
    own = [np.flatnonzero(has_rows[side] & ~has_rows[1 - side]) for side in (0, 1)]
    units = len(own[0]), len(own[1]), len(shared)
    fields = _core.table_splits(units, True, n_permutations, seed)
    n_cells = len(fields["sizes"])
    cells = np.full(sizes.shape, n_cells)
    for side, dealt in enumerate(np.split(fields["cells_of_parts"], [units[0] + units[2]])):
        cells[side, np.r_[own[side], shared]] = dealt
    rows, squares = (np.bincount(cells.ravel(), sizes.ravel() ** k)[:n_cells] for k in (1, 2))
    by_label = [pd.Series(cells[side, groups[side]], labels[side].index) for side in (0, 1)]
    deal = LabelDeal(rows.astype(int), labels[0].index.name, by_label)
    in_current = fields["in_current"].reshape(-1, n_cells)
    inflation = _inflation(in_current, rows, squares, sizes.prod(axis=0).sum())
    return _splits(fields, deal, units, n_permutations, inflation)


def _splits(
    fields: Any, deal: Deal, units: tuple[int, int, int], n_permutations: int, inflation: float = 1
) -> Splits:
    first, second, shared = fields["n_bins"]
    least = smallest_pvalue(first, second, n_permutations, n_swapped=shared)
    in_current = fields["in_current"].reshape(-1, len(deal.sizes))
    return Splits(deal, in_current, fields["exact"], units, inflation, least)


def _inflation(
    in_current: np.ndarray, rows: np.ndarray, squares: np.ndarray, crossed: float
) -> float:
    """Return how much noisier the observed split is than the others, if groups' rows are all alike.

    One row a customer in the reference and eight in the current table are no change in any column.
    But such groups are not exchangeable: the few large ones have a noisier mean than a mix has.
    Each cell has `rows`, and its parts' squared sizes sum to `squares`. `crossed` sums the products
    of a group's two parts' sizes.
    """
    n, current_squares = np.einsum("sc,kc->ks", in_current, np.array([rows, squares]))
    m, reference_squares = rows.sum() - n, squares.sum() - current_squares
    # The variance of the gap between the two means, times mn.
    noise = current_squares * m / n + reference_squares * n / m - 2 * crossed
    if noise[0] <= np.quantile(noise, _USUAL_NOISE) + 0.5:  # A lone row adds about 1.
        return 1.0
    return max(1.0, float(noise[0] / noise.mean()))
