"""Whole numbers that the model reads as codes, while lime samples fractions of them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fast_mmd import audit_tabular

rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame({"age": rng.integers(18, 80, 200), "region": rng.integers(3, size=200)})
TARGET = (PEOPLE["region"] == 1) + PEOPLE["age"] / 100
ADVICE = "categorical=['region']"


def one_hot(**settings):
    encoder = make_column_transformer(
        (OneHotEncoder(**settings), ["region"]), remainder="passthrough"
    )
    return make_pipeline(encoder, LinearRegression()).fit(PEOPLE, TARGET)


def printed(model, **options):
    return " ".join(str(audit_tabular(model, PEOPLE, PEOPLE[:1], **options)).split())


@pytest.mark.parametrize(
    "model",
    [
        one_hot(handle_unknown="ignore"),
        HistGradientBoostingRegressor(max_iter=5, categorical_features=[1]).fit(PEOPLE, TARGET),
        lambda rows: rows["region"] == 1,
    ],
)
def test_the_column_is_named_until_it_is_declared(model, quick):
    assert ADVICE in printed(model, **quick)
    assert "jumps" not in printed(model, categorical=["region"], **quick)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(5, random_state=0).fit(PEOPLE, TARGET),
        lambda rows: rows["age"] >= 30,
        lambda rows: np.sqrt(rows["region"]),
        lambda rows: np.random.default_rng(int(rows["age"].sum())).random(len(rows)),
    ],
    ids=["forest", "threshold", "square root", "random"],
)
def test_a_model_of_quantities_gets_no_such_warning(model, quick):
    assert "jumps" not in printed(model, **quick)


def test_a_model_that_fails_on_fractions_says_so_briefly_with_the_cure():
    with pytest.raises(ValueError, match="unknown categories") as caught:
        printed(one_hot())
    assert len(str(caught.value)) < 200
    assert ADVICE in caught.value.__notes__[0]
