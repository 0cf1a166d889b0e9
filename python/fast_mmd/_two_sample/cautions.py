"""Warnings that a test, although it runs, may not answer the user's question."""

from __future__ import annotations

import math
import sys
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from fast_mmd._options import smallest_pvalue
from fast_mmd._wording import count, percent

if TYPE_CHECKING:
    from fast_mmd._core import _Floats, _Rows
    from fast_mmd._two_sample.groups import Labels

ALPHA = 0.05
# A kernel whose values sum to less than this sees only the closest pairs of rows, if any.
_LEAST_KERNEL_SUM = 1e-4
# If the kernel's mean is this close to 1, differences between splits drown in rounding.
_LEAST_KERNEL_SPREAD = 1e-10
# A column swamps the rest from this multiple of their median spread on.
_SWAMPING_SPREAD = 10
_SCREENED_ROWS = 500
_TRIMMED_SHARE = 0.02
# A statistic that is 15% noisier than its null turns 5% of false alarms into about 7%.
_MOST_EXCESS_NOISE = 1.15
# Groups of one sample alone are stuck if the other has fewer than this many to exchange them for,
# and under a tenth as many. It matters from this share of their sample's rows on.
_FEWEST_PARTNERS = 10
_STUCK_SHARE = 0.05
# Shared groups are uneven if their splits vary this many times as much as chance would have it,
# and if evening them out would drop this share of their rows.
_UNEVEN_DISPERSION = 2
_UNEVEN_SHARE = 0.2
# The fewest and the most rows from which a kernel's eigenvalues are judged.
_SPECTRUM_ROWS = (16, 128)


def warn(message: str) -> None:
    """Warn the first caller outside this package."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def screen_kernel_sum(total: float, bandwidth: float, n_rows: int, labels: Labels | None) -> None:
    """Warn if the kernel, whose values sum to `total`, is 0 or 1 for all pairs that count."""
    n_left_out = n_rows if labels is None else np.square(labels.group_sizes().sum(axis=0)).sum()
    if total < _LEAST_KERNEL_SUM:
        fault = "so small that the kernel underflows to about 0"
    elif 1 - total / (n_rows**2 - n_left_out) < _LEAST_KERNEL_SPREAD:
        fault = "so large that the kernel rounds to about 1"
    else:
        return
    warn(
        f"the bandwidth {bandwidth:.3g} is {fault} for every pair of rows, so the test has little "
        "or no power. Use bandwidth='median', or a bandwidth near the usual distance between rows."
    )


def warn_too_alike() -> None:
    warn(
        "the samples are far more alike than independent ones would be, as when one copies rows "
        "of the other, so the p-value is too large. Drop the rows that both have or, if rows come "
        "in pairs, label each pair as a group."
    )


def screen_factors(factors: list[float]) -> None:
    """Warn if these multiples of the median are why the adaptive test left out every bandwidth."""
    if not any(1 / 4 <= factor <= 4 for factor in factors):
        warn(
            "at these bandwidth_factors the kernel is about 0 or 1 for every pair of rows, so the "
            "test has no power. Include a factor near 1."
        )


def screen_matrix(kernel: _Floats) -> None:
    """Warn if a precomputed kernel looks like distances, or is about 0 off its diagonal."""
    n_rows, diagonal = len(kernel), kernel.diagonal()
    others = kernel.ravel()[1:].reshape(n_rows - 1, n_rows + 1)[:, :-1]
    # One large entry in the first row usually settles it, without a pass over the whole matrix.
    floor = _LEAST_KERNEL_SUM / n_rows * diagonal.min()
    if abs(others[0]).max() < floor and max(others.max(), -others.min()) < floor:
        warn(
            "kernel underflows to about 0 for every pair of different rows, so the test has "
            "little or no power. Compute it with a wider bandwidth, or standardize the columns."
        )
    # The margin allows for distances that were computed from inner products.
    has_zero_diagonal = abs(diagonal).max() <= 1e-3 * others[0].max()
    if has_zero_diagonal and _looks_like_distances(kernel):
        warn(
            "kernel looks like a matrix of distances, with which a real difference gives a p-value "
            "near 1. Pass similarities, or -kernel for the energy test."
        )


def _looks_like_distances(matrix: _Floats) -> bool:
    """Tell distances from a kernel whose diagonal was set to 0, by the signs of the eigenvalues."""
    step = math.ceil(len(matrix) / _SPECTRUM_ROWS[1])
    sample = matrix[::step, ::step]
    n_rows, largest = len(sample), sample.max()
    if largest <= 0 or sample.min() < -1e-3 * largest:
        return False
    if n_rows < _SPECTRUM_ROWS[0]:
        return True
    # Centered without the diagonal, a kernel's eigenvalues are mostly positive, and those of
    # distances mostly negative. The trace of the cube is the sum of their cubes.
    sample = sample / largest
    margins = sample.sum(axis=0) / (n_rows - 2)
    centered = sample - margins - margins[:, None] + margins.sum() / (n_rows - 1)
    np.fill_diagonal(centered, 0)
    return bool((centered @ centered * centered).sum() < -1e-12)


def screen_columns(names: list[Any] | None, x: _Rows, y: _Rows) -> None:
    """Warn if one of a frame's columns, which have these `names`, decides the distances."""
    if names is None or isinstance(x, tuple) or isinstance(y, tuple) or x.shape[1] != y.shape[1]:
        return
    if swamping := swamping_column(x, y):
        position, share = swamping
        warn(
            f"the scale of column {names[position]!r} swamps the rest: it holds {percent(share)} "
            "of the variance, so a change in another column may be missed. Standardize the "
            "columns, or use compare_tables."
        )


def swamping_column(x: _Floats, y: _Floats) -> tuple[int, float] | None:
    """Return the column whose scale decides the distances, and its share of the variance."""
    if min(len(x), len(y), x.shape[1]) < 2:
        return None
    # Within each sample, so that a real difference between them does not count as scale.
    spreads = np.hypot(usual_spreads(x), usual_spreads(y))
    top = int(spreads.argmax())
    others = np.delete(spreads, top)
    others = others[others > 0]
    if not others.size or not spreads[top] / _SWAMPING_SPREAD > np.median(others):
        return None
    share = 1 / (1 + np.square(others / spreads[top]).sum())
    return (top, float(share)) if share > 0.5 else None


def usual_spreads(rows: _Floats) -> _Floats:
    """Each column's standard deviation without its extremes, which the median bandwidth ignores."""
    values = np.sort(rows[:: math.ceil(len(rows) / _SCREENED_ROWS)], axis=0)
    if len(values) >= 10:
        n_trimmed = math.ceil(_TRIMMED_SHARE * len(values))
        values = values[n_trimmed:-n_trimmed]
    with np.errstate(all="ignore"):  # The engine names any value that is not finite.
        values = values - values[0]
        scales = np.where(values[-1] > 0, values[-1], 1)
        return scales * (values / scales).std(axis=0)


def screen_groups(labels: Labels | None) -> None:
    """Warn if the groups are too few to reject, too unlike to be exchanged, or cannot be."""
    if labels is None:
        return
    sizes, (x_only, y_only, n_shared) = labels.group_sizes(), labels.counts()
    if min(x_only, y_only) + n_shared < 2:
        return  # The engine refuses a sample that is one group.
    smallest = smallest_pvalue(x_only, y_only, 10**6, n_swapped=n_shared)
    if smallest > ALPHA:
        warn(
            f"with so few groups the p-value cannot be below {smallest:.2g}, whatever the samples. "
            "Label smaller groups, or collect more."
        )
    elif _are_unlike(sizes, x_only):
        x_mean, y_mean = sizes.sum(axis=1) / np.count_nonzero(sizes, axis=1)
        warn(
            f"groups differ in size between the samples, with {x_mean:.3g} rows on average in the "
            f"first and {y_mean:.3g} in the second. That alone can make the p-value too small. "
            "Keep equally many rows of each group in both, or use compare_tables."
        )
    elif _are_split_unevenly(sizes[:, sizes.all(axis=0)]):
        warn(
            "groups that both samples have are split very unevenly between them. Swapping their "
            "parts is valid only if a group's values have nothing to do with which sample has more "
            "of it, which fails for strata, so the p-value may be too small. Keep equally many "
            "rows of each group in both samples."
        )
    if n_shared:
        _screen_stuck_groups(sizes, [x_only, y_only])


def _screen_stuck_groups(sizes: Any, counts: list[int]) -> None:
    """Warn if the `counts` of groups that one sample alone has leave many without a partner."""
    own, (few, many) = int(np.argmax(counts)), sorted(counts)
    share = sizes[own, sizes[1 - own] == 0].sum() / sizes[own].sum()
    if few < min(_FEWEST_PARTNERS, many / 10) and share >= _STUCK_SHARE:
        this, other = ("first", "second")[own], ("second", "first")[own]
        reason = f"only {few}, so they can hardly" if few else "none, so they can never"
        warn(
            f"{percent(share)} of the {this} sample's rows are in {count(many, 'group')} of its "
            f"own, but the {other} has {reason} change sides, and a difference in them will be "
            f"missed. Test those groups alone against the {other} sample, and the shared groups "
            "in a test of their own."
        )


def _are_split_unevenly(shared: Any) -> bool:
    """Whether groups' shares of rows in x differ more than chance explains, by Pearson's χ²."""
    totals, freedom = shared.sum(axis=0), shared.shape[1] - 1
    if freedom < 1:
        return False
    share = shared[0].sum() / totals.sum()
    excess = shared[0] - share * totals
    chi_square = (excess**2 / totals).sum() / (share * (1 - share))
    limit = max(_UNEVEN_DISPERSION * freedom, freedom + 4 * math.sqrt(2 * freedom))
    return bool(chi_square > limit and 2 * abs(excess).sum() >= _UNEVEN_SHARE * totals.sum())


def _are_unlike(sizes: Any, x_only: int) -> bool:
    """Whether the samples' sizes are too far apart to have come from exchanging the groups.

    The statistic's noise grows with 1/m + 1/n, so it is then larger than that of other splits.
    """
    (m, n), is_shared = sizes.sum(axis=1).tolist(), sizes.all(axis=0)
    swapped, moved = sizes[:, is_shared], sizes[:, ~is_shared].sum(axis=0)
    # The mean and the variance of m over all splits.
    mean, variance = swapped.sum() / 2, np.square(swapped[0] - swapped[1]).sum() / 4
    if len(moved):
        mean += x_only * moved.mean()
        variance += moved.var() * x_only * (len(moved) - x_only) / max(len(moved) - 1, 1)
    excess_noise = mean * (m + n - mean) / (m * n)
    return bool(excess_noise > _MOST_EXCESS_NOISE and (m - mean) ** 2 > 9 * variance)
