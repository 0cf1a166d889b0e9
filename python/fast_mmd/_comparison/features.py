"""The features of pairs of columns and of whole rows. None knows the table that a row came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, product
from math import isqrt
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg

from fast_mmd import _core
from fast_mmd._comparison.columns import Bands, Categories, Levels, midranks, scaled_ranks

#: The places of two columns.
Pair: TypeAlias = tuple[int, int]

MAX_PAIRS = 1000

_FEW_CATEGORIES, _MOST_CATEGORIES = 6, 64  # Of a column, that a pair has indicators for.
_PRODUCT_BUDGET = 4096  # Of all pairs together, unless that leaves each too few categories.
_RANK_STEPS = 2 * 2047  # The engine multiplies whole numbers of up to 2047 in size.
_SCREENING_ROWS = 2048
# The other families see shifts and correlations. A narrow kernel sees what they cannot, such as
# repeated rows or a combination of three values that vanished.
_BANDWIDTH_FACTOR = 0.5
_FEW_LANDMARKS, _USUAL_LANDMARKS, _MAX_LANDMARKS = 64, 256, 2048
_LANDMARK_BUDGET = 2**27  # Rows times landmarks, beyond which a narrow table gets fewer.
_CATEGORY_GAP = 2.0  # The squared distance between two categories, as if they were one-hot.


@dataclass(frozen=True, eq=False)
class PairProducts:
    """The products of two columns' features: the rank, or indicators of the commonest categories.

    `shapes` has the pairs, and how many features of either column each uses. `features` has, for
    each of their columns, a row of whole numbers for each feature, with an entry for each level.
    Times `units`, a rank has a variance of 1/4, as a fair indicator has.
    """

    shapes: dict[Pair, tuple[int, int]]
    features: dict[int, np.ndarray]
    units: dict[int, float]
    products: np.ndarray

    @classmethod
    def fit(
        cls, columns: dict[int, Levels], codes: Sequence[np.ndarray], rng: np.random.Generator
    ) -> PairProducts:
        """Choose pairs among these columns, given the levels of a pooled sample."""
        varying = {
            j: _pair_features(column)
            for j, column in columns.items()
            if isinstance(column, (Bands, Categories)) and np.count_nonzero(column.counts) > 1
        }
        pairs = _choose_pairs(varying, codes, rng)
        budget = max(_PRODUCT_BUDGET // max(len(pairs), 1), _FEW_CATEGORIES**2)
        shapes = {(i, j): _shape(len(varying[i]), len(varying[j]), budget) for i, j in pairs}
        n_used = sorted(each for item in shapes.items() for each in zip(*item, strict=True))
        features = {j: varying[j][:n_features] for j, n_features in n_used}  # The most come last.
        starts = dict(zip(features, accumulate(map(len, features.values()), initial=0)))  # noqa: B905
        products = [
            (starts[i] + f, starts[j] + g)
            for (i, j), shape in shapes.items()
            for f, g in product(*map(range, shape))
        ]
        units = {j: 3**0.5 / _RANK_STEPS if isinstance(columns[j], Bands) else 1 for j in features}
        return cls(shapes, features, units, np.array(products, np.uint32).reshape(-1, 2))

    def values(self, pair: Pair) -> list[np.ndarray]:
        """Return the features that a pair uses of its two columns, in their units."""
        sides = zip(pair, self.shapes[pair], strict=True)
        return [self.features[j][:n_features] * float(self.units[j]) for j, n_features in sides]

    def sums(self, codes: Sequence[np.ndarray], cells: np.ndarray, n_cells: int) -> np.ndarray:
        """Sum the products over each cell's rows."""
        features = _one_by_one(self.features)
        sums = _core.product_sums(codes, (cells, n_cells), features, _aligned(self.products))
        return sums.reshape(n_cells, -1)

    def moments(self, counts: Sequence[np.ndarray], sums: np.ndarray) -> dict[Pair, Moments]:
        """Return each pair's moments, given each cell's counts of levels and sums of products."""
        sizes = counts[0].sum(axis=1, dtype=float)
        firsts = {j: counts[j] @ (own.T * float(self.units[j])) for j, own in self.features.items()}
        moments, start = {}, 0
        for (i, j), (m, n) in self.shapes.items():
            own = sums[:, start : start + m * n].reshape(-1, m, n)
            unit = self.units[i] * self.units[j]
            moments[i, j] = Moments(sizes, firsts[i][:, :m], firsts[j][:, :n], own, unit)
            start += m * n
        return moments


@dataclass(frozen=True, eq=False)
class Moments:
    """For each cell: its rows, the sums of two columns' features, and of their products."""

    sizes: np.ndarray
    first: np.ndarray
    second: np.ndarray
    products: np.ndarray
    unit: float

    def centered(self) -> np.ndarray:
        """Return each cell's sums of products, with each feature centered over all cells."""
        a, b = (own.sum(axis=0) / self.sizes.sum() for own in (self.first, self.second))
        second = self.second - np.outer(self.sizes, b)
        return self.unit * self.products - a[:, None] * second[:, None] - self.first[..., None] * b

    def of(self, cells: Any) -> Moments:
        """Return the moments of some cells."""
        sizes, products = self.sizes[cells], self.products[cells]
        return Moments(sizes, self.first[cells], self.second[cells], products, self.unit)

    def covariances(self, cells: np.ndarray) -> np.ndarray:
        """Return the covariance of each two features, over the rows of the cells in a mask."""
        weights = cells / self.sizes[cells].sum()
        means = np.outer(weights @ self.first, weights @ self.second)
        return self.unit * np.einsum("c,cfg->fg", weights, self.products) - means


@dataclass(frozen=True, eq=False)
class RowKernel:
    """A Gaussian kernel on ranks, one-hot categories and missing cells, seen through landmarks.

    Its bandwidth is half the landmarks' median distance. See Chatalic, Letizia, Schreuder and
    Rosasco, "A Scalable Nyström-Based Kernel Two-Sample Test with Permutations" (arXiv 2502.13570).
    """

    features: list[tuple[int, np.ndarray]]
    caps: np.ndarray
    landmarks: np.ndarray
    rate: float

    @classmethod
    def fit(
        cls, columns: Sequence[Levels], landmarks: np.ndarray, has_missing: Sequence[bool]
    ) -> tuple[RowKernel, np.ndarray]:
        """Return the kernel, and the Cholesky factor of its matrix on the landmarks that it keeps.

        `landmarks` has a row of levels for each column.
        """
        features, caps = [], []
        for j, column in enumerate(columns):
            levels = np.arange(column.n_levels + 1, dtype=np.float32)
            if isinstance(column, Bands):
                # A missing cell has the average rank, and is marked as a category would be.
                features.append((j, np.append(scaled_ranks(column.counts), 0).astype(np.float32)))
                caps.append(np.inf)
                levels = (levels == column.n_levels).astype(np.float32)
            if has_missing[j] or not isinstance(column, Bands):
                features.append((j, 2 * levels))
                caps.append(_CATEGORY_GAP)
        kernel = cls(features, np.array(caps, np.float32), landmarks, 1.0)
        distances = _core.landmark_distances(kernel._space()).reshape(landmarks.shape[1], -1)
        apart = distances[distances > 1e-9]
        rate = 0.5 / (_BANDWIDTH_FACTOR**2 * float(np.median(apart)) if apart.size else 1.0)
        factor, kept = low_rank_factor(np.exp(-rate * distances.astype(float)), 1e-4)
        return cls(features, kernel.caps, landmarks[:, kept], rate), factor[kept]

    def sums(self, codes: Sequence[np.ndarray], cells: np.ndarray, n_cells: int) -> np.ndarray:
        """Sum the kernel with each landmark over each cell's rows, in units of `KERNEL_UNIT`."""
        sums = _core.kernel_sums(codes, (cells, n_cells), self._space(), self.rate)
        return sums.reshape(n_cells, -1)

    def witness(self, codes: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
        """Return, at each row, the weighted sum of its kernel with the landmarks."""
        return _core.row_witness(codes, self._space(), self.rate, weights.tolist())

    def _space(self) -> Any:
        features = [(j, _aligned(values)) for j, values in self.features]
        return features, _aligned(self.caps), list(_aligned(self.landmarks))


def most_changed(change: np.ndarray) -> tuple[Any, ...]:
    """Return the place of the largest change in a pair's covariances.

    Two categories that mirror each other tie but for rounding, and the first is taken.
    """
    return np.unravel_index((abs(change) >= 0.999 * abs(change).max()).argmax(), change.shape)


def whiten(triangle: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Turn a kernel's sums into sums of features whose inner product is the projected kernel."""
    return linalg.solve_triangular(triangle, sums.T / _core.KERNEL_UNIT, lower=True).T


def draw_landmarks(
    codes: Sequence[np.ndarray], n_rows: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw landmarks from the sample of `n_rows` rows: at least two a column, up to a limit."""
    usual = np.clip(_LANDMARK_BUDGET // n_rows, _FEW_LANDMARKS, _USUAL_LANDMARKS)
    usual -= usual % _FEW_LANDMARKS  # The engine takes so many at a time.
    size = min(max(usual, 2 * len(codes)), _MAX_LANDMARKS, len(codes[0]))
    rows = rng.choice(len(codes[0]), size, replace=False)
    return np.array([own[rows] for own in codes])


def low_rank_factor(gram: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Return few features whose inner products are `gram`, and the rows that span them.

    This is a pivoted Cholesky factor, which stops at `tolerance` times the largest entry.
    """
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=tolerance * gram.max(), lower=True)
    features = np.zeros((len(gram), max(rank, 1)))
    features[pivots - 1, :rank] = np.tril(factor[:, :rank])
    return features, pivots[:rank] - 1


def rank_features(counts: np.ndarray) -> np.ndarray:
    """Return features of each band whose inner product is a Gaussian kernel on the scaled ranks."""
    ranks = scaled_ranks(counts)
    return low_rank_factor(np.exp(-0.5 * np.subtract.outer(ranks, ranks) ** 2), 1e-9)[0]


def _pair_features(column: Bands | Categories) -> np.ndarray:
    if isinstance(column, Bands):
        return np.rint(_RANK_STEPS * np.append(midranks(column.counts), 0)).astype(np.int16)[None]
    n_features = min(_MOST_CATEGORIES, len(column.categories))
    return np.eye(n_features, column.n_levels + 1, dtype=np.int16)


def _shape(m: int, n: int, budget: int) -> tuple[int, int]:
    """Cut two columns' numbers of features, so that they have at most `budget` products."""
    return min(m, max(isqrt(budget), budget // n)), min(n, max(isqrt(budget), budget // m))


def _choose_pairs(
    features: dict[int, np.ndarray], codes: Sequence[np.ndarray], rng: np.random.Generator
) -> list[Pair]:
    """Return all pairs of these columns or, of too many, those most related when pooled."""
    if len(features) * (len(features) - 1) // 2 <= MAX_PAIRS:
        return list(combinations(features, 2))
    rows = rng.choice(len(codes[0]), min(len(codes[0]), _SCREENING_ROWS), replace=False)
    commonest = _one_by_one({j: own[:_FEW_CATEGORIES] for j, own in features.items()})
    pairs = _core.related_pairs([own[rows] for own in codes], commonest, MAX_PAIRS)
    return [(i, j) for i, j in pairs]


def _one_by_one(features: dict[int, np.ndarray]) -> list[tuple[int, np.ndarray]]:
    return [(j, _aligned(row)) for j, own in features.items() for row in own]


def _aligned(array: np.ndarray) -> np.ndarray:
    """The engine reads only aligned arrays, which those that came over a network may not be."""
    flags = array.flags
    return array if flags.aligned and flags.c_contiguous else np.array(array, order="C")
