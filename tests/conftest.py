import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"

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
