"""The cells of an Excel workbook."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fast_mmd._extras import import_extra
from fast_mmd._files.cells import Cell, as_cell, is_number
from fast_mmd._files.containers import check_unpacked_size, choose_part, reading
from fast_mmd._files.grid import Grid
from fast_mmd._files.options import MAX_PARSED_CELLS, check_shape

_MIN_TABLE_ROWS = 3


def read_workbook(path: Path, sheet: str | None) -> Grid:
    """Return the cells of `sheet`, or of the only sheet with a table."""
    openpyxl = import_extra("openpyxl", "files", "Reading an Excel workbook")
    with path.open("rb") as file, warnings.catch_warnings():
        # It warns of styles and other features that it skips, none of which hold data.
        warnings.filterwarnings("ignore", module="openpyxl")
        with reading("an Excel workbook"):
            check_unpacked_size(file)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            sheets = {worksheet.title: worksheet for worksheet in book.worksheets}
            names = list(sheets)
            if sheet is None:
                names = [name for name in names if _holds_table(sheets[name])] or names
            rows, width = [], 0
            for row in _rows(sheets[choose_part(names, sheet, "sheet")]):
                rows.append(row)
                width = max(width, len(row))
                check_shape(len(rows), width, MAX_PARSED_CELLS)
    cells = np.array([row + [""] * (width - len(row)) for row in rows], dtype=object)
    return Grid.of(cells.reshape(len(rows), width), np.full(len(rows), width))


def _rows(worksheet: Any) -> Iterator[list[Cell]]:
    worksheet.reset_dimensions()  # Many writers state the wrong ones.
    with reading("an Excel workbook"):
        for values in worksheet.iter_rows(values_only=True):
            row = list(map(_cell, values))
            while row and row[-1] == "":  # Formatting alone makes a cell exist.
                row.pop()
            yield row


def _cell(value: Any) -> Cell:
    if type(value) in (int, float):
        return value
    return "" if value is None else as_cell(value)


def _holds_table(worksheet: Any) -> bool:
    """Tell a sheet of data from one of notes."""
    rows = (row for row in _rows(worksheet) if len(row) > 1 or (row and is_number(row[0])))
    return len(list(islice(rows, _MIN_TABLE_ROWS))) == _MIN_TABLE_ROWS
