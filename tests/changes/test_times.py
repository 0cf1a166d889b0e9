"""The times, labels, containers and files that a log may come in."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fast_mmd import find_changes
from fast_mmd._cli import main

NUMBERS = np.arange(40).repeat(48)
STEP = pd.Timestamp("2024-04-04")
TIMES = pd.Series(pd.date_range("2024-03-10", periods=len(NUMBERS), freq="30min"))
LOG = pd.DataFrame({"t": TIMES, "v": np.random.default_rng(0).normal(2.0 * (NUMBERS >= 25))})


def search(log=LOG, **options):
    return find_changes(log, **{"time": "t", "random_state": 0} | options)


def starts(log=LOG, **options):
    return search(log, **options).changes()["start"].tolist()


@pytest.mark.parametrize(
    ("times", "start"),
    [
        (TIMES.dt.date, STEP),
        (TIMES.astype(str), STEP),
        (TIMES.dt.to_period("D"), STEP),
        (TIMES.dt.strftime("%Y-%m-%dT%H:%M:%SZ"), STEP.tz_localize("UTC")),
        (NUMBERS, 25),
        ([f"batch-{number}" for number in NUMBERS], "batch-25"),
        (pd.Categorical.from_codes(NUMBERS, [chr(300 - k) for k in range(40)], True), chr(275)),
    ],
)
def test_dates_and_ordered_labels_give_the_periods_in_any_order_of_rows(times, start):
    assert starts(LOG.assign(t=times).sample(frac=1, random_state=0)) == [start]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "dateutil/America/Havana", "+05:30"])
@pytest.mark.parametrize("first", ["2024-03-01", "2024-10-15"])
def test_days_follow_the_local_clock_through_its_changes(zone, first):
    times = pd.date_range(first, periods=len(LOG), freq="30min", tz=zone)
    step = times[1210].normalize()
    log = pd.DataFrame({"t": times, "v": np.random.default_rng(0).normal(2.0 * (times >= step))})
    assert starts(log) == starts(log, period="6h") == [step]


def test_polars_enums_and_zoned_times_are_periods_in_a_query_with_odd_names():
    labels = [chr(300 - k) for k in range(40)]
    batches = pl.Series(np.take(labels, NUMBERS), dtype=pl.Enum(labels))
    assert starts(pl.LazyFrame({"t": batches, "*": LOG["v"], "^t$": 1})) == [labels[25]]
    zoned = LOG.assign(t=TIMES.dt.tz_localize("Asia/Tokyo"))
    assert starts(pl.from_pandas(zoned)) == starts(pa.table(zoned)) == [zoned["t"][1200]]


def test_gaps_are_skipped_and_the_period_can_be_chosen():
    assert starts(LOG[(NUMBERS % 7 != 4) & (NUMBERS // 10 != 1)]) == [STEP + pd.Timedelta(days=1)]
    years = LOG.assign(t=pd.Timestamp("2020-01-06") + (TIMES - TIMES[0]) * 14)
    assert "over 80 weeks" in " ".join(str(search(years)).split())
    assert starts(years, period="W-WED")[0].day_name() == "Thursday"
    assert "over 19 months" in " ".join(str(search(years, period="MS")).split())


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pl.LazyFrame, lambda log: dd.from_pandas(log, npartitions=3)]
)
def test_the_result_does_not_depend_on_the_container_or_the_threads(convert):
    assert search(convert(LOG), n_threads=2).__getstate__() == search(n_threads=1).__getstate__()


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG, {"time": "when"}, "time.*'when'"),
        (LOG.assign(t=STEP), {}, "gives 1 period .* use compare_tables"),
        (LOG[:480], {"period": "D", "alpha": 1e-4}, "10 periods of 'D'.* at least 18"),
        (LOG.assign(t=TIMES.mask(TIMES.index < 3)), {}, "missing in 3 rows"),
        (LOG.assign(t=None), {}, "missing in 1,920 rows"),
        (LOG.assign(t=TIMES.astype(str).mask(TIMES.index == 7, "soon")), {}, "'soon' is no date"),
        (LOG.assign(t=TIMES.dt.strftime("%d/%m/%Y")), {}, "nor a label whose order shows"),
        (LOG.assign(t=np.char.add("Q", (NUMBERS % 4).astype(str))), {}, "gives 4 periods"),
        (LOG.assign(t=NUMBERS), {"period": "D"}, "period needs dates"),
        (LOG, {"period": "fortnight"}, "period must be a pandas frequency"),
        (pd.concat([LOG, LOG.assign(t=TIMES + pd.Timedelta("5min"))]), {"period": "s"}, "limit"),
        (LOG, {"alpha": 1e-9}, "alpha must be at least"),
        (LOG, {"ignore": ["v"]}, "no column to test"),
    ],
)
def test_bad_input_is_refused_with_its_cause(log, options, message):
    with pytest.raises(ValueError, match=message):
        search(log, **options)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(["changes", *arguments]), *capsys.readouterr())


def test_the_command_gates_and_writes_its_files(command, tmp_path):
    LOG.to_csv("log.csv", index=False)
    code, out, _ = command("log.csv", "--time", "t", "--json", "--out", "drift")
    assert (code, out) == (0, (tmp_path / "drift/changes.json").read_text())
    assert [(it["start"], it["column"]) for it in json.loads(out)["changes"]] == [
        ("2024-04-04", "v")
    ]
    assert pd.read_csv("drift/changes.csv")["start"].tolist() == ["2024-04-04"]
    assert "image/svg+xml" in (tmp_path / "drift/changes.html").read_text(encoding="utf-8")
    gates = [command("log.csv", "--time", "t", "--fail-above", it)[0] for it in ("0.5", "0.9")]
    assert gates == [1, 0]
    code, _, err = command("log.csv", "--time", "t", "--period", "M")
    assert code == 2
    assert "a shorter --period" in err


@pytest.mark.parametrize("block_cells", [2000, 10**6])
def test_a_partition_is_the_time_and_lists_are_vectors(command, monkeypatch, block_cells):
    monkeypatch.setattr("fast_mmd._files.blocks.BLOCK_CELLS", block_cells)
    vectors = np.random.default_rng(1).normal(0.3 * (NUMBERS >= 10)[:, None], size=(len(LOG), 6))
    log = LOG.assign(t=TIMES.dt.strftime("%Y-%m-%d"), text=list(vectors))
    log.to_parquet("log", partition_cols="t")
    found = json.loads(command("log", "--time", "t", "--json")[1])["changes"]
    expected = search(log).changes().astype({"start": str})
    assert found == expected.to_dict("records")
    assert expected["column"].tolist() == ["text", "v"]
