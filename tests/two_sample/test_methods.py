"""The methods that permute bins against the definitions, and the choice among all methods."""

import pickle
import warnings

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import textbook
from fast_mmd import (
    AdaptiveTestResult,
    MMDTestResult,
    _core,
    adaptive_mmd_test,
    median_bandwidth,
    mmd2,
    mmd_test,
    omnibus_test,
)

FAST = pytest.mark.parametrize("method", ["binned", "landmarks", "sketch"])
ESTIMATORS = pytest.mark.parametrize("estimator", ["unbiased", "biased"])
STORES = pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
# Sizes that leave no rows over, a few in both samples, and most of either one.
SIZES = pytest.mark.parametrize("sizes", [(512, 512), (703, 590), (20, 900), (1500, 70)])
ignoring_the_share = pytest.mark.filterwarnings("ignore:n_landmarks=.* captures only")


def samples(sizes, n_columns, shift=0.2):
    """The k-th column is in one row out of √k, so that sparse rows have common and rare ones."""
    rng = np.random.default_rng(0)
    shape = (sum(sizes), n_columns)
    rows = rng.normal(size=shape) * (rng.random(shape) < np.arange(1, n_columns + 1) ** -0.5)
    rows[sizes[0] :, 0] += shift
    return rows[: sizes[0]], rows[sizes[0] :]


@STORES
@ESTIMATORS
@SIZES
def test_binned_has_the_exact_statistic_and_median(sizes, estimator, store):
    x, y = samples(sizes, 4)
    result = mmd_test(store(x), store(y), method="binned", estimator=estimator, random_state=0)
    assert result.statistic == pytest.approx(textbook.mmd2(x, y, None, estimator), abs=1e-12)
    assert result.bandwidth == pytest.approx(textbook.median_bandwidth(x, y), rel=1e-13)
    assert result.method == "binned"


@pytest.mark.parametrize(("sizes", "n_columns"), [((3, 4), 2), ((250, 261), 3), ((900, 800), 1)])
def test_binned_is_the_full_test_for_few_rows_or_one_column(sizes, n_columns):
    x, y = samples(sizes, n_columns)
    binned, full = (mmd_test(x, y, method=m, random_state=0) for m in ("binned", "full"))
    assert binned.null_distribution.tolist() == full.null_distribution.tolist()


@FAST
@ESTIMATORS
@pytest.mark.parametrize("swap", [False, True])
def test_every_null_value_is_the_statistic_of_some_split_of_the_rows(method, estimator, swap):
    # Rows are 0 or 1, so a split's statistic follows from the number of ones that it gives x.
    m, n = (1203, 150) if swap else (150, 1203)
    ones = np.random.default_rng(0).random(m + n) < 0.3
    pooled = np.column_stack([ones, ones])
    options = {"method": method, "estimator": estimator, "bandwidth": 1.0, "random_state": 0}
    result = mmd_test(pooled[:m], pooled[m:], **options)
    in_x = np.arange(ones.sum() + 1)
    p, q = in_x / m, (ones.sum() - in_x) / n
    possible = (p - q) ** 2
    if estimator == "unbiased":
        possible -= p * (1 - p) / (m - 1) + q * (1 - q) / (n - 1)
    possible *= 2 * (1 - np.exp(-1))
    gaps = abs(result.null_distribution[:, None] - possible).min(axis=1)
    if method == "binned" or estimator == "biased":
        assert gaps.max() < (1e-13 if method == "binned" else 1e-8)
    else:  # Pairs within a bin are left out, which is unbiased all the same.
        assert abs(result.null_distribution.mean()) < 0.15 * result.null_distribution.std()
    full = mmd_test(pooled[:m], pooled[m:], **options | {"method": "full"})
    assert result.null_distribution.std() == pytest.approx(full.null_distribution.std(), rel=0.3)


@STORES
@ESTIMATORS
@pytest.mark.filterwarnings("ignore:the bandwidth .* is so small")
@pytest.mark.parametrize("factor", [0.1, 1, 4])
@pytest.mark.parametrize(("sizes", "n_columns"), [((3, 4), 2), ((200, 150), 1), ((90, 210), 300)])
def test_with_every_row_a_landmark_the_test_is_the_full_one(
    sizes, n_columns, factor, estimator, store
):
    x, y = samples(sizes, n_columns)
    options = {"estimator": estimator, "bandwidth_factor": factor, "random_state": 0}
    result = mmd_test(store(x), store(y), method="landmarks", n_landmarks=10**30, **options)
    full = mmd_test(x, y, **options)
    expected = textbook.mmd2(x, y, factor * textbook.median_bandwidth(x, y), estimator)
    assert result.statistic == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(result.null_distribution, full.null_distribution, atol=1e-6)
    assert (result.exact, result.method) == (full.exact, "landmarks")


@ignoring_the_share
@STORES
@SIZES
@pytest.mark.parametrize("n_columns", [5, 200])
def test_the_statistic_is_that_of_the_projected_kernel(sizes, n_columns, store):
    x, y = samples(sizes, n_columns)
    options = {"n_landmarks": 37, "estimator": "biased", "random_state": 5}
    result = mmd_test(store(x), store(y), method="landmarks", **options)
    pooled = np.vstack([x, y])
    landmarks = pooled[_core.sampled_rows(len(pooled), 37, 5)[:37]]
    kernel = textbook.projected_kernel(pooled, landmarks, result.bandwidth)
    expected = textbook.mmd2_of_split(kernel, np.arange(len(pooled)) < len(x), "biased")
    assert result.statistic == pytest.approx(expected, rel=1e-4)
    assert result.bandwidth == pytest.approx(median_bandwidth(x, y), rel=0.08)


def test_landmarks_are_drawn_evenly_from_the_pooled_rows():
    firsts = np.array([_core.sampled_rows(600, 10, seed)[[0, 9]] for seed in range(3000)])
    counts = np.bincount(firsts.ravel() // 100)
    assert abs(counts - 1000).max() < 4 * np.sqrt(1000)
    assert sorted(_core.sampled_rows(400, 10, 0)) == list(range(400))


def test_a_long_pass_estimates_the_populations_mmd():
    x, y = np.random.default_rng(0).standard_normal((2, 200_000, 3), dtype=np.float32)
    y[:, 0] += 0.5
    expected = 2 * (4 / 6) ** 1.5 * (1 - np.exp(-0.25 / 12))  # For normal rows and σ = 2.
    result = mmd_test(x, y, method="landmarks", bandwidth=2.0, random_state=0)
    assert result.statistic == pytest.approx(expected, rel=0.04)
    assert result.pvalue == 0.001


@STORES
@pytest.mark.parametrize("n_columns", [3, 40])
@pytest.mark.parametrize("outlier", [1e6, 1e30, -1.7e308])
def test_a_far_outlier_among_the_landmarks_costs_the_others_no_digits(outlier, n_columns, store):
    x, y = samples((150, 200), n_columns)
    x[3] = 1e4
    expected = textbook.mmd2(x, y, 2.0)
    x[3] = outlier
    options = {"method": "landmarks", "n_landmarks": 350, "bandwidth": 2.0, "random_state": 0}
    assert mmd_test(store(x), store(y), **options).statistic == pytest.approx(expected, abs=2e-7)


@pytest.mark.parametrize("n_columns", [3, 40])
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-200), (0, 1e200)])
def test_landmarks_ignore_units_and_origin(shift, scale, n_columns):
    x, y = samples((700, 600), n_columns)
    plain, moved = (
        mmd_test(x * factor + offset, y * factor + offset, method="landmarks", random_state=0)
        for offset, factor in ((0, 1), (shift, scale))
    )
    assert moved.statistic == pytest.approx(plain.statistic, abs=1e-7)


def test_wide_rows_in_tight_clusters_keep_their_digits():
    x, y = samples((150, 150), 40)
    for rows in (x, y):
        rows[::2] += 300
    result = mmd_test(x, y, method="landmarks", n_landmarks=300, bandwidth=4.0, random_state=0)
    assert result.statistic == pytest.approx(mmd2(x, y, bandwidth=4.0), abs=1e-6)


@FAST
@STORES
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_identical_rows_are_never_significant(value, store, method):
    x, y = store(np.full((701, 3), value)), store(np.full((1502, 3), value))
    result = mmd_test(x, y, method=method)
    assert (result.statistic, result.pvalue, result.bandwidth) == (0, 1, 1)
    assert adaptive_mmd_test(x, y, method=method).pvalue == 1


@FAST
@STORES
@pytest.mark.parametrize("test", [mmd_test, adaptive_mmd_test])
def test_the_thread_count_changes_no_bit(test, store, method):
    x, y = map(store, samples((900, 1300) if method == "binned" else (9000, 5000), 30))
    one, three = (test(x, y, method=method, random_state=1, n_threads=n) for n in (1, 3))
    assert one == three


@ignoring_the_share
@FAST
def test_each_adaptive_bandwidth_gets_the_single_tests_result(method):
    x, y = samples((700, 800), 3, shift=0.1)
    options = {"method": method, "random_state": 0}
    adaptive = adaptive_mmd_test(x, y, bandwidth_factors=[0.1, 1, 2], **options)
    singles = [mmd_test(x, y, bandwidth_factor=factor, **options) for factor in (0.1, 1, 2)]
    # In float32, the smallest bandwidth decides how the distances are rounded.
    assert adaptive.statistics.tolist() == pytest.approx([s.statistic for s in singles], abs=1e-8)
    assert adaptive.pvalues.tolist() == [single.pvalue for single in singles]
    assert adaptive.method == method


@FAST
@pytest.mark.filterwarnings("ignore:the samples are far more alike")
def test_the_adaptive_test_sees_what_the_median_misses(method):
    x = np.random.default_rng(0).normal(scale=3, size=(1500, 2))
    assert mmd_test(x, x.round(), method=method, random_state=0).pvalue > 0.5
    assert adaptive_mmd_test(x, x.round(), method=method, random_state=0).pvalue < 0.01


@pytest.mark.parametrize("options", [{"n_landmarks": 10}, {"bandwidth_factor": 0.1}])
def test_landmarks_that_capture_little_give_a_warning(options):
    x, y = np.random.default_rng(0).normal(size=(2, 2000, 100))
    with pytest.warns(UserWarning, match="n_landmarks") as caught:
        mmd_test(x, y, method="landmarks", random_state=0, **options)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("unit", [1e-9, 1])
@pytest.mark.parametrize("method", ["landmarks", "sketch"])
def test_rows_too_rare_to_be_sampled_give_a_warning(unit, method):
    x, y = np.zeros((2, 100_000, 2))
    y[:3] = unit
    with pytest.warns(UserWarning, match="n_landmarks"):
        mmd_test(x, y, method=method, random_state=0)


def test_absurd_bandwidths_do_not_blind_the_adaptive_test_to_the_others():
    x, y = samples((700, 600), 3, shift=0.5)
    options = {"bandwidth_factors": [1e-30, 1, 1e30], "method": "landmarks", "random_state": 0}
    assert adaptive_mmd_test(x, y, **options).pvalue < 0.01


@pytest.mark.parametrize("test", [mmd_test, adaptive_mmd_test])
@pytest.mark.parametrize("method", ["full", "binned"])
@STORES
def test_a_long_wait_is_announced_before_it_starts(test, method, store):
    rows = store(np.random.default_rng(0).normal(size=(400_000, 2)))
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="'landmarks'"):
        test(rows, rows, method=method, n_threads=2)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"method": "linear"}, ValueError),
        ({"n_landmarks": 100}, ValueError),
        ({"method": "auto", "n_landmarks": 100}, ValueError),
        ({"method": "sketch", "kernel": "energy"}, ValueError),
        ({"method": "landmarks", "n_landmarks": 0}, ValueError),
        ({"method": "landmarks", "n_landmarks": 2.5}, TypeError),
        ({"method": "landmarks", "n_permutations": 10**14}, MemoryError),
    ],
)
def test_unusable_options_are_refused_by_name(options, error):
    with pytest.raises(error, match=list(options)[-1]):
        mmd_test(*samples((700, 600), 2), **options)


def test_too_many_landmarks_are_a_memory_error():
    rows = np.arange(500_000.0)
    with pytest.raises(MemoryError, match="n_landmarks"):
        mmd_test(rows, rows, method="landmarks", n_landmarks=10**6)


@pytest.mark.parametrize(
    ("shape", "options", "method"),
    [
        ((1000, 3), {}, "full"),
        ((1001, 3), {}, "binned"),
        ((2000, 700), {}, "sketch"),
        ((10_000, 3), {}, "sketch"),
        ((10_000, 1), {"kernel": "energy"}, "binned"),
    ],
)
def test_auto_gives_the_result_of_the_method_that_it_names(shape, options, method):
    x, y = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    options = options | {"n_permutations": 19, "random_state": 0}
    landmarks = {"n_landmarks": 256} if (shape[1], method) == (3, "sketch") else {}
    expected = mmd_test(x, y, method=method, **landmarks, **options)
    assert mmd_test(x, y, method="auto", **options) == expected


def test_auto_keeps_the_mmd_of_a_change_of_correlation_in_narrow_rows():
    x, y = np.random.default_rng(0).normal(size=(2, 9000, 10))
    y[:, 1] = 0.7 * y[:, 0] + 0.51**0.5 * y[:, 1]
    result = mmd_test(x, y, method="auto", n_permutations=1, random_state=0)
    assert result.method == "sketch"
    assert result.statistic == pytest.approx(mmd2(x, y, bandwidth=result.bandwidth), rel=0.05)


@pytest.mark.parametrize("form", [sparse.csr_array, da.from_array])
def test_auto_loads_a_small_sample_of_any_form(form):
    x, y = samples((40, 30), 5)
    result = adaptive_mmd_test(form(x), y, method="auto", random_state=0)
    assert result.statistic == pytest.approx(adaptive_mmd_test(x, y, random_state=0).statistic)
    assert result.method == "full"


@pytest.mark.parametrize("test", [mmd_test, adaptive_mmd_test])
@pytest.mark.parametrize("method", ["full", "binned", "landmarks", "sketch"])
@pytest.mark.parametrize(("n_columns", "n_copied"), [(1, 300), (5, 300), (100, 220)])
def test_a_sample_that_copies_the_other_gets_a_warning(n_columns, n_copied, method, test):
    x, y = np.random.default_rng(0).normal(size=(2, 300, n_columns))
    y[:n_copied] = x[::-1][:n_copied]
    with pytest.warns(UserWarning, match="far more alike") as caught:
        test(x, y, method=method, n_permutations=99, random_state=0)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("shape", [(300, 10), (300, 100), (3000, 5)])
def test_the_omnibus_test_warns_of_a_copy_too(shape):
    x = np.random.default_rng(0).normal(size=shape)
    with pytest.warns(UserWarning, match="far more alike"):
        omnibus_test(x, x[::-1], n_permutations=99, random_state=0)


def test_labeled_pairs_and_counts_that_match_by_chance_are_not_called_copies():
    x = np.random.default_rng(0).normal(size=(300, 5))
    mmd_test(x, x, x_groups=range(300), y_groups=range(300))
    coins = np.arange(5000) % 2
    for seed in range(20):
        assert mmd_test(coins, coins, n_permutations=49, random_state=seed).pvalue == 1


class Released:
    """Pickles as results did before they had a method."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_results_keep_their_method_in_a_pickle_and_old_ones_were_full():
    values = np.array([0.5])
    old = [
        Released(MMDTestResult, (0.1, 1.0, values, 2.0, 1, False)),
        Released(AdaptiveTestResult, (0.1, 1.0, values, values, values)),
    ]
    assert [result.method for result in pickle.loads(pickle.dumps(old))] == ["full", "full"]
    new = mmd_test([0, 1, 2], [7, 8, 9], method="landmarks")
    assert pickle.loads(pickle.dumps(new)).method == "landmarks"
