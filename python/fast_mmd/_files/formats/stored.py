"""The columns of formats that store types, with lists and records spread out."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._files.cells import as_cell
from fast_mmd._files.options import check_shape
from fast_mmd._files.sources import RawColumn, Source, Unreadable, by_name
from fast_mmd._files.written import Written
from fast_mmd._wording import count

_LISTS = (list, tuple, np.ndarray)


def stored_source(path: Path, table: pd.DataFrame, rows: pd.Index | None = None) -> Source:
    """Take the table of a format that has types, with a column for each entry of a list."""
    rows = pd.RangeIndex(1, len(table) + 1) if rows is None else rows
    table.index = rows
    columns = by_name(pair for name, values in table.items() for pair in _flatten(name, values))
    check_shape(len(rows), len(columns))
    return Source(path, rows, columns)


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
