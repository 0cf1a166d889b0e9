"""Matching names: those that a user types, a model knows or another file has, to a file's."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from fast_mmd._wording import listing, printable, quoted

_Name = TypeVar("_Name", bound=Hashable)


def match_names(names: Sequence[_Name], wanted: Iterable[Hashable]) -> dict[Hashable, list[_Name]]:
    """Map each wanted name to its equal among `names`, or else to all that are spelled alike."""
    exact = {str(name): [name] for name in names}
    matches = {name: exact.get(str(name), []) for name in wanted}
    if not all(matches.values()):
        # Messages spell out invisible characters, and users paste names from messages.
        exact = {printable(name): [name] for name in names} | exact
        alike = defaultdict(list)
        for name in names:
            alike[folded(name)].append(name)
        matches = {name: exact.get(str(name)) or alike[folded(name)] for name in matches}
    return matches


def find_name(names: Sequence[_Name], wanted: str, option: str, noun: str = "column") -> _Name:
    """Return the one name that `wanted` stands for, or explain why `option` is wrong."""
    candidates = match_names(names, [wanted])[wanted]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise ValueError(f"{option} {quoted(wanted)} could mean any of {listing(candidates)}")
    close = difflib.get_close_matches(wanted, [str(name) for name in names], n=1)
    hint = f"Did you mean {quoted(close[0])}?" if close else f"The {noun}s are {listing(names)}."
    raise ValueError(f"{option}: there is no {noun} {quoted(wanted)}. {hint}")


def find_names(names: Sequence[_Name], wanted: Iterable[str], option: str) -> list[_Name]:
    """Return the columns that an option's values name, each one name or a list with commas."""
    return list(dict.fromkeys(find_name(names, part, option) for part in _split(names, wanted)))


def named_among(names: Sequence[_Name], wanted: Iterable[str]) -> list[_Name]:
    """Like `find_names`, but pass over a name that is not there."""
    matches = match_names(names, _split(names, wanted))
    return list(dict.fromkeys(name for candidates in matches.values() for name in candidates))


def choose_part(names: Sequence[str], wanted: str | None, noun: str) -> str:
    """Return the name of the sheet, array or packed file that the user wants, or the only one."""
    if wanted is not None:
        return find_name(names, wanted, "--sheet", noun)
    if not names:
        raise ValueError(f"it has no {noun}s")
    if len(names) > 1:
        raise ValueError(f"it has the {noun}s {listing(names)}. Choose one with --sheet.")
    return names[0]


def folded(name: Hashable) -> str:
    """Return the form in which "Credit Risk", "credit_risk" and "# credit risk" are equal."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_]+", " ", text).strip().removeprefix("# ")


def _split(names: Sequence[Hashable], values: Iterable[str]) -> Iterator[str]:
    for value, candidates in match_names(names, values).items():
        yield from [str(value)] if candidates else str(value).split(",")
