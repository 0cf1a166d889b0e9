"""Ways to draw the rows that a local surrogate is fitted to.

Each sampler calls the recorder once, on the instance followed by its samples, and returns the
weights of those rows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np
import pandas as pd

from fast_mmd._domains import TabularDomain
from fast_mmd._explainers.base import Recorder
from fast_mmd._explainers.lime.tabular import DefaultLime, TabularLime
from fast_mmd._neighbors import NeighborSearch

_SWAP_PROBABILITY = 0.25


class Sampler(Protocol):
    """A sampler that was built from training rows."""

    def n_available(self, n_wanted: int) -> int:
        """Return how many samples it draws when asked for `n_wanted`."""

    def draw(self, recorder: Recorder, instance: pd.DataFrame, n: int, seed: int) -> np.ndarray:
        """Record the instance and up to `n` samples, and return their weights."""


class SwapSampler:
    """The instance's neighbors, with a quarter of their cells taken from other neighbors."""

    def __init__(self, domain: TabularDomain, rows: pd.DataFrame, n_neighbors: int) -> None:
        self._domain = domain
        self._codes = domain.schema.encode(rows)
        self._search = NeighborSearch(domain.embed(rows))
        self._n_neighbors = n_neighbors

    def n_available(self, n_wanted: int) -> int:
        return n_wanted

    def draw(self, recorder: Recorder, instance: pd.DataFrame, n: int, seed: int) -> np.ndarray:
        neighbors = self._search.nearest(self._domain.embed(instance), self._n_neighbors)
        rng = np.random.default_rng(seed)
        shape = n, self._codes.shape[1]
        swapped = rng.random(shape) < _SWAP_PROBABILITY
        donors = np.where(swapped, rng.choice(neighbors, shape), rng.choice(neighbors, (n, 1)))
        _record(recorder, self._domain, instance, np.take_along_axis(self._codes, donors, axis=0))
        return np.ones(n + 1)


class GowerSampler:
    """The real rows in random order, weighted by their Gower similarity to the instance."""

    def __init__(self, domain: TabularDomain, rows: pd.DataFrame, n_neighbors: int) -> None:
        self._domain = domain
        self._codes = domain.schema.encode(rows)
        ranges = np.ptp(domain.filled_codes(rows), axis=0)
        self._ranges = np.where(ranges > 0, ranges, 1.0)
        self._ranges[list(domain.schema.categories)] = 1  # Any two codes are at least 1 apart.

    def n_available(self, n_wanted: int) -> int:
        return min(n_wanted, len(self._codes))

    def draw(self, recorder: Recorder, instance: pd.DataFrame, n: int, seed: int) -> np.ndarray:
        order = np.random.default_rng(seed).choice(len(self._codes), self.n_available(n), False)
        _record(recorder, self._domain, instance, self._codes[order])
        codes = self._domain.filled_codes(recorder.samples)
        return 1 - np.minimum(np.abs(codes - codes[0]) / self._ranges, 1).mean(axis=1)


class LimeSampler:
    """The samples and weights of lime's default explainer."""

    def __init__(self, domain: TabularDomain, rows: pd.DataFrame, n_neighbors: int) -> None:
        self._arguments = domain, rows, n_neighbors
        self._lime = TabularLime.build(DefaultLime(domain, rows), {})

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self._arguments  # lime's explainer holds closures, which pickle refuses.

    def n_available(self, n_wanted: int) -> int:
        return n_wanted

    def draw(self, recorder: Recorder, instance: pd.DataFrame, n: int, seed: int) -> np.ndarray:
        return self._lime.drawing(n).explain(recorder, instance, seed).weights


SAMPLERS: dict[str, Callable[[TabularDomain, pd.DataFrame, int], Sampler]] = {
    "lime": LimeSampler,
    "gower": GowerSampler,
    "swap": SwapSampler,
}


def _record(
    recorder: Recorder, domain: TabularDomain, instance: pd.DataFrame, codes: np.ndarray
) -> None:
    schema = domain.schema.including(instance)
    recorder(schema.decode(np.vstack([schema.encode(instance), codes])))
