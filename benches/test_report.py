"""What writing and loading reports costs as they grow."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from fast_mmd import AuditReport, audit_tabular


def table(n_rows):
    generator = np.random.default_rng(0)
    numbers = pd.DataFrame(generator.normal(size=(n_rows, 8)).round(4)).add_prefix("x")
    return numbers.assign(shop=generator.choice(["north", "south", "east"], n_rows))


@pytest.fixture(scope="module")
def record():
    rows = table(80)
    return audit_tabular(
        lambda batch: batch["x0"] ** 2, rows, rows.head(10), random_state=0
    )._record


def repeated(record, n_instances):
    instances = record.instances * (n_instances // len(record.instances))
    return replace(record, instances=instances)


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
