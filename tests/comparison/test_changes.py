"""What is named, how large it is said to be, and in what words."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fast_mmd import compare_tables


def orders(n_rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    weight = rng.normal(size=n_rows)
    return pd.DataFrame(
        {
            "weight": weight,
            "price": np.exp(weight + rng.normal(scale=0.5, size=n_rows)),
            "items": rng.poisson(3, n_rows),
            "shop": rng.choice(["north", "south", "web"], n_rows),
            "placed": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.random(n_rows) * 90, "D"),
        }
    )


def compare(current, reference=None, **options):
    reference = orders(seed=1) if reference is None else reference
    return compare_tables(reference, current, random_state=0, **options)


def named(comparison):
    columns, pairs = (
        table.query("differs") for table in (comparison.columns(), comparison.pairs())
    )
    return [*columns["column"], *zip(pairs["first"], pairs["second"], strict=True)]


def words(comparison):
    return comparison.columns()["change"][0]


def test_a_column_that_moves_a_lot_is_named_alone_in_nine_runs_of_ten():
    found = [
        named(compare(orders(400, seed).eval("weight = weight + 2"), orders(400, seed + 100)))
        for seed in range(30)
    ]
    assert found.count(["weight"]) >= 27


def test_one_placeholder_hides_no_shift_and_is_reported():
    current = orders().eval("weight = weight + 0.4")
    current.loc[7, "weight"] = 99999
    comparison = compare(current)
    assert named(comparison) == ["weight"]
    assert "up to 99,999" in words(comparison)


def test_units_change_nothing():
    reference, current = orders(seed=1), orders().eval("price = price * 1.2")
    plain = compare(current, reference).columns()
    logged = compare(*(t.assign(price=np.log(t["price"])) for t in (current, reference))).columns()
    pd.testing.assert_frame_equal(plain.drop(columns="change"), logged.drop(columns="change"))


def test_effects_are_scipys_distance_the_total_variation_or_the_share_missing():
    reference, current = orders(seed=1), orders(700)
    current["weight"] = current["weight"].mask(current.index < 210)
    effects = compare(current, reference).columns().set_index("column")["effect"]
    for name in ("price", "items", "placed"):
        expected = stats.ks_2samp(reference[name].to_numpy(float), current[name].to_numpy(float))
        assert effects[name] == pytest.approx(expected.statistic)
    shares = [table["shop"].value_counts(normalize=True) for table in (reference, current)]
    assert effects["shop"] == pytest.approx((shares[0] - shares[1]).abs().sum() / 2)
    assert effects["weight"] == pytest.approx(0.3)


def test_a_new_category_is_named_and_its_rows_come_first():
    current = orders().set_axis(range(5000, 6000))
    current.loc[5100:5129, "shop"] = "app"
    comparison = compare(current)
    assert named(comparison) == ["shop"]
    assert "new category app in 3%" in words(comparison)
    assert sorted(comparison.rows(30).index) == list(range(5100, 5130))
    assert comparison.rows(1)["price"].item() == current["price"][comparison.rows(1).index[0]]


@pytest.mark.parametrize("name", ["price", "shop", "placed"])
@pytest.mark.parametrize("share", [0.03, 1])
def test_missing_cells_are_a_change_of_their_own(name, share):
    current = orders()
    current[name] = current[name].mask(current.index < 1000 * share)
    comparison = compare(current)
    assert named(comparison) == [name]
    assert words(comparison).startswith(f"missing from 0% to {share:.0%}")
    assert comparison.rows(5)[name].isna().all()


def test_a_broken_relation_names_the_pair_and_neither_column():
    reference, current = orders(seed=1), orders()
    current["price"] = np.random.default_rng(0).permutation(current["price"])
    comparison = compare(current, reference)
    assert named(comparison) == [("weight", "price")]
    before, after = (stats.spearmanr(t["weight"], t["price"])[0] for t in (reference, current))
    assert f"from {before:.2f} to {after:.2f}" in " ".join(str(comparison).split())


def test_a_change_in_three_columns_at_once_is_found_in_the_whole_rows():
    a, b, c, d, e = np.random.default_rng(0).integers(2, size=(5, 300))
    comparison = compare(np.column_stack([a, b, a ^ b]), np.column_stack([c, d, e]))
    assert comparison.differs
    assert named(comparison) == []
    assert "whole rows" in " ".join(str(comparison).split())


def test_dates_are_ordered_and_written_as_dates():
    reference, current = orders(seed=1), orders()
    current["placed"] += pd.Timedelta(days=100)
    comparison = compare(current, reference)
    assert named(comparison) == ["placed"]
    before, after = (table["placed"].median().date() for table in (reference, current))
    assert f"median from {before} to {after}" in words(comparison)
    assert "ignore=['placed']" in str(comparison)


def test_paired_rows_show_a_shift_too_small_for_independent_ones():
    before = orders(200).assign(order=range(200))
    after = before.eval("weight = weight + 0.1")
    assert not compare(after, before).differs
    assert named(compare(after, before, group="order")) == ["weight"]


def test_among_2000_columns_the_changed_column_and_pair_are_named():
    reference, current = np.random.default_rng(0).normal(size=(2, 100, 2000))
    current[:, 1234] += 1.5
    reference[:, 1900] = reference[:, 7]
    comparison = compare(current, reference, n_permutations=199)
    assert named(comparison) == [1234, (7, 1900)]
    assert len(str(comparison).splitlines()) < 25


@pytest.mark.parametrize(
    ("n_rows", "options", "remedy"),
    [(3, {}, "more rows"), (100, {"n_permutations": 19}, "n_permutations=999")],
)
def test_a_test_that_could_find_nothing_says_so(n_rows, options, remedy):
    with pytest.warns(UserWarning, match=remedy):
        comparison = compare(orders(n_rows).eval("weight = weight + 99"), orders(n_rows), **options)
    assert not comparison.differs
    assert "cannot tell" in str(comparison)


def test_new_groups_that_nothing_can_be_set_against_get_a_warning():
    table = orders(300).assign(customer=np.arange(300) // 3)
    with pytest.warns(UserWarning, match="blind to the groups.* 40 in the current"):
        compare(table, table[:180], group="customer")
