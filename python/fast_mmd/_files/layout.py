"""Cutting the table out of a grid: without titles, saved indexes and totals."""

from __future__ import annotations

import logging
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from fast_mmd._files.cells import parse_number
from fast_mmd._files.grid import Grid
from fast_mmd._files.header import find_header
from fast_mmd._files.numerals import parse_numbers
from fast_mmd._wording import quoted

_log = logging.getLogger(__name__)

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*")
_TOTAL_LABELS = frozenset(
    case(label) + colon
    for label in ("total", "totals", "grand total", "sum")
    for case in (str.lower, str.upper, str.title, str.capitalize)
    for colon in ("", ":")
)


def find_table(grid: Grid, header: int | None, path: Path) -> pd.DataFrame:
    """Return the cells of the data, indexed by their row in the file.

    Columns have the header's names, or without a header are numbered from 1.
    """
    if header is None:
        header = find_header(grid)
        if header == 0:
            _log.info("%s: row %d is read as data (see --header).", path, grid.numbers[0])
        elif header > grid.numbers[0]:
            _log.info("%s: the table starts at row %d (see --header).", path, header)
    if header and header not in grid.numbers:
        raise ValueError(f"--header {header} names a row that is empty")
    grid = grid.starting_at(int(np.searchsorted(grid.numbers, header)))
    _check_lengths(grid, has_header=header > 0)

    used = grid.filled.any(axis=0)
    cells = grid.cells if used.all() else grid.cells[:, used]
    if cells.shape[1] == 1 and (blank := int(np.ptp(grid.numbers)) + 1 - len(grid)):
        # With one column, a missing value looks the same.
        _log.warning("%s: left out %d empty row%s.", path, blank, "s" * (blank > 1))
    table = pd.DataFrame(cells, grid.numbers, range(1, cells.shape[1] + 1), object, copy=False)
    return _without_totals(_with_names(table, path) if header else table, path)


def _check_lengths(grid: Grid, *, has_header: bool) -> None:
    """Refuse a row that is shorter or longer than the header, or else than most rows."""
    standard = 0 if has_header else np.argmax(grid.lengths == np.bincount(grid.lengths).argmax())
    length = grid.lengths[standard]
    needed = np.flatnonzero(grid.filled[:, :length].any(axis=0))[-1] + 1
    faulty = (grid.lengths < needed) | grid.filled[:, length:].any(axis=1)
    if faulty.any():
        row, found = grid.numbers[faulty][0], grid.lengths[faulty][0]
        raise ValueError(
            f"row {row} has {found} cell{'s' * int(found != 1)}, but row {grid.numbers[standard]} "
            f"has {length}. Correct that row, or check --separator and --header."
        )


def _with_names(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Make the first row the column names, and leave out an index that pandas or R saved."""
    names = [unicodedata.normalize("NFC", str(name)) for name in table.iloc[0]]
    body = table.iloc[1:].set_axis(names, axis="columns")
    is_index = np.logical_and.accumulate([name == "" for name in names])
    is_index |= [bool(_INDEX_NAME.fullmatch(name)) for name in names]
    if is_index.any() and not is_index.all():
        _log.info("%s: an unnamed column is taken for an index, and left out.", path)
        body = body.loc[:, ~is_index]
    if "" in body.columns:
        nameless = body.iloc[:, list(body.columns).index("")]
        number = nameless.index[nameless != ""][0]
        raise ValueError(
            f"row {number} has {quoted(nameless[number])} in a column that row {table.index[0]} "
            "gives no name. Name that column, or check --header."
        )
    return body


def _without_totals(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Leave out a row that is labeled "Total" or the like, if it does add up the others."""
    if _TOTAL_LABELS.isdisjoint(table.to_numpy().ravel("K")):
        return table
    for cells in table.to_numpy().T:
        positions = np.flatnonzero(pd.Index(cells).isin(_TOTAL_LABELS))
        if len(positions) != 1:  # Several would be a category.
            continue
        position = int(positions[0])
        row = table.index[position]
        if any(_is_sum(column, position) for column in table.to_numpy().T):
            _log.info("%s: row %d holds totals, and is left out.", path, row)
            return table.drop(index=row)
        _log.warning(
            "%s: row %d says %s, but is not the sum of the others, so it is read as data.",
            *(path, row, quoted(cells[position])),
        )
    return table


def _is_sum(cells: np.ndarray, position: int) -> bool:
    for decimal in ".,":
        if total := parse_number(cells[position], decimal):
            rest = parse_numbers(np.delete(cells, position), decimal)
            # Spreadsheets add up the digits that they do not show.
            if np.isclose(rest[np.isfinite(rest)].sum(), total, rtol=0.01, atol=0):
                return True
    return False
