"""The audit of one instance, which is the unit of work that is dispatched and checkpointed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fast_mmd._audit.measures import Figure, measure
from fast_mmd._audit.neighborhood import Neighborhood
from fast_mmd._audit.plan import Plan
from fast_mmd._audit.projection import project
from fast_mmd._domains import Batch
from fast_mmd._explainers.base import UnexplainableError
from fast_mmd._report.records import ColumnFigures, InstanceRecord, Key, Outcome

_MAX_TERMS = 30


@dataclass(frozen=True, eq=False)
class Instance:
    """A batch of one, with its place in the user's input and its index label."""

    position: int
    key: Key
    batch: Batch


def audit_instance(
    plan: Plan, instance: Instance, seed: int, n_threads: int | None
) -> tuple[Outcome, ...]:
    """Return an outcome for each explainer. They share the seed, which pairs their noise."""
    return tuple(_audit_one(plan, name, instance, seed, n_threads) for name in plan.explainers)


def _audit_one(
    plan: Plan, name: str, instance: Instance, seed: int, n_threads: int | None
) -> Outcome:
    largest = max(plan.sizes)
    try:
        neighborhood = Neighborhood.explore(
            plan.model,
            plan.explainers[name],
            plan.reference,
            instance.batch,
            seed,
            n_samples=largest,
            n_neighbors=largest,
        )
    except UnexplainableError as error:
        return Outcome(InstanceRecord(name, instance.position, instance.key, Key(None), str(error)))

    shares: Sequence[Figure] = ["only tables have impossible values" for _ in plan.sizes]
    columns: tuple[ColumnFigures, ...] = ()
    impossible = None
    if plan.table is not None:
        shares, columns, impossible = plan.table.inspect(neighborhood, plan.random_rows.positions)
    explanation = neighborhood.explanation
    record = InstanceRecord(
        name,
        instance.position,
        instance.key,
        Key.of(neighborhood.recorder.label),
        prediction=float(neighborhood.samples.predictions[0]),
        n_samples=len(explanation.weights),
        terms=tuple((term.name, term.weight) for term in explanation.terms[:_MAX_TERMS]),
        rule=explanation.rule,
        measures=tuple(
            measure(
                neighborhood,
                n,
                plan.random_rows,
                impossible_share=share,
                n_permutations=plan.n_permutations,
                seed=seed,
                n_threads=n_threads,
            )
            for n, share in zip(plan.sizes, shares, strict=True)
        ),
        projection=project(neighborhood, plan.n_points),
    )
    return Outcome(record, explanation.notes, columns, impossible)
