import datetime
import re

import pytest

from fast_mmd._report.plain import Key
from fast_mmd._report.records import MissingNumbers, Note
from fast_mmd._wording import number, percent
from report.made_up import causes, instance, report, skipped, words


def test_findings_count_the_faithful_name_the_worst_and_precede_the_papers_table():
    errors = {"ann": 0.1, "bo": 0.9, "cy": 0.25, "di": 0.5, "ed": 0.2}
    text = words(report([instance(key, rmse_real=error) for key, error in errors.items()]))
    assert "2 of 5" in text
    assert re.findall(r"(\w+) \(([\d.]+)\)", text) == [("bo", "0.9"), ("di", "0.5"), ("cy", "0.25")]
    assert text.index("beat a constant") < text.index("The paper's tests")
    assert "Warnings" not in text


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ({"shift_ratio": 0.1}, "resemble real neighbors"),
        ({"shift_ratio": 0.6}, "only partly like"),
        ({"shift_ratio": 3, "distance_ratio": 2.5}, "stray 2.5 times as far"),
        ({"shift_ratio": 8, "distance_ratio": 0.6}, "huddle around the row, at 60%"),
        ({"weighted_shift_ratio": 0.3}, "With the explainer's weights it is 0.3"),
        ({"shift_ratio": None}, "lie 1.5 times as far from the row as real neighbors"),
        ({"rmse_constant": 0}, "the model is flat"),
    ],
)
def test_the_wording_follows_the_figures(figures, expected):
    assert expected in words(report([instance(0, **figures)]))


def test_impossible_samples_come_with_their_cause_and_cure():
    text = words(report([instance(0)], **causes("no. of children")))
    assert re.search("84%.*no. of children.*1 to 2", text)
    assert re.search("role = Husband.*sex = Female.*30%.* 2%", text)


@pytest.mark.parametrize("command", [False, True])
def test_advice_comes_in_the_users_own_terms(command):
    text = words(report([instance(0)], command=command, **causes("no. of children")))
    assert ("--categorical 'no. of children'" in text) is command
    assert ("categorical=['no. of children']" in text) is not command
    assert (" --" in text) is command


@pytest.mark.parametrize(("error", "useful"), [(0.2, True), (0.28, False)])
def test_a_comparison_names_the_best_explainer_and_says_if_the_constant_wins(error, useful):
    text = words(report([instance(0), instance(0, "swap", rmse_real=error, shift_ratio=0.1)]))
    assert re.search(f"swap predicts.* {error}, against 0.3", text)
    assert "0.1, against 2" in text
    assert ("No explainer typically beats" in text) is not useful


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
    instances = [instance("k" * 200 + str(i), e, (10, 20)) for e in names for i in range(200)]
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
    text = words(report([instance(key, rmse_real=0, rmse_constant=0) for key in "ab"]))
    assert "differing outputs" in text
    assert "Do not rely" not in text
    assert "worst" not in text


def test_a_label_of_several_parts_reads_as_its_parts():
    assert str(Key.of(("b", datetime.date(2020, 1, 31)))) == "('b', 2020-01-31)"
