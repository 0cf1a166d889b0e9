"""From each statistic's sums over the bins to p-values that are adjusted for all the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fast_mmd._comparison.splits import Splits

#: Each family's share of alpha.
SHARES = {"columns": 0.6, "pairs": 0.25, "rows": 0.15}

# Features have about unit scale, so a smaller spread or gap than these is only rounding.
_LEAST_SPREAD = 1e-6
_TIE = 1e-7
_BLOCK_CELLS = 2**21


def adjusted_pvalues(sums: Sequence[np.ndarray], splits: Splits, family: str) -> np.ndarray:
    """Return a p-value for each statistic, given as its features' sums with a row for each bin.

    It is the share of splits whose largest score in the family reaches the statistic's observed
    score, divided by the family's share of alpha. A statistic that no split changes gets 1.
    """
    observed, maxima = [np.empty(0)], np.full(len(splits.in_current), -np.inf)
    for batch in _batches(sums, _BLOCK_CELLS // len(maxima)):
        statistics = squared_discrepancies(batch, splits)
        # Lowering only the observed statistic can only raise its p-value.
        scores = _scores(statistics[0] / splits.inflation, statistics)
        observed.append(scores[0].copy())
        np.maximum(maxima, scores[1:].max(axis=1), out=maxima)
    smaller = np.sort(maxima).searchsorted(np.concatenate(observed) - _TIE)
    return np.minimum((len(maxima) - smaller) / len(maxima) / SHARES[family], 1)


def squared_discrepancies(sums: Sequence[np.ndarray], splits: Splits) -> np.ndarray:
    """Return each split's biased MMD² times mn / (m + n), with a column for each statistic.

    That factor keeps splits comparable where groups make their sizes m and n vary.
    """
    sizes = splits.sizes
    features = np.hstack(sums, dtype=float)
    features -= np.outer(sizes, features.sum(axis=0) / sizes.sum())
    starts = np.cumsum([0, *(each.shape[1] for each in sums[:-1])])
    blocks = []
    for block in np.array_split(splits.in_current, 1 + splits.in_current.size // _BLOCK_CELLS):
        weights = block.astype(float)
        n = weights @ sizes
        # The centered sums of the two tables are opposites, so one of them gives the gap.
        squares = np.add.reduceat(np.square(weights @ features), starts, axis=1)
        blocks.append(squares * (sizes.sum() / (n * (sizes.sum() - n)))[:, None])
    return np.vstack(blocks)


def _scores(observed: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Return a row of scores for `observed`, and below it one for each split's `statistics`.

    They are cube roots, standardized over all splits, so statistics of any skew compete evenly.
    """
    roots = np.cbrt(np.vstack([observed, statistics]))
    spreads = roots[1:].std(axis=0)
    scores = (roots - roots[1:].mean(axis=0)) / np.maximum(spreads, _LEAST_SPREAD)
    return np.where(spreads > _LEAST_SPREAD, scores, -np.inf)


def _batches(sums: Sequence[np.ndarray], max_features: int) -> Iterator[Sequence[np.ndarray]]:
    start = n_features = 0
    for end, each in enumerate(sums, 1):
        n_features += each.shape[1]
        if n_features >= max_features or end == len(sums):
            yield sums[start:end]
            start, n_features = end, 0
