import numpy as np
import pytest

from fast_mmd._files.options import TableOptions
from fast_mmd._files.sources import SAMPLE_ROWS
from fast_mmd._files.tables import read_table


@pytest.fixture
def read(tmp_path):
    def read(cells, separator="\t", **settings):
        path = tmp_path / "data.csv"
        path.write_text("".join(f"{c}{separator}{c == 'v'}\n" for c in ["v", *cells]), "utf-8")
        return read_table(path, TableOptions(header=1, **settings))["v"].tolist()

    return read


@pytest.mark.parametrize(
    "form", ["{}%", "{} %", "${}", "USD {}", "{} €", "{} km/h", "{}°C", "{} m²", "{} years"]
)
@pytest.mark.parametrize("mark", ".,")
def test_amounts_in_one_unit_are_numbers_unless_declared(read, form, mark):
    cells = [form.format(f"{n}{mark}5") for n in range(30)]
    assert read(cells) == [n + 0.5 for n in range(30)]
    assert read(cells, categorical=("v",)) == cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.297", "(0.5)"], [1.297, -0.5]),
        (["$1,200", "($300)", "-$45", "$-6", "0"], [1200, -300, -45, -6, 0]),
        (["924.5-", "3", "1,23,456.5"], [-924.5, 3, 123456.5]),
        (["[0.5, 1.5]", "[1.5, 2.5]"], None),
        (["1 year", "2 years", "3 years", "4 years"], [1, 2, 3, 4]),
        (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
        (["36 months", "60 months"] * 20, None),
        ([f"SKU {n}" for n in range(30)], None),
        (["1.2.10", "1.2.11", "1.3.12"], None),
        (["9007199254740993", "5"], [2**53 + 1, 5]),
        (["12345678901234567890123", "5"], None),
    ],
)
def test_cells_are_numbers_only_where_that_is_what_they_mean(read, cells, expected):
    assert read(cells) == (expected or cells)


def test_a_long_integer_beside_a_gap_keeps_its_digits(read):
    assert read(["9007199254740993", "", "5"])[::2] == [2**53 + 1, 5]


def test_a_declared_column_is_numbers_only_if_that_loses_nothing(read):
    assert read(["1", "2.0", "3"], categorical=("v",)) == [1, 2, 3]
    assert read(["02134", "90210"], categorical=("v",)) == ["02134", "90210"]


def test_undeclared_leading_zeros_get_a_warning(read, caplog):
    assert read(["02134", "90210"]) == [2134, 90210]
    assert "--categorical v" in caplog.text


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, "2024-01-31") for cell in ["31/01/2024", "1/31/24", "31.01.2024", "2024/1/31"]),
        *((cell, "2024-01-31") for cell in ["31 Jan 2024", "31-JAN-24", "January 31st, 2024"]),
        ("2024-01-31 00:00:00", "2024-01-31"),
        ("1/31/2024 2:05 PM", "2024-01-31 14:05:00"),
        ("2024-01-31T15:05:00+01:00", "2024-01-31 14:05:00"),
    ],
)
def test_dates_get_one_spelling_except_for_a_users_model(read, cell, expected):
    assert read([cell, cell]) == [expected] * 2
    assert read([cell, cell], as_pandas=True) == [cell] * 2


@pytest.mark.parametrize(
    ("usual", "last", "separator", "expected"),
    [
        ("1.250", "0,5", ";", [1250, 0.5]),
        ("1.250", "0.5", ";", [1.25, 0.5]),
        ("1.250", "0,5", "\t", [1250, 0.5]),
        ("1,250", "0,5", ";", [1.25, 0.5]),
        ("7", "0,5", ";", [7, 0.5]),
        ("7.5", "1,234.5", "\t", [7.5, 1234.5]),
        ("7", "?", "\t", [7, np.nan]),
    ],
)
def test_rows_beyond_the_sample_still_decide_a_column(read, usual, last, separator, expected):
    values = read([usual] * 2 * SAMPLE_ROWS + [last], separator)
    np.testing.assert_array_equal([values[0], values[-1]], expected)
