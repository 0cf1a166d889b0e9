"""The public functions: they check their options and hand arrays to the engine."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Literal

from fast_mmd import _core
from fast_mmd._options import check_choice, check_count, check_threads
from fast_mmd._progress import ProgressBar
from fast_mmd._two_sample import artifacts, cautions
from fast_mmd._two_sample.arrays import as_matrix, as_samples, as_vector
from fast_mmd._two_sample.methods import start
from fast_mmd._two_sample.results import AdaptiveTestResult, MMDTestResult
from fast_mmd._two_sample.settings import (
    check_factors,
    is_biased,
    kernel_rule,
    make_settings,
)

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from fast_mmd._options import RandomState
    from fast_mmd._progress import Progress
    from fast_mmd._two_sample.landmarks import LandmarkRun
    from fast_mmd._two_sample.methods import ExactRun
    from fast_mmd._two_sample.settings import Kernel, Method, MMDSettings

# Copies widen the statistic's noise in proportion to their share, so a few do little harm.
_COPIED_SHARE = 0.05


def mmd2(
    x: Any,
    y: Any,
    *,
    kernel: Kernel = "gaussian",
    bandwidth: float | Literal["median"] = "median",
    bandwidth_factor: float = 1.0,
    estimator: Literal["unbiased", "biased"] = "unbiased",
    x_weights: ArrayLike | None = None,
    y_weights: ArrayLike | None = None,
    n_threads: int | None = None,
) -> float:
    """Return the squared maximum mean discrepancy (MMD²) between two samples.

    This is the mean of the kernel within `x`, plus its mean within `y`, less twice its mean
    between them. With `kernel="energy"` it is the energy distance. To compare several values of
    MMD², give them all one `bandwidth`.

    Parameters
    ----------
    x, y, kernel, bandwidth, bandwidth_factor, estimator, n_threads
        As in `mmd_test`.
    x_weights, y_weights : array-like, optional
        One weight per row, in the rows' order. A pair counts with the product of its weights.
        None may be negative, and each sample needs two positive ones. The median ignores them.

    Returns
    -------
    float

    Examples
    --------
    >>> from fast_mmd import mmd2
    >>> round(mmd2([0, 1, 2], [1, 3, 5], bandwidth=1.0), 4)
    -0.1219
    """
    rule = kernel_rule(kernel, bandwidth, bandwidth_factor)
    weights = (
        None if x_weights is None else as_vector("x_weights", x_weights),
        None if y_weights is None else as_vector("y_weights", y_weights),
    )
    x, y = as_samples(x=x, y=y)
    return _core.mmd2((x, y), weights, rule, is_biased(estimator), check_threads(n_threads))


def mmd_test(
    x: Any,
    y: Any,
    *,
    kernel: Kernel = "gaussian",
    bandwidth: float | Literal["median"] = "median",
    bandwidth_factor: float = 1.0,
    estimator: Literal["unbiased", "biased"] = "unbiased",
    method: Method = "full",
    n_landmarks: int | None = None,
    x_groups: ArrayLike | None = None,
    y_groups: ArrayLike | None = None,
    n_permutations: int = 999,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: Progress = "auto",
) -> MMDTestResult:
    """Test whether two samples come from the same distribution.

    The statistic is the squared maximum mean discrepancy, MMD² [1]_. Its null distribution comes
    from splitting the pooled rows at random, so the test is valid at any sample size. Rows must
    be independent, unless `x_groups` and `y_groups` say which are not.

    A column with large values swamps the others, so standardize columns that are in different
    units, with the same scaling for both samples. For a table of such columns, `compare_tables`
    does better, and names those that changed.

    Parameters
    ----------
    x, y : array-like, DataFrame or sparse matrix
        One observation per row, and at least two rows each. A 1-D array is one column, and
        further axes are flattened per row. Two frames, of pandas, Polars or Arrow, are matched by
        column name. Columns are not rescaled. With "sketch" or "landmarks", arrays, memory maps
        and Dask arrays are read in blocks, and never copied whole.
    kernel : {"gaussian", "laplace", "energy"}, default "gaussian"
        With d the Euclidean distance between two rows: exp(−d² / 2σ²), exp(−d / σ) or −d. The
        last makes MMD² the energy distance. It takes no bandwidth, and no linear method.
    bandwidth : float or "median", default "median"
        The kernel's σ. "median" is the `median_bandwidth` of the pooled rows.
    bandwidth_factor : float, default 1.0
        Multiplies the bandwidth.
    estimator : {"unbiased", "biased"}, default "unbiased"
        "unbiased" leaves out each row's kernel value with itself, and may be negative.
    method : {"full", "binned", "landmarks", "sketch", "auto"}, default "full"
        All give a valid p-value. "full" permutes the rows. "binned" has the same statistic but
        permutes a few hundred random bins of rows [2]_, which is several times as fast.
        "landmarks" also projects the kernel on a random sample of the rows [3]_, and takes the
        median from a sample. Its time is linear in the rows, where the others' is quadratic.
        "sketch" is linear too, finds rare rows more often, and on wide rows such as embeddings is
        dozens of times as fast. "auto" picks "full", "binned" or "sketch" by the samples' size,
        and gives the sketch of up to 32 columns `n_landmarks=256`.
    n_landmarks : int, optional
        For "landmarks": by default twice the columns, but from 256 to 2,048, or to 1,024 for
        sparse rows. More cost time and lose less power. At most, every row is one. "sketch" adds
        32 far rows to them, and by default takes only as many as it needs.
    x_groups, y_groups : array-like, optional
        One label per row, in the rows' order, for rows that depend on each other: a customer's
        visits, a matched pair, a block of a time series. Pairs of rows with one label are left
        out of the statistic. A label that one sample has changes sides as a whole. One that both
        have swaps its two sets of rows, so equal labels give the paired test. Groups must be
        exchangeable, and so of like sizes in both samples; blocks of time are only nearly so.
    n_permutations : int, default 999
        How many random splits to draw. If there are at most `n_permutations` + 1 splits in all,
        each is evaluated once instead.
    random_state : int, Generator or RandomState, optional
        Seeds the splits, the bins and the landmarks. NumPy's global state is never used.
    n_threads : int, optional
        By default, the cores that this process may use. It never changes the result.
    progress : bool or "auto", default "auto"
        "auto" shows a bar on a terminal or in a notebook if the test takes a while.

    Returns
    -------
    MMDTestResult

    Raises
    ------
    ValueError, TypeError
        For missing, infinite or non-numeric values, differing columns or too few rows.
    MemoryError
        If the memory for the work cannot be had.

    Warns
    -----
    UserWarning
        At the start, if the test will take over a minute and another method is faster, if one
        column of a frame swamps the rest, or if the groups are too few, unlike in size, split
        unevenly or unable to change sides. At the end, if the kernel is about 0 or 1 for every
        pair of rows, if the sketch or the landmarks capture little of its variance, if the samples
        are far more alike than independent ones, or if a difference may come from rounding or from
        copies of rows.

    References
    ----------
    .. [1] Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012). A kernel two-sample test.
       Journal of Machine Learning Research 13, 723–773.
    .. [2] Domingo-Enrich, Dwivedi and Mackey (2025). Cheap permutation testing. arXiv:2502.07672.
    .. [3] Chatalic, Letizia, Schreuder and Rosasco (2025). A scalable Nyström-based kernel
       two-sample test with permutations. arXiv:2502.13570.

    Examples
    --------
    >>> import numpy as np
    >>> from fast_mmd import mmd_test
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=(200, 5)), rng.normal(0.5, size=(150, 5))
    >>> mmd_test(x, y, random_state=0).pvalue
    0.001
    >>> x, y = rng.normal(size=(100_000, 5)), rng.normal(0.02, size=(100_000, 5))
    >>> mmd_test(x, y, method="auto", random_state=0).pvalue
    0.001

    The same 30 patients before and after a small change, which only the paired test finds:

    >>> before = rng.normal(size=(30, 2))
    >>> after = before + rng.normal(0.2, 0.1, size=(30, 2))
    >>> mmd_test(before, after, random_state=0).pvalue > 0.05
    True
    >>> mmd_test(before, after, x_groups=range(30), y_groups=range(30), random_state=0).pvalue
    0.001
    """
    name, length, factor = kernel_rule(kernel, bandwidth, bandwidth_factor)
    settings = make_settings(
        length,
        [factor],
        kernel=name,
        has_groups=x_groups is not None,
        estimator=estimator,
        method=method,
        n_landmarks=n_landmarks,
        n_permutations=n_permutations,
        random_state=random_state,
        n_threads=n_threads,
    )
    with _bar(progress) as bar:
        run, settings = start(x, y, (x_groups, y_groups), settings, bar.move_to)
        fields = run.single()
    _screen(run, fields, fields["bandwidth"], has_groups=x_groups is not None)
    return _test_result(fields, settings)


def shift_test(
    x: Any,
    y: Any,
    *,
    bandwidth_factor: float = 1.0,
    n_permutations: int = 999,
    random_state: RandomState,
    n_threads: int | None,
) -> MMDTestResult:
    """Run `mmd_test` on an explainer's samples, which may well be copies of the real rows."""
    settings = make_settings(
        None,
        [bandwidth_factor],
        n_permutations=n_permutations,
        random_state=random_state,
        n_threads=n_threads,
    )
    run, _ = start(x, y, (None, None), settings, lambda _: None)
    return _test_result(run.single(), settings)


def median_bandwidth(x: Any, y: Any = None, *, n_threads: int | None = None) -> float:
    """Return the root of the median non-zero squared distance between the pooled rows.

    The median is over all pairs, at any size. If all rows are identical, the result is 1.

    Parameters
    ----------
    x, y, n_threads
        As in `mmd_test`, but `y` is optional.

    Returns
    -------
    float

    Examples
    --------
    >>> from fast_mmd import median_bandwidth
    >>> median_bandwidth([[0, 0], [3, 0], [3, 4]])
    4.0
    """
    x, y = (*as_samples(x=x), None) if y is None else as_samples(x=x, y=y)
    return _core.median_bandwidth(x, y, check_threads(n_threads))


def adaptive_mmd_test(
    x: Any,
    y: Any,
    *,
    bandwidth_factors: ArrayLike | None = None,
    method: Method = "full",
    n_landmarks: int | None = None,
    x_groups: ArrayLike | None = None,
    y_groups: ArrayLike | None = None,
    n_permutations: int = 999,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: Progress = "auto",
) -> AdaptiveTestResult:
    """Test two samples at several bandwidths, and combine them into one valid p-value.

    The median bandwidth alone is blind to differences that are fine compared with the data's
    spread. Here each bandwidth's unbiased MMD² is standardized by its mean and standard deviation
    over all splits, and the statistic is the largest. A bandwidth at which the splits differ only
    by rounding is left out.

    Parameters
    ----------
    x, y, method, n_landmarks, x_groups, y_groups, n_permutations, random_state, n_threads, progress
        As in `mmd_test`. The kernel is the Gaussian.
    bandwidth_factors : array-like, optional
        Multiples of the median bandwidth. By default 1/64, 1/32, ..., 2.

    Returns
    -------
    AdaptiveTestResult

    Examples
    --------
    Rounding changes a sample only on a fine scale:

    >>> import numpy as np
    >>> from fast_mmd import adaptive_mmd_test, mmd_test
    >>> x, y = np.random.default_rng(0).normal(scale=3, size=(2, 200))
    >>> mmd_test(x, y.round(), random_state=0).pvalue > 0.05
    True
    >>> adaptive_mmd_test(x, y.round(), random_state=0).pvalue
    0.001
    """
    settings = make_settings(
        None,
        check_factors(bandwidth_factors),
        method=method,
        n_landmarks=n_landmarks,
        n_permutations=n_permutations,
        random_state=random_state,
        n_threads=n_threads,
    )
    with _bar(progress) as bar:
        run, settings = start(x, y, (x_groups, y_groups), settings, bar.move_to)
        fields = run.adaptive()
    _screen(run, fields, float(fields["bandwidths"].min()), has_groups=x_groups is not None)
    del fields["is_too_alike"]
    return AdaptiveTestResult(**fields, method=settings.method)


def mmd_test_precomputed(
    kernel: Any,
    n_x: int,
    *,
    estimator: Literal["unbiased", "biased"] = "unbiased",
    n_permutations: int = 999,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: Progress = "auto",
) -> MMDTestResult:
    """Run `mmd_test` with any kernel, given as its matrix over the pooled rows.

    Parameters
    ----------
    kernel : array-like of shape (N, N)
        A dense symmetric matrix whose first `n_x` rows and columns belong to the first sample.
        The unbiased result does not depend on its diagonal. Larger entries must mean more alike,
        so negate distances.
    n_x : int
        The size of the first sample.
    estimator, n_permutations, random_state, n_threads, progress
        As in `mmd_test`.

    Returns
    -------
    MMDTestResult
        Its `bandwidth` is None.

    Warns
    -----
    UserWarning
        If the matrix looks like distances, or is about 0 everywhere off its diagonal.

    Examples
    --------
    Negative distances as the kernel give the energy test:

    >>> import numpy as np
    >>> from fast_mmd import mmd_test_precomputed
    >>> pooled = np.array([0, 1, 2, 7, 8, 9])
    >>> mmd_test_precomputed(-abs(pooled[:, None] - pooled), n_x=3).pvalue
    0.1
    """
    n_x = check_count("n_x", n_x, minimum=2, maximum=sys.maxsize)
    settings = make_settings(
        None,
        [1.0],
        estimator=estimator,
        n_permutations=n_permutations,
        random_state=random_state,
        n_threads=n_threads,
    )
    kernel = as_matrix("kernel", kernel)
    with _bar(progress) as bar:
        fields = _core.mmd_test_precomputed(kernel, n_x, settings, bar.move_to)
    cautions.screen_matrix(kernel)  # The engine has checked its shape and its values.
    return _test_result(fields, settings)


def witness(
    x: Any,
    y: Any,
    at: Any,
    *,
    kernel: Kernel = "gaussian",
    bandwidth: float | Literal["median"] = "median",
    bandwidth_factor: float = 1.0,
    n_threads: int | None = None,
) -> NDArray[np.float64]:
    """Return the witness function, which shows where two samples differ.

    At a point t it is the mean of k(x, t) less the mean of k(y, t): positive where `x` is denser,
    and negative where `y` is. So the rows of `y` with the lowest values are those that make it
    differ.

    Parameters
    ----------
    x, y, kernel, bandwidth, bandwidth_factor, n_threads
        As in `mmd_test`. The median comes from `x` and `y` alone.
    at : "x", "y", array-like, DataFrame or sparse matrix
        "x" or "y" stands for that sample's rows, each left out of its own sample's mean. Use it
        to find the rows that make a sample differ: passed as an array, each row would count
        against itself, which in many columns makes nearly all look drifted. An array holds other
        points, one per row, with the columns of `x` and `y`.

    Returns
    -------
    ndarray
        One value for each row of `at`.

    Examples
    --------
    Find the rows that make `y` differ:

    >>> import numpy as np
    >>> from fast_mmd import witness
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500, 2))
    >>> y[:50] += 5
    >>> suspects = witness(x, y, at="y").argsort()[:40]
    >>> bool((suspects < 50).all())
    True
    """
    rule = kernel_rule(kernel, bandwidth, bandwidth_factor)
    if isinstance(at, str):
        own_sample = ("x", "y").index(check_choice("at", at, ("x", "y")))
        x, y = as_samples(x=x, y=y)
        at = (x, y)[own_sample]
    else:
        own_sample = None
        x, y, at = as_samples(x=x, y=y, at=at)
    return _core.witness((x, y), at, own_sample, rule, check_threads(n_threads))


def _bar(progress: Progress) -> ProgressBar:
    return ProgressBar(progress, 1.0, "MMD test")


def _screen(
    run: ExactRun | LandmarkRun, fields: _core._Fields, bandwidth: float | None, *, has_groups: bool
) -> None:
    """Warn if copies of rows or rounding, and not the distributions, may decide the p-value."""
    if fields["is_too_alike"] and not has_groups:
        cautions.warn_too_alike()
    if fields["pvalue"] <= cautions.ALPHA:
        x, y = run.rows_at_hand()
        if bandwidth is not None:
            artifacts.screen_rounding(x, y, bandwidth)
        if not has_groups:
            artifacts.screen_repeats(x, y, _COPIED_SHARE)


def _test_result(fields: _core._Fields, settings: MMDSettings) -> MMDTestResult:
    return MMDTestResult(
        statistic=fields["statistic"],
        pvalue=fields["pvalue"],
        null_distribution=fields["null_distribution"],
        bandwidth=fields["bandwidth"],
        n_permutations=len(fields["null_distribution"]),
        exact=fields["exact"],
        method=settings.method,
        standard_error=fields["effect"]["standard_error"],
        _estimate=fields["effect"]["estimate"],
    )
