"""Reading two files whose columns correspond."""

from __future__ import annotations

import logging
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from fast_mmd._files.formats import read_sources
from fast_mmd._files.formats.text import STANDARD_INPUT
from fast_mmd._files.names import find_name, find_names, match_names, named_among
from fast_mmd._files.options import TableOptions
from fast_mmd._files.sources import SourceFile, is_categorical
from fast_mmd._files.tables import typed_frames

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Frames:
    """Two files as they are, each indexed by its rows' numbers as a spreadsheet shows them.

    A column that both have has one name and one kind: numbers, truth values, dates (datetime64, in
    UTC if they name a zone), durations (timedelta64), times of day (`datetime.time`) or text.
    Missing cells are kept, and so is a column that only one file has. `categorical` names the
    columns that the user or a file declares to be categories.
    """

    first: pd.DataFrame
    second: pd.DataFrame
    categorical: list[Hashable]


def read_frames(
    first: Path,
    second: Path,
    options: TableOptions,
    group: str | None = None,
    *,
    real_dates: bool = True,
    read_already: Mapping[Path, SourceFile] | None = None,
) -> Frames:
    """Read two files, and match their columns by name, or by position if one has no header.

    `group` names a column of labels. Unless `real_dates`, dates are ISO 8601 text, and times of day
    and durations are seconds. `read_already` is as in `read_sources`.
    """
    if group is not None and named_among([group], options.drop):
        raise ValueError("--drop names the --group, which is not compared anyway")
    options = options.with_group(group)
    if first == second == STANDARD_INPUT:
        raise ValueError("only one of the two files can be '-', the standard input")
    one, other = read_sources([first, second], options, read_already)
    sources = _named_alike(one, other, options.drop)
    all_names = list(sources[0].columns | sources[1].columns)
    dropped = set(find_names(all_names, options.drop, "--drop"))
    names = [name for name in all_names if name not in dropped]
    if group is not None:
        find_name(names, group, "--group")
    declared = find_names(all_names, options.categorical, "--categorical")
    a, b = typed_frames(sources, names, declared, options, real_dates=real_dates)
    for source in sources:
        declared += [name for name, column in source.columns.items() if is_categorical(column)]
    return Frames(a, b, [name for name in names if name in declared])


def _named_alike(a: SourceFile, b: SourceFile, drop: Sequence[str]) -> Sequence[SourceFile]:
    """Give each column of one file the name of its counterpart in the other."""
    if not a.has_header and b.has_header:
        return _named_alike(b, a, drop)[::-1]
    names = list(a.columns)
    if b.has_header:
        matches = match_names([name for name in names if name not in b.columns], b.columns)
        names = [
            candidates[0] if len(candidates) == 1 and name not in a.columns else name
            for name, candidates in matches.items()
        ]
        if len(set(names)) < len(names):  # Two columns would get one name, so rename none.
            return a, b
    elif a.has_header:
        _log.info("%s has no column names, so its columns are matched by position.", b.path)
        if len(b.columns) != len(names):
            dropped = find_names(names, drop, "--drop")
            names = [name for name in names if name not in dropped]
    if len(b.columns) != len(names):
        raise ValueError(
            f"the number of columns is {len(names):,} in {a.path}, but {len(b.columns):,} in "
            f"{b.path}, which has no names to match them by"
        )
    return a, replace(b, columns=dict(zip(names, b.columns.values(), strict=True)))
