"""A user's model gets each column as the type that it was fitted on or written for."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fast_mmd import AuditReport

X = np.random.default_rng(0).normal(size=60).round(2)
ZIPS = ["02134", "90210"] * 30
RATES = [f"{n % 30}.5%" for n in range(60)]
RECORDING_FUNCTION = """
seen = set()

def score(rows):
    result = rows["x"] + {term}
    seen.update(rows["v"])
    return result
"""


@pytest.fixture
def audit(run, monkeypatch):
    monkeypatch.setattr(AuditReport, "to_html", lambda self, path: None)

    def audit(cells, model, *options):
        pd.DataFrame({"v": cells, "x": X}).to_csv("data.csv", index=False)
        outcome = run("audit", "data.csv", "--instances", 1, "--model", model, *options)
        assert outcome.code == 0, outcome.err
        return outcome

    return audit


@pytest.mark.parametrize(
    ("cells", "options", "term", "expected"),
    [
        (ZIPS, ["--categorical", "v"], "0", {"02134", "90210"}),
        (["1", "2"] * 30, ["--categorical", "v"], "0", {1, 2}),
        ([2**53, 2**53 + 2**20 + 1] * 30, [], "0", {2**53, 2**53 + 2**20 + 1}),
        (RATES, [], "rows['v'] / 100", {0.5, 29.5}),
        (RATES, [], "rows['v'].str.rstrip('%').astype(float)", {"0.5%", "29.5%"}),
    ],
)
def test_a_function_gets_text_only_where_it_needs_it(audit, cells, options, term, expected):
    Path("users_module.py").write_text(RECORDING_FUNCTION.format(term=term))
    audit(cells, "users_module:score", *options)
    import users_module

    assert expected <= users_module.seen


@pytest.mark.parametrize(
    ("cells", "fitted", "options", "on_array"),
    [
        (ZIPS, ZIPS, [], False),
        (ZIPS, ZIPS, ["--categorical", "v"], False),
        (ZIPS, ZIPS, ["--categorical", "v"], True),
        (ZIPS, [2134, 90210] * 30, ["--categorical", "v"], False),
        (["10", "20"] * 30, ["10", "20"] * 30, ["--categorical", "v"], False),
        (RATES, RATES, [], False),
        (RATES, RATES, [], True),
    ],
)
def test_an_encoder_gets_the_categories_that_it_knows(audit, cells, fitted, options, on_array):
    inputs = pd.DataFrame({"v": fitted, "x": X})
    # This encoder raises an error for any category that it was not fitted on.
    encoder = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression())
    joblib.dump(model.fit(inputs.to_numpy() if on_array else inputs, X), "model.joblib")
    assert "not fitted on" not in audit(cells, "model.joblib", *options).err
