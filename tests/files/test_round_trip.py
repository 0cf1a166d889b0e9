"""A random table, written in a random dialect, is read back as it was."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from fast_mmd._files.options import TableOptions
from fast_mmd._files.pairs import read_frames
from fast_mmd._files.tables import read_table

WORDS = ["north", "Zürich", "New York", "a;b", "x, y", 'say "hi" , ok', "two\nlines", "p|q", "5'"]
CODES = ["007", "7", "250.10", "250.1", "02134", "1e3"]
DATE_SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
OPTIONS = TableOptions(categorical=("code",))


def random_table(generator):
    # The longer tables have rows beyond the sample on which the layout is found.
    n_rows = generator.choice([25, 60, 1_300], p=[0.45, 0.45, 0.1])
    days = pd.Timestamp("2024-01-13") + pd.to_timedelta(generator.integers(0, 400, n_rows), "D")
    optional = {
        "count": generator.integers(-5_000, 5_000, n_rows),
        "exact": generator.normal(size=n_rows) * 10.0 ** generator.integers(-20, 12),
        "gappy": np.where(generator.random(n_rows) < 0.3, np.nan, np.arange(n_rows) + 0.25),
        "place": pd.Series(generator.choice(WORDS, n_rows)).mask(np.arange(n_rows) % 7 == 3),
        "paid": generator.random(n_rows) < 0.5,
        "day": days.as_unit("us"),
        "key": 2**60 + 4_096 * np.arange(n_rows) + 1,
    }
    columns = {name: values for name, values in optional.items() if generator.random() < 0.6}
    columns["price"] = generator.integers(0, 10**6, n_rows) + 0.25
    columns["code"] = np.resize(CODES, n_rows)
    return pd.DataFrame(columns)[generator.permutation(list(columns))]


def write_delimited(table, folder, generator):
    def pick(*choices):
        return choices[generator.integers(len(choices))]

    def sometimes():
        return generator.random() < 0.25

    separator, line_end = pick(",", ";", "\t", "|"), pick("\n", "\r\n", "\r")
    marks = str.maketrans(",.", pick(",.", ".,", "\u00a0,"))
    grouping, missing, dates = pick("", ","), pick("", "NA", "null", "?"), pick(*DATE_SPELLINGS)
    quote_all, padding, unit = sometimes(), pick("", "", " "), pick("{}", "{}", "€{}", "{} kg")

    def spell(name, value):
        if pd.isna(value):
            return missing
        if name == "day":
            return value.strftime(dates)
        if name in ("count", "exact", "gappy", "price"):
            number = format(value, grouping).translate(marks)
            return unit.format(number) if name == "price" else number
        return str(value)

    def quote(text):
        if quote_all or any(character in text for character in f'{separator}"\n'):
            text = '"' + text.replace('"', '""') + '"'
        return padding + text + padding

    rows = [
        list(table),
        *([spell(*cell) for cell in row.items()] for row in table.to_dict("records")),
    ]
    if sometimes():
        rows = [[str(number or ""), *row] for number, row in enumerate(rows)]
    ending = separator if sometimes() else ""
    lines = [separator.join(map(quote, row)) + ending for row in rows]
    if sometimes():
        for _ in range(3):
            lines.insert(generator.integers(2, len(lines) + 1), pick("", "  ", separator * 9))
    if sometimes():
        lines = ["Sales in 2024", "", *lines]
    text = "\n".join(lines) + pick("", "\n", "\n\n")
    data = text.replace("\n", line_end).encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    path = folder / pick("table.csv", "table.txt", "table.csv.gz")
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def write_typed(table, folder, generator):
    path = folder / f"table.{generator.choice(['parquet', 'feather', 'jsonl'])}"
    if path.suffix == ".jsonl":
        records = table.astype(object).where(table.notna(), None).to_dict("records")
        path.write_text("\n".join(json.dumps(record, default=str) for record in records))
    else:
        getattr(table, f"to_{path.suffix[1:]}")(path)
    return path


@pytest.mark.parametrize("seed", range(100))
def test_a_table_is_read_back_from_any_dialect_and_any_typed_format(tmp_path, seed):
    generator = np.random.default_rng(seed)
    table = random_table(generator)
    text, typed = (write(table, tmp_path, generator) for write in (write_delimited, write_typed))
    frames = read_frames(text, typed, OPTIONS)
    for frame in (frames.first, frames.second):
        pd.testing.assert_frame_equal(frame.reset_index(drop=True), table, check_exact=True)
    pd.testing.assert_frame_equal(read_table(text, OPTIONS), read_table(typed, OPTIONS))


@pytest.mark.parametrize("seed", range(30))
def test_a_fault_in_any_row_is_refused_with_that_rows_number(tmp_path, seed):
    generator = np.random.default_rng(seed)
    word = generator.choice(["shop", '"two\nlines"', '"a,b"'])
    rows = ["x,kind,y"] + [f"{number}.5,{word},{number % 7}" for number in range(1_500)]
    for _ in range(generator.integers(3)):
        rows.insert(generator.integers(1, len(rows)), generator.choice(["", ",,"]))
    faults = ["1.5,shop", "1,5,shop,2", '1.5,"shop" a,2', "many,shop,2", "1.5,shop,inf"]
    place = generator.integers(2, len(rows) + 1) if seed % 2 else len(rows)
    rows.insert(place, faults[seed % len(faults)])
    path = tmp_path / "table.csv"
    path.write_text("\n".join(rows), newline=generator.choice(["\n", "\r\n"]))
    with pytest.raises(ValueError, match=rf"csv: row {place + 1}\b"):
        read_table(path)
