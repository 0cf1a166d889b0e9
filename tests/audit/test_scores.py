"""Each score against a slow formula, and the verdict against explanations of known quality."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from lime.lime_tabular import LimeTabularExplainer

import judge
import stability
from fast_mmd import audit_images, audit_tabular, audit_text, sample_lime
from fast_mmd._tasks.runner import task_seed

QUICK = {"n_permutations": 19, "random_state": 0}
ROWS = np.random.default_rng(0).normal(size=(100, 6)) * [1, 10, 1, 100, 1, 1]
SUBSETS = [list(pair) for pair in combinations(range(6), 2)]
WEIGHTS = np.array([-3, 0.1, 0, 2, 0, 1])  # They name columns 0 and 3.


def curved(rows):
    return rows[:, 0] + np.sin(rows[:, 1] / 10) + rows[:, 2] * rows[:, 3] / 100


def parts_of(report, score):
    """Return E and E0 of each instance, in the model's own unit."""
    gains, totals = np.transpose([i.measures[0].scores[score] for i in report._record.instances])
    return (totals - gains) * curved(ROWS).var(), totals * curved(ROWS).var()


@pytest.fixture(scope="module")
def table_audit():
    return audit_tabular(
        curved, ROWS, ROWS[:30], explainer=np.tile(WEIGHTS, (30, 1)), top_k=2, **QUICK
    )


def test_sufficiency_model_follows_its_definition(table_audit):
    def error(x, columns):
        hybrids = ROWS.copy()
        hybrids[:, columns] = x[columns]
        return np.mean((curved(hybrids) - curved(x[None])) ** 2)

    named = [error(x, [0, 3]) for x in ROWS[:30]]
    by_chance = [np.mean([error(x, columns) for columns in SUBSETS]) for x in ROWS[:30]]
    errors, baselines = parts_of(table_audit, "sufficiency_model")
    assert errors == pytest.approx(named)  # The 100 random rows are all of the reference.
    assert baselines.sum() == pytest.approx(sum(by_chance), rel=0.06)
    expected = 1 - sum(named) / sum(by_chance)
    assert table_audit.summary()["sufficiency_model"].item() == pytest.approx(expected, abs=0.04)


def test_sufficiency_real_follows_its_definition(table_audit):
    def error(i, columns):
        others = np.delete(ROWS, i, axis=0)
        distances = np.linalg.norm(((others - ROWS[i]) / ROWS.std(axis=0))[:, columns], axis=1)
        return np.mean((curved(others[distances.argsort()[:10]]) - curved(ROWS[[i]])) ** 2)

    errors, baselines = parts_of(table_audit, "sufficiency_real")
    assert errors == pytest.approx([error(i, [0, 3]) for i in range(30)])
    by_chance = sum(np.mean([error(i, columns) for columns in SUBSETS]) for i in range(30))
    assert baselines.sum() == pytest.approx(by_chance, rel=0.05)


def test_sufficiency_does_not_depend_on_the_order_of_tied_rows():
    # In a sorted table, the first rows that tie in the useless column share the instance's output.
    table = pd.DataFrame(
        {"decides": np.repeat(["a", "b"], 200), "same": "x", "noise": ["u", "v"] * 200}
    )
    weights = np.tile([0, 1, 0], (20, 1))
    report = audit_tabular(
        lambda rows: (rows["decides"] == "a") * 1.0, table, table[:20], explainer=weights, **QUICK
    )
    assert report.summary()["sufficiency_real_high"].item() < 0


def test_fit_and_the_error_at_the_instance_follow_their_definitions():
    explainer = LimeTabularExplainer(ROWS, mode="regression", discretize_continuous=False)
    options = {"explain_kwargs": {"num_samples": 300}}
    x, reference = ROWS[0], ROWS[1:]
    report = audit_tabular(
        curved, reference, x, explainer=explainer, n_neighbors=[8, 20], **options, **QUICK
    )
    lime = sample_lime(curved, x, explainer, random_state=task_seed(0, 0), **options).explanation

    def surrogate(rows):
        scaled = (rows - ROWS.mean(axis=0)) / ROWS.std(axis=0)
        return lime.intercept[1] + sum(weight * scaled[:, j] for j, weight in lime.local_exp[1])

    nearest = np.linalg.norm((reference - x) / reference.std(axis=0), axis=1).argsort()
    for n, row in report.to_frame().set_index("n_neighbors").iterrows():
        local = reference[nearest[:n]]
        expected = 1 - np.var(curved(local) - surrogate(local)) / np.var(curved(local))
        assert row["fit_real"] == pytest.approx(expected)
        assert row["error_at_instance"] == pytest.approx((lime.local_pred - curved(x[None]))[0])


def test_lime_gets_a_perfect_deletion_on_additive_words():
    effects = {"good": 3, "dull": -2, "long": 1, "plot": 0.5, "a": 0, "the": 0, "of": 0, "it": 0}
    documents = [" ".join(words) for words in combinations(effects, 4)]

    def model(texts):
        return [sum(effects[word] for word in text.split()) for text in texts]

    options = {"explain_kwargs": {"num_samples": 300}, **QUICK}
    report = audit_text(model, documents, [" ".join(effects)], **options)
    assert report.to_frame()["deletion"].item() == pytest.approx(1)


def test_lime_gets_a_perfect_deletion_on_additive_superpixels():
    effects = np.array([[4, 0, 0], [0, -2, 0.5]])
    segments = np.kron(np.arange(6).reshape(2, 3), np.ones((4, 4), dtype=int))
    images = np.random.default_rng(0).random((12, 8, 12, 3))

    def model(batch):
        return (batch[:, ::4, ::4, 0] * effects).sum(axis=(1, 2))

    options = {"num_samples": 100, "segmentation_fn": lambda image: segments, "hide_color": 0}
    report = audit_images(
        model,
        images,
        np.ones((1, 8, 12, 3)),
        embed=lambda batch: batch.reshape(len(batch), -1),
        explain_kwargs=options,
        top_k=2,
        **QUICK,
    )
    assert report.to_frame()["deletion"].item() == pytest.approx(1)


def test_the_stability_of_a_function_is_what_its_runs_share():
    def wavering(predict, instance, seed):
        return np.r_[2, np.random.default_rng(seed).random(5)]

    report = audit_tabular(curved, ROWS, ROWS[:50], explainer=wavering, top_k=2, **QUICK)
    assert report.summary()["stability"].item() == pytest.approx((1 + 1 / 5) / 2, abs=0.06)


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_scores_do_not_depend_on_the_outputs_unit(table_audit, scale):
    weights = np.tile(WEIGHTS, (30, 1))
    report = audit_tabular(
        lambda rows: curved(rows) * scale, ROWS, ROWS[:30], explainer=weights, top_k=2, **QUICK
    )
    pd.testing.assert_frame_equal(report.verdict(), table_audit.verdict())


def test_no_explanation_of_a_constant_model_passes():
    options = {"explain_kwargs": {"num_samples": 200}, **QUICK}
    report = audit_tabular(lambda rows: np.full(len(rows), 0.1), ROWS, ROWS[:12], **options)
    assert "pass" not in set(report.verdict()["outcome"])


@pytest.mark.parametrize(("table", "model"), [("Wine", "linear"), ("Diabetes", "boosting")])
def test_only_right_explanations_pass_the_judge(table, model):
    rows = judge.trial(judge.tables()[table], model, seed=0)
    passing = {row["Explanation"] for row in rows if row["Passes"] and row["Reasons differ"]}
    assert passing == {row["Explanation"] for row in rows} & set(judge.RIGHT)
    assert all(
        row["Culprit named"] for row in rows if row["Explanation"] in (judge.PROXY, judge.GROUP)
    )


def test_lime_names_reasons_unless_it_or_its_model_is_broken():
    rows = judge.lime_trials(judge.tables()["Wine"], seed=0, num_samples=500)
    assert [row["Explanation"] for row in rows if "strength" not in row["Short of a pass"]] == [
        "lime"
    ]


def test_real_rows_see_through_a_model_that_was_built_to_fool_lime():
    outcomes = judge.attacked("lime", 0, top_k=1).verdict().set_index("check")["outcome"]
    assert outcomes["sufficiency_real"] == outcomes["fit_real"] == "fail"


def test_slopes_that_play_down_a_column_are_not_said_to_name_the_right_ones():
    report = judge.attacked("lime", 0, top_k=3)
    assert set(report.verdict().query("check.str.startswith('suff')")["outcome"]) == {"pass"}
    assert "Are the named columns right? No." in str(report)


@pytest.mark.parametrize("name", ["Wine, 300 samples", "Digits, 16 superpixels"])
def test_limes_estimated_stability_is_that_of_real_reruns(name):
    case = stability.CASES[name]()
    estimate = np.mean([stability.estimates(case, seed)[0] for seed in range(3)])
    assert estimate == pytest.approx(stability.real_stability(case, n_reruns=8), abs=0.05)


def test_the_only_column_of_a_table_is_not_called_wrong(quick):
    rows = np.random.default_rng(0).normal(size=(100, 1))
    report = audit_tabular(
        lambda x: x[:, 0],
        rows[12:],
        rows[:12],
        explainer=rows[:12],
        **quick | {"explain_kwargs": None},
    )
    assert report.verdict()["outcome"].tolist() == ["moot", "moot", "pass", "pass"]
    assert "with one column" in " ".join(str(report).split())


def test_copies_of_one_instance_are_not_passed_off_as_many(quick):
    rows = np.random.default_rng(0).normal(size=(100, 4))
    report = audit_tabular(lambda x: x[:, 0], rows[1:], rows[[0] * 12], **quick)
    assert "copies of only 1" in " ".join(str(report).split())
