import itertools
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import omnibus_checks
from calibration import ALPHA, blobs
from fast_mmd import omnibus_test
from fast_mmd._two_sample import omnibus
from group_calibration import customers
from omnibus_checks import CHANGES, SAMPLED_ROWS, changed, cluster, scale, shift


def normal(*shape):
    return np.random.default_rng(0).normal(size=(2, *shape))


def seeded(x, y, **options):
    return omnibus_test(x, y, random_state=0, **options)


def every_split(n_rows, n_x):
    """Which rows are in x. The observed split comes first."""
    subsets = itertools.combinations(range(n_rows), n_x)
    return np.array([np.isin(range(n_rows), subset) for subset in subsets])


def test_the_views_of_distances_match_their_formulas(monkeypatch):
    pooled, in_x = normal(14, 3)[0], every_split(14, 6).astype(float)
    pooled[6:] = [4, 1, 0.5] * pooled[6:] + 1
    squares = squareform(pdist(pooled, "sqeuclidean") / np.median(pdist(pooled, "sqeuclidean")))

    def score(kernel):
        kernel = (kernel + kernel.T) * (1 - np.eye(14))
        blocks = (in_x, in_x), (1 - in_x, 1 - in_x), (in_x, 1 - in_x)
        xx, yy, xy = (np.einsum("si,ij,sj->s", a, kernel, b) for a, b in blocks)
        mmd2 = xx / (6 * 5) + yy / (8 * 7) - 2 * xy / (6 * 8)
        return (mmd2[0] - mmd2[1:].mean()) / mmd2[1:].std()

    weights = np.maximum(np.sort(squares)[:, [10]] - squares, 0) * (1 - np.eye(14))
    centered = pooled - pooled.mean(axis=0)
    radii = np.linalg.norm(centered, axis=1)
    centered *= np.minimum(1, 2 * np.sort(radii)[7] / radii)[:, None]
    expected = {
        "location": score(np.exp(-squares / 2)),
        "fine structure": max(score(np.exp(-squares * 4**step / 2)) for step in (1, 2)),
        "neighbors": score(weights / weights.sum(axis=1, keepdims=True)),
        "covariance": score((centered @ centered.T) ** 2),
    }
    monkeypatch.setattr(omnibus, "make_result", lambda fields, _: fields["views"])
    scores = {v["name"]: v["score"] for v in seeded(pooled[:6], pooled[6:], n_permutations=9999)}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "pooled",
    [
        normal(9, 3)[0],
        np.array([0, 0, 0, 1, 1, 1, 1, 2, 2]),
        np.array(list(itertools.product(range(3), repeat=2))),
        normal(3, 4)[0].repeat(3, axis=0),
    ],
    ids=["continuous", "levels", "grid", "copies"],
)
def test_over_all_splits_of_the_same_rows_the_pvalue_is_exact(pooled):
    results = [seeded(pooled[in_x], pooled[~in_x]) for in_x in every_split(9, 4)]
    assert all((result.exact, result.n_permutations) == (True, 126) for result in results)
    pvalues = np.array([result.pvalue for result in results])
    # A p-value is the share of splits that are as extreme, so just that share has one as small.
    assert (pvalues[:, None] >= pvalues).mean(axis=1) == pytest.approx(pvalues)
    assert pvalues.min() < 0.05


def test_the_order_of_tied_rows_does_not_matter():
    rng = np.random.default_rng(0)
    x, y = rng.integers(2, size=(7, 3)), rng.integers(3, size=(6, 3))
    results = [
        omnibus_test(rng.permutation(x), rng.permutation(y), n_permutations=2000, random_state=rng)
        for _ in range(5)
    ]
    assert all(result.views == results[0].views for result in results)


NULLS = dict(omnibus_checks.null_cases())


@pytest.mark.parametrize(
    "name",
    [
        "0/1, 3 columns; 30 + 30",
        "90% zeros, 2 columns; 60 + 60",
        "Ten rows repeated, a constant column; 70 + 50",
        "Equidistant rows; 25 + 35",
    ],
)
def test_ties_raise_no_false_alarms(name):
    outcome = omnibus_checks.rejections(NULLS[name], 100, n_permutations=59)
    assert outcome.proportion_ci(0.999).low <= ALPHA


@pytest.mark.filterwarnings("ignore:groups differ in size")
@pytest.mark.parametrize(("n_own", "n_shared"), [(15, 0), (0, 25), (10, 10)])
def test_groups_raise_no_false_alarms(n_own, n_shared):
    draw = customers(n_own, n_shared)
    outcome = omnibus_checks.rejections(draw, 60, n_permutations=59)
    assert outcome.proportion_ci(0.999).low <= ALPHA


@pytest.mark.parametrize("size", [40, SAMPLED_ROWS])
def test_only_the_paired_test_finds_a_small_change_of_each_row(size):
    before, noise = normal(size, 3)
    after = before + (1 + noise) / size**0.5
    assert seeded(before, after).pvalue > 0.5
    assert seeded(before, after, x_groups=range(size), y_groups=range(size)).pvalue == 0.001


@pytest.mark.parametrize("rows", [np.ones((30, 3)), np.zeros((2500, 2)), sparse.csr_array((9, 5))])
def test_identical_rows_leave_no_view(rows):
    result = seeded(rows, rows[:-2])
    assert (result.pvalue, result.views, result.view) == (1, {}, None)


def test_a_sample_does_not_differ_from_itself():
    x = normal(100, 5)[0]
    with pytest.warns(UserWarning, match="far more alike"):
        assert seeded(x, x).pvalue > 0.9


@pytest.mark.parametrize("strength", [0, 1], ids=["slight", "large"])
@pytest.mark.parametrize("name", CHANGES)
def test_the_named_view_is_true_to_the_change(name, strength):
    changes, views = CHANGES[name]
    result = omnibus_checks.run(changed(changes[strength], 200), np.random.default_rng(0))
    assert result.view in views
    assert result.columns == {"One column": (3,), "One correlation": (2, 5)}.get(name, ())
    assert list(result.views.values()) == sorted(result.views.values())
    assert result.pvalue <= result.views[result.view] <= ALPHA


@pytest.mark.parametrize(
    ("change", "views", "columns"),
    [
        (shift(0.025), {"location", "ranks"}, ()),
        (scale(1.012), {"radius"}, ()),
        (shift(0.05, np.s_[:, 3]), {"columns"}, (3,)),
        (cluster(0.003), {"patches", "fine structure"}, ()),
    ],
    ids=["shift", "scale", "column", "cluster"],
)
def test_many_rows_show_what_the_sampled_ones_cannot(change, views, columns):
    result = omnibus_checks.run(changed(change, 30_000), np.random.default_rng(0))
    assert result.view in views
    assert result.columns == columns


@pytest.mark.parametrize("sizes", [(200, 30), (9000, 2000)])
def test_a_far_shift_of_the_smaller_sample_is_not_called_a_cluster(sizes):
    result = omnibus_checks.run(changed(shift(5), *sizes), np.random.default_rng(0))
    assert result.view == "location"


def test_a_slight_shift_of_all_columns_is_seldom_blamed_on_one():
    rng, draw = np.random.default_rng(0), changed(shift(0.3), 80)
    assert sum(bool(omnibus_checks.run(draw, rng).columns) for _ in range(30)) <= 2


def test_a_large_change_of_one_column_stands_out_from_slight_ones_of_all():
    x, y = normal(20_000, 4)
    assert seeded(x, y + np.array([0.1, 2, 0.1, 0.1])).columns == (1,)


def test_a_column_in_other_units_is_named_although_it_swamps_the_distances():
    x, y = normal(300, 10)
    y[:, 3] *= 1000
    assert seeded(x, y).columns == (3,)


def test_a_change_of_every_column_is_not_told_as_one_of_a_few():
    x, y = normal(300, 10)
    result = seeded(x, (4 * y).round() / 4)
    assert (result.view, result.columns) == ("columns", ())
    assert "No one column clearly stands out" in " ".join(str(result).split())


def test_a_few_rows_are_not_lost_among_many():
    x, y = normal(20_000, 3)
    assert seeded(x, 0.02 * y[:15]).pvalue == seeded(0.02 * y[:15], x).pvalue == 0.001


def test_blobs_that_differ_in_shape_are_found():
    assert seeded(*blobs(10)(np.random.default_rng(0))).pvalue <= 0.01


def test_one_clear_view_is_enough_with_few_permutations():
    x, y = normal(100, 300)
    y[:, 0] = np.sign(y[:, 0]) * 1e-3
    assert seeded(x, y, n_permutations=39).pvalue == 1 / 40


def test_columns_are_named_whatever_their_units():
    x, y = (pd.DataFrame(rows * [1e6, 1, 1e-6, 1], columns=list("abcd")) for rows in normal(300, 4))
    y.loc[:40, "c"] = 0
    result = seeded(x, y[list("dcba")])
    assert (result.view, result.columns) == ("columns", ("c",))
    assert "The samples differ (p = 0.001, 999 permutations)" in str(result)
    assert "Column 'c' stands out." in " ".join(str(result).split())
    assert pickle.loads(pickle.dumps(result)) == result


def test_no_difference_is_told_with_its_limits():
    assert "does not prove" in " ".join(str(seeded(*normal(50, 2))).split())
    assert "So few splits" in " ".join(str(seeded([0, 1, 2], [7, 8, 9])).split())


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_extreme_units_change_nothing(factor):
    x, y = normal(40, 3)
    assert seeded(factor * x, 1.5 * factor * y) == seeded(x, 1.5 * y)


def test_an_outlier_hides_nothing():
    x, y = normal(100, 5)
    x[0] = 1e200
    assert seeded(x, 1.4 * y).view == "radius"


def test_sparse_rows_give_what_dense_ones_do():
    x, y = np.maximum(normal(80, 30) - 1, 0)
    y[:40, 17] += 1
    dense = seeded(x, y)
    assert dense.columns == (17,)
    assert seeded(sparse.csr_array(x), sparse.csr_array(y)) == dense
    assert seeded(x, sparse.csr_array(y)) == dense


def test_many_sparse_rows():
    x, y = np.maximum(normal(3000, 40) - 1.5, 0)
    y[:200, 17] += 1
    assert seeded(sparse.csr_array(x), sparse.csr_array(y)).columns == (17,)


@pytest.mark.parametrize("size", [300, 2100])
def test_threads_types_and_dask_blocks_change_nothing(size):
    x, y = normal(size, 4).astype(np.float32)
    groups = {"x_groups": np.arange(size) // 2, "y_groups": np.arange(size) // 2 + size // 4}
    expected = seeded(x.astype(float), y.astype(float), n_threads=1, **groups)
    lazy = da.from_array(x, chunks=(size // 3, 2))
    assert seeded(lazy, np.asfortranarray(y), n_threads=3, **groups) == expected


@pytest.mark.parametrize("size", [20, 20_000])
def test_a_missing_value_is_named(size):
    x, y = normal(size, 3)
    y[11, 2] = np.nan
    with pytest.raises(ValueError, match="y has NaN at row 11, column 2"):
        omnibus_test(x, y)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.ones((1, 2)), {}, "y needs at least two rows"),
        (np.ones((5, 3)), {}, "x has 2 columns but y has 3"),
        (np.ones((5, 2)), {"n_permutations": 0}, "n_permutations"),
        (np.ones((5, 2)), {"x_groups": range(50)}, "must be given together"),
    ],
)
def test_bad_input_is_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        omnibus_test(normal(50, 2)[0], y, **options)


def test_too_many_permutations_fail_at_once():
    with pytest.raises(MemoryError, match="n_permutations"):
        omnibus_test(*normal(50, 2), n_permutations=10**14)
