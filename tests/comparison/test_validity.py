"""The p-value is a permutation test's, and keeps its promise on untidy and dependent rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fast_mmd import compare_tables
from fast_mmd._comparison import pipeline
from fast_mmd._comparison.blocks import reading
from fast_mmd._comparison.fit import fit
from fast_mmd._comparison.inputs import Tables
from fast_mmd._comparison.significance import Discrepancies
from fast_mmd._comparison.splits import count_labels, split_groups, split_rows
from fast_mmd._comparison.sums import sum_tables
from table_calibration import in_order, untidy, visits
from table_cases import changed, halves


def people(n_rows, rng):
    age = rng.integers(18, 80, n_rows)
    income = age * rng.lognormal(size=n_rows)
    return pd.DataFrame({"age": age, "income": income, "plan": rng.choice(list("aaabbc"), n_rows)})


class Steps:
    """A comparison up to its sums. `is_current` has the rows that each split makes current."""

    def __init__(self, first, second, group=None):
        frames = pd.DataFrame(first), pd.DataFrame(second)
        tables = Tables.match(*frames, None, None, group)
        with reading(1, False, "") as reader:
            if group is None:
                splits = split_rows(tuple(map(len, frames)), 20, 0)
            else:
                labels = [count_labels(table, group, reader)[0] for table in tables.tables]
                splits = split_groups(labels, 20, 0, 0)[0]
            fitted = fit(tables, reader, np.random.default_rng(0))
            (self.sums,), _ = sum_tables(tables, fitted, [splits.deal], reader)
        cells = [splits.deal.cells(side, frame, 0) for side, frame in enumerate(frames)]
        self.is_current = splits.in_current[:, np.concatenate(cells)]
        self.of_features = (each := Discrepancies(splits.in_current, self.sums.sizes)).of_features
        self.column = fitted.features.columns[0]
        self.values, self.scan, _ = each.of_column(self.column, self.sums.counts[0])


def biased_mmd2(kernel, is_current):
    """The textbook statistic, times mn / (m + n)."""
    n, m = is_current.sum(), (~is_current).sum()
    weights = np.where(is_current, 1 / n, -1 / m)
    return weights @ kernel @ weights * m * n / (m + n)


def test_a_numbers_statistic_is_the_mmd_of_its_scaled_ranks():
    values = np.random.default_rng(0).integers(100, size=900)
    ranks = stats.zscore(stats.rankdata(values))
    kernel = np.exp(-0.5 * np.subtract.outer(ranks, ranks) ** 2)
    steps = Steps(values[:600], values[600:])
    expected = [biased_mmd2(kernel, each) for each in steps.is_current]
    assert steps.values == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("n_categories", [4, 400])
def test_a_categorys_statistics_are_chi_square_and_its_largest_deviance(n_categories):
    values = np.random.default_rng(0).integers(n_categories, size=2000).astype(str)
    steps = Steps(values[:1500], values[1500:])
    tables = [pd.crosstab(each, values).to_numpy() for each in steps.is_current]
    assert steps.values == pytest.approx([stats.chi2_contingency(t).statistic for t in tables])
    counts = pd.Series(values).value_counts()[list(steps.column.categories)]
    by_rarity = np.unique(values).searchsorted(counts.sort_values(kind="stable").index)
    for table, found in zip(tables[:2], steps.scan, strict=False):
        sizes, rarest = table.sum(axis=1), table.T[by_rarity].cumsum(axis=0)
        ends = [end for end in (4, 8, 16, 32, 64, 128, 256) if end < len(rarest)]
        price = 2 * np.log(max(len(ends), 1) / len(rarest))
        together = [deviance(rarest[end - 1], sizes) - price for end in ends]
        assert found == pytest.approx(max([*(deviance(own, sizes) for own in table.T), *together]))


def deviance(inside, sizes):
    table = np.array([inside, sizes - inside])
    return stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic


def test_the_scan_is_the_largest_deviance_of_a_stretch_less_the_price_of_its_sort():
    values = np.random.default_rng(0).integers(8, size=300)
    steps = Steps(values[:200], values[200:])
    sorts = [(1, range(8)), (1, [0, 7]), (2, range(7)), (4, [0, 2, 4])]
    for is_current, found in zip(steps.is_current[:5], steps.scan, strict=False):
        table = pd.crosstab(is_current, values).to_numpy()
        expected = max(
            deviance(table[:, start : start + width].sum(axis=1), table.sum(axis=1))
            - 2 * np.log(len(starts) / 8)
            for width, starts in sorts
            for start in starts
        )
        assert found == pytest.approx(expected)


def test_a_pairs_sums_give_the_covariance_of_the_ranks_and_categories():
    table = people(200, np.random.default_rng(0))[["age", "plan"]]
    (moments,) = Steps(table[:120], table[120:]).sums.pairs.values()
    ranks = 3**0.5 * table["age"].rank() / 200
    expected = [np.cov(ranks, table["plan"] == it, ddof=0)[0, 1] for it in "abc"]
    assert moments.covariances(moments.sizes > 0)[0] == pytest.approx(expected, abs=1e-4)


def test_with_every_row_a_landmark_the_whole_rows_statistic_is_the_exact_mmd():
    table = people(40, np.random.default_rng(0))
    steps = Steps(table[:25], table[25:])
    vectors = np.hstack([stats.zscore(table[["age", "income"]].rank()), pd.get_dummies(table.plan)])
    distances = ((vectors[:, None] - vectors) ** 2).sum(axis=2)
    exact = np.exp(-distances / (2 * np.median(distances[distances > 0]) / 4))
    expected = [biased_mmd2(exact, each) for each in steps.is_current]
    assert steps.of_features(steps.sums.rows) == pytest.approx(expected, abs=2e-3)


def test_splits_keep_groups_whole_and_swap_those_that_both_tables_have():
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 900, 3000), rng.integers(600, 1500, 2000)
    splits = Steps(*({"x": own % 7, "label": own} for own in (first, second)), "label").is_current
    was_current = np.arange(5000) >= 3000
    assert (splits[0] == was_current).all()
    for is_current in splits[1:]:
        has_moved = pd.Series(is_current != was_current).groupby(np.r_[first, second])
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


def many_new_customers(rng):
    table = people(90, rng)
    return visits(table[:45], rng), visits(table[1:], rng), "customer"


@pytest.mark.parametrize(
    "draw",
    [
        sorted_untidy_rows,
        customers_partly_in_both,
        one_row_a_customer_against_twenty,
        many_new_customers,
    ],
)
def test_false_alarms_are_as_rare_as_promised(draw, monkeypatch):
    alarms = 0
    for seed in range(80):
        if seed == 10:  # Sentences come after the p-value, and take a quarter of the time.
            monkeypatch.setattr(pipeline, "_describe", lambda *_: ([], [], None))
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
    table = people(280_000, np.random.default_rng(0))
    one, two = (
        compare_tables(table[:140_000], table[140_000:], n_threads=n, random_state=0)
        for n in (1, 2)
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
