"""Tables as the user gave them: their columns, matched, and the roles that those were given."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from fast_mmd._comparison.blocks import BlockTable
from fast_mmd._containers import column_names
from fast_mmd._domains.schema import Categorical, find_columns


@dataclass(frozen=True)
class Tables:
    """Two tables or one log, and the `names` of the columns that all of them have to compare.

    `key` is the column of groups or of times. `left_out` names those that a table lacks.
    """

    tables: tuple[BlockTable, ...]
    names: list[Hashable]
    categorical: set[Hashable]
    key: Hashable | None
    left_out: dict[Hashable, str]

    @property
    def n_rows(self) -> int:
        return sum(table.n_rows for table in self.tables)

    @property
    def names_and_key(self) -> list[Hashable]:
        return self.names if self.key is None else [*self.names, self.key]

    @classmethod
    def match(
        cls, reference: Any, current: Any, categorical: Categorical, ignore: Categorical, group: Any
    ) -> Tables:
        """Match the columns by name or, if a table has no names, by position."""
        return cls.of(_named_alike(reference, current), categorical, ignore, group, "group")

    @classmethod
    def of(
        cls,
        tables: tuple[BlockTable, ...],
        categorical: Categorical,
        ignore: Categorical,
        key: Any,
        role: str,
    ) -> Tables:
        """Look up the columns that the arguments name. `role` is the argument that gave `key`."""
        known = list(dict.fromkeys(name for table in tables for name in table.columns))
        declared = _listed(categorical, known, tables, "categorical")
        ignored = _listed(ignore, known, tables, "ignore")
        if not isinstance(key, Hashable):
            raise TypeError(
                f"{role} must be the name of one column, not a {type(key).__name__}: put the "
                "labels in a column"
            )
        if key is not None:
            (key,) = find_columns([key], known, role)
            if any(key not in table.origins for table in tables):
                raise ValueError(f"column {key!r} gives the groups, so both tables must have it")
        names, left_out = [], {}
        for name in known:
            if name in ignored or name == key:
                continue
            if len(holders := [t.name for t in tables if name in t.origins]) < len(tables):
                left_out[name] = f"only in {holders[0]}"
            else:
                names.append(name)
        return cls(tables, names, declared, key, left_out)


def _listed(
    listed: Categorical, known: list[Hashable], tables: tuple[BlockTable, ...], argument: str
) -> set[Hashable]:
    """Return the columns that an argument lists. A column of vectors stands for its entries."""
    vectors = {name: spread for table in tables for name, spread in table.vectors.items()}
    if vectors and listed is not None:
        items: Any = [listed] if isinstance(listed, (str, int)) else listed
        listed = [own for name in items for own in vectors.get(name, [name])]
    return set(find_columns(listed, known, argument))


def _named_alike(reference: Any, current: Any) -> tuple[BlockTable, BlockTable]:
    first, second = BlockTable.of(reference, "reference"), BlockTable.of(current, "current")
    named = [it for it in (first, second) if it.columns != list(range(len(it.columns)))]
    are_frames = [
        isinstance(data, BlockTable) or column_names(data) is not None
        for data in (reference, current)
    ]
    # A lone column, such as a Series, is matched by its name only against a frame.
    if all(are_frames) or (any(are_frames) and len(named) == 2):
        return first, second
    if len(first.columns) != len(second.columns):
        raise ValueError(
            f"reference has {len(first.columns)} columns and current has {len(second.columns)}. "
            "Columns without names are matched by position: give as many, or pass two DataFrames."
        )
    names = (named or [first])[0].columns
    return first.renamed(names), second.renamed(names)
