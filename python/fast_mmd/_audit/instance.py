"""The audit of one instance, which is the unit of work that is dispatched and checkpointed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fast_mmd._audit.column_shift import ColumnFigures, compare_columns
from fast_mmd._audit.impossible import ImpossibleCounts, Support
from fast_mmd._audit.measures import Figure, RandomRows, measure
from fast_mmd._audit.neighborhood import Neighborhood
from fast_mmd._audit.projection import project
from fast_mmd._audit.reference import Reference
from fast_mmd._domains import Batch, Model, TabularDomain
from fast_mmd._explainers.base import Explainer, UnexplainableError
from fast_mmd._report.records import InstanceRecord, Key

_MAX_TERMS = 30


@dataclass(frozen=True, eq=False)
class Table:
    """A tabular reference, encoded once for the figures that only tables have."""

    domain: TabularDomain
    codes: np.ndarray
    support: Support


@dataclass(frozen=True, eq=False)
class Plan:
    """What all instances share. `rows` are the reference's, or None for images."""

    model: Model
    explainers: dict[str, Explainer]
    reference: Reference
    rows: Batch
    table: Table | None
    random_rows: RandomRows
    n_neighbors: tuple[int, ...]
    n_permutations: int
    n_points: int


@dataclass(frozen=True, eq=False)
class Instance:
    """A batch of one, with its place in the user's input and its index label."""

    position: int
    key: Key
    batch: Batch


@dataclass(frozen=True)
class Outcome:
    """One explanation's record, and its part in the figures that span instances."""

    record: InstanceRecord
    notes: tuple[str, ...] = ()
    columns: tuple[ColumnFigures, ...] = ()
    impossible: ImpossibleCounts | None = None


def audit_instance(
    plan: Plan, instance: Instance, seed: int, n_threads: int | None
) -> tuple[Outcome, ...]:
    """Return an outcome for each explainer. They share the seed, which pairs their noise."""
    return tuple(_audit_one(plan, name, instance, seed, n_threads) for name in plan.explainers)


def _audit_one(
    plan: Plan, name: str, instance: Instance, seed: int, n_threads: int | None
) -> Outcome:
    largest = max(plan.n_neighbors)
    try:
        found = Neighborhood.explore(
            plan.model,
            plan.explainers[name],
            plan.reference,
            plan.rows,
            instance.batch,
            seed,
            n_samples=largest,
            n_neighbors=largest,
        )
    except UnexplainableError as error:
        return Outcome(InstanceRecord(name, instance.position, instance.key, Key(None), str(error)))

    shares, columns, impossible = _inspect_table(plan, found)
    explanation = found.explanation
    record = InstanceRecord(
        name,
        instance.position,
        instance.key,
        Key.of(found.recorder.label),
        prediction=float(found.samples.predictions[0]),
        n_samples=len(explanation.weights),
        terms=tuple((term.name, term.weight) for term in explanation.terms[:_MAX_TERMS]),
        rule=explanation.rule,
        measures=tuple(
            measure(
                found,
                n,
                plan.random_rows,
                impossible_share=share,
                n_permutations=plan.n_permutations,
                seed=seed,
                n_threads=n_threads,
            )
            for n, share in zip(plan.n_neighbors, shares, strict=True)
        ),
        projection=project(found, plan.n_points),
    )
    return Outcome(record, explanation.notes, columns, impossible)


def _inspect_table(
    plan: Plan, found: Neighborhood
) -> tuple[list[Figure], tuple[ColumnFigures, ...], ImpossibleCounts | None]:
    """Return the impossible share and the column figures for each n, and the impossible counts."""
    table = plan.table
    if table is None:
        return ["only tables have impossible values"] * len(plan.n_neighbors), (), None
    rows = found.recorder.samples.iloc[: len(found.samples)]
    codes = table.domain.filled_codes(rows)
    impossible, counts = table.support.check(rows.iloc[1:], codes[1:])
    neighbors, random_rows = table.codes[found.positions], table.codes[plan.random_rows.positions]
    columns = tuple(
        compare_columns(table.domain, codes[0], codes[1 : n + 1], neighbors[:n], random_rows)
        for n in plan.n_neighbors
    )
    return [float(impossible[:n].mean()) for n in plan.n_neighbors], columns, counts
