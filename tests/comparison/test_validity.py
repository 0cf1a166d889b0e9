"""The p-value is a permutation test's, and keeps its promise on untidy and dependent rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fast_mmd import compare_tables
from fast_mmd._comparison import features
from fast_mmd._comparison.columns import pool
from fast_mmd._comparison.significance import squared_discrepancies
from fast_mmd._comparison.splits import draw_splits
from table_calibration import in_order, untidy, visits
from table_cases import changed, halves


def people(n_rows, rng):
    age = rng.integers(18, 80, n_rows)
    income = age * rng.lognormal(size=n_rows)
    return pd.DataFrame({"age": age, "income": income, "plan": rng.choice(list("aaabbc"), n_rows)})


def statistics(first, second, groups=None):
    """Each split's statistic for one column's values, and the rows that it makes current."""
    splits = draw_splits(len(first), len(second), groups, 20, np.random.default_rng(0))
    column = pool("x", pd.Series(first), pd.Series(second), categorical=False)
    values, _ = features.column_sums(column, splits.bin_of_rows(), len(splits.bins))
    return squared_discrepancies([values], splits)[:, 0], splits.in_current[:, splits.bin_of_rows()]


def biased_mmd2(kernel, is_current):
    """The textbook statistic, times mn / (m + n)."""
    n, m = is_current.sum(), (~is_current).sum()
    weights = np.where(is_current, 1 / n, -1 / m)
    return weights @ kernel @ weights * m * n / (m + n)


def test_a_numbers_statistic_is_the_mmd_of_its_scaled_ranks():
    values = np.random.default_rng(0).integers(100, size=900)
    ranks = stats.zscore(stats.rankdata(values))
    kernel = np.exp(-0.5 * np.subtract.outer(ranks, ranks) ** 2)
    found, splits = statistics(values[:600], values[600:])
    assert found == pytest.approx([biased_mmd2(kernel, each) for each in splits], rel=1e-5)


@pytest.mark.parametrize("n_categories", [4, 400])
def test_a_categorys_statistic_is_chi_square(n_categories):
    values = np.random.default_rng(0).integers(n_categories, size=2000).astype(str)
    found, splits = statistics(values[:1500], values[1500:])
    tables = [pd.crosstab(each, values) for each in splits]
    assert found == pytest.approx([stats.chi2_contingency(table).statistic for table in tables])


def test_with_every_row_a_landmark_the_whole_rows_statistic_is_the_exact_mmd():
    table = people(40, np.random.default_rng(0))
    columns = [pool(name, table[name][:25], table[name][25:], False) for name in table]
    codes = np.column_stack([column.codes for column in columns])
    splits = draw_splits(25, 15, None, 20, np.random.default_rng(0))
    kernel = features.RowKernel(columns, codes)
    totals = np.array([kernel.total(codes[rows]) for rows in splits.bins])
    found = squared_discrepancies([kernel.whiten(totals)], splits)[:, 0]

    vectors = np.hstack([stats.zscore(table[["age", "income"]].rank()), pd.get_dummies(table.plan)])
    distances = ((vectors[:, None] - vectors) ** 2).sum(axis=2)
    exact = np.exp(-distances / (2 * np.median(distances[distances > 0]) / 4))
    expected = [biased_mmd2(exact, each) for each in splits.in_current[:, splits.bin_of_rows()]]
    assert found == pytest.approx(expected, abs=2e-3)


def test_splits_keep_groups_whole_and_swap_those_that_both_tables_have():
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 900, 3000), rng.integers(600, 1500, 2000)
    groups = np.unique(np.concatenate([first, second]), return_inverse=True)[1]
    _, splits = statistics(first, second, groups)
    was_current = np.arange(5000) >= 3000
    assert (splits[0] == was_current).all()
    for is_current in splits[1:]:
        has_moved = pd.Series(is_current != was_current).groupby(groups)
        assert (has_moved.nunique() == 1).all()
        assert 0.2 < has_moved.first().mean() < 0.8


def test_over_all_ways_to_label_a_few_rows_no_level_is_exceeded():
    table = people(8, np.random.default_rng(1)).assign(spare=[1, np.nan] * 4)
    pvalues = np.array(
        [
            compare_tables(table.drop(rows), table.loc[rows], alpha=0.5, random_state=0).pvalue
            for rows in map(list, itertools.combinations(range(8), 3))
        ]
    )
    assert pvalues.min() < 0.1
    for level in np.unique(pvalues):
        assert (pvalues <= level).mean() <= level + 1e-12


def test_pairs_of_rows_give_scipys_paired_p_value():
    rng = np.random.default_rng(0)
    before = rng.normal(size=8)
    after = before + rng.normal(0.5, 0.5, size=8)

    def statistic(x, y):
        ranks = stats.zscore(stats.rankdata(np.concatenate([x, y])))
        return biased_mmd2(np.exp(-0.5 * np.subtract.outer(ranks, ranks) ** 2), np.arange(16) >= 8)

    options = {"permutation_type": "samples", "alternative": "greater"}
    expected = stats.permutation_test((before, after), lambda *s: statistic(*s).round(9), **options)
    tables = (pd.DataFrame({"x": x, "person": range(8)}) for x in (before, after))
    found = compare_tables(*tables, group="person").columns()["pvalue"].item()
    assert found == pytest.approx(expected.pvalue / 0.6)
    assert found < 1


def sorted_untidy_rows(rng):
    return *in_order(halves(untidy(people(700, rng), rng), rng, 600, 100)), None


def customers_partly_in_both(rng):
    table = people(90, rng)
    return visits(table[:60], rng), visits(table[30:], rng), "customer"


def one_row_a_customer_against_twenty(rng):
    table = people(320, rng).assign(customer=range(320))
    return table[:300], table.loc[table.index[300:].repeat(20)], "customer"


@pytest.mark.parametrize(
    "draw", [sorted_untidy_rows, customers_partly_in_both, one_row_a_customer_against_twenty]
)
def test_false_alarms_are_as_rare_as_promised(draw):
    alarms = 0
    for seed in range(80):
        first, second, group = draw(np.random.default_rng(seed))
        options = {"alpha": 0.2, "n_permutations": 99, "random_state": seed}
        alarms += compare_tables(first, second, group=group, **options).differs
    assert alarms <= stats.binom.ppf(0.99, 80, 0.2)


def test_without_their_groups_dependent_rows_do_raise_false_alarms():
    first, second, group = one_row_a_customer_against_twenty(np.random.default_rng(0))
    assert compare_tables(first, second, ignore=group, random_state=0).differs


def test_a_table_does_not_differ_from_itself():
    table = untidy(people(300, rng := np.random.default_rng(0)), rng)
    comparison = compare_tables(table, table.sample(frac=1, random_state=0), random_state=0)
    assert comparison.pvalue == 1
    assert set(comparison.columns()["effect"]) == {0}


def test_threads_change_nothing():
    table = people(60_000, np.random.default_rng(0))
    one, two = (
        compare_tables(table[:30_000], table[30_000:], n_threads=n, random_state=0) for n in (1, 2)
    )
    assert one.__getstate__() == two.__getstate__()


@pytest.mark.parametrize(
    ("change", "culprit", "least"),
    [
        ("Age + 3, and one age of 9999", "age", 5),
        ("A new occupation in 3% of rows", "occupation", 7),
        ("Hours missing in 3% of rows", "hours_per_week", 8),
        ("Sex shuffled against the other columns", "sex", 8),
    ],
)
def test_small_changes_to_adult_are_traced_to_their_column(real_data, change, culprit, least):
    adult = pd.read_csv(real_data / "adult.csv")
    records = [
        compare_tables(*changed(adult, change, seed), random_state=seed)._record
        for seed in range(8)
    ]
    assert sum(culprit in record.names_at_fault for record in records) >= least
