"""Matching the names that a user types to those in a file."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from fast_mmd._wording import listing, quoted

_Name = TypeVar("_Name", bound=Hashable)


def matches(names: Iterable[_Name], wanted: Hashable) -> list[_Name]:
    """Return the name that is `wanted`, or else those that differ only in case and spacing."""
    names = list(names)
    return [name for name in names if str(name) == str(wanted)] or [
        name for name in names if folded(name) == folded(wanted)
    ]


def find_name(names: Sequence[_Name], wanted: str, option: str, noun: str = "column") -> _Name:
    """Return the one name that `wanted` stands for, or explain why `option` is wrong."""
    found = matches(names, wanted)
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"{option} {quoted(wanted)} could mean any of {listing(found)}")
    close = difflib.get_close_matches(wanted, [str(name) for name in names], n=1)
    hint = f"Did you mean {quoted(close[0])}?" if close else f"The {noun}s are {listing(names)}."
    raise ValueError(f"{option}: there is no {noun} {quoted(wanted)}. {hint}")


def find_names(names: Sequence[_Name], wanted: Iterable[str], option: str) -> list[_Name]:
    """Return the columns that an option's values name, each one name or a list with commas."""
    return list(dict.fromkeys(find_name(names, part, option) for part in _split(names, wanted)))


def named_among(names: Sequence[_Name], wanted: Iterable[str]) -> list[_Name]:
    """Like `find_names`, but pass over a name that is not there."""
    return list(dict.fromkeys(n for part in _split(names, wanted) for n in matches(names, part)))


def _split(names: Sequence[Hashable], values: Iterable[str]) -> Iterator[str]:
    for value in values:
        yield from [value] if matches(names, value) else value.split(",")


def folded(name: Hashable) -> str:
    """Return the form in which "Credit Risk" and "credit_risk" are equal."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()
