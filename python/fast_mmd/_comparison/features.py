"""The features of the three families of statistics, summed over each bin's rows.

All of them are fitted on the pooled rows, and none may know the table that a row came from.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy import linalg, sparse

from fast_mmd._comparison.columns import MAX_LEVELS, PooledColumn

MAX_PAIRS = 1000
PAIRED_CATEGORIES = 6

_SCREENING_ROWS = 2048
# The other families see shifts and correlations. A narrow kernel sees what they cannot, such as
# repeated rows or a combination of three values that vanished.
_BANDWIDTH_FACTOR = 0.5
_FEW_LANDMARKS, _USUAL_LANDMARKS, _MAX_LANDMARKS = 64, 256, 2048
_LANDMARK_BUDGET = 2**27  # Rows times landmarks, beyond which a narrow table gets fewer.
_BLOCK_CELLS = 2**17  # A block of rows' features then stays in the processor's cache.
_MIN_BLOCK_ROWS = 128
_GRAM_ADVANTAGE = 50  # A matrix product makes about so many products in the time of a lone one.


def column_sums(column: PooledColumn, bin_of_rows: np.ndarray, n_bins: int) -> list[np.ndarray]:
    """Return the sums for a column's values and for its being missing."""
    n_levels, n_missing = len(column.counts), column.n_missing
    missing = np.bincount(bin_of_rows[column.codes == n_levels], minlength=n_bins)[:, None]
    n_present = len(column.codes) - n_missing
    missing = missing * len(column.codes) / np.sqrt(max(n_missing * n_present, 1))
    if n_levels < 2:
        return [np.zeros((n_bins, 1)), missing]

    shares = column.counts / n_present
    if n_levels > MAX_LEVELS:
        # Only the inner products of the bins matter, and they need no more features than bins.
        cells = np.ones(len(column.codes)), (bin_of_rows, column.codes)
        table = sparse.csr_array(cells, shape=(n_bins, n_levels + 1))[:, :-1]
        present: np.ndarray = table.sum(axis=1)
        products = (table.multiply(1 / shares) @ table.T).toarray() - np.outer(present, present)
        return [_factor(products, 1e-12)[0], missing]

    places = bin_of_rows.astype(np.intp) * (n_levels + 1) + column.codes
    counts = np.bincount(places, minlength=n_bins * (n_levels + 1)).reshape(n_bins, -1)[:, :-1]
    if column.ranks is None:
        features = np.diag(shares**-0.5)
    else:
        features, _ = _factor(
            np.exp(-0.5 * np.subtract.outer(column.ranks, column.ranks) ** 2), 1e-9
        )
    # Centering makes a missing cell, which adds nothing, count as an average one.
    return [counts @ (features - shares @ features), missing]


class Encoding:
    """Rows as vectors: the scaled rank of each ordered column, and then indicators of `levels`.

    `owners` has the column of each entry. A missing cell has the average rank, which is 0.
    """

    def __init__(self, columns: Sequence[PooledColumn], levels: Sequence[np.ndarray]) -> None:
        ranks = {j: each.ranks for j, each in enumerate(columns) if each.ranks is not None}
        self._ranked = np.array(list(ranks), np.intp)
        self._starts = (MAX_LEVELS + 1) * np.arange(len(ranks))[:, None]
        self._ranks = np.zeros((len(ranks), MAX_LEVELS + 1), np.float32)
        for row, values in zip(self._ranks, ranks.values(), strict=True):
            row[: len(values)] = values
        self._indicated = np.repeat(np.arange(len(columns)), [len(each) for each in levels])
        code_type = np.result_type(*{column.codes.dtype for column in columns})
        self._levels = np.concatenate(levels).astype(code_type)[:, None]
        self.owners = np.concatenate([self._ranked, self._indicated])
        self.n_ranks = len(ranks)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """Turn rows of codes into a matrix with a column for each row."""
        codes = np.ascontiguousarray(codes.T)
        vectors = np.empty((len(self.owners), codes.shape[1]), np.float32)
        vectors[: self.n_ranks] = self._ranks.take(codes[self._ranked] + self._starts)
        vectors[self.n_ranks :] = codes[self._indicated] == self._levels
        return vectors


class PairProducts:
    """Products of two columns' centered features: the rank, or the commonest categories."""

    def __init__(self, columns: Sequence[PooledColumn], pairs: list[tuple[int, int]]) -> None:
        self.pairs = pairs
        self._used = sorted({j for pair in pairs for j in pair})
        self._encoding, self._means = _centered_encoding([columns[j] for j in self._used])
        owners = np.array(self._used)[self._encoding.owners]
        entries = {j: np.flatnonzero(owners == j) for j in self._used}
        grids = [np.meshgrid(entries[i], entries[j], indexing="ij") for i, j in pairs]
        self._left, self._right = (
            np.concatenate([grid[side].ravel() for grid in grids]) for side in (0, 1)
        )
        self._ends = np.cumsum([grid[0].size for grid in grids])

    def total(self, codes: np.ndarray) -> np.ndarray:
        """Sum the products of all pairs over these rows."""
        total = np.zeros(len(self._left))
        use_gram = len(self._means) ** 2 < _GRAM_ADVANTAGE * len(total)
        for block in _blocks(codes, len(self._means)):
            vectors = self._encoding(block[:, self._used])
            vectors -= self._means
            if use_gram:
                total += (vectors @ vectors.T)[self._left, self._right]
            else:
                total += np.einsum("ij,ij->i", vectors[self._left], vectors[self._right])
        return total

    def by_pair(self, totals: np.ndarray) -> list[np.ndarray]:
        """Cut the bins' totals into each pair's."""
        return np.split(totals, self._ends[:-1], axis=1)


def choose_pairs(
    columns: Sequence[PooledColumn], codes: np.ndarray, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Return all pairs of columns that vary or, of too many, those most related when pooled.

    A relation that either table has and the other lacks still shows in the pooled rows.
    """
    varying = np.flatnonzero([len(column.counts) > 1 for column in columns])
    if len(varying) * (len(varying) - 1) // 2 <= MAX_PAIRS:
        return list(combinations(varying.tolist(), 2))
    encoding, means = _centered_encoding([columns[j] for j in varying.tolist()])
    sample = codes[rng.choice(len(codes), min(len(codes), _SCREENING_ROWS), replace=False)]
    order = encoding.owners.argsort(kind="stable")
    vectors = (encoding(sample[:, varying]) - means)[order]
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    starts = encoding.owners[order].searchsorted(np.arange(len(varying) + 1))

    best, strengths = np.empty((0, 2), np.intp), np.empty(0)
    for low in range(0, len(varying), _MIN_BLOCK_ROWS):
        own, later = starts[low : low + _MIN_BLOCK_ROWS + 1], starts[low:]
        block = np.abs(vectors[own[0] : own[-1]] @ vectors[own[0] :].T)
        block = np.maximum.reduceat(block, later[:-1] - own[0], axis=1)
        block = np.maximum.reduceat(block, own[:-1] - own[0], axis=0)
        upper = np.triu_indices(len(block), 1, block.shape[1])
        best = np.vstack([best, low + np.column_stack(upper)])
        strengths = np.append(strengths, block[upper])
        kept = np.argsort(-strengths, kind="stable")[:MAX_PAIRS]
        best, strengths = best[kept], strengths[kept]
    return sorted((i, j) for i, j in varying[best].tolist())


class RowKernel:
    """A Gaussian kernel on ranks, one-hot categories and missing cells, seen through landmarks.

    Its bandwidth is half the landmarks' median distance. See Chatalic, Letizia, Schreuder and
    Rosasco, "A Scalable Nyström-Based Kernel Two-Sample Test with Permutations" (arXiv 2502.13570).
    """

    def __init__(self, columns: Sequence[PooledColumn], landmarks: np.ndarray) -> None:
        # A category that no landmark has is as far from each of them, and needs no entry.
        levels = [
            np.unique(cells)
            if column.ranks is None
            else np.full(min(column.n_missing, 1), len(column.counts))
            for column, cells in zip(columns, landmarks.T, strict=True)
        ]
        self._encoding = Encoding(columns, levels)
        # Two categories lie at a squared distance of 2, and so do a missing cell and a present one.
        is_ordered = np.array([column.ranks is not None for column in columns])
        self._ordered = np.flatnonzero(is_ordered[self._encoding.owners])
        self._scales = np.ones(len(self._encoding.owners), np.float32)
        self._scales[self._ordered[self._encoding.n_ranks :]] = 2
        self._n_categorical = int((~is_ordered).sum())

        vectors = self._encoding(landmarks).astype(float)
        norms, weighted = self._norms(vectors), vectors.T * self._scales
        distances = np.add.outer(norms, norms) - 2 * weighted @ vectors
        apart = distances[distances > 1e-9]
        self._variance = _BANDWIDTH_FACTOR**2 * float(np.median(apart)) if apart.size else 1.0
        factor, kept = _factor(np.exp(-distances / (2 * self._variance)), 1e-4)
        self._triangle = factor[kept]
        self._weighted = (weighted[kept] / self._variance).astype(np.float32)
        self._offsets = (norms[kept, None] / (2 * self._variance)).astype(np.float32)

    def total(self, codes: np.ndarray) -> np.ndarray:
        """Sum the kernel between each landmark and these rows."""
        total = np.zeros(len(self._offsets))
        for kernel in self._kernels(codes):
            total += kernel @ np.ones(kernel.shape[1], np.float32)
        return total

    def whiten(self, totals: np.ndarray) -> np.ndarray:
        """Turn rows of totals into sums of features whose inner product is the projected kernel."""
        return linalg.solve_triangular(self._triangle, totals.T, lower=True).T

    def witness(self, codes: np.ndarray, gap: np.ndarray) -> np.ndarray:
        """Return, at each row, the witness of two samples whose mean totals differ by `gap`."""
        weights = linalg.cho_solve((self._triangle, True), gap).astype(np.float32)
        return np.concatenate([weights @ kernel for kernel in self._kernels(codes)])

    def _norms(self, vectors: np.ndarray) -> np.ndarray:
        return self._scales[self._ordered] @ np.square(vectors[self._ordered]) + self._n_categorical

    def _kernels(self, codes: np.ndarray) -> Iterator[np.ndarray]:
        for block in _blocks(codes, max(self._weighted.shape)):
            vectors = self._encoding(block)
            exponents = self._weighted @ vectors
            exponents -= self._offsets
            exponents -= self._norms(vectors) / (2 * self._variance)
            yield np.exp(exponents, out=exponents)


def draw_landmarks(candidates: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the landmarks for `n_rows` pooled rows: at least two a column, up to a limit."""
    usual = np.clip(_LANDMARK_BUDGET // n_rows, _FEW_LANDMARKS, _USUAL_LANDMARKS)
    size = min(max(usual, 2 * candidates.shape[1]), _MAX_LANDMARKS, len(candidates))
    return candidates[rng.choice(len(candidates), size, replace=False)]


def _centered_encoding(columns: Sequence[PooledColumn]) -> tuple[Encoding, np.ndarray]:
    """Return the encoding that pairs use, and the mean of each of its entries."""
    counts = [each.counts[: PAIRED_CATEGORIES if each.ranks is None else 0] for each in columns]
    encoding = Encoding(columns, [np.arange(len(each)) for each in counts])
    means = np.concatenate([np.zeros(encoding.n_ranks), *counts]) / len(columns[0].codes)
    return encoding, means.astype(np.float32)[:, None]


def _factor(gram: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Return few features whose inner products are `gram`, and the rows that span them.

    This is a pivoted Cholesky factor, which stops at `tolerance` times the largest entry.
    """
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=tolerance * gram.max(), lower=True)
    features = np.zeros((len(gram), max(rank, 1)))
    features[pivots - 1, :rank] = np.tril(factor[:, :rank])
    return features, pivots[:rank] - 1


def _blocks(codes: np.ndarray, width: int) -> Iterator[np.ndarray]:
    step = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // width)
    for start in range(0, len(codes), step):
        yield codes[start : start + step]
