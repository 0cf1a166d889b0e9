import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

import textbook
from fast_mmd import median_bandwidth, mmd2, mmd_test, witness

DRAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "binary": lambda rng, shape: rng.integers(2, size=shape).astype(float),
    "tenths": lambda rng, shape: rng.integers(5, size=shape) * 0.1,
    "mostly zero": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.05),
    "heavy-tailed": lambda rng, shape: rng.standard_cauchy(size=shape),
    "confident": lambda rng, shape: 1 / (1 + np.exp(rng.normal(8, 6, size=shape))),
}
ESTIMATORS = st.sampled_from(["unbiased", "biased"])
STORAGE = st.sampled_from([np.asarray, sparse.csr_array])


@st.composite
def samples(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sample = DRAWS[draw(st.sampled_from(sorted(DRAWS)))]
    n_columns = draw(st.sampled_from([1, 1, 2, 7, 70]))
    return [sample(rng, (draw(st.integers(2, 300)), n_columns)) for _ in range(2)]


@given(samples(), STORAGE)
def test_the_median_is_that_of_all_nonzero_distances(pair, store):
    x, y = pair
    expected = textbook.median_bandwidth(x, y)
    assert median_bandwidth(store(x), store(y)) == pytest.approx(expected, rel=1e-13, abs=0)
    assert median_bandwidth(store(np.vstack(pair))) == pytest.approx(expected, rel=1e-13, abs=0)


@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize("kind", DRAWS)
def test_the_median_stays_exact_when_the_distances_are_not_all_kept(kind, n_columns):
    x = DRAWS[kind](np.random.default_rng(0), (2500, n_columns))
    expected = textbook.median_bandwidth(x)
    for n_threads in (1, 3):
        assert median_bandwidth(x, n_threads=n_threads) == pytest.approx(expected, rel=1e-14, abs=0)


@pytest.mark.filterwarnings("ignore:the bandwidth .* is so small")
@given(samples(), ESTIMATORS, STORAGE, st.sampled_from([0.02, 1.0, 50.0]))
def test_the_statistic_follows_the_definition(pair, estimator, store, factor):
    x, y = pair
    bandwidth = factor * textbook.median_bandwidth(x, y)
    options = {"bandwidth_factor": factor, "estimator": estimator}
    statistic = mmd2(store(x), store(y), **options)
    assert statistic == pytest.approx(textbook.mmd2(x, y, bandwidth, estimator), abs=1e-13)
    result = mmd_test(store(x), store(y), n_permutations=9, random_state=0, **options)
    assert result.statistic == statistic
    assert result.bandwidth == pytest.approx(bandwidth, rel=1e-13, abs=0)


@given(samples(), ESTIMATORS, STORAGE, st.sampled_from([1, 30]))
def test_weights_follow_the_definition(pair, estimator, store, skew):
    x, y = pair
    rng = np.random.default_rng(len(x))
    weights = rng.exponential(size=len(x) + len(y)) ** skew
    weights[2 : len(x) : 3] = 0
    x_weights, y_weights = np.split(weights, [len(x)])
    found = mmd2(store(x), store(y), estimator=estimator, x_weights=x_weights, y_weights=y_weights)
    assert found == pytest.approx(textbook.mmd2(x, y, None, estimator, weights), abs=1e-13)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_only_the_ratios_of_weights_matter(scale):
    x, y, weights = np.random.default_rng(0).random((3, 40))
    expected = textbook.mmd2(x, y, weights=np.r_[weights, np.ones(40)])
    assert mmd2(x, y, x_weights=weights * scale) == pytest.approx(expected, abs=1e-14)


@given(samples(), STORAGE, st.integers(0, 70))
def test_the_witness_follows_the_definition(pair, store, n_points):
    x, y = pair
    at = np.random.default_rng(0).normal(size=(n_points, x.shape[1]))
    at[:2] = y[:2][:n_points]
    bandwidth = 0.5 * textbook.median_bandwidth(x, y)
    expected = [
        textbook.gaussian(x, [t], bandwidth).mean() - textbook.gaussian(y, [t], bandwidth).mean()
        for t in at
    ]
    found = witness(store(x), store(y), store(at), bandwidth_factor=0.5)
    assert_allclose(found, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize(("sizes", "n_columns"), [((30, 47), 4), ((5000, 2), 3), ((5000, 2), 1)])
def test_swapping_the_samples_keeps_the_statistic(sizes, n_columns):
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(size, n_columns)) for size in sizes)
    forward, backward = (mmd_test(*pair, random_state=0) for pair in ((x, y), (y, x)))
    assert forward.statistic == pytest.approx(backward.statistic, abs=1e-14)
    # Each pair is taken once, since the whole matrix of 5,000 rows takes seconds.
    squares = pdist(x, "sqeuclidean"), pdist(y, "sqeuclidean"), cdist(x, y, "sqeuclidean")
    xx, yy, xy = (np.exp(own / (-2 * forward.bandwidth**2)).mean() for own in squares)
    assert forward.statistic == pytest.approx(xx + yy - 2 * xy, abs=1e-13)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [1, 6])
@pytest.mark.parametrize(
    ("shift", "scale"), [(1e8, 1), (0, 1000), (0, 1e-300), (0, 1e300), (0, 2.0**1021)]
)
def test_units_and_origin_do_not_matter(shift, scale, n_columns, store):
    # Multiples of 1/1024 take the shift without rounding.
    x, y = np.random.default_rng(0).integers(-4096, 4096, size=(2, 300, n_columns)) / 1024
    y *= 0.9375
    moved = mmd_test(store(x * scale / 2 + shift), store(y * scale / 2 + shift), random_state=0)
    plain = mmd_test(x / 2, y / 2, random_state=0)
    assert moved.statistic == pytest.approx(plain.statistic, abs=1e-13)
    assert moved.bandwidth == pytest.approx(plain.bandwidth * scale, rel=1e-13, abs=0)
    assert moved.pvalue == plain.pvalue


@pytest.mark.parametrize("n_columns", [1, 3])
def test_a_sentinel_as_large_as_a_float_can_be_is_just_an_outlier(n_columns):
    x, y = np.random.default_rng(0).normal(size=(2, 300, n_columns))
    x[0], y[0] = 1e6, -1e6
    expected = textbook.mmd2(x, y)
    x[0], y[0] = np.finfo(float).max, np.finfo(float).min
    assert mmd_test(x, y).statistic == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize(("bandwidth", "expected"), [(5e-324, 2 / 400), (1e308, 0)])
def test_extreme_bandwidths_give_the_limiting_kernels(bandwidth, expected, n_columns):
    x, y = np.random.default_rng(0).normal(size=(2, 400, n_columns))
    with pytest.warns(UserWarning, match="little or no power"):
        result = mmd_test(x, y, bandwidth=bandwidth, estimator="biased")
    assert result.statistic == pytest.approx(expected, abs=1e-14)
    assert result.pvalue == 1


def test_a_long_tied_column_matches_the_sum_over_its_levels():
    rng = np.random.default_rng(0)
    levels = np.array([0.0, 0.1, 0.7, 3.0, 1e3])
    x, y = rng.choice(levels, 200_000), rng.choice(levels[:4], 150_000)
    kernel = textbook.gaussian(levels, levels, 0.9)
    a, b = ((sample[:, None] == levels).sum(axis=0) for sample in (x, y))
    within = [(c @ kernel @ c - c.sum()) / (c.sum() * (c.sum() - 1)) for c in (a, b)]
    expected = sum(within) - 2 * (a @ kernel @ b) / (len(x) * len(y))
    assert mmd2(x, y, bandwidth=0.9) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("n_ordinary", "magnitude", "n_extreme"),
    [
        (3, 1e200, 1),
        (4, 1e200, 3),
        (3, 1e-200, 3),
        (2, 1e-200, 9),
        (40, 1e-170, 30),
        (30, 1e160, 30),
    ],
)
def test_distances_whose_squares_overflow_or_vanish_keep_their_rank(
    n_ordinary, magnitude, n_extreme, store
):
    rows = np.random.default_rng(0).normal(size=(n_ordinary + n_extreme, 2))
    rows[n_ordinary:] *= magnitude
    distances = sorted(math.dist(a, b) for a, b in itertools.combinations(rows, 2))
    middle = distances[(len(distances) - 1) // 2], distances[len(distances) // 2]
    expected = math.hypot(*middle) / math.sqrt(2)
    assert median_bandwidth(store(rows)) == pytest.approx(expected, rel=1e-13, abs=0)


WIDE_ROWS = {
    "far from the origin": lambda rows: rows + 1e6,
    "with duplicates": lambda rows: rows[np.arange(len(rows)) % 200],
    "with near duplicates": lambda rows: rows[np.arange(len(rows)) % 200] + 1e-7 * rows,
    "in two clusters": lambda rows: rows + 1e3 * (np.arange(len(rows)) % 2)[:, None],
    "with outliers": lambda rows: np.where(np.arange(len(rows))[:, None] % 50, rows, 1e9 + rows),
    "of whole numbers": np.round,
}


@pytest.mark.parametrize("n_columns", [97, 1100])
@pytest.mark.parametrize("change", WIDE_ROWS.values(), ids=WIDE_ROWS)
def test_wide_rows_keep_their_accuracy(change, n_columns):
    x, y = np.split(change(np.random.default_rng(0).normal(size=(271, n_columns))), [130])
    median = textbook.median_bandwidth(x, y)
    assert median_bandwidth(x, y) == pytest.approx(median, rel=1e-13)
    for bandwidth in (median, 1e-6):
        expected = textbook.mmd2(x, y, bandwidth)
        assert mmd2(x, y, bandwidth=bandwidth) == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize("offset", [2000, 1e9])
def test_sparse_rows_that_agree_in_a_large_column_keep_their_accuracy(offset):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 80)) * (rng.random((300, 80)) < 0.03)
    rows[:, 7] = offset + rng.integers(3, size=300)
    x, y = sparse.csr_array(rows[:140]), sparse.csr_array(rows[140:])
    assert median_bandwidth(x, y) == pytest.approx(textbook.median_bandwidth(rows), rel=1e-13)
    assert mmd2(x, y) == pytest.approx(textbook.mmd2(rows[:140], rows[140:]), abs=1e-13)


@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
@pytest.mark.parametrize("bandwidth", [1e-9, 1e-4, 0.01])
def test_one_column_under_a_tiny_bandwidth_follows_the_definition(bandwidth, estimator):
    rng = np.random.default_rng(0)
    x, y = np.split(np.append(rng.normal(size=1400), rng.normal(size=70).round(1)), [1440])
    weights = rng.random(1470)
    options = {"x_weights": weights[:1440], "y_weights": weights[1440:], "estimator": estimator}
    expected = textbook.mmd2(x, y, bandwidth, estimator, weights)
    assert mmd2(x, y, bandwidth=bandwidth, **options) == pytest.approx(expected, abs=1e-14)
