"""The sketch against its definition and the full test, and on rows that could fool it."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import textbook
from fast_mmd import _core, adaptive_mmd_test, mmd2, mmd_test
from fast_mmd._two_sample.settings import make_settings


def embeddings(sizes, n_columns=70, shift=0.15):
    """Rows away from the origin whose axes' variances fall off, in float32."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(sum(sizes), n_columns)) * np.arange(1, n_columns + 1) ** -0.3
    rows[sizes[0] :] += shift * rng.normal(size=n_columns)
    rotation = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0]
    return np.split((rows @ rotation + 3).astype(np.float32), sizes[:1])


def sketch(x, y, test=mmd_test, **options):
    return test(x, y, method="sketch", random_state=0, n_permutations=99, **options)


def parts(pooled, factor=1.0):
    """The landmarks, center, axes and bandwidth that `sketch` chooses for a few rows."""
    options = {"n_permutations": 99, "random_state": 0, "n_threads": 1}
    settings = make_settings(None, [factor], method="sketch", **options)
    pool = pooled[_core.sampled_rows(len(pooled), len(pooled), 0)]
    test = _core.LandmarkTest(pool, (2, len(pool) - 2), None, 256, settings)
    (part,) = test.plan()["parts"]
    subspace, (bandwidth,) = part["subspace"], part["bandwidths"]
    landmarks = pool[test.landmarks()][part["kept"]]
    return landmarks, subspace["center"], np.reshape(subspace["axes"], (-1, 16)), bandwidth


@pytest.mark.parametrize("factor", [0.6, 1, 3])
@pytest.mark.parametrize(
    ("sizes", "n_columns", "estimator"),
    [((3, 4), 33, "unbiased"), ((200, 150), 96, "unbiased"), ((703, 590), 70, "biased")],
)
def test_the_statistic_is_that_of_a_kernel_below_the_gaussian(sizes, n_columns, estimator, factor):
    x, y = embeddings(sizes, n_columns)
    pooled = np.vstack([x, y], dtype=float)
    result = sketch(x, y, estimator=estimator, bandwidth_factor=factor)
    kernel = textbook.sketched_kernel(pooled, *parts(pooled, factor))
    expected = textbook.mmd2_of_split(kernel, np.arange(len(pooled)) < len(x), estimator)
    assert result.statistic == pytest.approx(expected, rel=2e-4, abs=2e-6)
    missed = textbook.gaussian(pooled, pooled, result.bandwidth) - kernel
    assert np.linalg.eigvalsh(missed[:400, :400]).min() > -1e-5


def test_groups_of_uneven_sizes_get_the_statistic_of_that_kernel_too():
    x, y = embeddings((200, 150))
    pooled, rng = np.vstack([x, y], dtype=float), np.random.default_rng(0)
    labels = np.concatenate([rng.integers(60, size=200), rng.integers(30, 80, size=150)])
    result = sketch(x, y, x_groups=labels[:200], y_groups=labels[200:])
    kernel = textbook.sketched_kernel(pooled, *parts(pooled))
    expected = textbook.mmd2_between_groups(kernel, np.arange(350) < 200, labels)
    assert result.statistic == pytest.approx(expected, rel=2e-4)
    assert result.standard_error == pytest.approx(textbook.jackknife(kernel, 200, labels), rel=1e-3)


def test_the_axes_hold_nearly_as_much_variance_as_the_principal_ones():
    pooled = np.vstack(embeddings((250, 250)), dtype=float)
    axes, covariance = parts(pooled)[2], np.cov(pooled.T)
    np.testing.assert_allclose(axes.T @ axes, np.eye(16), atol=1e-6)
    assert np.trace(axes.T @ covariance @ axes) > 0.97 * np.linalg.eigvalsh(covariance)[-16:].sum()


def shifted(x, y):
    return x, y + np.eye(y.shape[1])[-1]


def correlated(x, y):
    y[:, 1] = 0.8 * y[:, 0] + 0.6 * y[:, 1]
    return x, y


def changed_in_a_far_third(x, y):
    # The median distance is that within a cluster, so the far one gets no linear term.
    x[::3, 2] += 100
    y[::3, 2] += 100
    y[::3, -1] += 3
    return x, y


@pytest.mark.parametrize("n_columns", [10, 60])
@pytest.mark.parametrize(
    ("change", "share"),
    [
        (shifted, 0.95),
        (lambda x, y: (x, 1.2 * y), 0.95),
        (correlated, 0.9),
        (changed_in_a_far_third, 0.7),
    ],
)
def test_it_keeps_most_of_the_full_mmd(change, share, n_columns):
    rows = np.random.default_rng(0).normal(size=(2, 2000, n_columns))
    x, y = change(*rows * np.where(np.arange(n_columns) < 2, 2, 1))
    result = sketch(x, y)
    assert share < result.statistic / mmd2(x, y, bandwidth=result.bandwidth) < 1.02


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [10, 100])
def test_three_far_rows_among_thousands_are_seen(n_columns, store):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(3000, n_columns)), rng.normal(size=(150, n_columns))
    y[:3] *= 0.1
    y[:3, 0] += 2.5 * n_columns**0.5
    result = sketch(store(x), store(y), adaptive_mmd_test, bandwidth_factors=[1 / 8, 1])
    assert result.pvalue == 0.01


@pytest.mark.parametrize("seed", range(5))
def test_a_small_cluster_among_the_uniform_landmarks_keeps_one_of_them(seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 1000, 4))
    y[:40] = 0.1 * y[:40] + 30
    result = sketch(x, y, estimator="biased")
    assert result.statistic > 0.95 * mmd2(x, y, bandwidth=result.bandwidth, estimator="biased")


FORMS = {
    "float64": lambda rows: rows.astype(float),
    "Fortran order": np.asfortranarray,
    "Dask": lambda rows: da.from_array(rows, chunks=(1777, 40)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_neither_the_container_nor_the_threads_change_a_bit(form):
    # Each of x's cells gets more rows than a thread can sum before it must hand them in.
    x, y = embeddings((40_000, 9_000), 41)
    x[7, 3] = 3e38
    assert sketch(form(x), form(y), n_threads=3) == sketch(x, y, n_threads=1)


def test_long_sums_estimate_the_populations_mmd():
    x, y = np.random.default_rng(0).standard_normal((2, 60_000, 40), np.float32)
    y[:, 0] += 0.5
    expected = 2 * (81 / 83) ** 20 * (1 - np.exp(-0.25 / 166))  # For normal rows and σ = 9.
    low, high = sketch(x, y, bandwidth=9.0).confidence_interval(0.999)
    assert low < expected < high < 1.1 * expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_that_only_the_pass_meets_is_named(value, dtype):
    x, y = (rows.astype(dtype) for rows in embeddings((20_000, 20_000), 33))
    row = np.setdiff1d(np.arange(30_000, 40_000), _core.sampled_rows(40_000, 8192, 0))[0] - 20_000
    y[row, 32] = value
    with pytest.raises(ValueError, match=f"y has (NaN|infinity) at row {row}, column 32"):
        sketch(x, y)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-200), (0, 1e200)])
def test_units_and_origin_do_not_matter(shift, scale):
    x, y = (rows.astype(float) for rows in embeddings((700, 600)))
    moved = sketch(x * scale + shift, y * scale + shift)
    assert moved.statistic == pytest.approx(sketch(x, y).statistic, rel=1e-3)


@pytest.mark.parametrize("outlier", [1e4, 1e30, -1.7e308])
def test_forty_outliers_take_neither_the_axes_nor_the_digits(outlier):
    x, y = (rows.astype(float) for rows in embeddings((1000, 1000)))
    x[range(40), range(40)] = 1e4
    expected = mmd2(x, y, bandwidth=5.0)
    x[range(40), range(40)] = outlier
    assert sketch(x, y, bandwidth=5.0).statistic == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("rank", [0, 1, 5])
def test_wide_rows_of_low_rank_lose_nothing(rank):
    rng = np.random.default_rng(0)
    x, y = rng.uniform([[[0]], [[0.2]]], 1, (2, 200, rank)) @ rng.normal(size=(rank, 50))
    assert sketch(x, y).statistic == pytest.approx(mmd2(x, y), rel=0.01)


def test_wide_rows_that_are_mostly_identical_keep_their_mmd_and_get_no_warning():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x, y = rng.normal([[[0]], [[1]]], size=(2, 500, 40)) * (rng.random((2, 500, 1)) < 0.07)
        result = sketch(x, y, bandwidth=8.0)
        assert result.statistic == pytest.approx(mmd2(x, y, bandwidth=8.0), rel=0.1)


def test_a_small_bandwidth_or_another_kernel_uses_landmarks_alone():
    x, y = embeddings((100, 120))
    for options in ({"bandwidth_factor": 0.3}, {"kernel": "laplace"}):
        assert sketch(x, y, **options).statistic == pytest.approx(mmd2(x, y, **options), abs=1e-6)


@pytest.mark.filterwarnings("ignore:the sketch captures only")
def test_each_adaptive_bandwidth_gets_the_single_tests_result_in_any_order():
    x, y = embeddings((700, 600))
    factors = [1, 0.25, 2, 0.125, 1]
    adaptive = sketch(x, y, adaptive_mmd_test, bandwidth_factors=factors)
    singles = [sketch(x, y, bandwidth_factor=factor).statistic for factor in factors]
    assert adaptive.statistics.tolist() == pytest.approx(singles, rel=1e-3)


@pytest.mark.parametrize(
    ("factor", "advice"), [(0.45, "Give a band"), (0.1, "Raise"), (1e9, "Raise")]
)
def test_a_sketch_that_captures_little_gives_a_warning(factor, advice):
    x, y = np.random.default_rng(0).normal(size=(2, 2000, 200))
    with pytest.warns(UserWarning, match=f"the sketch captures only .* {advice}") as caught:
        sketch(x, y, bandwidth_factor=factor)
    assert caught[0].filename == __file__
