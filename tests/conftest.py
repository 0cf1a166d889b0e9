import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

os.environ["MPLBACKEND"] = "Agg"
# In pytest's workers, idle threads would spin on the core that another worker needs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("NUMBA_OPT", "0")  # shap's loops take longer to optimize than to run here.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def unavailable():
    """A function that skips the test with a reason, or fails it where every test must run."""
    return pytest.fail if os.environ.get("FAST_MMD_TEST_ALL") else pytest.skip


@pytest.fixture(scope="session")
def real_data(unavailable):
    """The folder of data sets that may not be redistributed."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("FAST_MMD_DATA", default))
    if not folder.is_dir():
        unavailable("needs the real data sets: set FAST_MMD_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def downloads():
    """Permission to download model weights."""
    if not os.environ.get("FAST_MMD_TEST_ALL"):
        pytest.skip("downloads a model: set FAST_MMD_TEST_ALL=1 to allow that")


@pytest.fixture(scope="module")
def chromium(unavailable):
    """A headless browser that can resolve no host."""
    from selenium import webdriver

    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        unavailable("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for argument in ("headless", "no-sandbox", "disable-dev-shm-usage", "disable-gpu"):
        options.add_argument(f"--{argument}")
    # The page must need no network, and the browser has no business there either.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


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


@pytest.fixture(scope="session")
def cluster(unavailable):
    """A Dask cluster of two processes. Tests share it, since its workers take seconds to start."""
    try:
        from distributed import LocalCluster
    except ImportError:
        unavailable("needs the dask extra")
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        env={"NUMBA_DISABLE_JIT": "1"},  # As in the fixture plain_shap.
        scheduler_kwargs={"allowed_failures": 1, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Dask's default client, once any worker that an earlier test killed is back."""
    from distributed import Client

    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client
