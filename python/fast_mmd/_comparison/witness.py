"""The rows of the current table that are most in excess."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import linalg

from fast_mmd._comparison.columns import Bands, Levels
from fast_mmd._comparison.effects import Alarms
from fast_mmd._comparison.features import rank_features
from fast_mmd._comparison.fit import Features
from fast_mmd._comparison.record import KeptRows, plain

_KEPT_ROWS = 100
_PRIOR_ROWS = 4  # A level with few rows cannot be much in excess.


@dataclass(frozen=True, eq=False)
class Witness:
    """Scores rows by the columns and pairs that differ or, if `weights` are given, as wholes.

    `columns` has a score for each level, and `pairs` a matrix for each side's levels, whose product
    scores both.
    """

    features: Features
    columns: dict[int, np.ndarray] = field(default_factory=dict)
    pairs: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    weights: np.ndarray | None = None

    def best(
        self, names: list[Hashable], rows: pd.DataFrame, start: int
    ) -> list[tuple[np.ndarray, np.ndarray, pd.DataFrame]]:
        """Return the scores, the positions and the cells of the best of these rows."""
        used = {*self.columns, *(j for pair in self.pairs for j in pair)}
        codes = {
            j: column.encode(rows[column.name], "current")[0]
            for j, column in enumerate(self.features.columns)
            if j in used or self.weights is not None
        }
        scores = np.zeros(len(rows))
        if self.weights is not None:
            scores += self.features.kernel.witness(list(codes.values()), self.weights)
        for j, by_level in self.columns.items():
            scores += by_level[codes[j]]
        for (i, j), sides in self.pairs.items():
            for first, second in zip(*sides, strict=True):
                scores += first[codes[i]] * second[codes[j]]
        least = np.partition(scores, -min(_KEPT_ROWS, len(scores)))[-min(_KEPT_ROWS, len(scores))]
        places = np.flatnonzero(scores >= least)
        places = places[np.argsort(-scores[places], kind="stable")[:_KEPT_ROWS]]
        return [(scores[places], start + places, rows.take(places)[names])]


def level_scores(column: Levels, totals: np.ndarray, found: Alarms) -> np.ndarray:
    """Score each level from -1 to 1, by how much more of the current table it holds."""
    shares = totals / totals.sum(axis=1, keepdims=True)
    gaps = shares[1] - shares[0]
    scores = gaps / (shares.sum(axis=0) + _PRIOR_ROWS / totals[1].sum())
    if not found.in_values:
        scores[:-1] = 0
    elif found.values and isinstance(column, Bands):
        features = rank_features(totals[:, :-1].sum(axis=0))
        smooth = features @ (gaps[:-1] @ features)
        scores[:-1] = (scores[:-1] * found.scan + smooth / max(abs(smooth).max(), 1e-12)) / 2
    scores[-1] *= found.missing
    return scores


def pair_scores(
    features: Features, pair: tuple[int, int], change: np.ndarray, totals: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Score two levels by how much they add to the `change` in their columns' covariances."""
    sides = []
    for j, own in zip(pair, features.pairs.values(pair), strict=True):
        pooled = totals[j].sum(axis=0)
        sides.append(own - (own @ pooled / pooled.sum())[:, None])
    return sides[0], change @ sides[1] / max(abs(change).max(), 1e-12)


def row_weights(triangle: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Return the landmarks' weights in the witness of a `gap` between mean whitened features."""
    return linalg.solve_triangular(triangle, gap, lower=True, trans="T")


def kept_rows(parts: list[tuple[np.ndarray, np.ndarray, pd.DataFrame]]) -> KeptRows:
    """Keep the best of each block's best rows. Of equals, the first come first."""
    scores, positions, frames = zip(*parts, strict=True)
    order = np.lexsort((np.concatenate(positions), -np.concatenate(scores)))[:_KEPT_ROWS]
    owners = np.repeat(np.arange(len(frames)), list(map(len, frames)))
    is_kept = np.isin(np.arange(len(owners)), order)
    kept = [frames[own][is_kept[owners == own]].astype(object) for own in np.unique(owners[order])]
    top = pd.concat(kept).take(order.argsort().argsort())
    cells = [list(map(plain, column)) for column in top.to_numpy().T]
    return KeptRows(list(map(plain, top.index)), list(top.columns), cells)
