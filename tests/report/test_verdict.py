"""Pooling, intervals and outcomes, on records whose scores are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from fast_mmd._plain import Key
from fast_mmd._report.contradictions import habits
from fast_mmd._report.pooling import difference, pool
from fast_mmd._report.records import Reason
from report.made_up import GOOD, REASONED, instance, reasoned, report, skipped, words


def random_parts(rng, n, score=0.4):
    totals = rng.exponential(size=n)
    return dict(enumerate(zip(totals * rng.normal(score, 0.3, n), totals, strict=True)))


def alike(n=12, explainer="lime", figures=None, **scores):
    return [instance(i, explainer, scores=GOOD | scores, **figures or {}) for i in range(n)]


def outcomes(audit, **thresholds):
    return audit.verdict(**thresholds).set_index("check")["outcome"].to_dict()


@pytest.mark.parametrize("n", [30, 2_000])
def test_a_pooled_score_and_its_interval_agree_with_scipys_bootstrap(n):
    parts = random_parts(np.random.default_rng(0), n)
    gains, totals = np.transpose(list(parts.values()))
    expected = stats.bootstrap(
        (gains, totals),
        lambda a, b, axis: a.sum(axis) / b.sum(axis),
        paired=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    pooled = pool(parts)
    assert pooled.value == pytest.approx(gains.sum() / totals.sum())
    assert pooled[1:3] == pytest.approx(expected, abs=0.08 * (expected.high - expected.low))


def test_a_difference_is_paired_on_the_instances_that_both_have():
    first = random_parts(np.random.default_rng(0), 30)
    second = {i: (gain - 0.01 * total, total) for i, (gain, total) in first.items() if i % 3}
    assert difference(first, second) == pytest.approx((0.01, 0.01, 0.01, 20))


def test_the_summary_pools_sums_rather_than_averaging_ratios():
    scores = [
        {"fit_real": (-1e-3, 1e-6), "stability": 1.3, "error_at_instance": -0.2},
        {"fit_real": (3, 4), "stability": 0.9, "error_at_instance": 0.4},
        {"fit_real": (0, 0), "stability": 1.1, "error_at_instance": 0},
    ]
    audit = report([instance(i, scores=own) for i, own in enumerate(scores)])
    (row,) = audit.summary().to_dict("records")
    assert row["fit_real"] == pytest.approx(2.999 / 4.000001)
    assert row["fit_real_low"] <= row["fit_real"] <= row["fit_real_high"]
    assert (row["stability"], row["error_at_instance"]) == pytest.approx((1, 0.2))
    assert np.isnan(row["deletion"])
    assert audit.to_frame()["fit_real"].tolist() == pytest.approx(
        [-1000, 0.75, np.nan], nan_ok=True
    )


def test_an_outcome_follows_the_whole_interval():
    fits = np.linspace(0.2, 0.6, 20)
    audit = report([instance(i, scores=GOOD | {"fit_real": fit}) for i, fit in enumerate(fits)])
    verdict = audit.verdict()
    assert list(verdict) == [
        "explainer",
        "check",
        "value",
        "low",
        "high",
        "threshold",
        "outcome",
        "best",
    ]
    assert verdict["threshold"].tolist() == [0.1, 0.1, 0.1, 0.8]
    assert audit.passed() is True
    for threshold, outcome in [(0.3, "pass"), (0.38, "unsure"), (0.42, "unsure"), (0.5, "fail")]:
        assert outcomes(audit, fit_real=threshold)["fit_real"] == outcome
        assert audit.passed(fit_real=threshold) is (outcome == "pass")


@pytest.mark.parametrize(("n", "expected"), [(9, {"unsure"}), (10, {"pass", "fail"})])
def test_fewer_than_ten_instances_settle_nothing(n, expected):
    instances = [*alike(n, fit_real=-5), skipped("other", "it is empty")]
    assert set(outcomes(report(instances)).values()) == expected


def test_one_instance_among_flat_ones_does_not_carry_a_pass():
    instances = [*alike(19, fit_real=(0, 0)), instance("varied", scores=GOOD)]
    assert outcomes(report(instances))["fit_real"] == "unsure"


def test_weights_that_vary_where_the_model_does_not_fail():
    audit = report(alike(fit_real=(-0.1, 0)))
    assert outcomes(audit)["fit_real"] == "fail"
    assert audit.plot(kind="scores").has_data()


def test_none_drops_a_check_and_nothing_passes_without_one():
    audit = report(alike(fit_real=0))
    assert not audit.passed()
    assert audit.passed(fit_real=None)
    assert not audit.passed(**dict.fromkeys(GOOD))


def test_a_score_that_could_not_be_taken_is_no_pass():
    scores = {name: value for name, value in GOOD.items() if name != "stability"}
    figures = {"undefined": {"stability": "the model failed"}}
    audit = report([instance(i, scores=scores, **figures) for i in range(12)])
    assert outcomes(audit)["stability"] == "unsure"


def test_an_explainer_that_explained_nothing_keeps_the_audit_from_passing():
    assert not report([*alike(explainer="good"), skipped(0, "it failed")]).passed()


def test_text_is_not_judged_by_its_fit():
    scores = {"deletion": 0.8, "fit_real": -3, "stability": 0.9}
    audit = report([instance(i, scores=scores) for i in range(12)], kind="text")
    assert outcomes(audit) == {"deletion": "pass", "stability": "pass"}


def test_a_collapsed_kernel_can_neither_pass_nor_win():
    narrow = alike(explainer="narrow", figures={"effective_samples": 1.5}, fit_real=0.99)
    audit = report(alike() + narrow)
    assert set(audit.verdict().query("explainer == 'narrow'")["outcome"]) == {"fail"}
    assert "No explainer is clearly better" in words(audit)


def test_a_model_that_answers_differently_twice_can_neither_pass_nor_win():
    first, *others = alike() + alike(explainer="other", fit_real=0.99)
    audit = report([replace(first, is_repeatable=False), *others])
    assert set(audit.verdict()["outcome"]) == {"fail"}
    assert "No explainer can win" in words(audit)


@pytest.mark.parametrize(
    ("n_wrong", "expected"), [(7, "pass"), (8, "unsure"), (12, "unsure"), (13, "fail")]
)
def test_a_high_strength_does_not_make_up_for_many_contradicted_explanations(n_wrong, expected):
    assert (stats.binomtest(n_wrong, 30, 0.25, "greater").pvalue < 0.025) == (expected == "fail")
    audit = report([reasoned(i, effect=-1 if i < n_wrong else 1, part=i) for i in range(30)])
    assert outcomes(audit)["strength"] == expected


@pytest.mark.parametrize(
    ("best", "tree", "tree_in_model", "expected"),
    [
        (0.6, 0, 0, "fail"),
        (0, 0, 0, "moot"),
        (0, 0.4, 0, "moot"),
        (0, 0.9, 0.9, "moot"),
        (0, 0.9, 0.2, "fail"),
    ],
)
def test_real_rows_are_excused_unless_the_best_reasons_pass_or_the_model_is_two_faced(
    best, tree, tree_in_model, expected
):
    rivals = {"best": best, "largest": best, "tree": tree}
    scores = REASONED | {f"{who} sufficiency_real": score for who, score in rivals.items()}
    scores |= {"sufficiency_real": 0, "tree sufficiency_model": tree_in_model}
    audit = report([reasoned(i, scores=scores) for i in range(12)])
    assert outcomes(audit)["sufficiency_real"] == expected
    assert audit.passed() is (expected == "moot")
    assert audit.verdict().set_index("check").loc["sufficiency_real", "best"] == pytest.approx(best)


def test_equally_good_explainers_are_rarely_told_apart():
    rng = np.random.default_rng(0)
    gaps = [difference(random_parts(rng, 20), random_parts(rng, 20)) for _ in range(200)]
    assert np.mean([gap.low > 0 for gap in gaps]) < 0.08


@pytest.mark.parametrize(
    ("thresholds", "error", "message"),
    [
        ({"sufficiency": 0.5}, TypeError, "'sufficiency' is not a check.*sufficiency_model"),
        ({"fit_real": "0.5"}, TypeError, "fit_real must be a number"),
        ({"fit_real": True}, TypeError, "fit_real must be a number"),
        ({"stability": 90}, ValueError, "stability must be .* below 1"),
        ({"stability": np.nan}, ValueError, "stability must be a finite"),
    ],
)
def test_a_bad_threshold_is_refused(thresholds, error, message):
    with pytest.raises(error, match=message):
        report(alike()).passed(**thresholds)


@pytest.mark.parametrize(
    ("share", "limit", "advice"),
    [
        (0.9, 1.0, "num_samples=5000 is enough"),
        (0.7, 1.0, "draw more samples. With num_samples=20000, stability would be about 0.85"),
        (0.6, 0.6, "Report fewer columns"),
    ],
)
def test_the_number_of_samples_to_draw_follows_from_the_forecast(share, limit, advice):
    scores = GOOD | {"stability": share, "stability_limit": limit}
    assert advice in words(report([instance(key, scores=scores) for key in range(12)]))


@pytest.mark.parametrize(
    ("times", "shown", "expected"),
    [
        (3, {"problem": "omitted"}, ["slighted"]),
        (3, {"is_passed_over": True}, []),
        (4, {"is_passed_over": True}, ["slighted"]),
        (4, {}, []),
        (5, {}, ["avoided"]),
    ],
)
def test_weaker_signs_of_a_hidden_part_must_show_more_often(times, shown, expected):
    named = Reason(Key.of("a"), 1, 0.6, 0.1, is_named=True, is_best=True)
    hidden = Reason(Key.of("b"), 0, 0.8, 0.1, False, True, standing="strong", **shown)
    instances = [replace(one, reasons=(named, hidden)) for one in alike(times)]
    assert [habit.fault for habit in habits(instances)] == expected
