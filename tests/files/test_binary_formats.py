import gzip
import io
import logging
import re
import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fast_mmd._files.blocks import ParquetTable
from fast_mmd._files.formats.arrow import measured_batches
from fast_mmd._files.formats.batches import batch_sizes
from fast_mmd._files.options import TableOptions
from fast_mmd._files.pairs import read_frames
from fast_mmd._files.tables import read_table

TABLE = pd.DataFrame(
    {
        "amount": [1.234, 2.5, np.nan, 0.0],
        "age": [31, 45, 0, 60],
        "city": ["Zürich", np.nan, "Zürich", "Köln"],
        "paid": [True, False, True, False],
    }
)
NOTES = pd.DataFrame({"About": ["Exported monthly", "Ask accounting", "Draft"]})


def write_workbook(path, sheets, **placement):
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, **{"index": False, **placement})
    return path


@pytest.mark.parametrize(
    ("sheets", "placement"),
    [
        ({"data": TABLE}, {}),
        ({"data": TABLE}, {"index": True}),
        ({"data": TABLE}, {"startrow": 2, "startcol": 1}),
        ({"notes": NOTES, "data": TABLE, "empty": pd.DataFrame()}, {}),
        ({"data": TABLE.assign(age=TABLE["age"].astype(str))}, {}),
    ],
)
def test_a_workbook_gives_its_table_wherever_that_is(tmp_path, sheets, placement):
    path = write_workbook(tmp_path / "book.xlsx", sheets, **placement)
    pd.testing.assert_frame_equal(read_table(path.rename(tmp_path / "BOOK.XLSX")), TABLE)


def test_several_tables_in_one_file_need_the_sheet_option(tmp_path):
    write_workbook(tmp_path / "two.xlsx", {"old": TABLE, "new": TABLE[["age"]]})
    np.savez(tmp_path / "two.npz", old=np.eye(2), new=TABLE["age"])
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"'old', 'new'.*--sheet"):
            read_table(path)
        assert read_table(path, TableOptions(sheet="New")).iloc[:, 0].tolist() == [31, 45, 0, 60]


def test_a_stray_word_in_a_workbook_is_reported_with_the_row_that_excel_shows(tmp_path):
    dirty = TABLE.assign(age=[31, 45, "unknown", 60])
    with pytest.raises(ValueError, match="row 6, column 'age': 'unknown'"):
        read_table(write_workbook(tmp_path / "book.xlsx", {"data": dirty}, startrow=2))


@pytest.mark.parametrize("nullable", [False, True])
def test_parquet_gives_its_columns_without_the_stored_index(tmp_path, nullable):
    stored = TABLE.convert_dtypes() if nullable else TABLE
    stored.set_axis([9, 7, 5, 4]).to_parquet(tmp_path / "data.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "data.parquet"), TABLE)


def test_stored_dates_read_as_csv_writes_them(tmp_path):
    dates = pd.DataFrame({"day": pd.to_datetime(["2024-01-31", "2024-02-01"]), "x": [1, 2]})
    dates.to_parquet(tmp_path / "data.parquet")
    write_workbook(tmp_path / "data.xlsx", {"data": dates})
    for path in tmp_path.iterdir():
        assert read_table(path)["day"].tolist() == ["2024-01-31", "2024-02-01"]


def test_codes_that_parquet_stores_as_text_stay_text_when_declared(tmp_path):
    pd.DataFrame({"zip": ["007", "012"]}).to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", TableOptions(categorical=("zip",)))
    assert table["zip"].tolist() == ["007", "012"]


@pytest.mark.parametrize("shape", [(12,), (4, 3), (2, 3, 2)])
@pytest.mark.parametrize("dtype", ["u1", ">f4", "f2"])
def test_an_array_is_flattened_per_row(tmp_path, shape, dtype):
    array = np.asfortranarray(np.arange(12).reshape(shape).astype(dtype))
    np.save(tmp_path / "data.npy", array)
    expected = np.arange(12).reshape(shape[0], -1)
    np.testing.assert_array_equal(read_table(tmp_path / "data.npy"), expected)


def test_a_structured_array_names_its_columns(tmp_path):
    np.save(tmp_path / "data.npy", np.array([(1.5, "a"), (2, "b")], [("x", "f8"), ("k", "U1")]))
    assert read_table(tmp_path / "data.npy").to_dict("list") == {"x": [1.5, 2], "k": ["a", "b"]}


def test_pickled_arrays_are_never_loaded(tmp_path):
    objects = np.array([{"a": 1}, {"b": 2}])
    np.save(tmp_path / "data.npy", objects)
    np.savez(tmp_path / "data.npz", objects)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="pickled objects are never loaded"):
            read_table(path)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy", ".npz"])
@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n", b"PK\x03\x04 cut short"])
def test_a_damaged_file_is_refused_by_name(tmp_path, suffix, content):
    path = tmp_path / f"data{suffix}"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"data{suffix}: it cannot be read as"):
        read_table(path)


def test_a_small_file_that_would_unpack_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fast_mmd._files.options.MAX_BYTES", 10**6)
    np.savez_compressed(tmp_path / "zeros.npz", np.zeros(10**6))
    with pytest.raises(ValueError, match="it holds more than 1 MB"):
        read_table(tmp_path / "zeros.npz")


def test_a_missing_reader_names_the_extra_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match=r"pip install .*\[files\]"):
        read_table(tmp_path / "book.xlsx")


def test_feather_and_a_folder_of_parts_give_the_same_table(tmp_path):
    TABLE.to_feather(tmp_path / "data.feather")
    (tmp_path / "parts" / "_temporary").mkdir(parents=True)
    TABLE.to_parquet(tmp_path / "parts" / "_temporary" / "part.0.parquet")
    TABLE[:1].to_parquet(tmp_path / "parts" / "part.2.parquet")
    TABLE[1:].to_parquet(tmp_path / "parts" / "part.10.parquet")
    for path in tmp_path.iterdir():
        pd.testing.assert_frame_equal(read_table(path), TABLE)


def test_a_partitioned_folder_has_the_column_in_its_folders_names(tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3], "city": ["Köln", "New York", "New York"]})
    table.to_parquet(tmp_path, partition_cols=["city"])
    pd.testing.assert_frame_equal(read_table(tmp_path), table)


def test_a_folder_of_no_table_or_of_two_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no Parquet files"):
        read_table(tmp_path)
    TABLE.to_parquet(tmp_path / "a.parquet")
    TABLE.drop(columns="age").to_parquet(tmp_path / "b.parquet")
    with pytest.raises(ValueError, match="'age'"):
        read_table(tmp_path)


def test_parquet_keeps_words_codes_and_long_integers(tmp_path):
    stored = {"pain": ["None", "NA"], "zip": ["007", "7"], "id": pd.array([2**53 + 1, None])}
    pd.DataFrame(stored).to_parquet(tmp_path / "data.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "data.parquet"), pd.DataFrame(stored))


def test_lists_of_one_length_are_columns_and_uneven_vectors_are_refused(tmp_path):
    path = tmp_path / "data.parquet"
    pd.DataFrame({"e": [[0.5, 1.5], None, [2.5, 3.5]]}).to_parquet(path)
    expected = pd.DataFrame({"e_1": [0.5, np.nan, 2.5], "e_2": [1.5, np.nan, 3.5]})
    pd.testing.assert_frame_equal(read_table(path), expected)
    pd.DataFrame({"e": [[0.5, 1.5], [2.5], [2.5, 3.5]], "x": 1}).to_parquet(path)
    with pytest.raises(ValueError, match=r"row 2 has 1 number.*--drop e"):
        read_table(path)
    assert list(read_table(path, TableOptions(drop=("e",)))) == ["x"]


def test_a_column_of_lists_or_records_is_dropped_by_its_own_name(tmp_path):
    path = tmp_path / "data.parquet"
    pd.DataFrame({"e": [[0.5, 1.5]] * 2, "user": [{"age": 3}] * 2, "x": 1}).to_parquet(path)
    assert list(read_table(path, TableOptions(drop=("e,user",)))) == ["x"]
    assert list(read_table(path, TableOptions(drop=("e_2",)))) == ["e_1", "user.age", "x"]


def test_durations_are_seconds(tmp_path):
    pd.DataFrame({"wait": pd.to_timedelta([1.5, 2], "min")}).to_parquet(tmp_path / "data.parquet")
    assert read_table(tmp_path / "data.parquet")["wait"].tolist() == [90, 120]


def test_levels_of_column_names_are_joined(tmp_path):
    names = pd.MultiIndex.from_tuples([("a", "mean"), ("a", "sd"), ("n", "")])
    pd.DataFrame(np.eye(3), columns=names).to_parquet(tmp_path / "data.parquet")
    assert list(read_table(tmp_path / "data.parquet")) == ["a_mean", "a_sd", "n"]


def test_a_merged_range_has_its_value_and_a_merged_title_stays_a_title(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Sales"], ["group", "x", "y"], ["a", 1, 2], [None, 3], ["b", 4, 5]):
        book.active.append(row)
    for cells in ("A1:C1", "A3:A4", "B4:C4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    expected = {"group": ["a", "a", "b"], "x": [1, 3, 4], "y": [2, 3, 5]}
    assert read_table(tmp_path / "book.xlsx").to_dict("list") == expected


def test_text_in_a_workbook_with_three_digits_after_a_point_is_ambiguous(tmp_path):
    path = write_workbook(tmp_path / "book.xlsx", {"data": pd.DataFrame({"x": ["2.333", "4.500"]})})
    with pytest.raises(ValueError, match="--decimal"):
        read_table(path)
    assert read_table(path, TableOptions(decimal=","))["x"].tolist() == [2333, 4500]


def arrow_stream(table, path):
    table = pa.Table.from_pandas(table)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather, arrow_stream])
@pytest.mark.parametrize(
    "name", ["000000_0", "a.parquet.gzip", "a.pq.gz", "a.zst", "a.csv", "a.pq"]
)
def test_parquet_and_arrow_are_known_by_their_content(tmp_path, monkeypatch, write, name):
    write(TABLE, path := tmp_path / name)
    (packed := tmp_path / f"{name}.x.gz").write_bytes(gzip.compress(path.read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    for source in (path, packed, "-"):
        pd.testing.assert_frame_equal(read_table(source), TABLE)


def test_a_header_that_starts_as_parquet_does_is_text(tmp_path):
    (tmp_path / "a.csv").write_text("PAR1,PAR2\n1,2\n")
    assert list(read_table(tmp_path / "a.csv")) == ["PAR1", "PAR2"]


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/00001-abc.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_with_a_log_is_refused_from_above_and_from_within(tmp_path, log, kind):
    part = tmp_path / "sales" / "data" / "part-0.parquet"
    for path in (part, tmp_path / "sales" / log):
        path.parent.mkdir(parents=True)
        path.touch()
    TABLE.to_parquet(part)
    for folder in part.parents[:3]:
        with pytest.raises(ValueError, match=f"'sales' is an? {kind} table"):
            read_table(folder)
    assert len(read_table(part)) == len(TABLE)


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_a_folder_loses_no_part_in_silence(tmp_path, caplog):
    folder = tmp_path / "table"
    for place in (folder / "_year=2023", tmp_path / "archive"):
        place.mkdir(parents=True)
        TABLE.to_parquet(place / "000000_0")
    (folder / "_year=2024").symlink_to(tmp_path / "archive")
    (folder / "_SUCCESS").touch()
    TABLE.to_csv(folder / "late.csv")
    assert read_table(folder)["_year"].tolist() == ["2023"] * 4 + ["2024"] * 4
    assert "left out what is not Parquet: 'late.csv'." in caplog.text


@pytest.mark.parametrize("index", [["city"], ["age", "city"]])
def test_a_named_index_is_a_column_in_a_comparison_and_else_gets_a_note(tmp_path, caplog, index):
    TABLE.set_index(index).to_parquet(path := tmp_path / "a.parquet")
    TABLE.set_index(index, drop=False).to_parquet(both := tmp_path / "b.parquet")
    frames = read_frames(path, both, TableOptions(with_index=True))
    for frame in (frames.first, frames.second):
        pd.testing.assert_frame_equal(frame.reset_index(drop=True), TABLE, check_like=True)
    with caplog.at_level(logging.INFO):
        assert "city" not in read_table(path)
    assert "'city', is left out" in caplog.text


def test_decimals_are_numbers_whatever_the_decimal_mark_and_keep_long_codes(tmp_path):
    decimals = {"price": ["1.234", "2.500"], "code": ["9007199254740993", "5"]}
    table = pa.table({name: list(map(Decimal, cells)) for name, cells in decimals.items()})
    pq.write_table(table, tmp_path / "a.parquet")
    read = read_table(tmp_path / "a.parquet", TableOptions(decimal=","))
    assert read.to_dict("list") == {"price": [1.234, 2.5], "code": [2**53 + 1, 5]}


def test_columns_that_pandas_held_in_arrows_types_are_read(tmp_path):
    table = pa.table({"e": [[0.5, 1.5]], "user": [{"age": 3}], "d": [Decimal("0.25")], "k": ["a"]})
    table.to_pandas(types_mapper=pd.ArrowDtype).to_parquet(tmp_path / "a.parquet")
    expected = {"e_1": 0.5, "e_2": 1.5, "user.age": 3, "d": 0.25, "k": "a"}
    assert read_table(tmp_path / "a.parquet").to_dict("records") == [expected]


def test_lists_that_are_empty_or_uneven_in_one_file_stay_whole_in_both(tmp_path):
    pq.write_table(pa.table({"tags": [["a"]] * 2, "user": [{"k": ["x"]}] * 2}), tmp_path / "a.pq")
    (tmp_path / "b.jsonl").write_text(
        '{"tags": [], "user": {"k": ["x"]}, "none": {}}\n'
        '{"tags": [], "user": {"k": ["x", "y"]}, "none": {}}\n'
    )
    frames = read_frames(tmp_path / "a.pq", tmp_path / "b.jsonl", TableOptions())
    assert frames.first.to_dict("list") == {"tags": ["['a']"] * 2, "user.k": ["['x']"] * 2}
    expected = {"tags": ["[]"] * 2, "user.k": ["['x']", "['x', 'y']"], "none": ["{}"] * 2}
    assert frames.second.to_dict("list") == expected


def workbook_with_formula(path, saved):
    """Write a sheet whose cell B3 has the attribute and the value that `saved` gives in XML."""
    book = openpyxl.Workbook()
    for row in (["x", "twice"], [1, 2], [2, "=A3*2"], [3, 6]):
        book.active.append(row)
    book.save(plain := io.BytesIO())
    cell = '<c r="B3"{}><f>A3*2</f>{}</c>'.format(*saved).encode()
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(rb'<c r="B3".*?</c>', cell, source.read(name)))
    return path


@pytest.mark.parametrize(
    "saved", [("", "<v></v>"), ("", "<v />"), ("", ""), (' t="str"', ""), ("", "<v>0</v>")]
)
def test_a_formula_with_no_saved_value_is_named(tmp_path, saved):
    path = workbook_with_formula(tmp_path / "book.xlsx", saved)
    with pytest.raises(ValueError, match=r"'twice': row 3 has a formula with no saved value"):
        read_table(path)
    assert read_table(path, TableOptions(drop=("twice",)))["x"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("saved", "value"), [(("", "<v>4</v>"), 4), ((' t="str"', "<v/>"), np.nan)]
)
def test_a_formula_gives_its_saved_value_even_an_empty_text(tmp_path, saved, value):
    table = read_table(workbook_with_formula(tmp_path / "book.xlsx", saved))
    np.testing.assert_array_equal(table["twice"], [2, value, 6])


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_text_that_repeats_counts_toward_the_limit_unpacked(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"a.{suffix}"
    getattr(pd.DataFrame({"x": 1, "text": ["word " * 200] * 2_000}), f"to_{suffix}")(path)
    monkeypatch.setattr("fast_mmd._files.options.MAX_BYTES", 10**6)
    assert path.stat().st_size < 10**5
    with pytest.raises(ValueError, match="it holds more than 1 MB"):
        read_table(path)


@pytest.mark.parametrize("read", [read_table, ParquetTable])
@pytest.mark.parametrize("rows_a_group", [5, 100])
def test_long_cells_that_repeat_are_refused_undecoded(tmp_path, monkeypatch, read, rows_a_group):
    cells = pa.DictionaryArray.from_arrays(np.zeros(100, int), ["a" * 500_000])
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": cells}), path, row_group_size=rows_a_group, store_schema=False)
    monkeypatch.setattr("fast_mmd._files.options.MAX_BYTES", 40 * 10**6)
    usual, peak = pa.default_memory_pool(), 0

    def measured(*arguments):
        nonlocal peak
        for batch in measured_batches(*arguments):
            peak = max(peak, usual.bytes_allocated() - before)
            yield batch

    for module in ("formats.arrow", "blocks"):
        monkeypatch.setattr(f"fast_mmd._files.{module}.measured_batches", measured)
    before = usual.bytes_allocated()
    with pytest.raises(ValueError, match="it holds more than 40 MB"):
        read(path, TableOptions())
    assert 0 < peak < 15 * 10**6


def test_text_in_parquets_delta_encodings_is_read(tmp_path):
    table, path = pd.DataFrame({"a": ["x", "y"], "b": ["v", "w"]}), tmp_path / "a.parquet"
    encodings = {"a": "DELTA_BYTE_ARRAY", "b": "DELTA_LENGTH_BYTE_ARRAY"}
    table.to_parquet(path, use_dictionary=False, column_encoding=encodings)
    pd.testing.assert_frame_equal(read_table(path), table)


def arrow_file(path, table, kind, compression):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with getattr(pa.ipc, f"new_{kind}")(path, table.schema, options=options) as writer:
        writer.write_table(table)
    return path


@pytest.mark.parametrize("kind", ["file", "stream"])
@pytest.mark.parametrize("is_dictionary", [False, True])
def test_one_huge_batch_is_refused_without_unpacking_it(tmp_path, monkeypatch, kind, is_dictionary):
    text = pa.array(["a" * 5_000_000])
    table = pa.table({"text": text.dictionary_encode() if is_dictionary else text})
    path = arrow_file(tmp_path / "a", table, kind, "zstd")
    # Any attempt to unpack it now fails, since it lacks the mark that starts a zstd frame.
    path.write_bytes(path.read_bytes().replace(b"\x28\xb5\x2f\xfd", bytes(4)))
    with pytest.raises(ValueError, match="cannot be read as Feather"):
        read_table(path)
    monkeypatch.setattr("fast_mmd._files.options.MAX_BYTES", 4 * 10**6)
    with pytest.raises(ValueError, match="it holds more than 4 MB"):
        read_table(path)


@pytest.mark.parametrize("kind", ["file", "stream"])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_the_headers_of_batches_give_the_size_that_pyarrow_finds(tmp_path, kind, compression):
    lists = [[1.5] * (i % 3) for i in range(999)]
    part = pa.table({"x": np.arange(999), "text": ["word", None, ""] * 333, "lists": lists})
    path = arrow_file(tmp_path / "a", pa.concat_tables([part, part]), kind, compression)
    with path.open("rb") as file:
        sizes = list(batch_sizes(pa, file, is_stream=kind == "stream"))
    assert sizes == [(999, pytest.approx(part.nbytes, rel=0.02))] * 2
