"""Models as people pass them: what is explained, what they get, and how their errors read."""

import sys

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
import xgboost
from lime.lime_tabular import LimeTabularExplainer, RecurrentTabularExplainer
from PIL import Image
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    SGDRegressor,
    TweedieRegressor,
)

from fast_mmd import LocalExplainer, audit_images, audit_tabular, audit_text, sample_lime
from fast_mmd._domains.images import DROPPED_BAND

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=list("abc"))
CLASSES = TABLE.idxmax(axis=1)
CLASSIFIER = LogisticRegression().fit(TABLE, CLASSES)


@pytest.fixture
def audit(quick):
    def audit(model, table=TABLE, **options):
        return audit_tabular(model, table[2:], table[:2], **quick | options)

    return audit


def words(report):
    return " ".join(str(report).split())


def test_a_bound_method_keeps_its_estimators_classes(audit):
    by_method, whole = (
        audit(m, label="c").to_frame() for m in (CLASSIFIER.predict_proba, CLASSIFIER)
    )
    pd.testing.assert_frame_equal(by_method, whole)


def test_codes_and_outlier_labels_are_not_taken_for_a_quantity_in_silence(audit):
    coded = LogisticRegression().fit(TABLE, CLASSES.factorize()[0])
    with pytest.warns(UserWarning, match="codes of classes"):
        audit(coded.predict)
    with pytest.warns(UserWarning, match="outlier detector's labels"):
        audit(IsolationForest(n_estimators=5).fit(TABLE))
    assert "only 3 whole numbers" in words(audit(lambda rows: coded.predict(rows)))


def test_several_targets_or_labels_need_a_label(audit):
    multilabel = RandomForestClassifier(5, random_state=0).fit(TABLE, TABLE > 0)
    for model in LinearRegression().fit(TABLE, TABLE), multilabel:
        with pytest.raises(ValueError, match="give the position of one as label"):
            audit(model)
        (name, _), *_ = audit(model, label=1)._record.instances[0].terms
        assert "b" in name
    with pytest.warns(UserWarning, match="do not sum to 1"):  # This one is lime's own.
        assert "choose one with label" in words(audit(lambda rows: rows.to_numpy()))


def test_explanations_are_found_under_a_label_that_is_text():
    label = CLASSIFIER.predict(TABLE[:1])[0]
    sample = sample_lime(CLASSIFIER, TABLE.iloc[0], LimeTabularExplainer(TABLE.to_numpy()))
    assert len(sample.explanation.as_list(sample.label)) == 3
    assert sample.label == LocalExplainer(TABLE).explain(CLASSIFIER, TABLE.iloc[0]).label == label


@pytest.mark.parametrize("as_given", [lambda t: t, pd.DataFrame.to_numpy], ids=["frame", "array"])
def test_float32_stays_float32_and_no_batch_exceeds_the_explainers(audit, spy, as_given):
    model = spy(lambda rows: np.asarray(rows)[:, 0])
    audit(model, as_given(TABLE.astype("float32")), explain_kwargs={"num_samples": 50})
    assert {np.asarray(batch).dtype for batch in model.batches} == {np.dtype("float32")}
    assert max(map(len, model.batches)) == 50


def test_an_arrow_table_reaches_the_model_as_one(audit):
    by_arrow = audit(lambda rows: rows.column("b").to_numpy(), pa.table(TABLE))
    pd.testing.assert_frame_equal(by_arrow.to_frame(), audit(lambda rows: rows["b"]).to_frame())


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("is_native", [False, True])
def test_a_booster_gets_only_its_own_columns_in_its_order(audit, library, is_native):
    if library == "xgboost":
        fitted = xgboost.XGBRegressor(n_estimators=9, n_jobs=1).fit(TABLE, TABLE["b"])
        booster = fitted.get_booster()
    else:
        fitted = lightgbm.LGBMRegressor(n_estimators=9, n_jobs=1, verbose=-1).fit(TABLE, TABLE["b"])
        booster = fitted.booster_
    report = audit(booster if is_native else fitted, TABLE.iloc[:, ::-1].assign(outcome=CLASSES))
    predictions = [instance.prediction for instance in report._record.instances]
    assert predictions == pytest.approx(fitted.predict(TABLE[:2]))
    assert "not fitted on outcome" in words(report)


def test_images_are_turned_upright_and_no_band_is_changed_in_silence(quick, spy, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(6, 8, 12, 4), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn by a quarter.
    paths = [tmp_path / f"{i}.jpg" for i in range(6)]
    for path, image in zip(paths, pixels, strict=True):
        Image.fromarray(image[..., :3]).save(path, exif=exif)
    model = spy(lambda images: images.mean(axis=(1, 2, 3)))

    def audit(images):
        options = quick | {"embed": lambda x: x.mean(axis=(1, 2)), "n_neighbors": 3}
        return audit_images(model, images[1:], images[:1], **options)

    audit(paths)
    assert {batch.shape[1:] for batch in model.batches} == {(12, 8, 3)}
    assert "gray" in words(audit(pixels[..., 0])).lower()
    assert DROPPED_BAND in words(audit(pixels))
    with pytest.raises(ValueError, match="channels come first"):
        audit(pixels[..., :3].transpose(0, 3, 1, 2))


def test_a_models_error_gains_a_note_on_what_it_was_sent(audit):
    table = TABLE.assign(code=np.arange(120) % 4)
    with pytest.raises(IndexError) as caught:
        audit(lambda rows: np.array([3, 1, 4, 1])[rows["code"].to_numpy()], table)
    assert "categorical" in " ".join(caught.value.__notes__)
    with pytest.raises(TypeError, match="dicts, such as of label and score"):
        audit_text(lambda texts: [{"label": "yes", "score": 1.0} for _ in texts], ["a b"] * 9, "a")
    with pytest.raises(ValueError, match="flatten each row"):
        audit(np.sum, np.zeros((20, 4, 3)))


def test_a_model_that_exits_or_changes_its_width_is_an_error(audit):
    with pytest.raises(RuntimeError, match=r"called sys\.exit\(0\)"):
        audit(lambda rows: sys.exit(0))
    with pytest.raises(ValueError, match="for one batch and 3 for another"):
        audit(lambda rows: np.ones((len(rows), 3 if len(rows) == 300 else 2)) / 2)


def test_the_surrogate_is_the_model_regressors_own_and_gets_the_seed(audit):
    explainer = LimeTabularExplainer(
        TABLE.to_numpy(), mode="regression", discretize_continuous=False
    )

    def figures(regressor):
        options = {"num_samples": 300, "model_regressor": regressor}
        model = lambda rows: np.exp(rows["a"])  # noqa: E731
        return audit(model, explainer=explainer, explain_kwargs=options).to_frame()

    assert (figures(TweedieRegressor(power=1, alpha=0, link="log"))["fit_real"] > 0.999).all()
    pd.testing.assert_frame_equal(figures(SGDRegressor()), figures(SGDRegressor()))


def test_an_explainer_of_sequences_is_refused_by_name(audit, never_called):
    explainer = RecurrentTabularExplainer(np.ones((9, 1, 3)).cumsum(0), feature_names=list("abc"))
    with pytest.raises(TypeError, match="RecurrentTabularExplainer"):
        audit(never_called, explainer=explainer)


def test_workers_get_scikit_learns_configuration(audit):
    def model(rows):
        assert sklearn.get_config()["transform_output"] == "pandas"
        return rows["a"]

    with sklearn.config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(audit(model, n_jobs=2).to_frame(), audit(model).to_frame())


def test_joblibs_multiprocessing_backend_is_refused_with_the_way_out(audit):
    with joblib.parallel_config(backend="multiprocessing"), pytest.raises(ValueError, match="loky"):
        audit(lambda rows: rows["a"], n_jobs=2)


@pytest.mark.parametrize(
    "metric", ["p", "infinity", "chebyshev", "minkowski", "mahalanobis", "seuclidean"]
)
def test_metrics_that_scikit_learn_knows_are_not_called_unknown(audit, metric):
    assert audit(CLASSIFIER, metric=metric).to_frame()["shift_ratio"].notna().all()


def test_an_ignored_column_is_the_instances_in_every_sample_and_in_no_figure(audit, spy):
    model = spy(lambda rows: rows["a"])
    report = audit(model, TABLE.assign(who=[f"c{i}" for i in range(120)]), ignore=["who"])
    samples = [set(batch["who"]) for batch in model.batches if len(batch) == 300]
    assert samples == [{"c0"}, {"c1"}]
    assert model.batches[0]["who"].is_unique
    pd.testing.assert_frame_equal(report.to_frame(), audit(model).to_frame())
