"""The comparison that the paper left open: lime against other samplers and surrogates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from itertools import product

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from fast_mmd._atomic import write_csv, write_figure
from fast_mmd._audit.runner import run_tasks
from fast_mmd._experiments import remedy_results
from fast_mmd._experiments.run import CHECKPOINT, Run
from fast_mmd._experiments.trial import Fit, Plan, Table, Trial, run_trial
from fast_mmd._report.records import FIGURE_COLUMNS

FILES = (CHECKPOINT, "results.csv", "summary.csv", "attribution.csv", "remedies.png")
REPEATS = 10

_MIN_ROWS = 40
# lime holds 5,000 samples of every column, and each is explained thousands of times here.
_MAX_COLUMNS = 500


def reproduce(run: Run, tables: Mapping[str, Table], fit: Fit) -> str:
    """Compare the explainers on each table `REPEATS` times, write `FILES`, and return the text."""
    for name, table in tables.items():
        _check(name, table, fit)
    checkpoint = run.checkpoint(
        {
            "tables (--data, --target or column options)": list(map(_identity, tables.items())),
            "--n": run.sizes,
            "--limit": run.limit,
        }
    )
    # Table by table, so that adding one changes neither the seeds nor the figures of the others.
    keys = list(product(tables, range(REPEATS)))
    trials: list[Trial] = run_tasks(
        run_trial,
        Plan(tables, fit, run.sizes, run.limit),
        [name for name, _ in keys],
        result_type=Trial,
        checkpoint=checkpoint,
        n_jobs=run.n_jobs,
        progress=run.progress,
        description="Comparing",
        unit="trial",
    )

    figures, attributions = [], []
    for (name, repeat), trial in zip(keys, trials, strict=True):
        key = {"data": name, "repeat": repeat}
        figures += [key | row for row in trial.results]
        attributions += [key | asdict(found) for found in trial.attributions]
    results = pd.DataFrame(figures).astype(dict.fromkeys(FIGURE_COLUMNS, float))
    attribution = pd.DataFrame(attributions)
    summary = remedy_results.summarize(results)
    for name, frame in (("results", results), ("summary", summary), ("attribution", attribution)):
        write_csv(frame, run.out / f"{name}.csv")
    write_figure(remedy_results.draw(results), run.out / "remedies.png")
    return remedy_results.describe(summary, attribution, REPEATS)


def _check(name: str, table: Table, fit: Fit) -> None:
    """Refuse now what would otherwise fail only after the tables before it."""
    n_rows, n_columns = table.rows.shape
    if n_rows < _MIN_ROWS or not 1 <= n_columns <= _MAX_COLUMNS:
        raise ValueError(
            f"{name} has {n_rows:,} row(s) and {n_columns:,} column(s) besides the target, but the "
            f"study needs at least {_MIN_ROWS} rows and from 1 to {_MAX_COLUMNS} columns"
        )
    fit(table.rows, table.target, table.categorical, np.random.default_rng(0))


def _identity(item: tuple[str, Table]) -> object:
    name, table = item
    digests = [hash_pandas_object(part).to_numpy() for part in (table.rows, table.target)]
    return name, digests, list(map(str, table.categorical))
