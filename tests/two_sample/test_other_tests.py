import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import textbook
from fast_mmd import adaptive_mmd_test, mmd_test, mmd_test_precomputed

X, Y = np.random.default_rng(0).normal(size=(2, 5, 2)) * [[[1]], [[2]]]
POOLED = np.vstack([X, Y])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_adaptive_statistic_is_the_largest_standardized_mmd(store):
    factors = np.array([0.125, 0.5, 2])
    bandwidths = factors * textbook.median_bandwidth(X, Y)
    nulls = np.array([textbook.exact_null(textbook.pooled_kernel(X, Y, b), 5) for b in bandwidths])
    maxima = ((nulls.T - nulls.mean(axis=1)) / nulls.std(axis=1)).max(axis=1)

    result = adaptive_mmd_test(store(X), store(Y), bandwidth_factors=factors)
    assert result.statistic == pytest.approx(maxima[0], rel=1e-5)
    assert result.pvalue == np.mean(maxima >= maxima[0] - 1e-12)
    assert_allclose(result.bandwidths, bandwidths)
    assert_allclose(result.statistics, nulls[:, 0], rtol=0, atol=1e-14)
    assert_allclose(result.pvalues, np.mean(nulls >= nulls[:, :1] - 1e-14, axis=1))


@pytest.mark.parametrize("n_columns", [1, 4])
def test_each_default_bandwidth_gets_the_single_tests_result(n_columns):
    x, y = np.random.default_rng(1).normal(size=(2, 400, n_columns))
    result = adaptive_mmd_test(x, y, random_state=3)
    singles = [mmd_test(x, y, bandwidth_factor=2.0**k, random_state=3) for k in range(-6, 2)]
    assert result.bandwidths.tolist() == [single.bandwidth for single in singles]
    assert result.statistics.tolist() == [single.statistic for single in singles]
    assert result.pvalues.tolist() == [single.pvalue for single in singles]


def test_bandwidths_that_see_only_rounding_are_left_out():
    padded = adaptive_mmd_test(X, Y, bandwidth_factors=[1e-9, 1, 1e8, 1e12])
    plain = adaptive_mmd_test(X, Y, bandwidth_factors=[1])
    assert (padded.statistic, padded.pvalue) == (plain.statistic, mmd_test(X, Y).pvalue)


@pytest.mark.parametrize("pooled", [np.ones((12, 3)), np.eye(12)])
def test_the_adaptive_test_does_not_reject_when_all_splits_tie(pooled):
    result = adaptive_mmd_test(pooled[:5], pooled[5:])
    assert (result.statistic, result.pvalue) == (0, 1)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e300])
@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
@pytest.mark.parametrize("n_x", [3, 5, 8])
def test_any_symmetric_kernel_gives_its_exact_null(n_x, estimator, scale):
    kernel = (POOLED @ POOLED.T + 1) ** 3
    null = textbook.exact_null(kernel, n_x, estimator)
    result = mmd_test_precomputed(kernel * scale, n_x, estimator=estimator)
    assert result.bandwidth is None
    assert result.statistic / scale == pytest.approx(null[0], abs=1e-13 * kernel.max())
    assert result.pvalue == np.mean(null >= null[0] - 1e-14 * kernel.max())
    found = np.sort(result.null_distribution) / scale
    assert_allclose(found, np.sort(null), rtol=0, atol=1e-5 * null.std())


def test_the_unbiased_result_ignores_the_diagonal():
    x, y = np.random.default_rng(0).normal(size=(2, 50, 2))
    kernel = textbook.pooled_kernel(x, y)
    expected = mmd_test_precomputed(kernel, 50, random_state=0)
    np.fill_diagonal(kernel, np.linspace(-1e300, 1e300, 100))
    assert mmd_test_precomputed(kernel, 50, random_state=0) == expected
    assert expected.pvalue == mmd_test(x, y, random_state=0).pvalue


@pytest.mark.parametrize("value", [0.0, -3.3, 7.1])
@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
def test_a_constant_kernel_is_never_significant(value, estimator):
    assert mmd_test_precomputed(np.full((70, 70), value), 30, estimator=estimator).pvalue == 1


@pytest.mark.parametrize(
    ("kernel", "n_x", "error", "message"),
    [
        (np.ones((4, 5)), 2, ValueError, "kernel must be a square matrix"),
        (np.triu(np.ones((4, 4))), 2, ValueError, "kernel is not symmetric.*row 0, column 1"),
        (np.diag([1, 1, np.nan, 1]), 2, ValueError, "kernel has NaN at row 2, column 2"),
        (np.eye(4), 3, ValueError, "n_x is 3 and kernel has 4 rows"),
        (np.eye(4), 1, ValueError, "n_x must be at least 2"),
        (sparse.eye(4), 2, TypeError, "kernel must be dense"),
        (np.outer([1, 1, -1, -1], [1, 1, -1, -1]) * 1e308, 2, ValueError, "overflows"),
    ],
)
def test_an_unusable_kernel_is_refused(kernel, n_x, error, message):
    with pytest.raises(error, match=message):
        mmd_test_precomputed(kernel, n_x)
