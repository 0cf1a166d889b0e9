"""The user's shap explainers: what is audited is what a direct seeded call gives."""

import copy
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from fast_mmd import audit_tabular, compare_explainers
from fast_mmd._domains import Model, TabularDomain
from fast_mmd._explainers.base import Recorder
from fast_mmd._explainers.reservoir import Reservoir
from fast_mmd._tasks.runner import task_seed

shap = pytest.importorskip("shap")

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(160, 6)), columns=list("abcdef"))
TARGETS = {
    "binary": np.where(TABLE["a"] + TABLE["b"] * TABLE["c"] > 0, "yes", "no"),
    "multiclass": TABLE[["a", "b", "c"]].idxmax(axis=1),
}
BACKGROUND, REFERENCE, INSTANCES = TABLE[:8], TABLE[20:], TABLE[10:14]
OPTIONS = {"n_permutations": 19, "random_state": 0}
FEW = {"KernelSHAP": {"nsamples": 30}, "PermutationSHAP": {"max_evals": 26}}


def audit(model, explainer, instances=INSTANCES, reference=REFERENCE, **options):
    return audit_tabular(model, reference, instances, explainer=explainer, **OPTIONS, **options)


def weights(report, columns=TABLE.columns):
    """Return the audited weights by instance and column."""
    terms = [{n.split(" = ")[0]: w for n, w in it.terms} for it in report._record.instances]
    return pd.DataFrame(terms)[list(columns)].to_numpy()


def notes(report):
    return " ".join(note.text for note in report._record.notes)


def by_name(function):
    return lambda rows: function(pd.DataFrame(rows, columns=TABLE.columns))


def build(name, model):
    predict = by_name(model.predict_proba)
    if name in ("TreeSHAP", "LinearSHAP"):
        return shap.Explainer(model, BACKGROUND)
    return getattr(shap, name.replace("SHAP", "Explainer"))(predict, BACKGROUND)


def direct(explainer, position, **options):
    """Return shap's values for an instance, with the seed that an audit gives it."""
    np.random.seed(task_seed(0, position) % 2**32)  # noqa: NPY002
    row = INSTANCES.iloc[[position]]
    if isinstance(explainer, shap.KernelExplainer):
        return explainer.shap_values(row, silent=True, **options)[0]
    return explainer(row, **options).values[0]


@pytest.fixture(scope="module")
def forests():
    return {
        task: RandomForestClassifier(3, random_state=0).fit(TABLE, y) for task, y in TARGETS.items()
    }


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize(
    "name", ["KernelSHAP", "PermutationSHAP", "ExactSHAP", "PartitionSHAP", "TreeSHAP"]
)
def test_the_values_are_those_of_a_direct_call_for_the_predicted_class(forests, name, task):
    model, options = forests[task], FEW.get(name, {})
    explainer = build(name, model)
    report = audit(model, explainer, explain_kwargs=options)
    predicted = model.predict_proba(INSTANCES).argmax(axis=1)
    assert len(set(predicted)) > 1
    expected = [direct(explainer, i, **options)[:, label] for i, label in enumerate(predicted)]
    np.testing.assert_array_equal(weights(report), expected)
    results = report.to_frame()
    assert set(results["explainer"]) == {name}
    assert results["label"].tolist() == model.predict(INSTANCES).tolist()
    assert results["shift_ratio"].notna().all() == (name != "TreeSHAP")
    assert results["stability"].notna().all() == (name in FEW)
    assert results[["fit_real", "rmse_real"]].isna().all(axis=None)
    assert not notes(report)


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        XGBClassifier(n_estimators=5, n_jobs=1),
        LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1),
    ],
    ids=["linear", "xgboost", "lightgbm"],
)
def test_values_in_log_odds_are_for_the_label_asked_for(model, task):
    model.fit(TABLE, pd.factorize(TARGETS[task])[0])
    is_linear = isinstance(model, LogisticRegression)
    explainer = shap.Explainer(model, BACKGROUND if is_linear else None)
    values = explainer(INSTANCES).values
    for label in 0, 1:
        expected = values[..., label] if task == "multiclass" else values * (1 if label else -1)
        # The columns come in another order than the model's.
        report = audit(model, explainer, reference=REFERENCE.iloc[:, ::-1], label=label)
        np.testing.assert_allclose(weights(report), expected, atol=1e-12)
        assert not notes(report)


@pytest.mark.parametrize("explained", [0, 1])
def test_an_explainer_of_one_class_gives_the_other_its_opposite(forests, explained):
    model = forests["binary"]
    one = shap.KernelExplainer(by_name(lambda X: model.predict_proba(X)[:, explained]), BACKGROUND)
    expected = [direct(build("KernelSHAP", model), i)[:, 0] for i in range(len(INSTANCES))]
    # At one half, nothing shows which class the values are for, and the second is assumed.
    is_tie = model.predict_proba(INSTANCES)[:, :1] == 0.5
    assert not is_tie.all()
    expected = np.where(is_tie & (explained == 0), -1, 1) * expected
    np.testing.assert_allclose(weights(audit(model, one, label="no")), expected, atol=1e-9)


def test_values_for_one_of_three_classes_need_the_right_label(forests):
    model = forests["multiclass"]
    one = shap.KernelExplainer(by_name(lambda X: model.predict_proba(X)[:, 2]), BACKGROUND)
    with pytest.raises(ValueError, match="say with label"):
        audit(model, one)
    assert not notes(audit(model, one, label="c"))
    assert "do not add up" in notes(audit(model, one, label="a"))


def test_an_explainer_of_a_last_step_that_a_function_hides_is_not_passed_in_silence():
    steps = StandardScaler(), RandomForestClassifier(3, random_state=0)
    model = make_pipeline(*steps).fit(TABLE + 5, TARGETS["binary"])
    explainer, rows = shap.TreeExplainer(model[-1]), (INSTANCES + 5, REFERENCE + 5)
    assert "do not add up" in notes(audit(by_name(model.predict_proba), explainer, *rows))
    assert not notes(audit(model, explainer, *rows))


def test_a_boosters_probabilities_add_up_beside_an_ignored_column():
    model = XGBClassifier(n_estimators=5, n_jobs=1).fit(TABLE, TARGETS["binary"] == "yes")
    explainer = shap.TreeExplainer(model, BACKGROUND, model_output="predict_proba")
    assert "add up" not in notes(audit(model, explainer, ignore=["b"]))


def test_an_explanation_of_a_frame_with_nullable_numbers_is_read():
    table = TABLE.astype("Float64")
    table.iloc[0, 2] = pd.NA
    model = LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1).fit(table, TARGETS["binary"])
    values = shap.TreeExplainer(model)(table[:2])
    report = audit(model, values, table[:2], table, label="yes")
    np.testing.assert_allclose(weights(report), values.values)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ("Additivity check failed by 0.3", "check_additivity"),
        ("no luck", "ExplainerError: no luck"),
    ],
)
def test_a_row_on_which_shap_raises_is_skipped(forests, error, reason):
    class Failing(shap.TreeExplainer):
        def shap_values(self, rows, **options):
            if rows.iloc[0, 0] == INSTANCES.iloc[1, 0]:
                raise shap.utils._exceptions.ExplainerError(error)
            return super().shap_values(rows, **options)

    explainer = Failing(forests["binary"])
    for given in explainer, lambda predict, instance, seed: explainer(instance):
        skipped = audit(forests["binary"], given).to_frame()["skipped"]
        assert skipped.notna().tolist() == [False, True, False, False]
        assert reason in skipped[1]


@pytest.mark.parametrize("kind", ["Kernel", "Exact"])
def test_an_error_of_the_model_within_shap_ends_the_audit(kind):
    def total(rows):
        return np.asarray(rows).sum(axis=1) if len(rows) <= len(BACKGROUND) else 1 / 0

    with pytest.raises(ZeroDivisionError, match="The model raised this"):
        audit(lambda rows: rows.sum(axis=1), getattr(shap, f"{kind}Explainer")(total, BACKGROUND))


@pytest.mark.parametrize("name", ["KernelSHAP", "PermutationSHAP", "ExactSHAP", "TreeSHAP"])
def test_the_explainer_and_the_global_generator_are_as_before(forests, name):
    explainer = build(name, forests["binary"])
    parts = [explainer, explainer.model, getattr(explainer, "masker", explainer.model)]
    before, state = copy.deepcopy([vars(part) for part in parts]), np.random.get_state()  # noqa: NPY002
    model = explainer.model
    audit(forests["binary"], explainer, INSTANCES[:1], ignore=["a"])
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002
    assert explainer.model is model
    for part, old in zip(parts, before, strict=True):
        assert vars(part).keys() == old.keys()
        plain = [key for key, value in old.items() if isinstance(value, (np.ndarray, int, dict))]
        np.testing.assert_equal({k: vars(part)[k] for k in plain}, {k: old[k] for k in plain})


def test_clustered_columns_are_shuffled_by_the_seed_too(forests):
    model = forests["binary"]
    masker = shap.maskers.Partition(BACKGROUND)
    explainer = shap.PermutationExplainer(model.predict_proba, masker, max_evals=13)
    assert audit(model, explainer)._record.instances == audit(model, explainer)._record.instances


def test_kernels_samples_are_drawn_by_their_weight(spy):
    # Nine rows in ten lie at 0, so k-means gives that center nine tenths of the weight.
    rows = np.repeat([[0.0] * 8, [9.0] * 8], [90, 10], axis=0)
    reference = np.random.default_rng(0).normal(size=(800, 8))
    model = spy(lambda rows: rows.sum(axis=1))
    explainer = shap.KernelExplainer(model.function, shap.kmeans(rows, 2))
    audit(model, explainer, np.ones(8), reference, n_neighbors=40)
    (drawn,) = [batch for batch in model.batches if len(batch) == 40]
    assert (drawn == 9).any(axis=1).mean() < 0.3
    assert (drawn == 1).any(axis=1).all()


def test_the_draw_covers_all_rows_in_constant_memory():
    domain, _ = TabularDomain.fit(np.eye(2), "data")

    def drawn(n_batches):
        reservoir = Reservoir(Recorder(Model.wrap(len, domain), n_embedded=101), 0)
        tracemalloc.start()
        for i in range(n_batches):
            reservoir.offer(np.full((5_000, 2), float(i)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return reservoir.rows[0], peak

    (_, few), (rows, many) = drawn(5), drawn(200)
    assert many < 2 * few
    assert len(rows) == 100
    assert rows.mean() == pytest.approx(100, abs=20)


def test_a_kernel_explainer_of_a_pipeline_gets_text_and_categories(loans, loan_model):
    def predict(rows):
        return loan_model.predict_proba(pd.DataFrame(rows, columns=loans.columns))

    explainer = shap.KernelExplainer(predict, loans[:5])
    report = audit(loan_model, explainer, loans[10:12], loans[20:], label="good")
    expected = explainer.shap_values(loans[10:12], silent=True)[..., 1]
    np.testing.assert_allclose(weights(report, loans.columns), expected)
    assert report.to_frame()["impossible_share"].notna().all()


def test_jobs_threads_dask_and_checkpoints_give_the_same_figures(forests, client, tmp_path):
    model = forests["multiclass"]
    explainers = {name: build(name, model) for name in ("KernelSHAP", "TreeSHAP")}
    explainers["given"] = explainers["TreeSHAP"](INSTANCES)
    explainers["function"] = lambda predict, row, seed: np.random.default_rng(seed).random(6)

    def run(**options):
        return audit(
            model, explainers, explain_kwargs={"nsamples": 30}, **options
        )._record.instances

    serial = run()
    assert run(n_jobs=2) == serial
    with joblib.parallel_config(backend="threading"):
        assert run(n_jobs=2) == serial
    path = tmp_path / "checkpoint"
    with joblib.parallel_config(backend="dask"):
        assert run(checkpoint=path) == serial
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    explainers["KernelSHAP"](INSTANCES, silent=True)  # Use must not make it another explainer.
    assert run(checkpoint=path) == serial
    explainers["KernelSHAP"] = shap.KernelExplainer(by_name(model.predict_proba), TABLE[8:16])
    with pytest.raises(ValueError, match="explainer"):
        run(checkpoint=path)


def test_a_comparison_sets_shap_beside_the_others(forests, quick):
    model = forests["binary"]
    explainer = shap.TreeExplainer(model)
    report = compare_explainers(model, REFERENCE, INSTANCES[:1], explainer=explainer, **quick)
    assert report.to_frame()["explainer"].tolist()[:2] == ["TreeSHAP", "lime"]


def test_what_cannot_be_run_is_refused_before_any_work(forests, never_called):
    def total(rows):
        return np.asarray(rows).sum(axis=1)

    cases = [
        (shap.SamplingExplainer(total, BACKGROUND), {}, "SamplingExplainer"),
        (shap.KernelExplainer(total, np.eye(9)), {}, "built on 9 columns"),
        (shap.KernelExplainer(total, BACKGROUND.add_prefix("x_")), {}, "'x_a'.*before any encod"),
        (shap.TreeExplainer(forests["binary"]), {"interactions": True}, "'interactions'"),
        (shap.KernelExplainer(total, BACKGROUND), {"num_samples": 5}, "'num_samples'"),
    ]
    for explainer, options, message in cases:
        with pytest.raises((TypeError, ValueError), match=message):
            audit(never_called, explainer, explain_kwargs=options)
