import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fast_mmd._files.options import TableOptions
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
