"""What is captured is what lime does, checked against lime run on its own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lime.lime_image import LimeImageExplainer
from lime.lime_tabular import LimeTabularExplainer
from lime.lime_text import LimeTextExplainer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

from fast_mmd import LocalExplainer, sample_lime
from fast_mmd._domains import Model, TabularDomain, TextDomain
from fast_mmd._explainers.adapt import adapt
from fast_mmd._explainers.base import Recorder

rng = np.random.default_rng(0)
TABLE = np.column_stack([rng.normal(5, 2, (200, 3)), rng.integers(3, size=200)])
SIZES = {"num_samples": 400, "num_features": 3}
DOCUMENT = "The cat, the dog and the other cat sat on 3 naïve mats."


def values(rows):
    return np.sin(rows[:, 0]) + rows[:, 1] / 4 - (rows[:, 3] == 1)


def probabilities(rows):
    p = 1 / (1 + np.exp(-values(rows)))
    return np.column_stack([1 - p, p])


def cattiness(texts):
    p = np.array([(1 + text.count("cat")) / (4 + text.count("o")) for text in texts])
    return np.column_stack([1 - p, p])


class WatchedRidge(Ridge):
    """lime's default surrogate, which also keeps its weights and its own predictions."""

    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        self.weights_, self.fitted_ = sample_weight, self.predict(X)
        return self


TABULAR = {
    "discretized": {},
    "deciles": {"discretizer": "decile"},
    "continuous": {"discretize_continuous": False},
    "around the instance": {"discretize_continuous": False, "sample_around_instance": True},
    "categorical": {"categorical_features": [3], "categorical_names": {3: ["a", "b", "c"]}},
    "continuous, categorical": {"categorical_features": [3], "discretize_continuous": False},
    "regression": {"mode": "regression", "categorical_features": [3]},
    "continuous regression": {"mode": "regression", "discretize_continuous": False},
}


@pytest.mark.parametrize("settings", TABULAR.values(), ids=TABULAR)
def test_samples_weights_and_surrogate_on_a_table_are_limes(settings, spy):
    settings = {"categorical_features": [3], **settings}
    regression = settings.get("mode") == "regression"
    function = values if regression else probabilities
    watched, ridge = spy(function), WatchedRidge(alpha=1)
    expected = LimeTabularExplainer(TABLE, random_state=5, **settings).explain_instance(
        TABLE[0], watched, model_regressor=ridge, **SIZES
    )
    (rows,) = watched.batches
    explainer = LimeTabularExplainer(TABLE, **settings)
    label = None if regression else 1

    sample = sample_lime(
        function, TABLE[0], explainer, label=label, explain_kwargs=SIZES, random_state=5
    )
    np.testing.assert_array_equal(sample.samples, rows)
    np.testing.assert_array_equal(sample.weights, ridge.weights_)
    np.testing.assert_array_equal(sample.predictions, function(rows).reshape(400, -1)[:, -1])
    assert sample.explanation.as_list() == expected.as_list()
    assert sample.label == label

    # Handed lime's samples as if they were real rows, the surrogate must answer as lime's did.
    domain, _ = TabularDomain.fit(TABLE, "reference", [3])
    recorder = Recorder(Model.wrap(function, domain, label=label))
    found = adapt(explainer, SIZES, domain).explain(recorder, domain.collect(TABLE[0], "x"), 5)
    np.testing.assert_allclose(found.predict(domain.collect(rows, "x")), ridge.fitted_, atol=1e-13)
    np.testing.assert_allclose(found.fitted, ridge.fitted_, atol=1e-13)
    assert [(term.name, term.weight) for term in found.terms] == expected.as_list()
    assert found.score == expected.score


TEXT = {
    "words": {},
    "characters": {"char_level": True},
    "pattern": {"split_expression": r"[ ,]+"},
    "tokenizer": {"split_expression": str.split},
}


@pytest.mark.parametrize("settings", TEXT.values(), ids=TEXT)
def test_samples_weights_and_surrogate_on_text_are_limes(settings, spy):
    sizes = {"num_samples": 200, "num_features": 7}
    watched, ridge = spy(cattiness), WatchedRidge(alpha=1)
    expected = LimeTextExplainer(random_state=5, **settings).explain_instance(
        DOCUMENT, watched, model_regressor=ridge, **sizes
    )
    (texts,) = watched.batches
    explainer = LimeTextExplainer(**settings)

    sample = sample_lime(
        cattiness, DOCUMENT, explainer, label=1, explain_kwargs=sizes, random_state=5
    )
    assert sample.samples == texts
    np.testing.assert_array_equal(sample.weights, ridge.weights_)
    assert sample.explanation.as_list() == expected.as_list()

    recorder = Recorder(Model.wrap(cattiness, TextDomain(), label=1))
    found = adapt(explainer, sizes, TextDomain()).explain(recorder, [DOCUMENT], 5)
    np.testing.assert_allclose(found.predict(texts), ridge.fitted_, atol=1e-13)


def test_an_images_samples_are_limes_and_the_label_is_not_overridden(spy, capsys):
    image = rng.integers(256, size=(24, 24, 3), dtype=np.uint8)

    def seven_classes(images):
        return images[:, ::6, ::12, 0].reshape(len(images), -1)[:, :7] / 255 + np.arange(7)

    watched = spy(seven_classes)
    options = {"num_samples": 25, "segmentation_fn": lambda _: np.arange(576).reshape(24, 24) // 96}
    expected = LimeImageExplainer(random_state=5).explain_instance(
        image, watched, labels=[0], top_labels=None, **options
    )
    capsys.readouterr()
    sample = sample_lime(
        seven_classes, image, LimeImageExplainer(), label=0, explain_kwargs=options, random_state=5
    )
    np.testing.assert_array_equal(sample.samples, np.concatenate(watched.batches))
    assert sample.explanation.local_exp == expected.local_exp
    assert sample.interpretable.shape == (25, 6)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("seed", [None, 3, np.random.RandomState(np.random.PCG64(3))])
def test_the_explainer_its_regressor_and_the_global_generator_stay_untouched(seed):
    explainer = LimeTabularExplainer(TABLE, categorical_features=[3], random_state=seed)
    regressor = LinearRegression()

    def state():
        return pickle.dumps([explainer.random_state, np.random.mtrand._rand, vars(regressor)])

    before = state()
    options = {"explain_kwargs": {"model_regressor": regressor, **SIZES}, "random_state": 2**63}
    first, second = (sample_lime(probabilities, TABLE[0], explainer, **options) for _ in range(2))
    np.testing.assert_array_equal(first.samples, second.samples)
    assert state() == before
    assert explainer.class_names is None


def test_the_label_is_the_predicted_class_also_at_a_tie():
    def undecided(rows):
        return np.full((len(rows), 2), 0.5)

    assert sample_lime(undecided, TABLE[0], LimeTabularExplainer(TABLE)).label == 0


@pytest.mark.parametrize(
    ("choice", "label"), [({"labels": (0,)}, 0), ({"labels": (1,)}, 1), ({"top_labels": 2}, 1)]
)
def test_limes_own_ways_to_choose_a_label_are_understood(choice, label):
    explainer, options = LimeTabularExplainer(TABLE), SIZES | choice
    assert sample_lime(probabilities, TABLE[0], explainer, explain_kwargs=options).label == label


@pytest.mark.parametrize("row", [lambda frame: frame.iloc[0], lambda frame: frame.iloc[:1]])
def test_a_row_of_a_frame_is_coded_by_the_explainers_names(row):
    names = ["c", "a", "b"]
    frame = pd.DataFrame(TABLE, columns=list("wxyz")).assign(
        z=np.take(names, TABLE[:, 3].astype(int))
    )
    explainer = LimeTabularExplainer(TABLE, categorical_features=[3], categorical_names={3: names})
    options = {"explain_kwargs": SIZES, "random_state": 0}

    def by_name(rows):
        return probabilities(rows.assign(z=rows["z"].map(names.index)).to_numpy(float))

    expected = sample_lime(probabilities, TABLE[0], explainer, **options)
    found = sample_lime(by_name, row(frame), explainer, **options)
    assert found.samples["z"].tolist() == [names[int(code)] for code in expected.samples[:, 3]]
    assert found.explanation.local_exp == expected.explanation.local_exp


def test_a_missing_number_is_the_median_to_lime_and_missing_to_the_model():
    missing, filled = TABLE[0].copy(), TABLE[0].copy()
    missing[2], filled[2] = np.nan, np.median(TABLE[:, 2])
    explainer = LimeTabularExplainer(TABLE)
    found, expected = (
        sample_lime(probabilities, row, explainer, explain_kwargs=SIZES, random_state=0)
        for row in (missing, filled)
    )
    np.testing.assert_array_equal(found.interpretable, expected.interpretable)
    np.testing.assert_array_equal(found.samples[0], missing)


def test_a_tiny_kernel_width_is_warned_of():
    explainer = LimeTabularExplainer(TABLE, kernel_width=0.01, discretize_continuous=False)
    with pytest.warns(UserWarning, match="larger kernel_width"):
        sample_lime(probabilities, TABLE[0], explainer, random_state=0)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"instance": TABLE[:2]}, ValueError, "instance must be one row"),
        ({"instance": TABLE[0, :3]}, ValueError, "built on 4 columns, but the data has 3"),
        ({"explainer": LocalExplainer(TABLE)}, TypeError, "not a LocalExplainer"),
        ({"model": values}, ValueError, "mode='regression'"),
        ({"explain_kwargs": {"kernel_width": 1}}, TypeError, "has 'kernel_width'"),
        ({"explain_kwargs": {"labels": (0, 1)}}, ValueError, "choose the class with label"),
        ({"explain_kwargs": {"num_features": 0}}, ValueError, "num_features must be at least 1"),
        (
            {"explain_kwargs": {"model_regressor": DecisionTreeRegressor()}},
            TypeError,
            "For a tree, use LocalExplainer",
        ),
        ({"instance": " ?", "explainer": LimeTextExplainer()}, ValueError, "has no words"),
    ],
)
def test_bad_input_is_refused_with_the_cause(arguments, error, message):
    good = {"model": probabilities, "instance": TABLE[0], "explainer": LimeTabularExplainer(TABLE)}
    with pytest.raises(error, match=message):
        sample_lime(**good | arguments)
