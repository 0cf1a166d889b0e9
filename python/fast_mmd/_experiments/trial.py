"""One seed's comparison of lime and the remedies on one table."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fast_mmd._audit.checkpoint import Checkpoint
from fast_mmd._audit.comparison import set_up_comparison
from fast_mmd._audit.options import Options
from fast_mmd._audit.pipeline import run_audit
from fast_mmd._experiments.attribution import Attribution, measure_attribution
from fast_mmd._experiments.recipe import ALPHA

Row: TypeAlias = dict[str, str | int | float | None]
#: Fits a model on a random half of a `Table`'s fields. The result has `model` and `held_out`.
Fit: TypeAlias = Callable[[pd.DataFrame, pd.Series, list[Hashable], np.random.Generator], Any]

_DEFAULT_INSTANCES = 20
_MAX_ATTRIBUTED_INSTANCES = 3


@dataclass(frozen=True, eq=False)
class Table:
    """A data set. `categorical` names the numeric columns, or the target, that hold categories."""

    rows: pd.DataFrame
    target: pd.Series
    categorical: list[Hashable]


@dataclass(frozen=True, eq=False)
class Plan:
    """What all trials share. None stands for a default that depends on the table's size."""

    tables: Mapping[str, Table]
    fit: Fit
    sizes: tuple[int, ...] | None
    n_instances: int | None


@dataclass(frozen=True)
class Trial:
    """The rows of the comparison's report, and how the same explainers did on known models."""

    results: tuple[Row, ...]
    attributions: tuple[Attribution, ...]


def run_trial(plan: Plan, name: str, seed: int, _n_threads: int | None) -> Trial:
    """Fit a model, and do what `compare_explainers` does on the rows that it has not seen."""
    table, rng = plan.tables[name], np.random.default_rng(seed)
    fitted = plan.fit(table.rows, table.target, table.categorical, rng)
    held_out = fitted.held_out
    shuffled = held_out.iloc[rng.permutation(len(held_out))]
    n_instances = min(plan.n_instances or _DEFAULT_INSTANCES, len(held_out) // 5)
    instances, reference = shuffled.iloc[:n_instances], shuffled.iloc[n_instances:]
    # The tables differ in size, so one that is too small for every n asked for uses its default.
    sizes = [n for n in plan.sizes or () if n < len(reference) // 2] or None
    options = Options(
        n_neighbors=sizes,
        label=None,
        embed=None,
        metric="euclidean",
        explain_kwargs=None,
        alpha=ALPHA,
        n_permutations=999,
        n_jobs=1,
        progress=False,
    )
    categorical = [column for column in table.categorical if column in table.rows]
    setup, _ = set_up_comparison(fitted.model, reference, instances, categorical, options, seed)
    record = run_audit(setup, Checkpoint(None, seed))
    return Trial(
        tuple(
            row | {"label": None if row["label"] is None else str(row["label"])}
            for row in record.rows()
        ),
        tuple(
            measure_attribution(setup, reference, min(n_instances, _MAX_ATTRIBUTED_INSTANCES), rng)
        ),
    )
