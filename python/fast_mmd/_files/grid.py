"""The cells of a text file or a sheet, before anything is known of its layout."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fast_mmd._files.cells import Cell


@dataclass(frozen=True)
class Grid:
    """The rows that are not blank, padded with empty cells to one length.

    `numbers` are the rows' numbers in the file, and `lengths` their lengths before the padding.
    """

    cells: np.ndarray
    filled: np.ndarray
    numbers: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray, lengths: np.ndarray) -> Grid:
        """Take all of a file's rows, blank ones included."""
        filled = cells != ""
        kept = np.flatnonzero(filled.any(axis=1))
        if not len(kept):
            raise ValueError("it is empty")
        rows = kept if len(kept) < len(cells) else slice(None)
        return cls(cells[rows], filled[rows], kept + 1, lengths[rows])

    def __len__(self) -> int:
        return len(self.cells)

    def starting_at(self, position: int) -> Grid:
        """Return the rows from `position` on."""
        rest = slice(position, None)
        return Grid(self.cells[rest], self.filled[rest], self.numbers[rest], self.lengths[rest])

    def values(self, position: int) -> list[Cell]:
        """Return the cells of a row that are not empty."""
        return list(self.cells[position, self.filled[position]])
