import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


@pytest.fixture(scope="session")
def quick():
    """Options that make an audit small and repeatable."""
    return {"explain_kwargs": {"num_samples": 300}, "n_permutations": 99, "random_state": 0}


@pytest.fixture(scope="session")
def wine():
    """A forest, rows that it was not trained on, and three more to explain."""
    X, y = load_wine(return_X_y=True)
    forest = RandomForestClassifier(10, random_state=0).fit(X[::2], y[::2])
    held_out = np.random.default_rng(0).permutation(X[1::2])
    return forest, held_out[3:], held_out[:3]


@pytest.fixture(scope="session")
def loans():
    """A table of mixed types in which no student is retired."""
    rng = np.random.default_rng(0)
    n = 400
    job = rng.choice(["clerk", "retired", "student"], n)
    housing = np.where(job == "student", "dorm", rng.choice(["own", "rent"], n))
    return pd.DataFrame(
        {
            "job": job,
            "income": rng.lognormal(10, 0.5, n),
            "housing": pd.Categorical(housing, ["rent", "own", "dorm", "boat"]),
            "age": rng.integers(18, 80, n),
            "insured": rng.random(n) < 0.3,
        },
        index=[f"loan {i}" for i in range(n)],
    )


@pytest.fixture(scope="session")
def loan_model(loans):
    """A pipeline that selects columns by name, and whose classes are strings."""
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job", "housing", "insured"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "income"]),
    )
    good = (loans["income"] > 20_000) ^ (loans["job"] == "student")
    return make_pipeline(encoder, LogisticRegression()).fit(loans, np.where(good, "good", "bad"))


class Spy:
    """A model function that keeps the batches that it is given."""

    def __init__(self, function):
        self.function = function
        self.batches = []

    def __call__(self, batch):
        self.batches.append(batch)
        return self.function(batch)


@pytest.fixture(scope="session")
def spy():
    return Spy


@pytest.fixture(scope="session")
def never_called():
    """A model for calls that must be refused before any work."""

    def model(batch):
        pytest.fail("the model was called")

    return model
