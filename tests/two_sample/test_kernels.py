"""The Laplace and the energy kernel, the witness's own rows, and the warnings of lost power."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist

import textbook
from fast_mmd import adaptive_mmd_test, mmd2, mmd_test, mmd_test_precomputed, witness

KERNELS = pytest.mark.parametrize("kernel", ["laplace", "energy"])


def samples(n_columns, sizes=(90, 70)):
    rng = np.random.default_rng(0)
    return rng.normal(size=(sizes[0], n_columns)), rng.normal(0.4, size=(sizes[1], n_columns))


def pooled_matrix(kernel, x, y):
    pooled = np.vstack([x, y])
    return textbook.named_kernel(kernel, pooled, pooled, textbook.median_bandwidth(pooled))


@KERNELS
@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [1, 5, 200])
@pytest.mark.parametrize("sizes", [(90, 70), (400, 700)])
def test_the_test_is_that_of_the_kernels_matrix(sizes, n_columns, store, estimator, kernel):
    x, y = samples(n_columns, sizes)
    x[:20] = y[:20] + 1e-7  # Close pairs lose their digits in inner products.
    matrix = pooled_matrix(kernel, x, y)
    expected = textbook.mmd2_of_split(matrix, np.arange(len(matrix)) < len(x), estimator)
    options = {"kernel": kernel, "estimator": estimator}
    result = mmd_test(store(x), store(y), random_state=0, **options)
    assert result.statistic == pytest.approx(expected, abs=1e-12)
    assert mmd2(store(x), store(y), **options) == pytest.approx(expected, abs=1e-12)
    reference = mmd_test_precomputed(matrix, len(x), estimator=estimator, random_state=0)
    assert result.null_distribution == pytest.approx(reference.null_distribution, abs=1e-7)
    assert (result.bandwidth is None) == (kernel == "energy")


@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
def test_the_energy_distance_is_scipys(scale):
    x, y = (scale * sample.ravel() for sample in samples(1))
    weights = np.random.default_rng(1).random(len(x))
    found = mmd2(x, y, kernel="energy", estimator="biased", x_weights=weights)
    assert found == pytest.approx(stats.energy_distance(x, y, weights) ** 2, rel=1e-10, abs=0)


def test_laplace_with_every_row_a_landmark_is_the_full_statistic():
    x, y = samples(4)
    projected = mmd_test(x, y, kernel="laplace", method="landmarks", random_state=0)
    assert projected.statistic == pytest.approx(mmd2(x, y, kernel="laplace"), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "rbf"}, "kernel must be"),
        ({"kernel": "energy", "bandwidth": 2.0}, "bandwidth has no effect"),
        ({"kernel": "energy", "method": "landmarks"}, "cannot be projected"),
    ],
)
def test_bad_kernel_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mmd_test(*samples(2), **options)


@pytest.mark.parametrize("kernel", ["gaussian", "laplace", "energy"])
@pytest.mark.parametrize("n_columns", [1, 5])
def test_the_witness_at_a_sample_leaves_each_row_out(n_columns, kernel):
    x, y = samples(n_columns)
    matrix = pooled_matrix(kernel, x, y)
    np.fill_diagonal(matrix, np.nan)
    expected = np.nanmean(matrix[:, : len(x)], axis=1) - np.nanmean(matrix[:, len(x) :], axis=1)
    found = [witness(x, y, at=name, kernel=kernel) for name in "xy"]
    assert np.concatenate(found) == pytest.approx(expected, abs=1e-12)


def test_wide_rows_of_one_distribution_do_not_all_look_drifted():
    x, y = np.random.default_rng(0).normal(size=(2, 100, 768))
    assert (witness(x, y, at=y) < 0).mean() > 0.9
    assert 0.2 < (witness(x, y, at="y") < 0).mean() < 0.8


@pytest.mark.parametrize("method", ["full", "binned"])
@pytest.mark.parametrize(("bandwidth", "fault"), [(1e-3, "underflows"), (1e9, "rounds to about 1")])
def test_a_kernel_that_sees_nothing_gets_a_warning(bandwidth, fault, method):
    with pytest.warns(UserWarning, match=fault) as caught:
        mmd_test(*samples(10), bandwidth=bandwidth, method=method)
    assert caught[0].filename == __file__


def test_adaptive_factors_that_see_nothing_get_a_warning():
    with pytest.warns(UserWarning, match="Include a factor near 1"):
        adaptive_mmd_test(*samples(10), bandwidth_factors=[1e-4])


def test_a_matrix_of_distances_gets_a_warning_and_a_kernel_without_diagonal_none():
    pooled = np.vstack(samples(5))
    distances = cdist(pooled, pooled)
    with pytest.warns(UserWarning, match="looks like a matrix of distances"):
        assert mmd_test_precomputed(distances, 90, random_state=0).pvalue > 0.9
    with pytest.warns(UserWarning, match="underflows"):
        mmd_test_precomputed(np.exp(-1000 * distances**2), 90)
    assert mmd_test_precomputed(np.exp(-distances / 3) - np.eye(160), 90).pvalue < 0.05


@pytest.mark.parametrize("method", ["full", "landmarks"])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_are_matched_by_name_and_a_swamping_column_is_named(frame, method):
    x, y = (dict(zip(["age", "income", "visits"], rows.T, strict=True)) for rows in samples(3))
    options = {"method": method, "random_state": 0}
    reordered = mmd_test(frame(x), frame(dict(reversed(y.items()))), **options)
    assert reordered == mmd_test(*samples(3), **options)
    with pytest.warns(UserWarning, match="column 'income' swamps the rest"):
        mmd_test(*(frame(rows | {"income": 1000 * rows["income"]}) for rows in (x, y)), **options)
