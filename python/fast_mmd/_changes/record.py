"""What a search for changes found, in plain values.

Pickles of `TableChanges` hold these records as dicts. So a new field needs a default, and no field
may be renamed or change its meaning.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

_LEAST_ALPHA = 1e-6


@dataclass(frozen=True)
class SearchSettings:
    """What the user asked. With a `source`, advice names flags and not arguments."""

    alpha: float
    period: Any
    seed: int
    source: str | None = None

    def __post_init__(self) -> None:
        if not _LEAST_ALPHA <= self.alpha < 1:
            raise ValueError(
                f"{self.option('alpha')} must be at least {_LEAST_ALPHA:g} and below 1, such as "
                f"0.05, not {self.alpha!r}"
            )

    def option(self, name: str) -> str:
        return name if self.source is None else f"--{name}"


@dataclass(frozen=True)
class Curve:
    """A figure for each period, or None where it has none, and perhaps a band around it."""

    label: str
    values: list[float | None]
    band: tuple[list[float | None], list[float | None]] | None = None
    is_share: bool = False


@dataclass(frozen=True)
class Change:
    """A change in one column, in a pair of them, or with no `names` in the whole rows.

    It begins in the period `start`, and is complete in `end`, which is later if it is gradual.
    `kind` is the column's, or "missing", "vectors", "pair" or "rows".
    """

    names: list[Any]
    kind: str
    start: int
    end: int
    effect: float | None
    pvalue: float
    words: str
    curve: Curve

    @property
    def column(self) -> Any:
        """A column's name, a tuple of two for a pair, or None for the whole rows."""
        return tuple(self.names) if self.names[1:] else next(iter(self.names), None)


@dataclass(frozen=True)
class ChangesRecord:
    """Everything that a `TableChanges` shows.

    `starts` and `labels` give each period's start, as a value and in writing. `frequency` is None
    for batch labels. `wandering` names the columns whose neighboring periods are alike, and
    `stale` has the periods that repeat the one before.
    """

    settings: SearchSettings
    version: str
    time: Any
    frequency: str | None
    zone: Any
    starts: list[Any]
    labels: list[str]
    sizes: list[int]
    n_columns: int
    pvalue: float
    changes: list[Change]
    wandering: list[Any]
    stale: list[int]
    identifiers: list[Any]
    overall: Curve

    @property
    def differs(self) -> bool:
        return self.pvalue <= self.settings.alpha
