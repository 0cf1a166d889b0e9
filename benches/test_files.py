"""What reading a table costs beside pandas, in time and in memory."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

from fast_mmd._files.tables import read_table

# The high-water mark is reset after the imports, so that only the reading counts.
MEASURE_MEMORY = """
import re, sys
from pathlib import Path
from pandas import read_csv
from fast_mmd._files.tables import read_table

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024

Path("/proc/self/clear_refs").write_text("5")
before = peak()
globals()[sys.argv[1]](sys.argv[2])
print(peak() - before)
"""


def table(n_rows, digits=4):
    generator = np.random.default_rng(0)
    numbers = pd.DataFrame(generator.normal(size=(n_rows, 8)).round(digits)).add_prefix("x")
    return numbers.assign(shop=generator.choice(["north", "south", "east"], n_rows))


def with_gaps(frame):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < 0.05)


def with_keys(frame):
    return frame.assign(order=[f"order-{number}" for number in range(len(frame))])


def with_times(frame):
    return frame.assign(time=pd.date_range("2024-01-01 00:00:01", periods=len(frame), freq="min"))


CLEAN_FILES = {
    "plain": (table, {}),
    "all digits": (partial(table, digits=17), {}),
    "decimal commas": (table, {"sep": ";", "decimal": ","}),
    "quoted text": (table, {"quoting": 2}),
    "missing cells": (lambda n_rows: with_gaps(table(n_rows)), {}),
    "distinct text": (lambda n_rows: with_keys(table(n_rows)), {}),
    "timestamps": (lambda n_rows: with_times(table(n_rows)), {}),
    "accents": (lambda n_rows: table(n_rows).replace({"shop": {"east": "Zürich"}}), {}),
}


def saved(folder, kind, n_rows):
    make, dialect = CLEAN_FILES[kind]
    path = folder / f"{n_rows}.csv"
    make(n_rows).to_csv(path, index=False, **dialect)
    return path


@pytest.mark.parametrize("kind", CLEAN_FILES)
def test_reading_100_000_rows_beside_pandas(compare, tmp_path, kind):
    path = saved(tmp_path, kind, 100_000)
    dialect = {key: value for key, value in CLEAN_FILES[kind][1].items() if key != "quoting"}
    plain = partial(pd.read_csv, path, **dialect)
    pd.testing.assert_frame_equal(read_table(path), plain())
    compare(partial(read_table, path), plain, rounds=7, at_most=3)


@pytest.mark.parametrize("kind", ["plain", "decimal commas"])
def test_reading_ten_times_the_rows(compare, tmp_path, kind):
    large, small = (saved(tmp_path, kind, n_rows) for n_rows in (200_000, 20_000))
    compare(partial(read_table, large), partial(read_table, small), rounds=3, at_most=12)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's record of peak memory")
@pytest.mark.parametrize("kind", ["plain", "all digits", "accents"])
def test_the_memory_for_a_million_rows_beside_pandas(benchmark, capsys, tmp_path, kind):
    path = saved(tmp_path, kind, 1_000_000)

    def peak_bytes(reader):
        return int(subprocess.check_output([sys.executable, "-c", MEASURE_MEMORY, reader, path]))

    ours, theirs = benchmark.pedantic(peak_bytes, ["read_table"]), peak_bytes("read_csv")
    benchmark.extra_info.update(peak_bytes=ours, reference_peak_bytes=theirs)
    with capsys.disabled():
        print(
            f"\n{kind}: {ours / 1e6:.0f} MB against {theirs / 1e6:.0f} MB, "
            f"{ours / theirs:.3g}× the memory (target: at most 2)"
        )
