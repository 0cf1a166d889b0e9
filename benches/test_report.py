"""What reading files and writing reports cost, beside pandas and as they grow."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from fast_mmd import AuditReport, audit_tabular
from fast_mmd._files.tables import read_table


def table(n_rows):
    generator = np.random.default_rng(0)
    numbers = pd.DataFrame(generator.normal(size=(n_rows, 8)).round(4)).add_prefix("x")
    return numbers.assign(shop=generator.choice(["north", "south", "east"], n_rows))


def saved_table(folder, n_rows, **dialect):
    path = folder / f"{n_rows}.csv"
    table(n_rows).to_csv(path, index=False, **dialect)
    return path


@pytest.fixture(scope="module")
def record():
    rows = table(80)
    return audit_tabular(
        lambda batch: batch["x0"] ** 2, rows, rows.head(10), random_state=0
    )._record


def repeated(record, n_instances):
    instances = record.instances * (n_instances // len(record.instances))
    return replace(record, instances=instances)


def test_reading_csv_beside_pandas(compare, tmp_path):
    path = saved_table(tmp_path, 100_000)
    plain = partial(pd.read_csv, path)
    pd.testing.assert_frame_equal(read_table(path), plain())
    compare(partial(read_table, path), plain, rounds=3, at_most=10)


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ","}], ids=["point", "comma"])
def test_reading_ten_times_the_rows(compare, tmp_path, dialect):
    large, small = (saved_table(tmp_path, n_rows, **dialect) for n_rows in (200_000, 20_000))
    compare(partial(read_table, large), partial(read_table, small), rounds=3, at_most=12)


def test_a_page_of_10_000_instances_beside_one_of_100(compare, record, tmp_path):
    def write(record):
        AuditReport(record).to_html(tmp_path / "report.html")

    large, small = repeated(record, 10_000), repeated(record, 100)
    compare(partial(write, large), partial(write, small), rounds=3, at_most=3)


def test_saving_and_loading_ten_times_the_instances(compare, record, tmp_path):
    def round_trip(record):
        AuditReport(record).save(tmp_path / "report.json")
        AuditReport.load(tmp_path / "report.json")

    large, small = repeated(record, 10_000), repeated(record, 1_000)
    compare(partial(round_trip, large), partial(round_trip, small), rounds=3, at_most=12)
