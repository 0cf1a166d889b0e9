"""The figure for each period that shows a change best."""

from __future__ import annotations

import numpy as np

from fast_mmd._changes.record import Curve
from fast_mmd._changes.series import Family, Feature
from fast_mmd._comparison.columns import Bands, Categories, Levels, category_label
from fast_mmd._comparison.features import Pair, most_changed
from fast_mmd._comparison.fit import Features
from fast_mmd._comparison.sums import CellSums


def of_column(
    column: Levels, counts: np.ndarray, totals: np.ndarray, shown: list[Feature]
) -> Curve:
    """Return the curve of a column, given each period's `counts` and both sides' `totals`.

    `shown` has the features that changed, the surest first.
    """
    lead = shown[0]
    first, end = lead.levels
    if lead.sort == "missing":
        return _share("missing", counts[:, -1], counts.sum(axis=1))
    present = counts[:, :-1].sum(axis=1)
    if isinstance(column, Categories):
        is_own = first < len(column.categories)
        label = category_label(column.categories[first], 24) if is_own else "rare categories"
        return _share(f"of {label}", counts[:, first], present)
    shares = totals[:, :-1] / totals[:, :-1].sum(axis=1, keepdims=True).clip(1)
    if not isinstance(column, Bands):
        label, levels = column.most_changed(shares)
        return _share(f"of {label}", counts[:, levels].sum(axis=1), present)
    below = shares.cumsum(axis=1)
    medians = (below < 0.5).sum(axis=1)
    # A shift moves the shares of single values too, but by less than it moves a tail's.
    is_main = np.ptp(shares[:, first]) > np.ptp(below, axis=0).max() / 2
    is_smooth = any(feature.sort == "smooth" for feature in shown)
    if end == first + 1 and column.is_single[first] and (is_main or not is_smooth):
        value = column.scale.apart([column.lows[first]])[0]
        return _share(f"at {value}", counts[:, first], present)
    if is_smooth and column.kind == "number" and medians[0] != medians[1]:
        middle, lower, upper = (_quantiles(column, counts[:, :-1], q) for q in (0.5, 0.25, 0.75))
        return Curve("Median and quartiles", middle, (lower, upper))
    cut = int(abs(below[1] - below[0]).argmax()) + 1
    if below[:, cut - 1].mean() < 0.5:
        bound = column.scale.apart([column.lows[cut]])[0]
        return _share(f"below {bound}", counts[:, :cut].sum(axis=1), present)
    bound = column.scale.apart([column.highs[cut - 1]])[0]
    return _share(f"above {bound}", counts[:, cut:-1].sum(axis=1), present)


def of_pair(features: Features, sums: CellSums, pair: Pair, gap: np.ndarray) -> Curve:
    """Return the correlation of the two features whose covariance has the largest `gap`."""
    moments, spreads = sums.pairs[pair], 1.0
    f, g = places = most_changed(gap)
    for j, values, place in zip(pair, features.pairs.values(pair), places, strict=True):
        counts = sums.counts[j].sum(axis=0, dtype=int)
        spreads *= float(np.cov(values[place], fweights=counts, ddof=0)) ** 0.5
    sizes = moments.sizes
    products = moments.unit * moments.products[:, f, g] / sizes
    covariances = products - moments.first[:, f] * moments.second[:, g] / sizes**2
    return Curve("Correlation, roughly", _plain(covariances / spreads))


def of_rows(family: Family) -> Curve:
    """Return each period's place on the line along which vectors or whole rows changed most."""
    return Curve("Along the change", _plain(family.means(0, 0, len(family.sizes))))


def _share(label: str, counts: np.ndarray, sizes: np.ndarray) -> Curve:
    return Curve(f"Share {label}", _plain(counts / np.where(sizes, sizes, np.nan)), is_share=True)


def _quantiles(column: Bands, counts: np.ndarray, share: float) -> list[float | None]:
    below = counts.cumsum(axis=1, dtype=float)
    levels = (below < share * below[:, -1:]).sum(axis=1)
    middles = column.lows[levels] / 2 + column.highs[levels] / 2
    return _plain(np.where(below[:, -1] > 0, middles, np.nan))


def _plain(values: np.ndarray) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]
