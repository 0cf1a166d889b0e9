"""Whole columns of written numbers, and the decimal mark that a file uses."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fast_mmd._files.cells import PANDAS_MISSING, Cell, is_missing, is_number, parse_number
from fast_mmd._wording import quoted

_OTHER_MARK = {".": ",", ",": "."}


def plain_numbers(cells: np.ndarray, decimal: str) -> np.ndarray | None:
    """Convert in bulk the usual column, which has only ungrouped numbers and empty cells."""
    text = _joined(cells)
    if "_" in text or _OTHER_MARK[decimal] in text:  # float("1_2") is 12.
        return None
    written = text.replace(",", ".").split("\0") if decimal == "," else cells.tolist()
    if "\0\0" in f"\0{text}\0":
        written = ["nan" if cell == "" else cell for cell in written]
    try:
        return np.fromiter(map(float, written), float, len(cells))
    except ValueError:
        return None


def parse_numbers(cells: np.ndarray, decimal: str) -> np.ndarray:
    """Return each cell's number with this decimal mark, or NaN where it is none."""
    numbers = plain_numbers(np.where(pd.Index(cells).isin(PANDAS_MISSING), "", cells), decimal)
    if numbers is None:
        return np.array([parse_number(cell, decimal) for cell in cells], dtype=float)
    return numbers


def is_numeric(cells: np.ndarray) -> bool:
    """Tell whether most of the cells that are not missing are numbers, with either mark."""
    for decimal in _OTHER_MARK:
        if (numbers := plain_numbers(cells, decimal)) is not None:
            return not np.isnan(numbers).all()
    codes, distinct = pd.factorize(cells)
    present = np.array([not is_missing(cell, among_numbers=True) for cell in distinct], bool)
    numeric = np.array(list(map(is_number, distinct)), bool)
    return bool(2 * numeric[codes].sum() > present[codes].sum())


def _joined(cells: np.ndarray) -> str:
    """Join cells by the one character that no file's text has, to search them all at once."""
    try:
        return "\0".join(cells.tolist())
    except TypeError:  # A workbook stores numbers as such.
        return "\0".join(map(str, cells))


def find_decimal_mark(table: pd.DataFrame, *, point_is_usual: bool) -> str:
    """Return the decimal mark that the numeric columns use, or refuse if they leave it open.

    "1,234" fits both marks. So does "1.234", but that is in doubt only if not `point_is_usual`.
    """
    columns = [(cells, _joined(cells)) for cells in table.to_numpy().T]
    if point_is_usual and not any("," in text for _, text in columns):
        return "."

    def marked(mark: str, *, fits_both: bool) -> Iterator[tuple[int, Cell]]:
        """Yield the numbers that hold `mark`, each with its position in its column."""
        for cells, text in columns:
            if mark in text and is_numeric(cells):
                for position, cell in enumerate(cells):
                    if (
                        isinstance(cell, str)
                        and mark in cell
                        and parse_number(cell, mark) is not None
                        and (parse_number(cell, _OTHER_MARK[mark]) is not None) == fits_both
                    ):
                        yield position, cell

    shown = [mark for mark in _OTHER_MARK if any(marked(mark, fits_both=False))]
    if len(shown) == 2:  # The rarer one is reported later, with its row and column.
        return max(shown, key=lambda mark: sum(1 for _ in marked(mark, fits_both=False)))
    if shown:
        return shown[0]
    for mark in "," if point_is_usual else ",.":
        for position, cell in marked(mark, fits_both=True):
            raise ValueError(
                f"row {table.index[position]} has {quoted(cell)}, and nothing shows whether that "
                "mark sets off decimals or thousands. Name the decimal mark: --decimal . or "
                "--decimal ,"
            )
    return "."
