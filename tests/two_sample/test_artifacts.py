"""Rounding and copies of rows, which can pass for a difference between the distributions."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from fast_mmd import adaptive_mmd_test, mmd_test, omnibus_test


def seeded(x, y, test=omnibus_test, **options):
    return test(x, y, random_state=0, n_permutations=99, **options)


def levels(size, n_columns=3, shares=(0.3, 0.3, 0.3, 0.1)):
    return np.random.default_rng(0).choice([0.1, 0.2, 0.7, 0], (2, size, n_columns), p=shares)


def normal(size, n_columns=5):
    return np.random.default_rng(0).normal(size=(2, size, n_columns))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, da.from_array])
@pytest.mark.parametrize("size", [100, 2500])
@pytest.mark.parametrize(
    "rounded",
    [lambda y: y.astype(np.float32), lambda y: y * (1 + 3e-16), lambda y: y * (1 - 3e-7)],
    ids=["float32", "last bit", "arithmetic in float32"],
)
def test_the_omnibus_test_does_not_take_the_rounding_of_ties_for_a_difference(rounded, size, store):
    x, y = levels(size)
    expected = seeded(store(x), store(y)).pvalue
    assert expected > 0.1
    assert seeded(store(x), store(rounded(y))).pvalue == pytest.approx(expected, abs=0.03)


def test_a_constant_column_in_float32_is_not_blamed_for_a_change_in_another():
    x, y = normal(100)
    x[:, 0] = y[:, 0] = 0.1
    y[:, 3] += 1
    assert seeded(x, y.astype(np.float32)).columns == (3,)


@pytest.mark.parametrize(
    "column",
    [np.full(100, 20240101), 1e9 + np.arange(100) % 20 / 8, np.full(100, 5e4 + 0.5)],
    ids=["whole numbers", "many levels far from 0", "beyond float32's rounding"],
)
def test_close_ties_that_are_no_rounding_still_differ(column):
    x, y = normal(100)
    x[:, 2], y[:, 2] = column, column + 1
    assert seeded(x, y).columns == (2,)


@pytest.mark.parametrize("test", [mmd_test, adaptive_mmd_test])
@pytest.mark.parametrize("method", ["full", "sketch"])
def test_a_median_that_is_only_rounding_gets_a_warning(method, test):
    x, y = levels(200, 1, (0.9, 0.05, 0.05, 0))
    with pytest.warns(UserWarning, match=r"0\.69999998\d* against 0\.7 in column 0") as caught:
        seeded(x, y.astype(np.float32), test, method=method)
    assert caught[0].filename == __file__
    assert seeded(x.astype(np.float32), y.astype(np.float32), test, method=method).pvalue > 0.05


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_copies_of_rows_that_make_the_omnibus_test_reject_get_a_warning(store):
    x, y = normal(200)
    copied = np.r_[0:200, 0:50]
    with pytest.warns(UserWarning, match="the second sample has copies of its own rows"):
        assert seeded(store(x), store(y[copied])).pvalue <= 0.05
    groups = {"x_groups": range(200), "y_groups": 200 + copied}
    assert seeded(store(x), store(y[copied]), **groups).pvalue > 0.05


@pytest.mark.parametrize("method", ["full", "binned", "landmarks", "sketch"])
def test_copies_of_rows_that_make_mmd_test_reject_get_a_warning(method):
    x, y = normal(30)
    with pytest.warns(UserWarning, match="the first sample has copies of its own rows"):
        assert (
            seeded(x.repeat(20, axis=0), y.repeat(20, axis=0), mmd_test, method=method).pvalue
            <= 0.05
        )


@pytest.mark.parametrize("test", [mmd_test, omnibus_test])
def test_independent_rows_that_repeat_get_no_warning(test):
    rng, (x, y) = np.random.default_rng(0), normal(300)
    with_zeros = np.where(np.arange(300)[:, None] < 100, 0, y + 1)
    for samples in [
        (rng.choice(x, 300), rng.choice(x[x[:, 0] > 0], 300)),
        (rng.poisson(1, (300, 2)), rng.poisson(12, (300, 2))),
        (x[:, :2], (y[:, :2] + 1).round()),
        (x, with_zeros),
    ]:
        assert seeded(*samples, test).pvalue == 0.01


@pytest.mark.parametrize("method", ["landmarks", "sketch"])
def test_a_sample_too_small_to_reach_the_pool_needs_no_screening(method):
    many = normal(200_000, 2)[0]
    few = 0.1 * many[:12] + 1.5
    for samples in (few, many), (many, few):
        assert seeded(*samples, mmd_test, method=method).pvalue == 0.01


@pytest.mark.parametrize("test", [mmd_test, adaptive_mmd_test, omnibus_test])
def test_ties_at_the_ends_of_float64_overflow_nothing(test):
    x, y = normal(60)
    x[:5], x[5:10] = np.nan_to_num(-np.inf), np.nan_to_num(np.inf)
    assert seeded(x, y + 2, test).pvalue == 0.01
