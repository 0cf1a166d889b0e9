"""What is named, how large it is said to be, and in what words."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fast_mmd import compare_tables
from table_cases import FAULTS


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


def effects(comparison):
    return comparison.columns().set_index("column")["effect"]


def test_an_effect_is_the_share_of_all_rows_that_changed():
    reference, current = orders(5000, seed=1), orders(5000)
    current["weight"] = current["weight"].mask(current.index < 1500)
    current["price"] = current["price"].mask(current.index < 250, current["price"].mean())
    current.loc[:999, "shop"] = "app"
    current["placed"] += pd.Timedelta(days=36)
    expected = {"weight": 0.3, "price": 0.05, "shop": 0.2, "placed": 0.4, "items": 0}
    assert effects(compare(current, reference)).to_dict() == pytest.approx(expected, abs=0.02)


def test_chance_and_empty_cells_make_no_effect():
    rng = np.random.default_rng(0)
    first, second = (
        pd.DataFrame(
            {"zip": rng.integers(800, size=2000).astype(str), "v": rng.normal(k, size=2000)}
        ).assign(v=lambda table: table["v"].head(60))
        for k in (0, 5)
    )
    assert effects(compare(second, first))["zip"] < 0.03
    second.loc[:39, "zip"] = None
    expected = {"zip": 0.02, "v": 0.03}
    assert effects(compare(second, first)).to_dict() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_faults_of_a_pipeline_are_found_and_named(fault):
    def table(seed):
        rng = np.random.default_rng(seed)
        losses = np.where(rng.random(2000) < 0.95, 0, rng.lognormal(7, 0.5, 2000).round())
        cells = rng.integers(17, 90, 2000), rng.lognormal(12, 0.5, 2000).round(), losses
        frame = pd.DataFrame(dict(zip(["age", "fnlwgt", "capital_loss"], cells, strict=True)))
        return frame.assign(code=rng.integers(40, size=2000))

    spoil, culprit, pattern = FAULTS[fault]
    spoil(current := table(0), np.random.default_rng(0))
    comparison = compare(current, table(1))
    assert named(comparison) == [culprit]
    assert re.search(pattern, words(comparison))


def test_the_rows_with_a_placeholder_come_first():
    current = orders()
    current.loc[500:519, "weight"] = -999
    comparison = compare(current)
    assert words(comparison).startswith("value -999 from 0% to 2%")
    assert comparison.rows(20).index.tolist() == list(range(500, 520))


def accounts(n_rows, seed):
    """Columns with so many values that a new time zone or a rounding hardly moves their ranks."""
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2010-01-01") + pd.to_timedelta(rng.integers(5000, size=n_rows), "D")
    cells = {
        "opened": days + pd.to_timedelta(rng.integers(9 * 3600, 17 * 3600, n_rows), "s"),
        "born": pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.integers(9999, size=n_rows), "D"),
        "balance": rng.lognormal(7, 1, n_rows).round(2),
        "email": [f"{seed}-{i}@example.org" for i in range(n_rows)],
    }
    return pd.DataFrame(cells)


@pytest.mark.parametrize(
    ("name", "spoil", "effect", "sentence"),
    [
        ("opened", lambda it: it + pd.Timedelta("2h"), 0.25, "times between"),
        ("born", lambda it: it - pd.Timedelta("1h"), 1, "times between .* from 100% to 0%"),
        ("born", lambda it: it.dt.to_period("M").dt.start_time, 0.97, "firsts of .* to 100%"),
        ("balance", lambda it: it.round(1), 0.9, "multiples of 0.1 from 1?[019]% to 100%"),
        ("email", lambda it: it.mask(it.index < 50, "n/a"), 0.05, "value n/a from 0% to 5%"),
        ("email", lambda it: it.mask(it.index < 600, ""), 0.6, "value '' from 0% to 60%"),
    ],
    ids=["zone", "zone of dates", "months", "rounding", "placeholder", "mostly placeholder"],
)
def test_faults_that_ranks_cannot_show_are_found(name, spoil, effect, sentence):
    current = accounts(1000, 0)
    comparison = compare(current.assign(**{name: spoil(current[name])}), accounts(1000, 1))
    assert named(comparison) == [name]
    assert re.match(sentence, words(comparison))
    assert effects(comparison)[name] == pytest.approx(effect, abs=0.04)


def test_cents_that_passed_through_float32_in_some_rows_are_still_cents():
    current = accounts(1000, 0)
    current.loc[:799, "balance"] = current["balance"].astype("float32").astype(float)
    assert not compare(current, accounts(1000, 1)).differs


def test_times_cut_to_whole_days_are_told_as_such():
    current = orders().assign(placed=lambda table: table["placed"].dt.floor("D"))
    assert words(compare(current)).startswith("whole days from 0% to 100%")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda price: price.mask(price.index < 30),
        lambda price: price.mask(price.index < 50, -1),
        lambda price: price * 1.4,
    ],
    ids=["missing", "placeholder", "shift"],
)
def test_a_change_in_a_column_hides_only_the_pairs_that_it_accounts_for(spoil):
    current = orders().assign(price=lambda table: spoil(table["price"]))
    assert named(compare(current)) == ["price"]
    current["weight"] = np.random.default_rng(0).permutation(current["weight"])
    assert named(compare(current)) == ["price", ("weight", "price")]


def test_an_identifier_is_tested_for_missing_cells():
    reference, current = (
        orders(seed=seed).assign(email=[f"{seed}-{i}@example.org" for i in range(1000)])
        for seed in (1, 0)
    )
    assert "email" not in effects(compare(current, reference))
    for n_missing in (700, 995):
        current.loc[: n_missing - 1, "email"] = None
        comparison = compare(current, reference)
        assert (named(comparison), comparison.left_out) == (["email"], {"email": "identifier"})
        assert effects(comparison)["email"] == pytest.approx(n_missing / 1000, abs=0.02)


def test_repeated_and_copied_rows_are_counted():
    reference, current = orders(seed=1), orders()
    assert "Rows are" not in str(compare(current, reference))
    text = " ".join(str(compare(pd.concat([current, current[:30]]), reference)).split())
    assert "0 rows (0%) of the reference and 30 rows (3%) of the current" in text
    text = " ".join(str(compare(pd.concat([current, reference[:40]]), reference)).split())
    assert "share 40 distinct rows" in text
    assert "repeated" not in text


def test_a_table_of_few_combinations_is_not_told_that_it_repeats():
    reference, current = (orders(seed=seed)[["items", "shop"]] for seed in (1, 0))
    assert "Rows are" not in str(compare(current.replace("web", "app"), reference))


def test_in_a_long_table_repeats_are_estimated(monkeypatch):
    monkeypatch.setattr("fast_mmd._comparison.repeats._MAX_HASHES", 4000)
    reference, current = orders(20_000, seed=1), orders(10_000)
    repeats = compare(pd.concat([current, current, reference[:5000]]), reference)._record.repeats
    assert repeats.repeated == (0, pytest.approx(10_000, rel=0.1))
    assert (repeats.copied, repeats.exact) == (pytest.approx(5000, rel=0.15), False)


def test_a_new_category_is_named_and_its_rows_come_first():
    current = orders().set_axis(range(5000, 6000))
    current.loc[5100:5129, "shop"] = "app"
    comparison = compare(current)
    assert named(comparison) == ["shop"]
    assert "new category app in 3%" in words(comparison)
    assert sorted(comparison.rows(30).index) == list(range(5100, 5130))
    assert comparison.rows(1)["price"].item() == current["price"][comparison.rows(1).index[0]]


def test_many_misspellings_add_up_though_each_is_rare():
    rng = np.random.default_rng(0)
    states = pd.Series(rng.choice([f"S{i}" for i in range(50)], 5000))
    reference, current = states[:3000], states[3000:].copy()
    current.iloc[:30] = current.iloc[:30].str.lower()
    comparison = compare(current.to_frame("state"), reference.to_frame("state"))
    assert named(comparison) == ["state"]
    assert comparison.columns()["change"][0].startswith("new categories s")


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
    assert comparison.pairs()["effect"][0] == pytest.approx((before - after) / 2, abs=0.02)


def test_two_labels_of_many_that_were_swapped_show_in_a_relation():
    rng = np.random.default_rng(0)
    state = rng.permutation(np.arange(4200) % 35)
    table = pd.DataFrame({"state": state.astype(str), "price": rng.normal(state, 5)})
    rarest = table["state"].isin(["8", "30"]) & (table.index % 10 == 0)
    reference, current = table[~rarest][:2000], table[~rarest][2000:]
    comparison = compare(current.replace({"8": "30", "30": "8"}), reference)
    assert named(comparison) == [("state", "price")]
    assert re.search(r"state = (8|30) with the rank of price", " ".join(str(comparison).split()))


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


@pytest.mark.parametrize("n_left", [0, 2])
def test_new_groups_are_set_against_the_other_tables(n_left):
    table = orders(600).assign(customer=np.arange(600) // 3)
    reference = table[: 300 + 3 * n_left]
    current = table.drop(range(300, 300 + 3 * n_left))
    assert not compare(current, reference, group="customer").differs
    current["items"] += 3 * (current.index >= 300)
    comparison = compare(current, reference, group="customer")
    assert named(comparison) == ["items"]
    assert effects(comparison)["items"] > 0.2


def test_new_groups_that_nothing_can_be_set_against_get_a_warning():
    table = orders(63).assign(customer=np.arange(63) // 3)
    with pytest.warns(UserWarning, match="blind to the groups.* 1 in the current"):
        compare(table, table[:60], group="customer")
