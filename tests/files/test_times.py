"""Times of day, durations and times in a named zone are the same in every format."""

import datetime as dt
import logging
import struct
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fast_mmd._files.blocks import ParquetTable
from fast_mmd._files.clocks import parse_seconds
from fast_mmd._files.options import TableOptions
from fast_mmd._files.pairs import read_frames
from fast_mmd._files.tables import read_table

TIMES = [dt.time(hour, 59 - hour, 2 * hour) for hour in range(24)]
DURATIONS = [dt.timedelta(hours=5 * n, seconds=n) for n in range(24)]
FORMATS = ["csv", "jsonl", "xlsx", "parquet", "feather"]


@pytest.fixture
def save(tmp_path):
    def save(values, suffix="csv", name="a"):
        path, table = tmp_path / f"{name}.{suffix}", pd.DataFrame({"t": values, "x": 0.5})
        if suffix == "xlsx":
            book = openpyxl.Workbook()
            for row in [("t", "x"), *((value, 0.5) for value in values)]:
                book.active.append(row)
            book.save(path)
        elif suffix == "jsonl":
            table.to_json(path, orient="records", lines=True, date_format="iso")
        elif suffix == "csv":
            table.to_csv(path, index=False)
        else:
            getattr(table, f"to_{suffix}")(path)
        return path

    return save


@pytest.fixture
def ordered(save):
    def ordered(first, second=None):
        frames = read_frames(save(first), save(second or first, name="b"), TableOptions())
        return frames.first["t"].tolist()

    return ordered


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("values", [TIMES, DURATIONS], ids=["times", "durations"])
def test_times_and_durations_keep_their_kind_or_are_seconds(save, suffix, values):
    path = save([*values, None], suffix)
    frames = read_frames(path, save([*values, None], "parquet", "b"), TableOptions())
    for column in (frames.first["t"], frames.second["t"]):
        assert column.dropna().tolist() == values
        assert column.isna().sum() == 1
    seconds = [pd.Timedelta(str(value)).total_seconds() for value in values]
    np.testing.assert_array_equal(read_table(path)["t"], [*seconds, np.nan])


@given(st.timedeltas(dt.timedelta(days=-9_999), dt.timedelta(days=9_999)))
def test_durations_are_read_as_python_and_pandas_write_them(duration):
    cells = [str(duration), str(pd.Timedelta(duration)), pd.Timedelta(duration).isoformat()]
    assert parse_seconds(cells) == pytest.approx([duration.total_seconds()] * 3, abs=1e-6)


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        *((cell, 73_800) for cell in ["20:30", "8:30 PM", "8:30:00pm", "22:30:00+02", "21:30 CET"]),
        *((cell, 108_000) for cell in ["30:00:00", "1 day 06:00:00", "P1DT6H", "PT108000S"]),
        *((cell, -5_400) for cell in ["-1:30:00", "-PT1H30M", "PT-1H-30M", "-1 day, 22:30:00"]),
        *((cell, np.nan) for cell in ["", "P", "PT", "16:9", "12:60", "P1M", "1 mon 2 days"]),
    ],
)
def test_other_spellings_give_their_seconds(cell, seconds):
    np.testing.assert_array_equal(parse_seconds([cell]), [seconds])


@pytest.mark.parametrize("other", [["1 days", "2 days"], [86_400, 172_800]])
def test_whole_days_and_plain_seconds_match_stored_durations(save, other):
    stored = save(pd.to_timedelta([1, 2], "D"), "parquet")
    frames = read_frames(stored, save(other), TableOptions())
    assert frames.first["t"].tolist() == frames.second["t"].tolist()


def test_a_word_among_many_times_is_refused_and_among_few_makes_categories(ordered):
    with pytest.raises(ValueError, match=r"row 26, column 't': 'late' is not a time of day"):
        ordered([*TIMES, "late"])
    assert ordered(["09:00", "10:00", "closed"]) == ["09:00", "10:00", "closed"]


def test_times_stay_text_if_declared_and_for_a_users_model(save):
    for options in (TableOptions(categorical=("t",)), TableOptions(as_pandas=True)):
        assert read_table(save(TIMES), options)["t"].tolist() == list(map(str, TIMES))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S %Z",
        "%Y-%m-%d %H:%M:%S.%f {}",
        "%Y-%m-%dT%H:%M:%S%z[{}]",
        "%Y-%m-%d %H:%M:%S %z %Z",
        "%a, %d %b %Y %H:%M:%S %Z",
        "%a %b %d %Y %H:%M:%S GMT%z",
        "%m/%d/%Y %I:%M %p %Z",
    ],
)
@pytest.mark.parametrize("zone", ["Europe/Paris", "America/New_York", "Europe/London"])
def test_times_in_a_named_zone_are_put_in_utc(ordered, spelling, zone):
    times = [dt.datetime(2024, month, 20, 23, 30, tzinfo=dt.UTC) for month in (1, 7)]
    cells = [time.astimezone(ZoneInfo(zone)).strftime(spelling.format(zone)) for time in times]
    assert ordered(cells) == [time.replace(tzinfo=None) for time in times]


def test_an_unknown_zone_is_refused_unless_every_time_is_in_it(ordered):
    cells = ["2024-01-31 08:00 IST", "2024-01-31 20:00 IST"]
    assert [time.hour for time in ordered(cells)] == [8, 20]
    with pytest.raises(ValueError, match=r"a\.csv: row 2.*time zone.*offset"):
        ordered(cells, ["2024-01-31 08:00 UTC"] * 2)


def test_an_abbreviation_that_two_zones_share_gets_a_note(ordered, caplog):
    with caplog.at_level(logging.INFO):
        assert ordered(["2024-01-31 08:00 CST"], ["2024-01-31 14:00 UTC"])[0].hour == 14
    assert "CST is taken for America's" in caplog.text


@pytest.mark.parametrize("kind", [pa.timestamp("us"), pa.date32()])
def test_stored_dates_of_any_year_stay_as_they_are(tmp_path, kind):
    dates = [dt.datetime(9999, 12, 31), dt.datetime(4712, 12, 31), dt.datetime(1, 1, 1)]
    table, path = pa.table({"t": pa.array(dates).cast(kind)}), tmp_path / "spark.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_frames(path, path, TableOptions()).first["t"].tolist() == dates
    assert read_table(path)["t"].tolist() == ["9999-12-31", "4712-12-31", "0001-01-01"]


def test_parquets_intervals_are_durations_whole_and_in_blocks(tmp_path):
    cells, path = pa.array([struct.pack("<3I", 1, 2, 3), None], pa.binary(12)), tmp_path / "a.pq"
    pq.write_table(pa.table({"txx": cells}), path, store_schema=False)
    # pyarrow cannot write the annotation, which DuckDB gives to months, days and milliseconds. In
    # the footer, it takes the place of two letters of the name.
    path.write_bytes(path.read_bytes().replace(b"\x18\x03txx\x00", b"\x18\x01t\x25\x2a\x00"))
    for heads in (None, {path: ParquetTable(path, TableOptions()).head}):
        read = read_frames(path, path, TableOptions(), read_already=heads).first["t"]
        assert read.tolist() == [dt.timedelta(days=32, milliseconds=3), pd.NaT]


def test_times_of_day_in_nanoseconds_are_read(tmp_path):
    pq.write_table(pa.table({"t": pa.array([1_500_000_001], pa.time64("ns"))}), tmp_path / "a.pq")
    assert read_table(tmp_path / "a.pq")["t"].tolist() == [1.5]
