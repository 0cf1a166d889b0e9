"""Finding the table among a sheet's titles, blank rows and totals."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fast_mmd._files.cells import Cell, is_missing, is_number
from fast_mmd._files.names import quoted
from fast_mmd._files.options import MAX_PARSED_CELLS, check_shape

_log = logging.getLogger(__name__)

_SAMPLE_ROWS = 100
_MAX_TITLE_ROWS = 20
_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)*")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_ASK_FOR_HEADER = "Name the row of column names with --header ROW, or pass --header 0 if none."


class _Row(NamedTuple):
    number: int
    cells: Sequence[Cell]

    @property
    def filled(self) -> list[Cell]:
        return [cell for cell in self.cells if cell != ""]


def find_table(grid: Sequence[Sequence[Cell]], header: int | None, path: Path) -> pd.DataFrame:
    """Return the cells of the data, indexed by their row in the file.

    Columns have the header's names, or without a header are numbered from 1.
    """
    rows = [_Row(*row) for row in enumerate(grid, 1) if row[1].count("") < len(row[1])]
    if not rows:
        raise ValueError("it is empty")
    check_shape(len(rows), max(len(row.cells) for row in rows), MAX_PARSED_CELLS)
    if header is None:
        header = _find_header(rows)
        if header == 0:
            _log.info("%s: row %d is read as data (see --header).", path, rows[0].number)
        elif header > rows[0].number:
            _log.info("%s: the table starts at row %d (see --header).", path, header)
    rows = [row for row in rows if row.number >= header]
    if header and (not rows or rows[0].number != header):
        raise ValueError(f"--header {header} names a row that is empty")

    table = _rectangle(rows)
    table = _with_names(table) if header else _numbered(table)
    if _ends_with_totals(table):
        _log.info("%s: row %d holds totals, and is left out.", path, table.index[-1])
        return table.iloc[:-1]
    return table


def _find_header(rows: list[_Row]) -> int:
    """Return the number of the row that holds the column names, or 0."""
    start = _count_titles(rows)
    first, *body = rows[start : start + _SAMPLE_ROWS]
    if _is_header(first, body):
        return first.number
    if start:
        raise ValueError(
            f"row {rows[start - 1].number} has too few cells to be the column names, and row "
            f"{first.number} looks like data. {_ASK_FOR_HEADER} "
            "For one column with decimal commas, pass --separator ';'."
        )
    return 0


def _count_titles(rows: list[_Row]) -> int:
    """Count the rows above the table: those much narrower than it, or set off by a gap."""
    width = max(len(row.filled) for row in rows[:_SAMPLE_ROWS])
    count = 0
    for position, row in enumerate(rows[:-1][:_MAX_TITLE_ROWS]):
        filled, (below, *body) = row.filled, rows[position + 1 : position + _SAMPLE_ROWS]
        narrow = 2 * len(filled) <= width and not (width == 2 and row.cells[0] == "")
        if is_number(filled[0]) or not (narrow or len(filled) <= 2):
            break
        new_table = (
            below.number > row.number + 1
            and not any(is_number(cell) or is_missing(cell) for cell in below.filled)
            and any(map(_is_numeric, _columns(body)))
        )
        if new_table or (narrow and count == position):
            count = position + 1
    return count


def _is_header(first: _Row, body: list[_Row]) -> bool:
    columns = list(zip(first.cells, _columns(body), strict=False))
    tops = [top for top, column in columns if _is_numeric(column)]
    if not tops:  # A header's words do not come back as values.
        return not columns or not all(top in column for top, column in columns)
    words = [top for top in tops if not is_number(top) and not is_missing(top)]
    numbers = [top for top in tops if is_number(top)]
    if not numbers:
        return bool(words) or not all(top in column for top, column in columns)
    if len(words) > len(numbers):
        return True
    if words:
        raise ValueError(
            f"row {first.number} has both numbers and words, such as {quoted(words[0])}, above "
            f"columns of numbers. Correct it if it is data. {_ASK_FOR_HEADER}"
        )
    if list(map(str, first.filled)) != list(map(str, range(len(first.filled)))):
        return False
    # pandas names columns 0, 1, 2, and so on, which in a narrow table of integers could be data.
    values = [str(cell) for row in body for cell in row.filled]
    if len(first.filled) < 4 and first.cells[0] != "" and all(map(str.isdecimal, values)):
        raise ValueError(f"row {first.number} could be column names or data. {_ASK_FOR_HEADER}")
    return True


def _columns(rows: list[_Row]) -> list[tuple[Cell, ...]]:
    width = max((len(row.cells) for row in rows), default=0)
    padded = ([*row.cells, *[""] * (width - len(row.cells))] for row in rows)
    return list(zip(*padded, strict=True))


def _is_numeric(column: Sequence[Cell]) -> bool:
    present = [cell for cell in column if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) > len(present)


def _rectangle(rows: list[_Row]) -> pd.DataFrame:
    """Stack rows as long as the first, and leave out columns with nothing in them."""
    first = rows[0]
    width = len(first.cells)
    needed = max(place for place, cell in enumerate(first.cells, 1) if cell != "")
    cells = np.full((len(rows), width), "", dtype=object)
    for position, (number, row) in enumerate(rows):
        if len(row) < needed or any(cell != "" for cell in row[width:]):
            raise ValueError(
                f"row {number} has {len(row)} cell{'s' * (len(row) != 1)}, but row {first.number} "
                f"has {width}. Correct that row, or check --separator and --header."
            )
        cells[position, : len(row)] = row[:width]
    table = pd.DataFrame(cells, index=[row.number for row in rows], dtype=object, copy=False)
    return table.loc[:, (cells != "").any(axis=0)]


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(range(1, table.shape[1] + 1), axis="columns")


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    """Make the first row the column names, and leave out an index that pandas or R saved."""
    names = [unicodedata.normalize("NFC", str(name)) for name in table.iloc[0]]
    body = table.iloc[1:].set_axis(names, axis="columns")
    while len(names) > 1 and _INDEX_NAME.fullmatch(names[0]):
        body, names = body.iloc[:, 1:], names[1:]
    if "" in names:
        nameless = body.iloc[:, names.index("")]
        number = nameless.index[nameless != ""][0]
        raise ValueError(
            f"row {number} has {quoted(nameless[number])} in a column that row {table.index[0]} "
            "gives no name. Name that column, or check --header."
        )
    return body


def _ends_with_totals(table: pd.DataFrame) -> bool:
    """Tell whether the last row is numbers under a label such as "Total" that no other row has."""
    if len(table) < 2:
        return False
    words = [
        (place, cell)
        for place, cell in enumerate(table.iloc[-1])
        if not is_number(cell) and not is_missing(cell)
    ]
    return (
        len(words) == 1
        and _TOTAL.fullmatch(words[0][1]) is not None
        and not (table.iloc[:-1, words[0][0]] == words[0][1]).any()
    )
