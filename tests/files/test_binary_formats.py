import sys

import numpy as np
import pandas as pd
import pytest

from fast_mmd._files.tables import TableOptions, read_table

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
