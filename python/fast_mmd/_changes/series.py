"""Each period's features, and how far they lie from the mean of a stretch of periods."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import xlogy

from fast_mmd._comparison.columns import Bands, Levels, midranks
from fast_mmd._comparison.features import rank_features
from fast_mmd._comparison.fit import Features
from fast_mmd._comparison.significance import SHARES
from fast_mmd._comparison.sums import CellSums
from fast_mmd._comparison.traits import Trait

#: For each column of vectors, the places of its entries among the columns.
Vectors: TypeAlias = dict[Hashable, list[int]]

_N_SMOOTH, _N_SMOOTH_OF_ENTRY = 3, 2
_TAIL_WIDTHS = 1, 2, 4, 8
_HOURS = 6  # A new time zone changes single hours little, and such stretches of them much.
_MOST_LEVELS = 1000
_LEAST_ROWS = 5
# No period counts for more than so many standard deviations. Otherwise one odd day would pass for
# a change at either end of the log, and hide real ones anywhere else.
_FARTHEST = 4.0
_FARTHEST_SQUARED_NORM = 1.5  # Of whole rows' residuals, against the median period's.
_N_ROUNDS = 3
# At 4, a step in the middle would score the same by its range as by its gap. Below, the gap wins.
_RANGE_WEIGHT = 3.5


class Feature(NamedTuple):
    """What a series measures: its `subject` is a column, a pair, the entries of a vector, or none.

    `levels` is the range that a count covers, and `entry` the column that holds part of a vector.
    """

    subject: tuple[int, ...]
    sort: Literal["smooth", "count", "missing"] = "smooth"
    levels: tuple[int, int] = 0, 0
    is_tail: bool = False
    entry: int = 0


_Name: TypeAlias = Literal["columns", "pairs", "vectors", "rows"]
# A feature, its sum in each period, and its variance, which a count does not need.
_Series: TypeAlias = tuple[Feature, np.ndarray, float]


@dataclass(frozen=True, eq=False)
class Family:
    """The `sums` of some features over each period's rows, and their `variances` between rows.

    `share` is its part of alpha. For vectors, `deviations.T @ deviations` is the rows' covariance.
    """

    name: _Name
    share: float
    features: list[Feature]
    sums: np.ndarray
    variances: np.ndarray
    sizes: np.ndarray
    deviations: np.ndarray | None = None

    @property
    def jointly(self) -> bool:
        """Whether the features make one statistic, and not one each."""
        return self.name in ("vectors", "rows")

    @property
    def subject(self) -> tuple[int, ...]:
        """What the first feature measures, as do all those of a `part`."""
        return self.features[0].subject

    def places(self) -> dict[tuple[int, ...], list[int]]:
        """Return the places of each subject's features."""
        if self.jointly:
            return {self.subject: list(range(len(self.features)))}
        places: dict[tuple[int, ...], list[int]] = {}
        for place, feature in enumerate(self.features):
            places.setdefault(feature.subject, []).append(place)
        return places

    def part(self, places: list[int]) -> Family:
        """Return the family of one subject's features."""
        features, sums = [self.features[place] for place in places], self.sums[:, places]
        return replace(self, features=features, sums=sums, variances=self.variances[places])

    def means(self, place: int, start: int, stop: int) -> np.ndarray:
        """Return a feature's mean in these periods or, jointly, their places along the change."""
        if not self.jointly:
            return self.sums[start:stop, place] / self.sizes[start:stop]
        residuals = self.residuals(start, stop)
        is_after = np.arange(stop - start) > self.gaps(residuals).argmax()
        line = is_after @ residuals
        # Leaving each period out of the line keeps chance from looking like a step.
        own = np.square(residuals).sum(axis=1) * (is_after - is_after.mean())
        return (residuals @ line - own) / max(float(np.linalg.norm(line)), 1e-12)

    def residuals(self, start: int, stop: int) -> np.ndarray:
        """Return these periods' centered means, scaled so that they are about exchangeable.

        A mean has the variance τ² + σ² / n, where τ² is the variance between periods, by
        DerSimonian and Laird's estimator.
        """
        sums, n = self.sums[start:stop], self.sizes[start:stop, None].astype(float)
        means = sums.sum(axis=0) / n.sum()
        is_count = np.array([feature.sort != "smooth" for feature in self.features])
        variances = np.where(is_count, means * (1 - means), self.variances)
        scores = (sums / n - means) * np.sqrt(n / np.where(variances > 1e-18, variances, np.inf))
        # One row of a rare category lies many deviations out. Its deviance says how rare that is.
        period, place = np.nonzero((abs(scores) > 2) & is_count)
        limits = np.sqrt(_deviance(sums[period, place], n[period, 0], means[place]).clip(4))
        scores[period, place] = scores[period, place].clip(-limits, limits)

        gaps = bounded = scores / np.sqrt(n)
        for _ in range(_N_ROUNDS):
            spread = (n * (bounded - (n * bounded).sum(axis=0) / n.sum()) ** 2).sum(axis=0)
            between = (spread - len(n) + 1).clip(0) / (n.sum() - (n**2).sum() / n.sum())
            weights = 1 / (between + 1 / n)
            center, roots = (weights * bounded).sum(axis=0) / weights.sum(axis=0), np.sqrt(weights)
            residuals = ((gaps - center) * roots).clip(-_FARTHEST, _FARTHEST)
            bounded = center + residuals / roots
        if self.jointly:
            norms = np.square(residuals).sum(axis=1, keepdims=True)
            limit = max(_FARTHEST_SQUARED_NORM * np.median(norms), _FARTHEST**2)
            residuals *= np.sqrt(limit / norms.clip(limit))
        return np.ascontiguousarray(residuals - residuals.mean(axis=0))

    def gaps(self, residuals: np.ndarray) -> np.ndarray:
        """Return the squared standardized gap at each cut, with a column for each statistic."""
        n_before = np.arange(1, len(residuals))[:, None]
        squares = residuals.cumsum(axis=0)[:-1] ** 2 / (n_before * (1 - n_before / len(residuals)))
        return squares.sum(axis=1, keepdims=True) if self.jointly else squares

    def range_weight(self, n_periods: int) -> float | None:
        """Return the factor of the squared range of a running sum, where that counts."""
        return None if self.jointly else _RANGE_WEIGHT / n_periods

    def statistics(self, residuals: np.ndarray) -> np.ndarray:
        """Return the largest gaps. A change that was undone shows in the running sum's range."""
        largest, weight = self.gaps(residuals).max(axis=0), self.range_weight(len(residuals))
        if weight is None:
            return largest
        return np.maximum(largest, weight * np.ptp(residuals.cumsum(axis=0), axis=0) ** 2)


def column_share(vectors: Vectors) -> float:
    """Return the share of alpha of each column of vectors, and of all other columns together."""
    return SHARES["columns"] / (1 + len(vectors))


def families(
    features: Features, by_period: CellSums, at_random: CellSums, vectors: Vectors
) -> list[Family]:
    """Turn the sums by period into series, with the whole rows last.

    The sums of random cells show the rows' variance.
    """
    sizes, share = by_period.sizes, column_share(vectors)
    # A feature that few of a period's rows vary in is too skewed, unless it is taken as a count.
    least_share = min(_LEAST_ROWS / float(np.median(sizes)), 0.1)
    totals = [counts.sum(axis=0, dtype=float) for counts in by_period.counts]
    firsts, entries = {own[0] for own in vectors.values()}, set().union(*vectors.values())
    columns: list[_Series] = []
    for j, (column, counts) in enumerate(zip(features.columns, by_period.counts, strict=True)):
        if j not in entries:
            columns += _of_values(j, column, counts, totals[j], least_share)
        # A vector's entries are all missing together, and a trait with its column.
        if totals[j][-1] and (j in firsts or j not in entries) and not isinstance(column, Trait):
            columns.append((Feature((j,), "missing"), counts[:, -1], 0))
    pairs = list(_of_pairs(features, by_period, at_random, totals, least_share))
    found = [_family("columns", share, columns, sizes)] if columns else []
    for places in map(tuple, vectors.values()):
        parts, mixed = [], []
        for j in places:
            components = _smooth(features.columns[j], totals[j], least_share)
            for values, variance in components[:_N_SMOOTH_OF_ENTRY]:
                feature = Feature(places, entry=j)
                parts.append((feature, by_period.counts[j] @ values, variance))
                mixed.append(at_random.counts[j] @ values)
        if parts:
            deviations = _deviations(np.column_stack(mixed), at_random.sizes)
            found.append(replace(_family("vectors", share, parts, sizes), deviations=deviations))
    found += [_family("pairs", SHARES["pairs"], pairs, sizes)] if pairs else []
    variances = np.square(_deviations(at_random.rows, at_random.sizes)).sum(axis=0)
    labels = [Feature(())] * len(variances)
    return [*found, Family("rows", SHARES["rows"], labels, by_period.rows, variances, sizes)]


def _family(name: _Name, share: float, series: list[_Series], sizes: np.ndarray) -> Family:
    features, sums, variances = zip(*series, strict=True)
    table = np.column_stack(sums).astype(float)
    return Family(name, share, list(features), table, np.array(variances, float), sizes)


def _of_values(
    j: int, column: Levels, counts: np.ndarray, totals: np.ndarray, least_share: float
) -> Iterator[_Series]:
    """Yield the kernel's main components, and the counts that the scan would look at."""
    if len(used := np.flatnonzero(totals[:-1])) < 2:
        return
    for values, variance in _smooth(column, totals, least_share)[:_N_SMOOTH]:
        yield Feature((j,)), counts @ values, variance
    singles = [(level, level + 1) for level in used[np.argsort(-totals[used])][:_MOST_LEVELS]]
    tails = []
    if isinstance(column, Trait) and column.step is None:
        tails = [(hour, hour + _HOURS) for hour in range(24 - _HOURS + 1)]
    if isinstance(column, Bands):
        singles = [it for it in singles if column.is_single[it[0]]]
        for width in (it for it in _TAIL_WIDTHS if it < len(used) / 2):
            tails += [(used[0], used[width - 1] + 1), (used[-width], used[-1] + 1)]
    for first, end in dict.fromkeys(singles + tails):
        if totals[first:end].sum() >= _LEAST_ROWS:
            feature = Feature((j,), "count", (first, end), is_tail=(first, end) not in singles)
            yield feature, counts[:, first:end].sum(1, float), 0


def _smooth(
    column: Levels, totals: np.ndarray, least_share: float
) -> list[tuple[np.ndarray, float]]:
    """Return the principal components of a column's kernel, by level, and their variances.

    The rank stands in for the first, which is nearly the same but turns back at both ends.
    """
    present = totals[:-1]
    if not isinstance(column, Bands) or present.sum() - present.max() < least_share * totals.sum():
        return []
    used, kernel = np.flatnonzero(present), rank_features(present)
    kernel = np.vstack([kernel - present @ kernel / present.sum(), np.zeros(kernel.shape[1])])
    variances, axes = np.linalg.eigh((kernel.T * totals / totals.sum()) @ kernel)
    components = list(zip((kernel @ axes).T[::-1], variances[::-1], strict=True))
    ranks = np.append(midranks(present), 0)
    return [(ranks, totals @ ranks**2 / totals.sum()), *components[1 : len(used) - 1]]


def _of_pairs(
    features: Features,
    by_period: CellSums,
    at_random: CellSums,
    totals: list[np.ndarray],
    least_share: float,
) -> Iterator[_Series]:
    varying = {
        j: np.array([_varying_share(row, totals[j]) for row in own])
        for j, own in features.pairs.features.items()
    }
    for (i, j), moments in by_period.pairs.items():
        sums, mixed = moments.centered(), at_random.pairs[i, j].centered()
        variances = np.square(_deviations(mixed, at_random.sizes)).sum(axis=0)
        shares = np.outer(varying[i][: sums.shape[1]], varying[j][: sums.shape[2]])
        for f, g in np.argwhere(shares >= least_share):
            yield Feature((i, j)), sums[:, f, g], variances[f, g]


def _varying_share(values: np.ndarray, totals: np.ndarray) -> float:
    """Return the share of rows that do not have a feature's commonest value."""
    codes = np.unique(values, return_inverse=True)[1]
    return 1 - np.bincount(codes, totals).max() / totals.sum()


def _deviations(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Center and scale the sums of random cells, so that their squares add up to the variance."""
    n = sizes.reshape(-1, *[1] * (sums.ndim - 1))
    return (sums / n - sums.sum(axis=0) / n.sum()) * np.sqrt(n / (len(n) - 1))


def _deviance(count: np.ndarray, n: np.ndarray, share: np.ndarray) -> np.ndarray:
    rest = n - count
    return 2 * (xlogy(count, count / (n * share)) + xlogy(rest, rest / (n * (1 - share))))
