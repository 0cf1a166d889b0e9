"""lime and the remedies, built on one half of a reference to be judged on the other."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fast_mmd._audit.options import Options, neighborhood_sizes
from fast_mmd._audit.setup import Setup
from fast_mmd._domains import TableSchema, TabularDomain
from fast_mmd._domains.schema import Categorical
from fast_mmd._explainers import LocalExplainer
from fast_mmd._explainers.lime_tabular import DefaultLime
from fast_mmd._explainers.samplers import SAMPLERS
from fast_mmd._explainers.surrogates import SURROGATES

_MIN_ROWS = 6


def set_up_comparison(
    model: Any,
    reference: Any,
    instances: Any,
    categorical: Categorical,
    options: Options,
    seed: int,
) -> tuple[Setup, int]:
    """Return the audit of all explainers, and the number of rows that built them."""
    schema = TableSchema.fit(reference, "reference", categorical)
    rows = schema.conform(reference, "reference")
    if len(rows) < _MIN_ROWS:
        raise ValueError(
            f"reference must be a table of at least {_MIN_ROWS} rows, to be split in two, but it "
            f"has {len(rows)}" + " (a flat list is one row)" * (len(rows) == 1)
        )
    order = np.random.default_rng([seed, len(rows)]).permutation(len(rows))
    judging, building = (rows.take(np.sort(half)) for half in np.split(order, [len(rows) // 2]))
    sizes = neighborhood_sizes(options.n_neighbors, len(judging), "the judging half of reference")

    declared = [schema.names[j] for j in schema.categories]
    domain, judging = TabularDomain.fit(judging, "reference", declared)
    domain = replace(domain, schema=replace(domain.schema, form=schema.form))
    explainers: dict[str, Any] = {
        "lime": DefaultLime(building),
        "lime-continuous": DefaultLime(building, discretize=False),
    }
    for sampler in SAMPLERS:
        for surrogate in SURROGATES:
            choice: dict[str, Any] = {"sampler": sampler, "surrogate": surrogate}
            explainers[f"{sampler}+{surrogate}"] = LocalExplainer(
                building, n_neighbors=sizes[-1], categorical=declared, **choice
            )
    options = replace(options, n_neighbors=sizes)
    return Setup.check(model, domain, judging, instances, explainers, options), len(building)
