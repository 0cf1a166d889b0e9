"""The options that all audits share, and their checks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fast_mmd._audit.dispatch import check_jobs
from fast_mmd._domains import Embed
from fast_mmd._explainers.base import Explainer
from fast_mmd._neighbors import check_metric, default_n_neighbors
from fast_mmd._options import check_count, check_permutations, check_positive
from fast_mmd._progress import Progress, check_progress

Sizes: TypeAlias = int | Iterable[int] | None


@dataclass(frozen=True, eq=False)
class Options:
    """The user's options, as `audit_tabular` documents them."""

    n_neighbors: Sizes
    label: Any
    embed: Embed
    metric: Any
    explain_kwargs: Mapping[str, Any] | None
    alpha: float
    n_permutations: int
    n_jobs: int | None
    progress: Progress

    def __post_init__(self) -> None:
        if check_positive("alpha", self.alpha) >= 1:
            raise ValueError(f"alpha must lie between 0 and 1, such as 0.05, not {self.alpha!r}")
        check_permutations(self.n_permutations)
        check_jobs(self.n_jobs)
        check_progress(self.progress)
        check_metric(self.metric)


def neighborhood_sizes(n_neighbors: Sizes, n_rows: int, rows: str = "reference") -> tuple[int, ...]:
    """Return the distinct sizes in rising order, if the `n_rows` of `rows` can supply them."""
    if n_neighbors is None:
        n_neighbors = default_n_neighbors(n_rows)
    if isinstance(n_neighbors, np.ndarray):
        n_neighbors = n_neighbors.tolist()
    several = isinstance(n_neighbors, Iterable) and not isinstance(n_neighbors, str)
    given: Any = n_neighbors if several else [n_neighbors]
    sizes = sorted({check_count("n_neighbors", n, minimum=2) for n in given})
    if not sizes:
        raise ValueError("n_neighbors is empty: give an integer, several, or None")
    if sizes[-1] > n_rows:
        raise ValueError(
            f"n_neighbors is {sizes[-1]:,}, but {rows} has only {n_rows:,} row(s): "
            "lower it, or give more rows"
        )
    return tuple(sizes)


def check_supply(explainers: Mapping[str, Explainer], n: int) -> None:
    """Refuse an `n` that is more than some explainer draws."""
    for name, explainer in explainers.items():
        if n > explainer.n_samples:
            raise ValueError(
                f"n_neighbors is {n:,}, but explainer {name!r} draws only {explainer.n_samples:,} "
                "samples besides the instance: lower n_neighbors, or raise num_samples in "
                "explain_kwargs (a 'gower' sampler also needs that many rows of data)"
            )
