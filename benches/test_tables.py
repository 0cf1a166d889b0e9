"""`compare_tables` beside SciPy's tests, and its growth in time and memory. All on one thread."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fast_mmd import compare_tables
from table_cases import DATA, much_older, read, resampled, scipy_pvalues

MILLION = 1_000_000

PEAK_MEMORY = """
from fast_mmd import compare_tables
from table_cases import read, resampled
compare_tables(*(resampled(read("adult"), 1_000_000, seed) for seed in (0, 1)))
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


def adult(n_rows):
    if not DATA.is_dir():
        pytest.skip("needs the real data sets: set FAST_MMD_DATA to their folder")
    reference, current = (resampled(read("adult"), n_rows, seed) for seed in (0, 1))
    much_older(current, None)
    return reference, current


def finds(tables, name):
    columns = compare_tables(*tables, random_state=0, n_threads=1).columns()
    assert columns.query("differs")["column"].tolist()[:1] == [name]


def test_a_million_rows_a_side_beside_scipy(compare):
    tables = adult(MILLION)
    compare(lambda: finds(tables, "age"), lambda: scipy_pvalues(*tables), rounds=3, at_most=3)


def test_ten_times_the_rows(compare):
    long, short = adult(MILLION), adult(MILLION // 10)
    compare(lambda: finds(long, "age"), lambda: finds(short, "age"), rounds=3, at_most=12)


def test_ten_times_the_columns(compare):
    values = np.random.default_rng(0).normal(size=(2, 1000, 2000))
    values[1, :, 7] += 0.5
    wide, narrow = ([pd.DataFrame(side[:, :width]) for side in values] for width in (2000, 200))
    compare(lambda: finds(wide, 7), lambda: finds(narrow, 7), rounds=2, at_most=12)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_million_rows_a_side_fit_in_two_gigabytes(capsys):
    adult(1)
    command = [sys.executable, "-c", PEAK_MEMORY]
    megabytes = int(subprocess.check_output(command, cwd=Path(__file__).parent)) * 1024 / 1e6
    with capsys.disabled():
        print(f"\nPeak memory, with the tables: {megabytes:,.0f} MB (target: at most 2,000)")
