"""Two tables as the user gave them: the columns to compare, and the groups of their rows."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._comparison.columns import kind_of, pooled_categories
from fast_mmd._domains.columns import looks_like_identifier
from fast_mmd._domains.forms import Form, as_frame
from fast_mmd._domains.schema import Categorical, find_columns
from fast_mmd._wording import listing

_SAMPLED_ROWS = 2000
_TOO_FEW_TO_TELL = 10


@dataclass(frozen=True)
class Tables:
    """Two frames, the `names` of the columns to compare, and why others are `left_out`."""

    reference: pd.DataFrame
    current: pd.DataFrame
    names: list[Hashable]
    categorical: set[Hashable]
    group: Hashable | None
    left_out: dict[Hashable, str]

    @classmethod
    def match(
        cls, reference: Any, current: Any, categorical: Categorical, ignore: Categorical, group: Any
    ) -> Tables:
        """Match the columns by name or, if a table has no names, by position."""
        first, second = _frames(reference, current)
        known = list(dict.fromkeys([*first.columns, *second.columns]))
        declared = _listed("categorical", categorical, known)
        ignored = _listed("ignore", ignore, known)
        if group is not None:
            group = _group_column(group, known, first, second)
        names, left_out = [], {}
        for name in known:
            if name in ignored or name == group:
                continue
            if name not in second:
                left_out[name] = "only in reference"
            elif name not in first:
                left_out[name] = "only in current"
            elif name not in declared and _is_identifier(name, first[name], second[name]):
                left_out[name] = "identifier"
            else:
                names.append(name)
        if not names:
            raise ValueError(
                "the tables share no column to compare, apart from identifiers, the group and "
                f"those left out on request. The reference has {listing(list(first.columns))}, "
                f"and the current table has {listing(list(second.columns))}."
            )
        return cls(first, second, names, declared, group, left_out)

    def group_codes(self) -> np.ndarray | None:
        """Number the groups, and return the number of each pooled row's."""
        if self.group is None:
            return None
        codes, _ = pooled_categories(self.reference[self.group], self.current[self.group])
        if (n_missing := int((codes < 0).sum())) > 0:
            raise ValueError(
                f"column {self.group!r} gives the groups, but is missing in {n_missing:,} of "
                f"{len(codes):,} rows: give every row a label, a new one if it stands alone"
            )
        return codes


def _frames(reference: Any, current: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    first, second = _frame(reference, "reference"), _frame(current, "current")
    named = [frame for frame in (first, second) if list(frame) != list(range(frame.shape[1]))]
    if len(named) == 2 or (Form.of(reference).has_names and Form.of(current).has_names):
        return first, second
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"reference has {first.shape[1]} columns and current has {second.shape[1]}. Columns "
            "without names are matched by position: give as many, or pass two DataFrames."
        )
    names = (named or [first])[0].columns
    return first.set_axis(names, axis=1), second.set_axis(names, axis=1)


def _frame(data: Any, name: str) -> pd.DataFrame:
    """Convert a table. A single series of values is one column here, and not one row."""
    if isinstance(data, pd.Series):
        return as_frame(data.to_frame(), name)
    frame = as_frame(data, name) if len(getattr(data, "shape", ())) != 1 else None
    if frame is None or (isinstance(data, (list, tuple)) and np.ndim(data[0]) == 0):
        cells = np.asanyarray(data, dtype=object if isinstance(data, (list, tuple)) else None)
        return as_frame(cells[:, None], name)
    return frame


def _listed(argument: str, columns: Categorical, known: list[Hashable]) -> set[Hashable]:
    try:
        return {known[position] for position in find_columns(columns, known)}
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("categorical", argument, 1)) from None


def _group_column(group: Any, known: list[Hashable], *frames: pd.DataFrame) -> Hashable:
    if not isinstance(group, Hashable):
        raise TypeError(
            f"group must be the name of one column, not a {type(group).__name__}: put the labels "
            "in a column of both tables"
        )
    (name,) = _listed("group", [group], known)
    if any(name not in frame for frame in frames):
        raise ValueError(f"column {name!r} gives the groups, so both tables must have it")
    return name


def _is_identifier(name: Hashable, *columns: pd.Series) -> bool:
    """Tell whether a column names the rows of both tables. If it does in one only, it changed."""
    verdicts = [_names_rows(name, cells) for cells in columns]
    is_tiny = [len(cells) < _TOO_FEW_TO_TELL for cells in columns]
    return any(verdicts) and all(map(max, verdicts, is_tiny))


def _names_rows(name: Hashable, cells: pd.Series) -> bool:
    # A sample rules out most columns, which spares a look at all their rows.
    sample = cells.iloc[:: 1 + len(cells) // _SAMPLED_ROWS].dropna()
    kind = kind_of(sample)
    try:
        if kind == "number" and sample.is_unique and _are_whole(sample.to_numpy(float)):
            # In falling order, a measurement that the table is sorted by does not pass for a key.
            values = np.sort(pd.to_numeric(cells.dropna().to_numpy()))[::-1]
            return looks_like_identifier(name, pd.Series(values))
        is_varied = kind == "category" and 2 * sample.nunique() >= len(sample)
        return is_varied and cells.dtype.kind != "c" and looks_like_identifier(name, cells)
    except (TypeError, ValueError, NotImplementedError):  # Odd cells are refused by name later.
        return False


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values == values.round()).all())
