"""Groups of 0/1 columns that were one-hot encoded before the table reached the audit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from fast_mmd._domains import TableSchema
from fast_mmd._domains.columns import is_number

_MIN_ROWS = 20
# Independent columns would be set together in this many rows, so never being so is no accident.
_MIN_EXPECTED_OVERLAP = 5


@dataclass(frozen=True)
class Group:
    """`columns` of which no real row has several set. If it `is_complete`, each has exactly one."""

    columns: tuple[int, ...]
    is_complete: bool

    def is_broken(self, codes: np.ndarray) -> np.ndarray:
        """Return which rows break the rule, even when their fractions are rounded."""
        n_set = (codes[:, self.columns] > 0.5).sum(axis=1)
        return n_set != 1 if self.is_complete else n_set > 1


def find_groups(schema: TableSchema, codes: np.ndarray) -> Iterator[Group]:
    """Yield the groups among the real rows `codes`, whatever the columns' names and order."""
    binary = [j for j in range(codes.shape[1]) if _is_binary(schema, codes, j)]
    if len(codes) < _MIN_ROWS or len(binary) < 2:
        return
    cells = codes[:, binary]
    together = cells.T @ cells
    counts, names = together.diagonal(), [str(schema.names[j]) for j in binary]
    free = np.ones(len(binary), dtype=bool)

    def grow(first: int, *, needs_evidence: bool) -> list[int]:
        """Keep adding the commonest column that is never set together with those so far."""
        members, fits = [first], free & (together[first] == 0)
        while fits.any():
            commonest = np.flatnonzero(fits & (counts == counts[fits].max())).tolist()
            # Rare columns of two groups can be equally common, and then the names decide.
            best = max(
                commonest, key=lambda i: SequenceMatcher(None, names[first], names[i]).ratio()
            )
            expected = counts[members].sum() * counts[best] / len(codes)
            if needs_evidence and expected < _MIN_EXPECTED_OVERLAP:
                break
            members.append(best)
            fits &= together[best] == 0
        return members

    # Complete groups go first. One that lacks a column, as with drop_first, needs more evidence.
    for is_complete in (True, False):
        for first in np.argsort(-counts, kind="stable").tolist():
            members = grow(first, needs_evidence=not is_complete) if free[first] else []
            if len(members) > 1 and is_complete == (counts[members].sum() == len(codes)):
                free[members] = False
                yield Group(tuple(sorted(binary[i] for i in members)), is_complete)


def _is_binary(schema: TableSchema, codes: np.ndarray, position: int) -> bool:
    if (categories := schema.categories.get(position)) is not None:
        # Categories are sorted, so the codes of these two are their values.
        return all(map(is_number, categories)) and set(categories) == {0, 1}
    cells = codes[:, position]
    return cells[0] in (0, 1) and set(np.unique(cells)) == {0, 1}
