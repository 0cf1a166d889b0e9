"""An audit's input, checked without calling the model, so that what can be refused is at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fast_mmd._audit.options import Options, check_supply, neighborhood_sizes
from fast_mmd._domains import Batch, Domain, Model, TabularDomain, all_digests, index_labels
from fast_mmd._explainers import adapt
from fast_mmd._explainers.base import Explainer
from fast_mmd._report.records import Key


@dataclass(frozen=True, eq=False)
class Setup:
    """What to audit. `rows` are the reference's, and `digests` the instances'."""

    model: Model
    explainers: dict[str, Explainer]
    explain_kwargs: dict[str, Any]
    rows: Batch
    instances: Batch
    keys: list[Key]
    digests: np.ndarray
    n_neighbors: tuple[int, ...]
    options: Options

    @classmethod
    def check(
        cls,
        model: Any,
        domain: Domain,
        rows: Batch,
        instances: Any,
        explainers: dict[str, Any],
        options: Options,
    ) -> Setup:
        """Check the user's model, instances and named explainers against the reference `rows`."""
        wrapped = Model.wrap(model, domain, label=options.label, embed=options.embed)
        explain_kwargs, wrapped = adapt.read_explain_kwargs(options.explain_kwargs, wrapped)
        wrapped = wrapped.with_default_embedding(rows)
        sizes = neighborhood_sizes(options.n_neighbors, len(rows))
        collected = domain.collect(instances, "instances")
        adapted = {
            name: adapt.adapt(explainer, explain_kwargs, domain, rows)
            for name, explainer in explainers.items()
        }
        adapt.check_all_used(explain_kwargs, adapted.values())
        check_supply(adapted, sizes[-1])
        digests = all_digests(domain, collected)
        if sizes[-1] == len(rows) and np.isin(digests, all_digests(domain, rows)).any():
            raise ValueError(
                f"n_neighbors is {sizes[-1]:,}, but reference has only {len(rows) - 1:,} row(s) "
                "besides the instance itself: lower it, or give more rows"
            )
        keys = list(map(Key.of, index_labels(domain, instances, len(collected))))
        return cls(wrapped, adapted, explain_kwargs, rows, collected, keys, digests, sizes, options)

    @property
    def categorical(self) -> tuple[Key, ...]:
        """The names of a table's categorical columns."""
        domain = self.model.domain
        if not isinstance(domain, TabularDomain):
            return ()
        return tuple(Key.of(domain.schema.names[j]) for j in domain.schema.categories)

    @cached_property
    def identity(self) -> dict[str, object]:
        """What decides the numbers, by argument, except the reference and the model."""
        return {
            "instances": (self.digests, list(map(str, self.keys))),
            "explainer": [(name, found.identity) for name, found in self.explainers.items()],
            "explain_kwargs": self.explain_kwargs,
            "n_neighbors": self.n_neighbors,
            "categorical": list(map(str, self.categorical)),
            "label": (self.model.column, self.model.classes),
            "metric": self.options.metric,
            "n_permutations": self.options.n_permutations,
        }
