"""The audit of one instance, which is the unit of work that is dispatched and checkpointed."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from fast_mmd._audit.case import Case
from fast_mmd._audit.evidence import places_of
from fast_mmd._audit.measures import Figure, measure
from fast_mmd._audit.neighborhood import Neighborhood
from fast_mmd._audit.outcome import ColumnFigures, Outcome
from fast_mmd._audit.plan import Plan
from fast_mmd._audit.projection import project
from fast_mmd._audit.reasons.effects import Effects
from fast_mmd._audit.scores import score
from fast_mmd._audit.target import Target
from fast_mmd._domains import Batch
from fast_mmd._explainers.attributions import GivenAdapter
from fast_mmd._explainers.base import MisfitError, UnexplainableError
from fast_mmd._plain import Key
from fast_mmd._report.records import InstanceRecord

_MAX_TERMS = 30
_NEAREST_KEPT = 3


@dataclass(frozen=True, eq=False)
class Instance:
    """A batch of one, with its place in the user's input, its index label and its ignored cells."""

    position: int
    key: Key
    batch: Batch
    held: Batch


def audit_instance(
    plan: Plan, instance: Instance, seed: int, n_threads: int | None
) -> tuple[Outcome, ...]:
    """Return an outcome for each explainer. They share the seed, which pairs their noise."""
    measured: dict[Hashable, Effects] = {}
    return tuple(
        _audit_one(plan, name, instance, seed, n_threads, measured) for name in plan.explainers
    )


def _audit_one(
    plan: Plan,
    name: str,
    instance: Instance,
    seed: int,
    n_threads: int | None,
    measured: dict[Hashable, Effects],
) -> Outcome:
    explainer, model, n = plan.explainers[name], plan.model.holding(instance.held), max(plan.sizes)
    if isinstance(explainer, GivenAdapter):
        explainer = explainer.at(instance.position)
    try:
        neighborhood = Neighborhood.explore(
            model, explainer, plan.reference, instance.batch, seed, n_samples=n, n_neighbors=n
        )
    except UnexplainableError as error:
        return Outcome(InstanceRecord(name, instance.position, instance.key, Key(None), str(error)))
    except MisfitError as error:
        raise ValueError(f"explainer {name!r}, instance {instance.key.value!r}: {error}") from None

    explanation, column = neighborhood.explanation, neighborhood.recorder.column
    output = float(neighborhood.samples.predictions[0])
    spreads = plan.reference.spreads
    # Of many classes, some hardly occur in the reference. In units of their tiny spread, their
    # instances would outweigh all others.
    unit = spreads.max() if plan.table is None and model.column is None else spreads[column]
    target = Target(model, instance.batch, column, output, unit)
    is_rerun = instance.position % plan.rerun_step == 0
    case = Case(plan, explainer, neighborhood, target, seed, is_rerun, measured)
    claims = case.claims()
    if isinstance(claims, str):
        case.tallies["strength"] = claims

    shares: Sequence[Figure] = ["only tables have impossible values" for _ in plan.sizes]
    columns: tuple[ColumnFigures, ...] = ()
    impossible = None
    if plan.table is not None:
        shares, columns, impossible = plan.table.inspect(neighborhood, plan.random_rows.positions)
    measures = tuple(
        measure(
            neighborhood,
            n,
            plan.random_rows,
            impossible_share=share,
            scores=tallies,
            n_permutations=plan.n_permutations,
            seed=seed,
            n_threads=n_threads,
        )
        for n, share, tallies in zip(plan.sizes, shares, score(case), strict=True)
    )
    record = InstanceRecord(
        name,
        instance.position,
        instance.key,
        Key.of(neighborhood.recorder.label),
        prediction=output,
        n_samples=len(explanation.weights),
        terms=tuple((term.name, term.weight) for term in explanation.terms[:_MAX_TERMS]),
        rule=explanation.rule,
        measures=measures,
        projection=project(neighborhood, plan.n_points),
        top_k=case.top_k,
        n_parts=case.n_parts,
        is_repeatable=case.is_repeatable,
    )
    nearest = zip(
        neighborhood.positions.tolist(), neighborhood.neighbors.predictions.tolist(), strict=True
    )
    return Outcome(
        record,
        (*explanation.notes, *case.notes),
        columns,
        impossible,
        None if isinstance(claims, str) else claims,
        tuple(nearest)[:_NEAREST_KEPT],
        sum=neighborhood.recorder.sum,
        places=places_of(case, claims, _MAX_TERMS),
    )
