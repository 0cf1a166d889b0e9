"""An audit from its checked input to its record, for any kind of data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fast_mmd._audit.checkpoint import Checkpoint
from fast_mmd._audit.hidden_codes import hidden_codes
from fast_mmd._audit.impossible import Support
from fast_mmd._audit.instance import Instance, Outcome, Plan, Table, audit_instance
from fast_mmd._audit.measures import RandomRows
from fast_mmd._audit.projection import points_per_group
from fast_mmd._audit.record import assemble_record
from fast_mmd._audit.reference import Reference
from fast_mmd._audit.runner import run_tasks
from fast_mmd._audit.setup import Setup
from fast_mmd._audit.threads import one_blas_thread
from fast_mmd._domains import TabularDomain
from fast_mmd._report.records import AuditRecord


def run_audit(setup: Setup, checkpoint: Checkpoint) -> AuditRecord:
    """Evaluate the reference, audit each instance that `checkpoint` lacks, and gather it all."""
    checkpoint.check(setup.identity)
    plan = _make_plan(setup, checkpoint.seed)
    reference = plan.reference
    checkpoint.claim(
        {**setup.identity, "reference": reference.digests},
        {"model": reference.outputs, "embed": reference.embedding},
    )

    notes = tuple(hidden_codes(plan, len(setup.keys)))

    def instance_at(position: int) -> Instance:
        batch = setup.model.domain.take(setup.instances, [position])
        return Instance(position, setup.keys[position], batch)

    outcomes = run_tasks(
        audit_instance,
        plan,
        range(len(setup.keys)),
        prepare=instance_at,
        result_type=tuple[Outcome, ...],
        checkpoint=checkpoint,
        n_jobs=setup.options.n_jobs,
        progress=setup.options.progress,
    )
    record = assemble_record(setup, plan, outcomes, checkpoint.seed)
    return replace(record, notes=notes + record.notes)


def _make_plan(setup: Setup, seed: int) -> Plan:
    model, options = setup.model, setup.options
    with one_blas_thread():
        # An "auto" bar vanishes when it is done, which leaves the instances' as the only one.
        reference = Reference.evaluate(
            model, setup.rows, metric=options.metric, progress="auto" if options.progress else False
        )
    table = None
    if isinstance(model.domain, TabularDomain):
        codes = model.domain.filled_codes(setup.rows)
        table = Table(model.domain, codes, Support(model.domain, codes))
    return Plan(
        model=model,
        explainers=setup.explainers,
        reference=reference,
        rows=None if model.domain.kind == "image" else setup.rows,
        table=table,
        random_rows=RandomRows.draw(reference.embedding, np.random.default_rng(seed)),
        n_neighbors=setup.n_neighbors,
        n_permutations=int(options.n_permutations),
        n_points=points_per_group(len(setup.keys) * len(setup.explainers)),
    )
