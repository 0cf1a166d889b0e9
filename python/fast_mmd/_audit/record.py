"""Gathering the instances' outcomes into the record of a whole audit."""

from __future__ import annotations

import platform
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from fast_mmd._audit.column_shift import average_columns
from fast_mmd._audit.instance import Outcome, Plan, Table
from fast_mmd._audit.setup import Setup
from fast_mmd._report.records import AuditRecord, Key, MissingNumbers, Note, Settings

_PACKAGES = ("fast-mmd", "lime", "numpy", "pandas", "scikit-learn", "scipy")


def assemble_record(
    setup: Setup, plan: Plan, outcomes: Sequence[tuple[Outcome, ...]], seed: int
) -> AuditRecord:
    """Return the record, given each instance's outcomes in the order of the explainers."""
    by_explainer = dict(zip(plan.explainers, zip(*outcomes, strict=True), strict=True))
    n_outputs = plan.reference.outputs.shape[1]
    return AuditRecord(
        kind=plan.model.domain.kind,
        task=plan.model.task(n_outputs),
        n_reference=len(plan.reference),
        settings=_settings(setup, n_outputs, seed),
        versions=dict(_versions()),
        instances=tuple(outcome.record for found in by_explainer.values() for outcome in found),
        notes=tuple(
            Note(name, text, count)
            for name, found in by_explainer.items()
            for text, count in Counter(t for outcome in found for t in outcome.notes).items()
        ),
        **({} if plan.table is None else _table_findings(setup, plan.table, by_explainer)),
    )


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def _settings(setup: Setup, n_outputs: int, seed: int) -> Settings:
    model, options = setup.model, setup.options
    return Settings(
        model=model.description,
        explainers={name: explainer.description for name, explainer in setup.explainers.items()},
        n_neighbors=setup.n_neighbors,
        label=Key.of(None if model.column is None else model.label_of(model.column, n_outputs)),
        embedding=model.embedding_description,
        metric=getattr(options.metric, "__name__", str(options.metric)),
        categorical=setup.categorical,
        # Without memory addresses, so that equal audits give equal reports.
        explain_kwargs={
            name: re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
            for name, value in setup.explain_kwargs.items()
        },
        alpha=float(options.alpha),
        n_permutations=int(options.n_permutations),
        seed=seed,
    )


def _table_findings(
    setup: Setup, table: Table, by_explainer: dict[str, tuple[Outcome, ...]]
) -> dict[str, Any]:
    audited = {
        name: kept
        for name, found in by_explainer.items()
        if (kept := [outcome for outcome in found if outcome.record.skipped is None])
    }
    columns = [
        column
        for name, found in audited.items()
        for i, n in enumerate(setup.n_neighbors)
        for column in average_columns(table.domain, name, n, [one.columns[i] for one in found])
    ]
    counts = {
        name: [outcome.impossible for outcome in found if outcome.impossible is not None]
        for name, found in audited.items()
    }
    return {
        "columns": tuple(columns),
        "impossible": tuple(table.support.summarize(counts, max(setup.n_neighbors))),
        "missing": tuple(_missing_numbers(setup, table)),
    }


def _missing_numbers(setup: Setup, table: Table) -> Iterator[MissingNumbers]:
    schema = table.domain.schema
    in_reference, in_instances = (
        rows.isna().sum().tolist() for rows in (setup.rows, setup.instances)
    )
    for j in schema.numeric:
        if in_reference[j] or in_instances[j]:
            yield MissingNumbers(Key.of(schema.names[j]), in_reference[j], in_instances[j])
