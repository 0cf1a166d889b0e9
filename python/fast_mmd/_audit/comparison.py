"""lime and the remedies, built on one half of a reference to be judged on the other."""

from __future__ import annotations

from typing import Any

import numpy as np

from fast_mmd._audit.inputs import Inputs, Request, fit_table, neighborhood_sizes
from fast_mmd._explainers.lime.tabular import DefaultLime
from fast_mmd._explainers.local import Remedy
from fast_mmd._explainers.samplers import SAMPLERS
from fast_mmd._explainers.surrogates import SURROGATES

_MIN_ROWS = 6


def read_comparison(request: Request, seed: int) -> Inputs:
    """Return the inputs of `compare_explainers`."""
    whole, rows = fit_table(request, {})
    if len(rows) < _MIN_ROWS:
        hint = " (a flat list is one row)" if len(rows) == 1 else ""
        raise ValueError(
            f"reference must be a table of at least {_MIN_ROWS} rows, to be split in two, but it "
            f"has {len(rows)}{hint}"
        )
    order = np.random.default_rng([seed, len(rows)]).permutation(len(rows))
    (domain, judging), building = (
        whole.refit(rows.take(np.sort(half))) for half in np.split(order, [len(rows) // 2])
    )
    sizes = neighborhood_sizes(request.n_neighbors, len(judging), "the judging half of reference")
    explainers: dict[str, Any] = {
        "lime": DefaultLime(*building),
        "lime-continuous": DefaultLime(*building, discretize=False),
    }
    for sampler in SAMPLERS:
        for surrogate in SURROGATES:
            explainers[f"{sampler}+{surrogate}"] = Remedy(*building, sampler, surrogate, sizes[-1])
    return Inputs(domain, judging, explainers, sizes, building=building[1])
