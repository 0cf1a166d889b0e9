"""Tables that are read a block at a time, here or on a cluster, give the result of whole ones."""

import json
import os
import re
import tracemalloc
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from fast_mmd import compare_tables
from fast_mmd._cli import main
from fast_mmd._progress import ProgressBar


def sales(n_rows, seed):
    rng = np.random.default_rng(seed)
    amount = rng.lognormal(size=n_rows)
    return pd.DataFrame(
        {
            "receipt": [f"{seed}-{i}" for i in range(n_rows)],
            "customer": rng.integers(400, size=n_rows) + 100 * seed,
            "amount": amount,
            "tax": np.where(rng.random(n_rows) < 0.1, np.nan, amount * rng.random(n_rows)),
            "shop": np.char.add("s", rng.zipf(2, n_rows).astype(str)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=n_rows), "D"),
        }
    )


REFERENCE, CURRENT = sales(3000, 0), sales(2500, 1)
CURRENT.loc[2000:2019, "amount"] = -999
CURRENT.loc[1000:1029, "shop"] = "app"


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr("fast_mmd._comparison.fit._SAMPLE_ROWS", (400, 400))
    monkeypatch.setattr("fast_mmd._files.blocks.BLOCK_CELLS", 6000)


def state(reference=REFERENCE, current=CURRENT, **options):
    options = {"n_permutations": 199, "random_state": 0} | options
    return compare_tables(reference, current, **options).__getstate__()


@pytest.mark.parametrize("group", [None, "customer"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: dd.from_pandas(table, npartitions=4),
        lambda table: pl.from_pandas(table).lazy(),
    ],
    ids=["pandas", "dask", "polars"],
)
def test_the_result_does_not_depend_on_the_blocks(convert, group, monkeypatch):
    expected = state(group=group)
    monkeypatch.setattr("fast_mmd._comparison.blocks._CHUNK_ROWS", (700, 700))
    assert state(convert(REFERENCE), convert(CURRENT), group=group) == expected


@pytest.mark.parametrize("convert", [lambda it: dd.from_pandas(it, 4), pl.LazyFrame, pd.DataFrame])
def test_the_progress_bar_moves_with_the_blocks(convert, monkeypatch, capsys):
    def move_to(bar, done, draw=ProgressBar.move_to):
        places.append(done)
        draw(bar, done)

    places = [0]
    monkeypatch.setattr(ProgressBar, "move_to", move_to)
    monkeypatch.setattr("fast_mmd._comparison.blocks._CHUNK_ROWS", (700, 700))
    state(convert(REFERENCE), convert(CURRENT), progress=True)
    assert 0 <= np.diff(places).min() < np.diff(places).max() < 0.1
    assert places[-1] == 1
    assert "Comparing tables: 100%" in capsys.readouterr().err


def test_a_category_and_an_extreme_that_the_sample_lacks_are_seen_and_named(monkeypatch):
    monkeypatch.setattr("fast_mmd._comparison.fit._SAMPLE_ROWS", (40, 40))
    first, second = (sales(20_000, seed)[["amount"]].assign(plan="basic") for seed in (0, 1))
    second.loc[:39, "amount"], second.loc[100:139, "plan"] = 1e6, "trial"
    comparison = compare_tables(first, second, random_state=0)
    changes = comparison.columns().query("differs").set_index("column")["change"]
    assert "up to 1,000,000" in changes["amount"]
    assert changes["plan"] == "new category trial in 0.2% of values"
    assert set(comparison.rows(80).index) == {*range(40), *range(100, 140)}


def test_a_stray_cell_that_the_sample_lacks_is_refused_by_name(monkeypatch):
    monkeypatch.setattr("fast_mmd._comparison.fit._SAMPLE_ROWS", (40, 40))
    current = CURRENT.astype({"amount": object})
    current.loc[1234, "amount"] = "n/a"
    with pytest.raises(ValueError, match="row 1234 is 'n/a'"):
        state(current=current)


def test_a_frame_that_changes_between_readings_is_refused():
    rng = np.random.default_rng(0)
    fickle = dd.from_pandas(CURRENT, npartitions=1).map_partitions(
        lambda part: part[: rng.integers(1000, 2000)], meta=CURRENT[:0]
    )
    with pytest.raises(ValueError, match="persist it first"):
        state(current=fickle)


def test_memory_grows_in_step_with_the_columns(monkeypatch):
    monkeypatch.setattr("fast_mmd._comparison.features.MAX_PAIRS", 1)

    def peak(n_columns):
        table = pd.DataFrame(np.random.default_rng(0).integers(200, size=(400, n_columns)))
        tracemalloc.start()
        state(table[:200], table[200:], categorical=list(table), n_permutations=39, alpha=0.5)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40) < 2.2 * peak(20)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        code = main(["compare", *map(str, arguments), "--json", "--permutations", "199"])
        out, err = capsys.readouterr()
        return json.loads(out) if code == 0 else err

    return command


def untyped(table):
    """The table as a careless export has it: dates as text, padded words, and lists."""
    return table.assign(
        day=table["day"].dt.strftime("%d.%m.%Y"),
        shop=(table["shop"] + " ").astype("category"),
        place=list(table[["amount", "tax"]].fillna(0).to_numpy()),
    )


def save_in_parts(table, folder):
    Path(folder).mkdir()
    for number, start in enumerate(range(0, len(table), 450)):
        table[start : start + 450].to_parquet(f"{folder}/part-{number}.parquet", index=False)


@pytest.mark.parametrize("options", [(), ("--group", "customer", "--missing=-999")])
def test_parquet_in_blocks_is_read_as_it_is_whole(command, options, monkeypatch):
    untyped(REFERENCE).to_parquet("a.parquet", row_group_size=1300)
    save_in_parts(untyped(CURRENT).rename(columns=str.upper), "b")
    with monkeypatch.context() as patch:
        patch.setattr("fast_mmd._files.options.MAX_CELLS", 10_000)  # Blocks know no such limit.
        found = command("a.parquet", "b", *options)
    assert {"day", "place_1"} <= {each["column"] for each in found["columns"]}
    monkeypatch.setattr("fast_mmd._files.blocks.is_parquet", lambda path: False)
    assert found == command("a.parquet", "b", *options)


def test_parts_may_gain_a_column_and_be_set_against_a_csv_file(command):
    current = CURRENT.assign(tax=CURRENT["tax"].mask(CURRENT.index < 900))
    REFERENCE.to_csv("a.csv", index=False)
    save_in_parts(current, "b")
    for part in ("b/part-0.parquet", "b/part-1.parquet"):
        pd.read_parquet(part).drop(columns="tax").to_parquet(part)
    expected = compare_tables(REFERENCE, current, n_permutations=199, random_state=0)
    assert command("a.csv", "b")["columns"] == expected.columns().to_dict("records")


def test_a_type_that_changes_in_a_late_part_is_named_and_can_be_dropped(command):
    REFERENCE.to_parquet("a.parquet")
    save_in_parts(CURRENT, "b")
    late = Path("b/part-4.parquet")
    pd.read_parquet(late).astype({"tax": str}).to_parquet(late)
    assert re.search(r"'tax' is \w*string in b.part-4.* --drop tax", command("a.parquet", "b"))
    expected = compare_tables(REFERENCE, CURRENT, ignore="tax", n_permutations=199, random_state=0)
    found = command("a.parquet", "b", "--drop", "tax")
    assert found["columns"] == expected.columns().to_dict("records")


def test_a_bad_cell_in_a_late_block_is_named_by_its_row(command):
    REFERENCE.to_parquet("a.parquet")
    CURRENT.assign(tax=CURRENT["tax"].mask(CURRENT.index == 2400, np.inf)).to_parquet("b.parquet")
    assert "b.parquet: row 2401, column 'tax'" in command("a.parquet", "b.parquet")


def test_on_a_cluster_a_killed_worker_loses_no_block(client, command, tmp_path, monkeypatch):
    monkeypatch.setattr("fast_mmd._two_sample.cluster._MOST_FETCHED", 3)  # Workers then add too.
    here, readings = os.getpid(), tmp_path / "readings"

    def fatal_on_third_reading(part):
        assert os.getpid() != here
        # Each partition is read for its length, for the sample, and then for its sums.
        if part.index[0] == 0:
            with readings.open("a") as file:
                file.write("x")
            if readings.read_text() == "xxx":
                os._exit(1)
        return part

    current = dd.from_pandas(CURRENT, npartitions=5)
    current = current.map_partitions(fatal_on_third_reading, meta=current._meta)
    assert state(dd.from_pandas(REFERENCE, npartitions=2), current) == state()
    assert readings.read_text() == "xxxxx"

    REFERENCE.to_parquet("a.parquet")
    save_in_parts(CURRENT, "b")
    before = client.cluster.scheduler.n_tasks
    found = command("a.parquet", "b", "--scheduler", client.scheduler.address)
    assert client.cluster.scheduler.n_tasks > before
    with dask.config.set(scheduler="sync"):
        assert found == command("a.parquet", "b")
