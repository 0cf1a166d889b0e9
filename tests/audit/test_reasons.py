"""Effects against slow formulas, and the verdict on explanations whose quality is known."""

import json
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fast_mmd import Attributions, AuditReport, audit_tabular, audit_text
from report.made_up import words

QUICK = {"n_neighbors": 20, "n_permutations": 1, "random_state": 0}
rng = np.random.default_rng(0)
SLOPES = np.array([3, -2.5, 2, 1.5, 1, 0.5, 0, 0])
TABLE = pd.DataFrame(rng.normal(size=(330, 8)), columns=list("abcdefgh"))
REFERENCE, INSTANCES = TABLE[30:], TABLE[:30]
EXACT = SLOPES * (INSTANCES - REFERENCE.mean())
NOISE = pd.DataFrame(rng.normal(size=EXACT.shape), columns=EXACT.columns)
IS_FIRST = EXACT.abs().eq(EXACT.abs().max(axis=1), axis=0)
LISTS = [list(row[row > 0].nlargest(3).index) for _, row in EXACT.iterrows()]


def linear(rows):
    return rows[list("abcdefgh")].to_numpy(float) @ SLOPES


def two_classes(rows):
    return np.column_stack([expit(-linear(rows) / 4), expit(linear(rows) / 4)])


def audit(explainer, model=linear, reference=REFERENCE, instances=INSTANCES, **options):
    return audit_tabular(model, reference, instances, explainer=explainer, **QUICK | options)


def outcomes(report, explainer=None, **thresholds):
    verdict = report.verdict(**thresholds)
    own = verdict if explainer is None else verdict[verdict["explainer"] == explainer]
    return own.set_index("check")["outcome"].to_dict()


def passes(report, explainer):
    return set(outcomes(report, explainer).values()) - {"moot"} == {"pass"}


RIGHT = {
    "exact": EXACT,
    "in other units": EXACT * 1e-200,
    "absolute": EXACT.abs(),
    "lists": LISTS,
    "slopes": Attributions(np.tile(SLOPES, (30, 1)), kind="slope"),
    "bare slopes": np.tile(SLOPES, (30, 1)),
}
WRONG = {
    "random": NOISE,
    "random importances": NOISE.abs(),
    "empty": EXACT * 0,
    "empty lists": Attributions([[]] * 30, kind="reasons"),
    "reversed": -EXACT,
    "first sign reversed": EXACT.mask(IS_FIRST, -EXACT),
    "next instance's": np.roll(EXACT, 1, axis=0),
    "one ranking": np.tile(EXACT.abs().mean(), (30, 1)),
    "one list": [["a", "c", "d"]] * 30,
    "lists against the label": [list(row.nsmallest(3).index) for _, row in EXACT.iterrows()],
    "columns in reverse": EXACT.to_numpy()[:, ::-1],
    "slopes as contributions": Attributions(np.tile(SLOPES, (30, 1)), kind="contribution"),
    "contributions as slopes": Attributions(EXACT, kind="slope"),
    "reversed slopes": Attributions(np.tile(-SLOPES, (30, 1)), kind="slope"),
    "one slope reversed": Attributions(
        np.tile(SLOPES * [1, 1, -1, 1, 1, 1, 1, 1], (30, 1)), kind="slope"
    ),
    "the lesser slopes reversed": Attributions(
        np.tile(SLOPES * [1, 1, 1, -1, -1, -1, 1, 1], (30, 1)), kind="slope"
    ),
    "one slope hidden": Attributions(
        np.tile(SLOPES * [0, 1, 1, 1, 1, 1, 1, 1], (30, 1)), kind="slope"
    ),
}


@pytest.fixture(scope="module")
def known():
    return audit(RIGHT | WRONG)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_explanation_passes_and_none_of_it_is_accused(known, name):
    assert passes(known, name)
    assert not known.to_frame().query("explainer == @name")["contradicted"].any()
    assert known.segments().query("explainer == @name").empty


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_explanation_fails(known, name):
    assert "fail" in outcomes(known, name).values()


def test_an_explainers_figures_do_not_depend_on_the_others(known):
    alone = audit({"random": NOISE}).verdict()
    beside = known.verdict().query("explainer == 'random'").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, beside)


def test_effects_are_simpsons_rule_over_all_rows_and_halves():
    def model(rows):
        a, b, c, d = np.asarray(rows).T
        return a * b * c + np.maximum(a, d) + 2 * (b > 0)

    rows = TABLE.iloc[:60, :4].to_numpy()

    def effect(x, j):
        def gain(kept):
            kept = np.insert(np.array(kept, bool), j, False)
            added = kept | (np.arange(4) == j)
            return np.mean(model(np.where(added, x, rows)) - model(np.where(kept, x, rows)))

        halves = np.mean([gain(kept) for kept in product([0, 1], repeat=3)])
        return (gain([0] * 3) + 4 * halves + gain([1] * 3)) / 6

    found = audit(NOISE.to_numpy()[:, :4], model, rows, rows[:30]).reasons()
    expected = [effect(rows[i], j) for i, j in found[["instance", "part"]].to_numpy(int)]
    misses = (found["effect"] - expected) / found["effect_error"]
    assert abs(misses.mean()) < 0.4
    assert 0.4 < misses.std() < 1.3  # Drawing evenly over the outputs beats the stated error.


def test_strength_and_specificity_follow_their_definitions(known):
    effects, claimed = EXACT.to_numpy(), NOISE.to_numpy()

    def signs(weights):
        return np.sign(weights) * (np.abs(weights) >= np.sort(np.abs(weights))[:, -3, None])

    def own_less_others(reasons):
        fits = reasons @ effects.T
        return fits.trace() - (fits.sum() - fits.trace()) / 29

    half_right = np.where(np.arange(30)[:, None] < 15, effects, claimed)
    found = audit(half_right).verdict().set_index("check")["value"]
    strength = (signs(half_right) * effects).sum() / (signs(effects) * effects).sum()
    specificity = own_less_others(signs(half_right)) / own_less_others(signs(effects))
    assert found[["strength", "specificity"]].tolist() == pytest.approx(
        [strength, specificity], abs=0.02
    )


def test_the_contradiction_names_the_part_whose_sign_was_reversed(known):
    reasons = known.reasons().query("explainer == 'first sign reversed'").dropna(subset="problem")
    assert list(reasons) == [
        "explainer",
        "instance",
        "part",
        "weight",
        "effect",
        "effect_error",
        "named",
        "problem",
    ]
    assert reasons["part"].tolist() == IS_FIRST.idxmax(axis=1).tolist()
    assert set(reasons["problem"]) == {"reversed"}


def test_one_wrong_explanation_among_right_ones_is_the_only_one_accused():
    report = audit(EXACT.mask(IS_FIRST & (EXACT.index == 7)[:, None], -EXACT))
    part = IS_FIRST.loc[7].idxmax()
    assert report.passed()
    assert report.to_frame().query("contradicted")["instance"].tolist() == [7]
    assert f"contradicted instance: 7. It says that {part} " in words(report)
    assert "Look at" not in words(audit(EXACT))


def test_a_part_whose_direction_depends_on_the_setting_is_not_contradicted():
    # Alone, column 0 raises the output by 4. Beside all others, it lowers it by 8.
    def model(rows):
        return rows[:, 0] * (4 - 12 * rows[:, 1] * rows[:, 2] * rows[:, 3])

    zeros = np.vstack([np.zeros((99, 4)), np.full((1, 4), 1e-3)])
    for sign in 1, -1:
        weights = Attributions(np.tile([sign, 0, 0, 0], (3, 1)), kind="contribution")
        assert "reversed" not in set(
            audit(weights, model, zeros, np.ones((3, 4))).reasons()["problem"]
        )


def test_one_ranking_for_all_is_not_ranked_above_exact_values():
    text = words(audit({"ranking": WRONG["one ranking"], "exact": EXACT}))
    assert "exact is clearly better than ranking. It is better in strength" in text


def test_a_proxy_fails_and_both_columns_are_named():
    table = TABLE.assign(h=TABLE["a"] + 0.1 * TABLE["h"])
    weights = EXACT.rename(columns={"a": "h", "h": "a"})
    report = audit(weights, reference=table[30:], instances=table[:30])
    assert not report.passed()
    assert "They leave out or play down a in" in words(report)
    assert "They name h without any effect" in words(report)


def test_a_column_that_is_hidden_wherever_it_matters_fails_though_it_seldom_does():
    table = TABLE.assign(h=np.resize([1.0, *[0] * 7, -1, *[0] * 7], len(TABLE)))
    report = audit(EXACT, lambda rows: linear(rows) + 9 * rows["h"], table[30:], table[:30])
    assert report.verdict().set_index("check").loc["strength", "low"] > 0.5
    assert outcomes(report)["strength"] == "fail"
    assert "They leave out or play down h in 4 of the 4 rows" in words(report)


SECRET = TABLE.assign(h=np.resize([-1.0, 1.0], len(TABLE)))


def leaning(rows):
    return linear(rows) + 30 * rows["h"]


def test_the_strongest_reason_may_not_come_last_or_seem_one_of_many():
    true = EXACT.assign(h=30 * SECRET["h"][:30])
    third = np.sort(EXACT.abs(), axis=1)[:, -3:-1].mean(axis=1)
    lists = [list(row[row > 0].nlargest(3).index) for _, row in true.iterrows()]
    explainers = {
        "true": true,
        "played down": true.assign(h=np.copysign(third, true["h"])),
        "lists": lists,
        "lists in reverse": [names[::-1] for names in lists],
        "sets": [set(names) for names in lists],
        "marks": 1.0 * (true.abs().rank(axis=1, ascending=False) <= 3),
        "clipped": true.clip(-3, 3),
        "barely first": true.assign(h=np.copysign(1.01 * EXACT.abs().max(axis=1), true["h"])),
    }
    report = audit(explainers, leaning, SECRET[30:], SECRET[:30])
    wrong = report.reasons().dropna(subset="problem")
    assert set(wrong["explainer"]) == {"played down", "lists in reverse", "clipped", "barely first"}
    assert set(wrong.query("part == 'h' and named")["problem"]) == {"understated"}
    assert {outcomes(report, name)["strength"] for name in set(wrong["explainer"])} == {"fail"}
    alone = audit(explainers["played down"], leaning, SECRET[30:], SECRET[:30])
    assert "They leave out or play down h in" in words(alone)


def test_reasons_of_similar_effect_may_not_come_backward_throughout():
    table = np.sign(TABLE)
    slopes = np.array([4, 3.3, 2.6, 0, 0, 0, 0, 0])
    options = {"reference": table[30:], "instances": table[:30]}
    backward = audit(table[:30] * slopes[[2, 1, 0, 3, 4, 5, 6, 7]], lambda z: z @ slopes, **options)
    assert not backward.to_frame()["contradicted"].any()
    assert outcomes(backward)["strength"] == "fail"
    assert "the last reason mostly outweighs the first" in words(backward)
    assert audit(table[:30] * slopes, lambda z: z @ slopes, **options).passed()


def test_a_right_fourth_reason_is_no_cover_for_a_backward_order():
    slopes, ones = np.array([4, 3, 2.1, 1, 0, 0, 0, 0]), INSTANCES * 0 + 1
    lists = {"right": [list("abcd")] * 30, "backward": [list("cbad")] * 30}
    report = audit(lists, lambda z: z @ slopes, np.sign(REFERENCE), ones.assign(h=INSTANCES["h"]))
    assert [outcomes(report, name)["strength"] for name in lists] == ["pass", "fail"]


def test_near_ties_fail_no_right_values_and_hide_no_struck_column():
    rows, slopes = np.random.default_rng(0).integers(2, size=(560, 12)), np.linspace(1, 0.9, 12)
    exact = slopes * (rows[:60] - rows[60:].mean(axis=0))
    names = pd.Index(list("abcdefghijkl"))
    explainers = {
        "exact": exact,
        "the top eight": exact * (np.abs(exact) >= np.sort(np.abs(exact))[:, [4]]),
        "lists": [list(names[np.argsort(-row)[: min(3, sum(row > 0))]]) for row in exact],
    }
    table = pd.DataFrame(1.0 * rows, columns=names)
    struck = {"struck": exact * (names != "b")}
    report = audit(explainers | struck, lambda z: z @ slopes, table[60:], table[:60])
    assert {outcomes(report, name)["strength"] for name in explainers} == {"pass"}
    assert outcomes(report, "struck")["strength"] == "fail"


def test_a_column_may_not_be_hidden_only_where_it_hurts():
    slopes = np.array([3, 2.5, 2, 1.5, 1, 0.5, 0, 2])
    exact = slopes * (SECRET[:60] - SECRET[60:].mean())
    explainers = {"exact": exact, "clipped": exact.assign(h=exact["h"].clip(upper=0))}
    report = audit(explainers, lambda z: z @ slopes, SECRET[60:], SECRET[:60])
    assert [outcomes(report, name)["strength"] for name in explainers] == ["pass", "fail"]


def test_lists_may_not_be_padded_with_a_column_that_has_a_trifling_coefficient():
    report = audit([[*names, "h"] for names in LISTS], lambda z: linear(z) - 0.002 * z["h"])
    assert not report.passed()
    assert "many list a reason that does not raise the output at all" in words(report)


def test_a_function_is_skipped_where_the_model_gives_it_nan():
    def model(rows):
        return np.where((rows["a"] == INSTANCES["a"][3]) & (rows["b"] == 0), np.nan, linear(rows))

    def occlusion(predict, instance, seed):
        return {c: (predict(instance) - predict(instance.assign(**{c: 0})))[0] for c in "ab"}

    skipped = audit(occlusion, model, instances=INSTANCES[:5]).to_frame()["skipped"]
    assert skipped.notna().tolist() == [False, False, False, True, False]


def test_a_column_may_not_be_kept_out_of_every_explanation():
    table, slopes = np.sign(TABLE), np.array([4, 3.9, 3.8, 2.4, 0, 0, 0, 0])
    censored = (table[:30] * slopes).assign(b=0)
    report = audit(censored, lambda z: z @ slopes, table[30:], table[:30], by="h")
    assert "weak where" not in words(report)
    assert not report.to_frame()["contradicted"].any()
    assert outcomes(report)["strength"] == "fail"
    assert "They leave out or play down b in" in words(report)


@pytest.mark.parametrize("third", [0, 1.5])
def test_a_dominant_reason_is_no_cover_for_the_second(third):
    table, slopes = np.sign(TABLE), np.array([10, 3, third, third, 0, 0, 0, 0])
    exact = table[:30] * slopes
    explainers = {"exact": exact, "hidden": exact.assign(b=0), "reversed": exact.assign(b=-exact.b)}
    report = audit(explainers, lambda z: z @ slopes, table[30:], table[:30])
    assert [outcomes(report, name)["strength"] for name in explainers] == ["pass", "fail", "fail"]


def test_one_of_many_equal_columns_may_not_be_struck_from_the_weights():
    exact = INSTANCES - REFERENCE.mean()
    report = audit({"exact": exact, "struck": exact.assign(d=0)}, lambda rows: rows.sum(axis=1))
    assert [outcomes(report, name)["strength"] for name in ("exact", "struck")] == ["pass", "fail"]


def test_one_of_many_similar_columns_may_not_be_struck_from_lists():
    table = TABLE.add(2 * TABLE["h"], axis=0)
    slopes = np.array([1, 1, 1, 1.1, 1, 1, 1, 0])
    exact = slopes * (table[:60] - table[60:].mean())

    def lists(values):
        return [list(row[row > 0].nlargest(3).index) for _, row in values.iterrows()]

    struck = lists(exact.assign(d=0))
    once = [[*struck[0], "d"], *struck[1:]]
    explainers = {"right": lists(exact), "struck": struck, "named once": once}
    report = audit(explainers, lambda z: z @ slopes, table[60:], table[:60])
    assert [outcomes(report, name)["strength"] for name in explainers] == ["pass", "fail", "unsure"]
    alone = audit(once, lambda z: z @ slopes, table[60:], table[:60])
    assert "They hardly ever name d, though it outweighs a named one in" in words(alone)


def test_a_column_that_the_model_never_reads_may_not_pad_the_reasons():
    exact = EXACT * [1, 1, 0, 0, 0, 0, 0, 0]
    lists = [list(row[row > 0].nlargest(3).index) for _, row in exact.iterrows()]
    explainers = {
        "exact": exact,
        "lists": lists,
        "padded": exact.assign(h=0.2 * exact.abs().max(axis=1)),
        "padded lists": [[*names, "h"] for names in lists],
    }

    def model(rows):
        return 3 * rows["a"] - 2.5 * rows["b"]

    report = audit(explainers, model)
    assert [passes(report, name) for name in explainers] == [True, True, False, False]
    assert "They name h without any effect" in words(audit(explainers["padded lists"], model))


def test_all_of_a_list_is_judged_however_small_top_k_is():
    lists = [list(row[row > 0].nlargest(4).index) for _, row in EXACT.iterrows()]
    worst = EXACT.idxmin(axis=1)
    padded = [[*names, name] for names, name in zip(lists, worst, strict=True)]
    report = audit({"right": lists, "padded": padded}, top_k=1)
    assert passes(report, "right")
    assert outcomes(report, "padded")["strength"] == "fail"
    wrong = report.reasons().dropna(subset="problem")
    assert wrong["part"].tolist() == worst[wrong["instance"]].tolist()


@pytest.mark.parametrize(("factor", "size"), [(0.2, "small"), (1.8, "large")])
def test_slopes_of_the_wrong_scale_do_not_pass(factor, size):
    report = audit(Attributions(np.tile(factor * SLOPES, (30, 1)), kind="slope"))
    assert report.verdict().set_index("check").loc["fit_real", "value"] == pytest.approx(0.36)
    assert not report.passed()
    assert f"The slopes are too {size}" in words(report)


def test_the_instances_that_an_explainer_can_explain_do_not_speak_for_the_others():
    from shap.utils._exceptions import ExplainerError

    def choosy(predict, instance, seed):
        if instance["g"].item() > INSTANCES["g"].quantile(0.6):
            raise ExplainerError("not this one")
        return SLOPES * (instance - REFERENCE.mean())

    report = audit(choosy)
    assert outcomes(report)["strength"] == "unsure"
    assert "Too many instances were skipped" in words(report)


def test_a_reference_of_only_the_refused_is_named_as_the_cause(known):
    refused = TABLE[linear(TABLE) > 4]
    values = SLOPES * (refused[:30] - TABLE.mean())
    cause = "The weights start from other rows than the reference"
    assert cause in words(audit(values, reference=refused, instances=refused[:30]))
    assert cause not in words(audit(values, reference=TABLE, instances=refused[:30]))
    assert not [note for note in known._record.notes if cause in note.text]


def test_the_headline_says_how_far_a_pass_goes():
    assert "The top 3 reasons can be reported." in words(audit(EXACT))
    some_reversed = EXACT.mul(np.where(EXACT.index % 15, 1, -1), axis=0)
    assert "The top reason can be reported, except for 2 rows." in words(
        audit(some_reversed, top_k=1)
    )


def test_a_small_slope_of_a_column_with_large_units_is_not_idle():
    units = np.array([1e6, *[1] * 7])
    slopes = Attributions(np.tile(SLOPES / units, (30, 1)), kind="slope")
    report = audit(slopes, lambda z: linear(z / units), REFERENCE * units, INSTANCES * units)
    assert report.passed()
    assert "without any effect" not in words(report)


def test_a_reason_cannot_be_hidden_by_ignoring_its_column():
    options = {"reference": SECRET[30:], "instances": SECRET[:30], "ignore": ["g", "h"]}
    values = EXACT.drop(columns=["g", "h"])
    assert audit(values, linear, **options).passed()
    report = audit(values, leaning, **options)
    assert outcomes(report)["strength"] == "unsure"
    assert "The model leans on h, which the audit was told to ignore" in words(report)


def test_a_column_with_one_value_is_named_as_unseen():
    table = TABLE.assign(h=1.0)
    assert "All rows have the same h" in words(audit(EXACT, leaning, table[30:], table[:30]))
    assert "the same h" not in words(audit(EXACT, leaning, table[30:], SECRET[:30]))


def test_copies_of_one_good_instance_do_not_pass():
    copies = [0] * 30
    report = audit(EXACT.iloc[copies].to_numpy(), instances=INSTANCES.iloc[copies])
    assert outcomes(report)["strength"] == "unsure"


def test_a_first_reason_that_matters_only_on_invented_rows_does_not_pass():
    table = SECRET.assign(b=TABLE["a"], c=TABLE["a"], g=np.resize([-1.0, -1, 1, 1], len(TABLE)))

    def two_faced(rows):
        is_real = (rows["a"] == rows["b"]) & (rows["a"] == rows["c"])
        return np.where(is_real, rows["h"], rows["g"])

    innocent = (table * [0, 0, 0, 0, 0, 0, 1, 0.9])[:30]
    report = audit(innocent, two_faced, table[30:], table[:30])
    assert report._record.notes[-1].is_blind_spot
    assert not report.passed()
    assert "On real rows h accounts for 100% of how the output varies" in words(report)
    assert "otherwise than real" not in words(
        audit(innocent, lambda rows: rows["h"], table[30:], table[:30])
    )


def test_the_report_says_how_it_read_the_values(known):
    text = words(known)
    assert "absolute: The weights are read as importances, which claim no direction" in text
    assert "bare slopes: The weights are read as slopes, since they fail as reasons" in text
    assert "strength" not in outcomes(known, "bare slopes")
    assert "These are slopes, and no reasons." in words(audit(RIGHT["bare slopes"]))


class TestTwoClasses:
    labels = two_classes(INSTANCES).argmax(axis=1)
    for_own_class = EXACT.mul(2 * labels - 1, axis=0)

    def test_a_lone_set_is_for_the_second_and_the_first_gets_its_opposite(self):
        report = audit(EXACT, two_classes)
        assert report.passed()
        assert "for class 1. Class 0 gets their opposite" in words(report)
        row = self.labels.argmin()
        widths = [bar.get_width() for bar in report.plot_instance(row, kind="terms").patches]
        assert sorted(widths) == pytest.approx(sorted(-EXACT.loc[row]))

    def test_values_for_each_rows_own_class_are_recognized(self):
        report = audit(self.for_own_class, two_classes)
        assert report.passed()
        assert "for each row's own class" in words(report)

    @pytest.mark.parametrize("n_second", [0, 2, 15])
    def test_reversed_signs_are_never_adopted_but_the_label_is_suggested(self, n_second):
        everyone = pd.Series(two_classes(TABLE).argmax(axis=1))
        rows = [*everyone.index[everyone == 1][:n_second], *everyone.index[everyone == 0]][:30]
        values = -SLOPES * (TABLE.loc[rows] - REFERENCE.mean())
        report = audit(values, two_classes, instances=TABLE.loc[rows])
        assert not report.passed()
        assert "Attributions(values, label=0)" in words(report)

    def test_declared_labels_are_followed(self):
        both = {"first": Attributions(-EXACT, label=0), "second": Attributions(EXACT, label=1)}
        report = audit(both | {"mislabeled": Attributions(EXACT, label=0)}, two_classes)
        assert [passes(report, name) for name in (*both, "mislabeled")] == [True, True, False]
        assert set(report.to_frame()["label"]) == {0}

    def test_one_ranking_for_each_class_is_not_specific_under_a_fixed_label(self):
        rankings = EXACT.groupby(self.labels).transform("mean")
        assert outcomes(audit(rankings, two_classes, label=1))["specificity"] == "fail"

    def test_coefficients_are_slopes_of_the_log_odds(self):
        model = LogisticRegression().fit(REFERENCE, linear(REFERENCE) > 0)
        report = audit(Attributions(np.tile(model.coef_, (30, 1)), kind="slope"), model)
        assert report.verdict().set_index("check").loc["fit_real", "value"] == pytest.approx(1)
        assert "slopes of the log-odds" in words(report)


def test_lists_come_in_any_container_and_keep_their_order():
    padded = pd.DataFrame([[*names, None, None, None][:3] for names in LISTS])
    forms = {"lists": LISTS, "frame": padded, "series": pd.Series(LISTS)}
    reasons = audit(forms, top_k=1).reasons().query("named")
    for _, own in reasons.groupby("explainer"):
        assert own["part"].tolist() == [name for names in LISTS for name in names]


def test_a_function_may_say_what_its_values_claim():
    def gradient(predict, instance, seed):
        return Attributions(SLOPES, kind="slope")

    def letter(predict, instance, seed):
        own = SLOPES * (instance.iloc[0] - REFERENCE.mean())
        return own[own > 0].nlargest(3).index

    def frame(predict, instance, seed):
        return SLOPES * (instance - REFERENCE.mean())

    report = audit({"gradient": gradient, "letter": letter, "frame": frame})
    assert report.passed()
    assert [own.kind for own in report._record.readings.values()] == [
        "slope",
        "reasons",
        "contribution",
    ]


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (lambda: Attributions(EXACT, kind="shap"), ValueError, "kind must be one of"),
        (lambda: Attributions(EXACT, label=2), ValueError, "label is 2"),
        (lambda: Attributions(EXACT, kind="reasons"), ValueError, "must list columns"),
        (lambda: [["a", "R12"]] * 30, ValueError, "row 0 has 'R12'"),
        (lambda: LISTS[:5], ValueError, "for each of 30 instance"),
        (
            lambda: {"a": Attributions(EXACT, label=0), "b": Attributions(LISTS, label=1)},
            ValueError,
            "same label",
        ),
    ],
)
def test_bad_attributions_are_refused(given, error, message):
    with pytest.raises(error, match=message):
        audit(given(), two_classes)


class TestSegments:
    table = TABLE.assign(sex=np.resize(["f", "m", "m"], len(TABLE)))
    noisy = EXACT.mask(table["sex"][:30] == "f", NOISE, axis=0)

    def audit(self, values, **options):
        return audit(values, linear, self.table[30:], self.table[:30], ignore=["sex"], **options)

    def test_noise_in_a_segment_of_an_ignored_column_is_found(self):
        report = self.audit(self.noisy)
        assert not report.passed()
        assert set(report.segments()["segment"]) == {"sex = f"}
        assert "weak where sex = f" in words(report)

    def test_noise_in_a_range_is_found(self):
        report = audit(EXACT.mask(INSTANCES["g"] > INSTANCES["g"].median(), NOISE, axis=0))
        (label,) = set(report.segments()["segment"])
        assert len(INSTANCES.query(label)) == 15
        assert label.startswith("g > ")

    def test_noise_where_the_output_is_low_is_found(self):
        is_low = linear(INSTANCES) < np.quantile(linear(INSTANCES), 1 / 3)
        assert "weak where output <= " in words(audit(np.where(is_low[:, None], NOISE, EXACT)))

    @pytest.mark.parametrize(
        "by", ["sex", table["sex"][::-1], list(table["sex"][:30])], ids=["name", "series", "list"]
    )
    def test_each_given_segment_gets_a_verdict(self, by):
        segments = self.audit(self.noisy, by=by).segments().query("check == 'strength'")
        assert segments[["segment", "instances", "outcome"]].to_numpy().tolist() == [
            ["f", 10, "fail"],
            ["m", 20, "pass"],
        ]

    def test_giving_other_segments_does_not_hide_the_weak_one(self):
        assert "weak where sex = f" in words(self.audit(self.noisy, by="g"))

    def test_noise_that_follows_no_column_is_seldom_blamed_on_one(self):
        orders = [np.random.default_rng(seed).permutation(30) for seed in range(20)]
        report = audit(
            {str(i): np.where(order[:, None] < 8, NOISE, EXACT) for i, order in enumerate(orders)}
        )
        assert report.segments()["explainer"].nunique() <= 3

    @pytest.mark.parametrize(
        ("by", "message"),
        [
            ("gender", "one of the columns"),
            (["f"] * 5, "each of 30 instances"),
            (INSTANCES, "one column"),
        ],
        ids=["name", "length", "table"],
    )
    def test_a_bad_by_is_refused_before_the_model_runs(self, by, message):
        with pytest.raises(ValueError, match=message):
            audit(EXACT, lambda rows: 1 / 0, by=by)


class TestFairness:
    @staticmethod
    def equal_columns(correlation, width):
        rng = np.random.default_rng(1)
        rows = correlation**0.5 * rng.normal(size=(630, 1)) + (1 - correlation) ** 0.5 * rng.normal(
            size=(630, width)
        )
        return audit(
            rows[:30] - rows[30:].mean(axis=0), lambda z: z.sum(axis=1), rows[30:], rows[:30]
        )

    @pytest.mark.parametrize(("correlation", "width"), [(0.8, 10), (0, 200)])
    def test_exact_values_pass_where_no_three_columns_decide(self, correlation, width):
        report = self.equal_columns(correlation, width)
        assert report.passed()
        assert outcomes(report)["sufficiency_real"] == "moot"
        assert not report.passed(sufficiency_real=0.1)
        assert outcomes(report, strength=None)["sufficiency_real"] != "moot"

    def test_specificity_is_moot_where_all_have_the_same_reasons(self):
        instances = INSTANCES.assign(a=5, b=-5, c=5)
        report = audit(np.tile([3, 2.5, 2, -0.1, 0, 0, 0, 0], (30, 1)), instances=instances)
        assert outcomes(report)["specificity"] == "moot"
        assert report.passed()

    def test_parts_without_weight_do_not_count_against_stability(self):
        report = audit(lambda predict, x, seed: {"a": x["a"].item()}, lambda rows: rows["a"])
        assert report.verdict().set_index("check").loc["stability", "value"] == 1
        assert outcomes(audit(lambda predict, x, seed: {}))["stability"] == "fail"

    def test_redundant_words_pass_though_none_matters_alone(self):
        praise, filler = ["good", "great", "superb"], [f"w{i}" for i in range(9)]
        posts = [" ".join([*some, *praise]) for some in combinations(filler, 5)][:40]

        def model(texts):
            return [float(any(word in text for word in praise)) for text in texts]

        report = audit_text(
            model, posts[10:], posts[:10], explain_kwargs={"num_samples": 500}, **QUICK
        )
        assert outcomes(report)["deletion"] == "pass"
        assert report.passed()


LIKING = dict(zip("abcdefg", [3, 2, 1, -1.5, -2.5, -4, -9], strict=True))


class TestFewDocuments:
    draws = np.random.default_rng(0).random((230, 12)).argsort(axis=1)[:, :8]
    posts = tuple(" ".join(row) for row in np.array(list("abcdefuvwxyz"))[draws])

    def stars(self, texts):
        return np.array([sum(LIKING.get(word, 0) for word in t.split()) for t in texts])

    def exact(self, posts):
        return [{word: LIKING.get(word, 0) for word in post.split()} for post in posts]

    def test_a_rare_word_may_not_be_hidden_among_many_documents(self):
        posts = [post + " g" * (i < 10) for i, post in enumerate(self.posts)]
        hidden = [{w: v for w, v in own.items() if w != "g"} for own in self.exact(posts)]
        report = audit_text(self.stars, posts[:30], posts, explainer=hidden, **QUICK)
        assert outcomes(report)["strength"] == "fail"
        assert 'play down "g" in 10 of the 10 documents' in words(report)

    def test_lists_of_words_may_be_empty_but_not_padded(self):
        posts = [
            *self.posts[:20],
            *(post.translate(dict.fromkeys(b"abc")) for post in self.posts[20:30]),
        ]
        lists = [[word for word in "abc" if word in post] for post in posts]
        explainers = {
            "given": lists,
            "function": lambda predict, one, seed: [word for word in "abc" if word in one[0]],
            "padded": [
                [*words, max(post.split())] for words, post in zip(lists, posts, strict=True)
            ],
        }
        report = audit_text(self.stars, self.posts, posts, explainer=explainers, **QUICK)
        assert lists.count([]) >= 10
        assert not report.to_frame().query("explainer != 'padded'")["contradicted"].any()
        found = [outcomes(report, name)["strength"] for name in explainers]
        assert found == ["pass", "pass", "fail"]

    def test_noise_in_the_rarer_class_is_found(self):
        def model(texts):
            return expit(np.outer(self.stars(texts) - 1.75, [-0.3, 0.3]))

        posts, noise = list(self.posts[:50]), np.random.default_rng(0).normal(size=(50, 8))
        labels = model(posts).argmax(axis=1)
        weights = [
            dict(zip(own, drawn, strict=True)) if label else own
            for own, drawn, label in zip(self.exact(posts), noise, labels, strict=True)
        ]
        report = audit_text(model, posts, posts, explainer=weights, **QUICK)
        assert labels.mean() < 0.25
        assert not report.passed()
        assert "weak where label = 1" in words(report)


def test_effects_come_in_a_few_batches_that_are_no_larger_than_the_explainers():
    sizes = []

    def model(rows):
        sizes.append(len(rows))
        return linear(rows)

    audit(EXACT[:1], model, instances=INSTANCES[:1])
    assert len(sizes) <= 6
    sizes.clear()
    audit(None, model, instances=INSTANCES[:1], explain_kwargs={"num_samples": 100})
    assert max(sizes) == 100


def test_a_model_that_fails_on_some_invented_rows_cannot_pass_on_the_others():
    def model(rows):
        is_own = rows["a"] == INSTANCES["a"][0]
        return np.where(is_own & (rows["b"] != INSTANCES["b"][0]), np.nan, linear(rows))

    report = audit(EXACT, model)
    assert outcomes(report)["strength"] == "unsure"
    assert "NaN" in words(report)


def test_only_evidence_puts_rows_into_a_report(tmp_path):
    table = TABLE.assign(g=np.arange(330) + 70_000.5)
    for evidence in False, True:
        options = {"evidence": evidence, "checkpoint": tmp_path / "checkpoint"}
        report = audit(EXACT, linear, table[30:], table[:30], **options)
        report.save(tmp_path / "report.json")
        report.to_html(tmp_path / "report.html")
        for name in "report.json", "report.html":
            assert ("70007.5" in (tmp_path / name).read_text()) is evidence
        assert "70007.5" not in (tmp_path / "checkpoint").read_text()
    (own, nearest, *_) = json.loads((tmp_path / "report.json").read_text())["audit"]["evidence"][7][
        "rows"
    ]
    distances = ((table[30:] - table.loc[7]) / table[30:].std(ddof=0)).pow(2).sum(axis=1)
    assert list(map(float, own)) == pytest.approx(table.loc[7].tolist(), rel=1e-5)
    assert float(nearest[6]) == table.loc[distances.idxmin(), "g"]
    assert AuditReport.load(tmp_path / "report.json").reasons().equals(report.reasons())
