import datetime
import re

import pytest

from fast_mmd._plain import Key
from fast_mmd._report.records import MissingNumbers, Note
from fast_mmd._wording import number, percent
from report.made_up import GOOD, REASONED, causes, instance, reasoned, report, skipped, words


def test_a_report_without_scores_prints_what_it_has_and_never_passes():
    errors = {"ann": 0.1, "bo": 0.9, "cy": 0.25, "di": 0.5, "ed": 0.2}
    audit = report([instance(key, rmse_real=error) for key, error in errors.items()])
    text = words(audit)
    assert "no verdict" in text
    assert "2 of 5" in text
    assert "Warnings" not in text
    assert audit.verdict().empty
    assert not audit.passed()


def test_the_answers_come_first_then_the_causes_and_what_to_do():
    scores = REASONED | {"fit_real": -0.4, "stability": 0.8}
    text = words(report([reasoned(i, scores=scores) for i in range(12)], **causes()))
    parts = [
        "not shown to be fit to report",
        "columns right? Yes",
        "real neighbors? No",
        "again? Unsure",
        "good enough for your use",
        "shift ratio is 2",
        "impossible values",
        "Do not read the weights as effects on real rows",
        "The paper's tests",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("in_model", "in_real_rows", "expected"),
    [(0.7, 0, "invented rows only"), (0, 0.7, "only go along with"), (0, 0, "Do not rely")],
)
def test_the_advice_tells_the_two_failures_of_sufficiency_apart(in_model, in_real_rows, expected):
    scores = GOOD | {"sufficiency_model": in_model, "sufficiency_real": in_real_rows}
    text = words(report([instance(i, scores=scores) for i in range(12)]))
    assert "columns right? No" in text
    assert expected in text


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "The top 3 reasons can be reported. The weights can be read"),
        ({"fit_real": -1}, "The top 3 reasons can be reported. Do not read the weights"),
        ({"strength": 0}, "Do not report these reasons. Do not read the weights"),
    ],
)
def test_the_headline_answers_by_use(changes, expected):
    assert expected in words(report([reasoned(i, scores=REASONED | changes) for i in range(12)]))


def test_the_worst_instances_are_the_contradicted_ones_and_no_others():
    effects = {"slight": -0.1, "right": 0.9, "gross": -0.5}
    text = words(report([reasoned(key, effect=effect) for key, effect in effects.items()]))
    assert "instances: gross and slight. Of gross: It says that age raises the output" in text
    assert "but it lowers it by 0.5." in text
    assert "Look at" not in words(report([reasoned(0, scores=REASONED | {"fit_real": -9})]))


def test_only_columns_beyond_chance_are_blamed():
    assert "beyond chance in children." in words(report([instance(0)], **causes()))


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ({"shift_ratio": 0.1}, "resemble real neighbors"),
        ({"shift_ratio": 0.6}, "only partly like"),
        ({"shift_ratio": 3, "distance_ratio": 2.5}, "stray 2.5 times as far"),
        ({"shift_ratio": 8, "distance_ratio": 0.6}, "huddle around the row, at 60%"),
        ({"weighted_shift_ratio": 0.3}, "With the explainer's weights it is 0.3"),
        ({"shift_ratio": None}, "lie 1.5 times as far from the row as real neighbors"),
    ],
)
def test_the_wording_follows_the_figures(figures, expected):
    assert expected in words(report([instance(0, **figures)]))


def test_impossible_samples_come_with_their_cause_and_cure():
    text = words(report([instance(0)], **causes("no. of children")))
    assert re.search("84%.*no. of children.*1 to 2", text)
    assert re.search("role = Husband.*sex = Female.*those two columns, 10%.* 2%", text)


@pytest.mark.parametrize("command", [False, True])
def test_advice_comes_in_the_users_own_terms(command):
    text = words(report([instance(0)], command=command, **causes("no. of children")))
    assert ("--categorical 'no. of children'" in text) is command
    assert ("categorical=['no. of children']" in text) is not command
    assert (" --" in text) is command


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"fit_real": 0.8}, "swap is clearly better than lime.*by 0.30 to 0.30.*build_swap()"),
        ({"fit_real": 0.8, "stability": 0.85}, "swap is clearly better than lime"),
        ({"fit_real": 0.8, "stability": 0.5}, "No explainer is clearly better"),
        ({"fit_real": 0.8, "sufficiency_real": 0.3}, "No explainer.*but worse in sufficiency_real"),
        ({"stability": 1}, "No explainer is clearly better"),
        ({"fit_real": 0.5 + 1e-13}, "No explainer is clearly better"),
    ],
)
def test_a_winner_is_better_in_a_score_and_worse_in_none(changes, expected):
    instances = [instance(i, scores=GOOD) for i in range(12)]
    instances += [instance(i, "swap", scores=GOOD | changes, shift_ratio=0.1) for i in range(12)]
    text = words(report(instances, recipes={"swap": "build_swap()"}))
    assert re.search(expected, text)
    assert ("build_swap" in text) is ("No explainer" not in text)
    assert "0.1, against 2" in text


# With 3 + 3 rows the smallest p is 2/20, and with 4 + 4 it is 2/70.
@pytest.mark.parametrize(("n", "warned"), [(2, True), (3, True), (4, False)])
def test_it_warns_when_n_is_too_small_for_any_rejection(n, warned):
    assert (f"n = {n} is too small" in words(report([instance(0, sizes=(n, 50))]))) is warned


@pytest.mark.parametrize(
    ("instances", "fields", "expected"),
    [
        ([instance(0)], {"n_permutations": 18}, "With 18 permutations, no test can reject"),
        ([instance(0)], {"n_reference": 25}, "most of the reference (80%)"),
        ([instance(0, effective_samples=1.2)], {}, "nearly all weight on a few samples"),
        ([instance(0), skipped("b", "it is empty")], {}, "Skipped 1 instance (b): it is empty."),
        ([skipped(0, "it is empty")], {}, "No instance could be audited"),
        ([instance(0)], {"missing": (MissingNumbers(Key.of("age"), 4, 1),)}, "5 missing numbers"),
        ([instance(0)], {"notes": (Note("lime", "It is odd.", 1),)}, "It is odd."),
        (
            [instance(0, rmse_real=None, undefined={"rmse_real": "no superpixels are shared"})],
            {"kind": "image"},
            "rmse_real is undefined: no superpixels are shared.",
        ),
    ],
)
def test_it_says_what_limits_the_audit(instances, fields, expected):
    assert expected in words(report(instances, **fields))


@pytest.mark.parametrize("n_explainers", [1, 7])
def test_a_large_audit_still_fits_one_screen(n_explainers):
    names = ["lime", *(f"a rather long name, number {i}" for i in range(1, n_explainers))]
    instances = [
        instance("k" * 200 + str(i), e, (10, 20), scores=GOOD | {"fit_real": 0})
        for e in names
        for i in range(200)
    ]
    lines = str(report(instances, **causes())).splitlines()
    assert len(lines) <= 45
    assert max(map(len, lines)) <= 80


def test_control_characters_in_a_users_text_never_reach_the_terminal():
    name = "red\x1b[31m\r\x07"
    text = str(report([instance(name, name), instance("b", name)])) + str(
        report([instance(0)], **causes(name))
    )
    assert r"red\x1b[31m" in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_rounding_never_turns_some_into_none_or_all():
    shares = [0, 0.0001, 0.004, 0.5, 0.996, 1]
    assert list(map(percent, shares)) == ["0%", "<0.1%", "0.4%", "50%", ">99%", "100%"]
    assert list(map(number, [-0.0, 0.12345, 999.7, 48213.2])) == ["0", "0.123", "1,000", "48,213"]


def test_exact_explanations_of_a_flat_model_are_not_blamed():
    flat = dict.fromkeys(["sufficiency_model", "sufficiency_real", "fit_real"], (0, 0))
    text = words(report([instance(i, scores=flat) for i in range(12)]))
    assert "output varies" in text
    assert "Do not rely" not in text
    assert "worst" not in text


def test_a_label_of_several_parts_reads_as_its_parts():
    assert str(Key.of(("b", datetime.date(2020, 1, 31)))) == "('b', 2020-01-31)"
