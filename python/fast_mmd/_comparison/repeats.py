"""Rows that a table repeats, and rows that the current table copies from the reference."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from fast_mmd._comparison.columns import Bands, Identifiers, Levels
from fast_mmd._comparison.record import Repeats
from fast_mmd._comparison.traits import Trait

#: For each block, the distinct hashes that were kept, and how many rows have each.
Hashes: TypeAlias = list[tuple[np.ndarray, np.ndarray]]

_MAX_HASHES = 2**18
_ODD = np.uint64(0x9E37_79B9_7F4A_7C15)
_NOTABLE_DEVIATIONS = 3.5
_RARELY = 0.01


def hashed_share(n_rows: int) -> float:
    """Return the share of all hashes to keep. Equal rows are kept or dropped together."""
    return min(1.0, _MAX_HASHES / n_rows)


def mix(hashes: np.ndarray, bits: np.ndarray | np.uint64) -> None:
    """Stir one more column into the rows' hashes."""
    hashes ^= bits
    hashes ^= hashes >> np.uint64(32)
    hashes *= _ODD


def lowest(hashes: np.ndarray, share: float) -> Hashes:
    """Count the hashes that lie in the lowest `share` of their range."""
    mix(hashes, _ODD)
    kept = hashes[hashes < np.uint64(share * 2**64)] if share < 1 else hashes
    return [np.unique(kept, return_counts=True)]


def chance_of_equal_rows(columns: list[Levels], totals: list[np.ndarray]) -> float:
    """Return the chance that two rows are equal, if their columns were independent."""
    chance = 1.0
    for column, own in zip(columns, totals, strict=True):
        if isinstance(column, Trait):
            continue
        can_tie = np.full(column.n_levels + 1, not isinstance(column, Identifiers))
        can_tie[:-1] &= column.is_single if isinstance(column, Bands) else True
        can_tie[-1] = True
        chance *= np.square(own.sum(axis=0)[can_tie] / own.sum()).sum()
    return chance


def count_repeats(hashes: list[Hashes], n_rows: tuple[int, int], chance_equal: float) -> Repeats:
    """Count, and say which counts exceed what the pooled rows would give if dealt at random."""
    share = hashed_share(sum(n_rows))
    keys, sizes = zip(*(map(np.concatenate, zip(*own, strict=True)) for own in hashes), strict=True)
    distinct, places = np.unique(np.concatenate(keys), return_inverse=True)
    halves = zip(np.split(places, [len(keys[0])]), sizes, strict=True)
    counts = np.array([np.bincount(*half, len(distinct)) for half in halves])
    several = counts[:, counts.sum(axis=0) > 1]
    # The chance that all of a row's copies fall in one table, and whether they did.
    chances = (np.array(n_rows)[:, None] / sum(n_rows)) ** several.sum(axis=0)
    is_alone = several[::-1] == 0
    is_shared, chance_shared = ~is_alone.any(axis=0), 1 - chances.sum(axis=0)
    repeated = [_repeated(own, n, share) for own, n in zip(counts, n_rows, strict=True)]
    # In a table of few combinations, any change makes repeated rows that only one table has. So
    # repeats are told only if equal rows should be rare, or if one table has twice the other's
    # once both are thinned to the same number of rows.
    n_distinct = (1 - (1 - min(n_rows) / np.array(n_rows)[:, None]) ** counts).sum(axis=1)
    fewer, more = np.sort(counts.sum(axis=1) * min(n_rows) / n_rows - n_distinct)
    is_suspect = chance_equal * sum(n_rows) < _RARELY or more > 2 * fewer
    return Repeats(
        repeated=(repeated[0], repeated[1]),
        copied=min(round(is_shared.sum() / share), *n_rows),
        exact=share == 1,
        many_repeated=bool(is_suspect) and any(map(_exceeds_chance, is_alone, chances)),
        many_copied=_exceeds_chance(is_shared, chance_shared),
    )


def _repeated(counts: np.ndarray, n_rows: int, share: float) -> int:
    """Estimate how many rows equal an earlier one."""
    n_distinct = np.count_nonzero(counts)
    # Scaling the repeats that were kept is exact for none, but wild if one row has most of them.
    # The number of distinct rows is always about right, and so bounds it.
    rough, error = n_rows - n_distinct / share, 3 * np.sqrt(n_distinct + 1) / share
    estimate = np.clip((counts.sum() - n_distinct) / share, rough - error, rough + error)
    return round(np.clip(estimate, 0, n_rows - 1))


def _exceeds_chance(happened: np.ndarray, chances: np.ndarray) -> bool:
    spread = np.sqrt(np.clip(chances * (1 - chances), 0, 1).sum())
    return bool(happened.sum() > chances.sum() + _NOTABLE_DEVIATIONS * spread + 1)
