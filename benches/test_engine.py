"""The two-sample test beside the NumPy baseline, and beside itself as the work grows."""

import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

from fast_mmd import adaptive_mmd_test, mmd_test
from fast_mmd._experiments.newsgroups import load_posts

THREADS = pytest.mark.parametrize("n_threads", [1, 2], ids=["1 thread", "2 threads"])


def normal(n_rows, n_columns):
    return np.random.default_rng(0).normal(size=(2, n_rows, n_columns))


def engine(x, y, n_threads=1, **options):
    return partial(mmd_test, x, y, random_state=0, n_threads=n_threads, progress=False, **options)


@pytest.fixture
def beside_baseline(compare, request):
    path = request.config.getoption("--baseline") or Path(__file__).with_name("baseline.py")
    baseline = runpy.run_path(str(path))["numpy_mmd_test"]

    def run(x, y, n_threads, target):
        ours = engine(x, y, n_threads)
        statistic, pvalue = baseline(x, y)
        assert ours().statistic == pytest.approx(statistic, abs=1e-8)
        assert ours().pvalue == pytest.approx(pvalue, abs=0.08)  # The splits differ.
        with threadpool_limits(n_threads):
            repeats = 50 if x.shape[0] <= 100 else 4
            compare(ours, partial(baseline, x, y), rounds=5, repeats=repeats, at_least=target)

    return run


@THREADS
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "target"),
    [(20, 10, 4), (100, 30, 6), (1000, 10, 10), (500, 1, 30), (500, 1024, 2)],
    ids=["20x10", "100x30", "1000x10", "500x1", "500x1024"],
)
def test_dense(beside_baseline, n_rows, n_columns, target, n_threads):
    beside_baseline(*normal(n_rows, n_columns), n_threads, target)


@THREADS
def test_sparse(beside_baseline, newsgroups_path, n_threads):
    posts = load_posts(Path(newsgroups_path))[0].texts
    chosen = np.random.default_rng(0).choice(len(posts), 1000, replace=False)
    rows = TfidfVectorizer().fit_transform(posts[index] for index in chosen)
    beside_baseline(rows[:500], rows[500:], n_threads, 5)


@pytest.mark.parametrize(
    ("n_rows", "target"), [(20, 0.95), (100, 0.95), (250, 0.95), (2000, 1.7), (8000, 1.7)]
)
def test_two_threads_against_one(compare, n_rows, target):
    two, one = (engine(*normal(n_rows, 10), n_threads) for n_threads in (2, 1))
    assert two() == one()
    compare(two, one, rounds=5, repeats=max(1, min(50, 20_000 // n_rows)), at_least=target)


def test_ten_times_the_rows_in_one_column(compare):
    compare(engine(*normal(200_000, 1)), engine(*normal(20_000, 1)), rounds=5, at_most=20)


def test_ten_times_the_permutations(compare):
    many, few = (engine(*normal(1000, 10), n_permutations=count) for count in (100_000, 10_000))
    compare(many, few, rounds=3, at_most=10)


@pytest.mark.filterwarnings("ignore:the bandwidth")  # The smallest see nothing in many columns.
@pytest.mark.parametrize(("n_rows", "n_columns"), [(300, 2), (1000, 10), (500, 1), (500, 1024)])
def test_adaptive_against_its_eight_single_tests(compare, n_rows, n_columns):
    x, y = normal(n_rows, n_columns)
    adaptive = partial(adaptive_mmd_test, x, y, random_state=0, n_threads=1, progress=False)

    def singles():
        return [engine(x, y, bandwidth_factor=2.0**power)().pvalue for power in range(-6, 2)]

    assert adaptive().pvalues.tolist() == singles()
    compare(adaptive, singles, rounds=10, at_most=1)


def test_import_against_numpy_alone(compare):
    def importing(modules):
        return partial(subprocess.run, [sys.executable, "-c", f"import {modules}"], check=True)

    compare(importing("numpy, fast_mmd"), importing("numpy"), rounds=20, at_most="50 ms more")
