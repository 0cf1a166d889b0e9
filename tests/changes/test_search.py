"""What `find_changes` finds in a log, when it says that began, and how often it is wrong."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fast_mmd import _core, compare_tables, find_changes
from log_cases import START, log_of, moved, steady_logs

DAYS = np.arange(80)
DAILY = 0.05 / 365

_rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame({"age": _rng.integers(18, 80, 20_000)})
PEOPLE["fnlwgt"] = PEOPLE["age"] * _rng.lognormal(0, 0.5, 20_000)
PEOPLE["plan"] = _rng.choice(["basic", "plus", "rare"], 20_000, p=[0.7, 0.295, 0.005])


def quiet(seed=0, n_rows=200):
    return log_of(PEOPLE, np.random.default_rng(seed), np.full(len(DAYS), n_rows))


def days(log):
    return (log["day"] - START).dt.days


def search(log, **options):
    return find_changes(log, time="day", random_state=0, **options)


def told(result):
    changes = result.changes()
    return list(zip((changes["start"] - START).dt.days, changes["column"], strict=True))


def test_two_changes_in_different_columns_are_told_apart():
    result = search(moved(moved(quiet(), 0.4 * (DAYS >= 30)), 0.4 * (DAYS >= 55), "fnlwgt"))
    assert told(result) == [(30, "age"), (55, "fnlwgt")]
    assert "The first change began at 2024-01-31" in " ".join(str(result).split())


def test_the_words_and_the_effect_are_those_of_comparing_before_and_after():
    log = moved(quiet(), 0.5 * (DAYS >= 30))
    (change,) = search(log).changes().itertuples()
    sides = (side.drop(columns="day") for _, side in log.groupby(days(log) >= 30))
    expected = compare_tables(*sides, random_state=0).columns().iloc[0]
    assert change.change == expected["change"]
    assert change.effect == pytest.approx(expected["effect"], abs=0.03)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("age", -999, "value -999 from 0% to 3%"),
        ("age", np.nan, "missing from 0% to 3%"),
        ("plan", "trial", "new category trial in 3%"),
    ],
)
def test_a_fault_in_a_few_rows_is_dated_and_named(name, value, words):
    log = quiet()
    log.loc[(days(log) >= 50) & (log.index % 200 < 6), name] = value
    result = search(log)
    assert told(result) == [(50, name)]
    assert words in result.changes()["change"][0]
    assert result.plot().axes[0].lines[0].get_ydata() == pytest.approx(0.03 * (DAYS >= 50))


def test_a_new_time_zone_a_rounding_and_a_filled_identifier_are_each_one_change():
    log, rng = quiet(n_rows=100), np.random.default_rng(0)
    minutes = 1440 * rng.integers(2000, size=len(log)) + rng.normal(720, 120, len(log)).round()
    log["opened"] = START + pd.to_timedelta(minutes + 120 * (days(log) >= 20), "min")
    log["fnlwgt"] = log["fnlwgt"].round(2).mask(days(log) >= 40, log["fnlwgt"].round(1))
    log["email"] = log.index.map("{}@example.org".format)
    log.loc[(days(log) >= 60) & (log.index % 10 == 0), "email"] = "none"
    result = search(log)
    assert told(result) == [(20, "opened"), (40, "fnlwgt"), (60, "email")]
    starts = "times between", "multiples of 0.1 from 10% to 100%", "value none from 0% to 10%"
    assert all(map(str.startswith, result.changes()["change"], starts))
    assert result.plot(column="email").axes[0].lines[0].get_ydata()[59:61].tolist() == [0, 0.1]


def test_a_batch_that_was_loaded_again_gets_a_warning_but_a_panel_does_not():
    log = quiet(n_rows=100)
    stale = log.take(np.r_[:7700, 7600:7700, 7600:7700, 7600:7700]).assign(day=log["day"].array)
    panel = log.take(log.index % 100).assign(day=log["day"].array)
    with warnings.catch_warnings(action="ignore"):
        texts = [" ".join(str(search(it)).split()) for it in (stale, panel, log)]
    assert "repeat the period before in 3 periods, first in 2024-03-18" in texts[0]
    assert not any("repeat" in text for text in texts[1:])


def test_a_broken_join_is_told_as_a_pair():
    log = quiet()
    log.loc[8000:, "fnlwgt"] = np.random.default_rng(0).permutation(log.loc[8000:, "fnlwgt"])
    result = search(log)
    assert told(result) == [(40, ("age", "fnlwgt"))]
    curve, before = result.plot().axes[0].lines[0].get_ydata(), log[:8000]
    expected = stats.spearmanr(before["age"], before["fnlwgt"]).statistic
    assert (curve[:40].mean(), curve[40:].mean()) == pytest.approx((expected, 0), abs=0.04)


def test_a_change_in_three_columns_at_once_is_found_in_the_whole_rows():
    bits = np.random.default_rng(0).integers(2, size=(8000, 3))
    bits[5000:, 2] = bits[5000:, 0] ^ bits[5000:, 1]
    log = pd.DataFrame(bits).assign(day=START + pd.to_timedelta(DAYS.repeat(100), "D"))
    assert told(search(log)) == [(50, None)]


@pytest.mark.parametrize(
    ("levels", "starts"),
    [
        (0.5 * (DAYS >= 20) + 0.5 * (DAYS >= 40) + 0.5 * (DAYS >= 60), [20, 40, 60]),
        (0.5 * ((DAYS >= 34) & (DAYS < 46)), [34, 46]),
    ],
    ids=["stairs", "undone"],
)
def test_each_step_of_a_column_is_told(levels, starts):
    result = search(moved(quiet(), levels))
    assert told(result) == [(start, "age") for start in starts]
    assert "gradually" not in str(result)


@pytest.mark.parametrize(("height", "power"), [(0.6, 1), (3, 1), (3, 2)])
def test_a_ramp_is_one_gradual_change(height, power):
    with warnings.catch_warnings(action="ignore"):  # A bend may pass for wandering.
        result = search(moved(quiet(), height * ((DAYS - 19) / 50).clip(0, 1) ** power))
    ((start, name),) = (each for each in told(result) if each[1] != ("age", "fnlwgt"))
    assert (start, name) == (pytest.approx(20, abs=6 * power), "age")
    assert "gradually until" in str(result)


def test_a_second_time_stamp_is_one_change_with_its_remedy():
    log = quiet(n_rows=50)
    with warnings.catch_warnings(action="ignore"):
        result = search(log.assign(at=log["day"] + pd.to_timedelta(log.index % 50, "min")))
    assert result.changes()["column"].tolist() == ["at"]
    assert "ignore=['at']" in str(result)


def test_a_rise_and_a_fall_are_two_gradual_changes():
    changes = search(moved(quiet(), 1 - abs(DAYS - 40).clip(0, 30) / 30)).changes()
    assert changes["change"].str.startswith("gradually").tolist() == [True, True]


@pytest.mark.parametrize("day", [0, 40, 79])
def test_one_odd_day_is_no_change_and_hides_none(day):
    log = moved(quiet(), 5.0 * (day == DAYS))
    assert not search(log).differs
    assert told(search(moved(log, 0.4 * (DAYS >= 60)))) == [(60, "age")]


def test_a_fault_too_short_to_find_is_not_passed_in_silence():
    log = quiet()
    log.loc[days(log).between(40, 43), "fnlwgt"] = np.nan
    assert "alike in fnlwgt" in " ".join(str(search(log)).split())


def test_a_wandering_level_gets_a_warning():
    levels = np.random.default_rng(3).normal(0, 0.1, len(DAYS)).cumsum()
    with pytest.warns(UserWarning, match="alike in age.*period='W'"):
        search(moved(quiet(), levels))


@pytest.mark.parametrize("case", list(steady_logs(0, 8))[1:-1])
def test_false_alarms_are_as_rare_as_promised(case):
    logs = (steady_logs(28, 60)[case](PEOPLE, np.random.default_rng(seed)) for seed in range(25))
    with warnings.catch_warnings(action="ignore"):
        assert sum(search(log, alpha=0.2).differs for log in logs) <= stats.binom.ppf(0.99, 25, 0.2)


def test_a_daily_job_finds_a_step_within_days():
    log = moved(quiet(n_rows=300), 0.3 * (DAYS >= 75))
    assert not search(log[days(log) < 75], alpha=DAILY).differs
    assert told(search(log, alpha=DAILY)) == [(75, "age")]


def test_a_quiet_log_draws_no_more_orders_at_a_small_alpha(monkeypatch):
    def count(residuals, weight, numbers, *rest, engine=_core.largest_gaps):
        n_orders[-1] += numbers[1] - numbers[0]
        return engine(residuals, weight, numbers, *rest)

    monkeypatch.setattr(_core, "largest_gaps", count)
    n_orders = []
    for alpha in (0.05, DAILY):
        n_orders.append(0)
        search(quiet(), alpha=alpha)
    assert 0 < n_orders[1] <= n_orders[0]


def test_the_p_value_is_that_of_scipys_permutation_test():
    counts = np.array([48, 45, 52, 47, 50, 55, 49, 56, 53, 58])
    log = pd.DataFrame({"day": np.arange(1000) // 100})
    log["flag"] = np.arange(1000) % 100 < counts[log["day"]]

    def largest_gap(shares, axis):
        sums, k = (shares - counts.mean()).cumsum(axis), np.arange(1, 10)
        gaps = sums[..., :-1] ** 2 / (k * (1 - k / 10))
        return np.maximum(gaps.max(axis), 0.35 * np.ptp(sums, axis) ** 2)

    options = {"permutation_type": "pairings", "alternative": "greater", "random_state": 0}
    expected = stats.permutation_test([counts], largest_gap, **options).pvalue
    assert search(log, alpha=0.5).pvalue == pytest.approx(expected / 0.6, abs=0.025)


def test_embeddings_are_tested_as_vectors():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(4000, 32)) + 0.1 * (np.arange(4000) >= 2500)[:, None]
    log = quiet(n_rows=50).assign(text=list(vectors))
    result = search(log)
    assert told(result) == [(50, "text")]
    distance = 2 * stats.norm.cdf(0.1 * 32**0.5 / 2) - 1
    assert result.changes()["effect"][0] == pytest.approx(distance, abs=0.05)
    assert "in 4 columns" in str(result)
    log["text"] = [
        None if row >= 3000 and row % 5 == 0 else rng.normal(size=3) for row in log.index
    ]
    assert told(search(log)) == [(60, "text")]


def test_a_result_is_plotted_written_and_pickled(tmp_path):
    result = search(moved(quiet(), 0.5 * (DAYS >= 30)).rename(columns={"age": "<b>age$"}))
    (ax,) = result.plot(column="<b>age$").axes
    assert ax.lines[1].get_xdata()[0] == START + pd.Timedelta(days=30)
    with pytest.raises(ValueError, match="one that changed"):
        result.plot(column="plan")
    result.to_html(tmp_path / "page.html")
    for page in ((tmp_path / "page.html").read_text(encoding="utf-8"), result._repr_html_()):
        assert "&lt;b&gt;age" in page
        assert "<b>age" not in page
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_a_quiet_log_has_an_empty_table_and_a_plot():
    result = search(quiet())
    assert (result.differs, len(result.changes()), len(result.plot().axes)) == (False, 0, 1)
    assert list(result.changes()) == ["start", "column", "effect", "pvalue", "change"]
