"""A file's columns, whatever its format, before they are given types."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fast_mmd._files.cells import Written, as_cell
from fast_mmd._files.options import TooLargeError, check_shape
from fast_mmd._wording import count, quoted

_LISTS = (list, tuple, np.ndarray)


@dataclass(frozen=True, eq=False)
class Parsed:
    """A column of text that holds only plain numbers, which the parser has read as such.

    That is a shortcut, not the column's type. If they turn out to be codes, or `decimal` is not
    the file's mark, `reread` gives the cells. `sample` holds those of the first rows.
    """

    numbers: np.ndarray
    decimal: str
    sample: Written
    reread: Callable[[], Written]

    def take(self, kept: np.ndarray) -> Parsed:
        """Return the rows where `kept` is true."""
        reread = self.reread
        return Parsed(self.numbers[kept], self.decimal, self.sample, lambda: reread().take(kept))


@dataclass(frozen=True)
class Unreadable:
    """A column that must be refused for this `reason`, unless it is dropped."""

    reason: str


# A Series holds what a file stores with a type: numbers, truth values, dates or categories.
RawColumn: TypeAlias = "Written | Parsed | pd.Series | Unreadable"


@dataclass(frozen=True, eq=False)
class Source:
    """The data of one file. Columns without names are numbered from 1.

    `rows` are the rows' numbers as a spreadsheet shows them. Unless `point_is_usual`, the file may
    well come from a country where "1.234" is more than a thousand.
    """

    path: Path
    rows: pd.Index
    columns: dict[Hashable, RawColumn]
    point_is_usual: bool = True

    @property
    def has_header(self) -> bool:
        """Whether the file names its columns."""
        return isinstance(next(iter(self.columns)), str)


def as_written(column: RawColumn) -> Written:
    """Return the cells of any column."""
    if isinstance(column, Parsed):
        return column.reread()
    return column if isinstance(column, Written) else Written.of(column)


def by_name(columns: Iterable[tuple[Hashable, RawColumn]]) -> dict[Hashable, RawColumn]:
    """Collect named columns, and refuse a name that is given twice."""
    named = {}
    for name, column in columns:
        if name in named:
            raise ValueError(
                f"several columns are named {quoted(name)}. Rename them, or check --header."
            )
        named[name] = column
    return named


def stored_source(path: Path, table: pd.DataFrame, rows: pd.Index | None = None) -> Source:
    """Take the table of a format that has types, with a column for each entry of a list."""
    rows = pd.RangeIndex(1, len(table) + 1) if rows is None else rows
    table.index = rows
    columns = by_name(pair for name, values in table.items() for pair in _flatten(name, values))
    check_shape(len(rows), len(columns))
    return Source(path, rows, columns)


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a ValueError."""
    try:
        yield
    except (MemoryError, TooLargeError):
        raise
    except Exception as error:
        raise ValueError(f"it cannot be read as {kind} ({error}). Save it again.") from error


def _flatten(name: Hashable, values: pd.Series) -> Iterator[tuple[Hashable, RawColumn]]:
    if values.dtype.kind == "c":
        yield name, Unreadable("it holds complex numbers")
        return
    if values.dtype.kind in "biufM" or isinstance(values.dtype, pd.CategoricalDtype):
        yield name, values
        return
    if pd.api.types.infer_dtype(values, skipna=True) == "string":
        yield name, Written.of(values, stored_as_text=True)
        return
    present = values.dropna()
    types = set(map(type, present))
    if types == {dict}:
        records = [value if isinstance(value, dict) else {} for value in values]
        for key, field in pd.DataFrame(records, values.index, dtype=object).items():
            yield from _flatten(f"{name}.{key}", field)
    elif types and types <= set(_LISTS) and len(set(map(len, present))) == 1:
        for place, entries in _entries(present).reindex(values.index).items():
            yield from _flatten(f"{name}_{place}", entries)
    elif types == {float}:
        yield name, values.astype(float)
    elif fault := _uneven_vectors(present):
        yield name, fault
    else:
        cells = values.astype(object).where(values.notna(), None)
        yield name, Written.of(np.array(list(map(as_cell, cells)), dtype=object))


def _entries(lists: pd.Series) -> pd.DataFrame:
    """Spread lists of one length over columns, which are numbered from 1."""
    first: Any = lists.iloc[0]
    check_shape(len(lists), len(first))
    names = range(1, len(first) + 1)
    if isinstance(first, np.ndarray) and first.dtype.kind in "biuf":
        return pd.DataFrame(np.asfortranarray(np.stack(lists.tolist())), lists.index, names)
    return pd.DataFrame(list(map(list, lists)), lists.index, names, dtype=object)


def _uneven_vectors(values: pd.Series) -> Unreadable | None:
    """Lists of tags may serve as categories, but vectors that did would hide every difference."""
    lists = (value for value in values if isinstance(value, _LISTS))
    if not any(isinstance(entry, (float, np.floating)) for value in lists for entry in value[:1]):
        return None
    lengths = values.map(lambda value: len(value) if isinstance(value, _LISTS) else 1)
    usual = lengths.mode().iloc[0]
    row = (lengths != usual).idxmax()
    return Unreadable(f"row {row} has {count(lengths[row], 'number')}, but most have {usual:,}")
