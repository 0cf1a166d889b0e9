"""Telling a table's row of column names from titles above it and from data."""

from __future__ import annotations

import numpy as np

from fast_mmd._files.cells import Cell, is_missing, is_number
from fast_mmd._files.grid import Grid
from fast_mmd._files.numerals import is_numeric
from fast_mmd._wording import quoted

_MAX_TITLE_ROWS = 20
_ASK_FOR_HEADER = "Name the row of column names with --header ROW, or pass --header 0 if none."


def find_header(grid: Grid) -> int:
    """Return the number of the row that holds the column names, or 0."""
    start = _count_titles(grid)
    if _starts_with_names(grid.starting_at(start)):
        return int(grid.numbers[start])
    if start:
        raise ValueError(
            f"row {grid.numbers[start - 1]} has too few cells to be the column names, and row "
            f"{grid.numbers[start]} looks like data. {_ASK_FOR_HEADER} "
            "For one column with decimal commas, pass --separator ';'."
        )
    return 0


def _count_titles(grid: Grid) -> int:
    """Count the rows above the table: those much narrower than it, or set off by a gap."""
    # The widest row may be a faulty one, so go by the longest length that is common.
    common = grid.lengths <= np.quantile(grid.lengths, 0.75, method="higher")
    width = grid.filled[common].sum(axis=1).max()
    count = 0
    for position in range(min(len(grid) - 1, _MAX_TITLE_ROWS)):
        values = grid.values(position)
        narrow = 2 * len(values) <= width and not (width == 2 and not grid.filled[position, 0])
        if is_number(values[0]) or not (narrow or len(values) <= 2):
            break
        new_table = (
            grid.numbers[position + 1] > grid.numbers[position] + 1
            and all(map(_is_word, grid.values(position + 1)))
            and any(map(is_numeric, grid.cells[position + 2 :].T))
        )
        if new_table or (narrow and count == position):
            count = position + 1
    return count


def _starts_with_names(grid: Grid) -> bool:
    """Judge the first row by all the others, or refuse if it could be either names or data."""
    row, first, body = grid.numbers[0], grid.cells[0], grid.cells[1:]
    if not len(body):
        return True
    # Names do not come back as values, but a category does.
    recurs = (body == first).any(axis=0) & grid.filled[0]
    if all(map(_is_word, grid.values(0))) and not recurs.any():
        return True

    numeric = np.array([is_numeric(column) for column in body.T])
    words = [top for top in first[numeric & ~recurs] if _is_word(top)]
    numbers = [top for top in first[numeric] if is_number(top)]
    categories = recurs[~numeric & grid.filled[0]]
    all_recur = len(categories) > 0 and categories.all()
    if words and (len(words) <= len(numbers) or (len(words) == 1 and all_recur)):
        place = list(first).index(words[0]) + 1
        raise ValueError(
            f"row {row}, column {place}: {quoted(words[0])} is not a number, but the rest of that "
            f"row looks like data. Correct it if it is. {_ASK_FOR_HEADER}"
        )
    if sum(map(_is_word, first[numeric])) > len(numbers):
        return True
    if numbers:
        return _starts_with_positions(grid)
    if not all_recur and any(top != "" for top in first[numeric]):  # Such as NA: a gap, or a name?
        raise ValueError(f"row {row} could be column names or data. {_ASK_FOR_HEADER}")
    return not all_recur


def _starts_with_positions(grid: Grid) -> bool:
    """Tell whether the first row is 0, 1, 2 and so on, as pandas names columns."""
    values = grid.values(0)
    if list(map(str, values)) != list(map(str, range(len(values)))):
        return False
    body = grid.cells[1:][grid.filled[1:]]
    if len(values) < 4 and grid.filled[0, 0] and all(str(cell).isdecimal() for cell in body):
        raise ValueError(f"row {grid.numbers[0]} could be column names or data. {_ASK_FOR_HEADER}")
    return True


def _is_word(cell: Cell) -> bool:
    return not is_number(cell) and not is_missing(cell)
