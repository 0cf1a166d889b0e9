"""How large a change is: about the least share of all rows that would have to change to undo it.

Each effect is a distance d, less the mean distance c that random splits give, over 1 - c.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fast_mmd._comparison.columns import Bands, Levels
from fast_mmd._comparison.features import Moments
from fast_mmd._comparison.scan import Scan

N_CHANCES = 32

# Changing a share e of a column's cells can change a pair's effect by about this times e.
_REACH = 1.5
_MOST_CHANCE = 0.5  # Dividing by less than 1 - this would mostly magnify noise.


class Alarms(NamedTuple):
    """Which of a column's three statistics found a change."""

    values: bool
    scan: bool
    missing: bool

    @property
    def in_values(self) -> bool:
        """Whether the cells that are present differ."""
        return self.values or self.scan


class Chances:
    """The gaps between two tables' means at a few random splits of their cells."""

    def __init__(self, in_current: np.ndarray, sizes: np.ndarray) -> None:
        """`in_current` has the observed split of cells with these `sizes`, and then random ones."""
        observed, splits = in_current[0], in_current[1 : N_CHANCES + 1]
        n = (splits @ sizes)[:, None]
        self._plain = np.where(splits, 1 / n, -1 / (sizes.sum() - n))
        self._centered = self._plain.copy()
        for cells in (observed, ~observed):
            own = self._plain[:, cells]
            self._centered[:, cells] -= (own @ sizes[cells] / sizes[cells].sum())[:, None]

    def gaps(self, sums: np.ndarray, *, without_change: bool) -> np.ndarray:
        """Return each split's gap, given each cell's sums.

        `without_change` first takes the observed gap out, so that it does not pass for chance.
        """
        weights = self._centered if without_change else self._plain
        return (weights @ sums.reshape(len(sums), -1)).reshape(len(weights), *sums.shape[1:])


def column_effect(
    column: Levels, totals: np.ndarray, found: Alarms, counts: np.ndarray, chances: Chances
) -> float:
    """Return the effect of a column, given each table's `totals` and each cell's `counts`.

    If only its missing cells differ, the values' distance is chance and does not count.
    """
    gap = np.diff(totals / totals.sum(axis=1, keepdims=True), axis=0)
    noise = chances.gaps(counts, without_change=True)
    effects = [_beyond_chance(lambda gaps: abs(gaps[:, -1]), gap, noise)]
    if found.in_values or not found.missing:
        distances: list[Callable[[np.ndarray], np.ndarray]]
        distances = [_widest_tail, _widest_range] if isinstance(column, Bands) else [_widest_level]
        if found.scan:
            levels = Scan(column, totals[:, :-1].sum(axis=0)).stretch(totals[1])
            distances.append(lambda gaps: abs(gaps[:, levels].sum(axis=1)))
        effects += [_beyond_chance(distance, gap, noise) for distance in distances]
        # Taking the change out would also take out half the chance of levels with few rows.
        noise = chances.gaps(counts, without_change=False)
        effects.append(_beyond_chance(lambda gaps: abs(gaps).sum(axis=1) / 2, gap, noise))
    return max(effects)


def pair_effect(change: np.ndarray, moments: Moments, chances: Chances) -> float:
    """Return the effect of a `change` in a pair's covariances. For two ranks it is |Δρ| / 2."""
    noise = chances.gaps(moments.centered(), without_change=True)
    return _beyond_chance(_dependence, change[None], noise)


def is_accounted_for(effect: float, column_effects: list[float]) -> bool:
    """Tell whether changes of its columns, with these effects, explain a pair's or a trait's."""
    return bool(column_effects) and effect <= _REACH * sum(column_effects)


def _beyond_chance(
    distance: Callable[[np.ndarray], np.ndarray], gap: np.ndarray, noise: np.ndarray
) -> float:
    chance = distance(noise).mean() if len(noise) else 0.0
    return float(np.clip((distance(gap)[0] - chance) / (1 - min(chance, _MOST_CHANCE)), 0, 1))


def _widest_tail(gaps: np.ndarray) -> np.ndarray:
    return abs(gaps[:, :-1].cumsum(axis=1)).max(axis=1)


def _widest_range(gaps: np.ndarray) -> np.ndarray:
    below = gaps[:, :-1].cumsum(axis=1)
    return below.max(axis=1, initial=0) - below.min(axis=1, initial=0)


def _widest_level(gaps: np.ndarray) -> np.ndarray:
    return abs(gaps).max(axis=1)


def _dependence(gaps: np.ndarray) -> np.ndarray:
    """Return the total variation of tables of covariances, completed by a class for the rest."""
    margins = abs(gaps.sum(axis=1)).sum(axis=1) + abs(gaps.sum(axis=2)).sum(axis=1)
    return (abs(gaps).sum(axis=(1, 2)) + margins + abs(gaps.sum(axis=(1, 2)))) / 2
