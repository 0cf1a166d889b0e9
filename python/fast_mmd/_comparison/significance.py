"""The third step: from the cells' sums to p-values that are adjusted for all the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fast_mmd._comparison.columns import Bands, Levels
from fast_mmd._comparison.features import rank_features
from fast_mmd._comparison.scan import FEWEST_LEVELS, Scan
from fast_mmd._comparison.splits import Splits
from fast_mmd._comparison.sums import CellSums

#: Each family's share of alpha.
SHARES = {"columns": 0.6, "pairs": 0.25, "rows": 0.15}

# A column's three statistics compete with these weights. The scan's changes are mostly blatant, so
# it loses little by leaving most of alpha to the others.
_COLUMN_WEIGHTS = np.array([1, 0.6, 1])
# A smaller spread or gap of cube roots than these is only rounding.
_LEAST_SPREAD = 1e-6
_TIE = 1e-7
_BLOCK_SPLITS = 2048
_EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True, eq=False)
class Pvalues:
    """`columns` has a row for each: the p-values of its values, its scan and its being missing."""

    columns: np.ndarray
    pairs: np.ndarray
    rows: float


def find_pvalues(
    columns: list[Levels], deals: list[tuple[Splits, CellSums]], map_items: Callable[..., Iterable]
) -> Pvalues:
    """Test each deal at an equal share of alpha."""
    found = [_test(columns, splits, sums, map_items) for splits, sums in deals]
    least = (np.minimum(len(deals) * np.min(own, axis=0), 1) for own in zip(*found, strict=True))
    by_column, by_pair, (rows,) = least
    return Pvalues(by_column.reshape(len(columns), -1), by_pair, float(rows))


class Discrepancies:
    """Each split's statistics, which are biased MMD² times mn / (m + n).

    That factor keeps splits comparable where groups make their sizes m and n vary.
    """

    def __init__(self, in_current: np.ndarray, sizes: np.ndarray) -> None:
        self._in_current, self._sizes = in_current, sizes
        self._n = np.einsum("sc,c->s", in_current, sizes.astype(float))
        self._factors = sizes.sum() / (self._n * (sizes.sum() - self._n))
        self._kept: dict[type, list[np.ndarray]] = {}

    def of_features(self, sums: np.ndarray) -> np.ndarray:
        """Return the statistic of features, given their sums with a row for each cell."""
        sums = sums.reshape(len(sums), -1)
        centered = sums - np.outer(self._sizes, sums.sum(axis=0) / self._sizes.sum())
        # The centered sums of the two tables are opposites, so one of them gives the gap.
        gaps = (weights @ centered for weights in self._weights(np.float64))
        return np.concatenate([np.einsum("sf,sf->s", own, own) for own in gaps]) * self._factors

    def of_column(self, column: Levels, counts: np.ndarray) -> np.ndarray:
        """Return a row of statistics for a column's values, its scan, and its being missing."""
        statistics = np.zeros((3, len(self._n)))
        pooled = counts.sum(axis=0, dtype=np.int64)
        if 0 < (share := pooled[-1] / pooled.sum()) < 1:
            statistics[2] = self.of_features(counts[:, -1]) / (share * (1 - share))
        if np.count_nonzero(pooled[:-1]) < 2:
            return statistics
        scan = Scan(column, pooled[:-1])
        dtype = np.float32 if pooled.max() < _EXACT_IN_FLOAT32 else np.float64
        counts, pooled = counts[:, scan.levels].astype(dtype), pooled[scan.levels]
        shares = pooled / pooled.sum()
        # Centering makes a missing cell, which adds nothing, count as an average one.
        if isinstance(column, Bands):
            features = rank_features(pooled)
            statistics[0] = self.of_features(counts @ (features - shares @ features))
        chi_squares, scans = [], []
        for weights in self._weights(dtype):
            current = (weights @ counts).astype(float)
            if len(pooled) >= FEWEST_LEVELS:
                scans.append(scan.statistics(current))
            if not isinstance(column, Bands):
                current -= np.outer(current.sum(axis=1), shares)
                chi_squares.append(np.square(current, out=current) @ (1 / shares))
        if chi_squares:
            statistics[0] = np.concatenate(chi_squares) * self._factors
        if scans:
            statistics[1] = np.maximum(np.concatenate(scans), 0)
        return statistics

    def _weights(self, dtype: type) -> Iterable[np.ndarray]:
        starts = range(0, len(self._n), _BLOCK_SPLITS)
        blocks: Iterator[np.ndarray]
        blocks = (self._in_current[first : first + _BLOCK_SPLITS].astype(dtype) for first in starts)
        if len(starts) == 1 and dtype not in self._kept:
            self._kept[dtype] = list(blocks)
        return self._kept.get(dtype, blocks)


def _test(
    columns: list[Levels], splits: Splits, sums: CellSums, map_items: Callable[..., Iterable]
) -> Iterator[np.ndarray]:
    each = Discrepancies(splits.in_current, sums.sizes)
    by_column = map_items(each.of_column, columns, sums.counts)
    by_pair = (each.of_features(pair.centered())[None] for pair in sums.pairs.values())
    yield _adjusted(by_column, _COLUMN_WEIGHTS, splits, "columns")
    yield _adjusted(by_pair, np.ones(1), splits, "pairs")
    yield _adjusted([each.of_features(sums.rows)[None]], np.ones(1), splits, "rows")


def _adjusted(
    family: Iterable[np.ndarray], weights: np.ndarray, splits: Splits, name: str
) -> np.ndarray:
    """Return a p-value for each statistic, given as a row with its value at each split.

    It is the share of splits whose largest score in the family reaches the statistic's observed
    score, divided by the family's share of alpha. A statistic that no split changes gets 1. Scores
    are cube roots, standardized over all splits, so that statistics of any skew compete evenly.
    """
    observed, maxima = [np.empty(0)], np.full(len(splits.in_current), -np.inf)
    for statistics in family:
        # Lowering only the observed statistic can only raise its p-value.
        roots = np.cbrt(np.hstack([statistics[:, :1] / splits.inflation, statistics]))
        means, spreads = roots[:, 1:].mean(axis=1), roots[:, 1:].std(axis=1)
        scores = (roots.T - means) * weights / np.maximum(spreads, _LEAST_SPREAD)
        scores[:, spreads <= _LEAST_SPREAD] = -np.inf
        observed.append(scores[0].copy())
        np.maximum(maxima, scores[1:].max(axis=1), out=maxima)
    smaller = np.sort(maxima).searchsorted(np.concatenate(observed) - _TIE)
    return np.minimum((len(maxima) - smaller) / len(maxima) / SHARES[name], 1)
