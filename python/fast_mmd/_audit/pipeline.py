"""An audit from the user's request to its record, for any kind of data."""

from __future__ import annotations

import datetime
import inspect
import platform
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from fast_mmd._audit.cautions import find_cautions
from fast_mmd._audit.evidence import gather_evidence
from fast_mmd._audit.inputs import Inputs, Request
from fast_mmd._audit.instance import Instance, audit_instance
from fast_mmd._audit.notes import find_notes
from fast_mmd._audit.outcome import Outcome
from fast_mmd._audit.plan import Instances, Plan, make_plan, whole_table
from fast_mmd._audit.reasons.reading import read as read_reasons
from fast_mmd._audit.reasons.segments import weakest_segment
from fast_mmd._audit.tabular.unseen import Probe
from fast_mmd._containers import load
from fast_mmd._domains.estimators import describe, short_name
from fast_mmd._explainers.base import CONCENTRATED_WEIGHTS
from fast_mmd._plain import Key
from fast_mmd._report import AuditReport
from fast_mmd._report.records import AuditRecord, InstanceRecord, Note, Origin, Settings
from fast_mmd._tasks.checkpoint import Checkpoint, open_checkpoint
from fast_mmd._tasks.fingerprint import fingerprint
from fast_mmd._tasks.runner import run_tasks

_PACKAGES = ("fast-mmd", "lime", "numpy", "pandas", "scikit-learn", "scipy")
_NOT_IN_CHECKPOINT = "the checkpoint's run did not compare all of today's explainers"


def run_audit(request: Request, read: Callable[[Request, int], Inputs]) -> AuditReport:
    """Run the audit whose inputs `read` takes from the request, given the seed."""
    request = replace(request, reference=load(request.reference), instances=load(request.instances))
    with open_checkpoint(request.checkpoint, request.random_state) as checkpoint:
        inputs = read(request, checkpoint.seed)
        plan, instances = make_plan(request, inputs, checkpoint)
        notes = []
        for text, name, is_urgent, is_blind in find_cautions(request, inputs, plan, instances):
            notes.append(Note(name, text, len(instances.keys), is_blind))
            if is_urgent:
                warnings.warn(f"explainer {name!r}: {text}" if name else text, stacklevel=3)
        outcomes = _audit_instances(request, plan, instances, checkpoint)
    concluded, more_notes = _conclude(plan, instances, outcomes, checkpoint.seed)
    record = AuditRecord(
        kind=inputs.domain.kind,
        task=plan.model.task(plan.reference.outputs.shape[1]),
        n_reference=len(plan.reference),
        settings=_settings(request, inputs, plan, checkpoint.seed),
        versions=_versions({explainer.family for explainer in plan.explainers.values()}),
        n_building=None if inputs.building is None else len(inputs.building),
        notes=(*notes, *more_notes),
        origin=_origin(request, plan, instances),
        **concluded,
        **({} if plan.table is None else plan.table.summarize(outcomes, instances.rows)),
    )
    if request.evidence:
        shown = gather_evidence(
            outcomes, record.instances, inputs.domain, instances.rows, inputs.rows
        )
        columns = () if plan.table is None else tuple(map(Key.of, inputs.rows))
        record = replace(record, evidence=tuple(shown), evidence_columns=columns)
    report = AuditReport(record)
    for name in plan.explainers:
        if report._view.judge.has_collapsed(name):
            warnings.warn(f"for explainer {name!r}, {CONCENTRATED_WEIGHTS}", stacklevel=3)
    return report


def _audit_instances(
    request: Request, plan: Plan, instances: Instances, checkpoint: Checkpoint
) -> dict[str, tuple[Outcome, ...]]:
    """Audit each instance that `checkpoint` lacks, and return every outcome by explainer."""

    def instance_at(position: int) -> Instance:
        batch = plan.model.domain.take(instances.rows, [position])
        held = None if instances.held is None else instances.held.iloc[[position]]
        return Instance(position, instances.keys[position], batch, held)

    outcomes = run_tasks(
        audit_instance,
        plan,
        range(len(instances.keys)),
        prepare=instance_at,
        result_type=tuple[Outcome, ...],
        checkpoint=checkpoint,
        n_jobs=request.n_jobs,
        progress=request.progress,
    )

    def outcome_of(name: str, position: int) -> Outcome:
        for outcome in outcomes[position]:
            if outcome.record.explainer == name:
                return outcome
        key = instances.keys[position]
        return Outcome(InstanceRecord(name, position, key, Key(None), _NOT_IN_CHECKPOINT))

    positions = range(len(outcomes))
    return {name: tuple(outcome_of(name, i) for i in positions) for name in plan.explainers}


def _conclude(
    plan: Plan, instances: Instances, outcomes: dict[str, tuple[Outcome, ...]], seed: int
) -> tuple[dict[str, Any], list[Note]]:
    """Return the record's fields that take all instances, and the notes that do."""
    n_outputs = plan.reference.outputs.shape[1]
    classes = [plan.model.label_of(column, n_outputs) for column in range(n_outputs)]
    is_table = plan.table is not None
    table = whole_table(instances.rows, instances.held) if is_table else None
    readings, records, segments, notes = {}, [], list(instances.segments), list[Note]()
    for name, own in outcomes.items():
        readings[name], read = read_reasons(own, classes)
        records += read
        notes += find_notes(own, read, readings[name], plan.reference.outputs if is_table else None)
        if weakest := weakest_segment(read, table, np.random.default_rng([seed, 0, 2])):
            segments.append(weakest)
    if is_table:
        notes += Probe(plan.model, plan.reference).decoys(records)
    return {"instances": tuple(records), "readings": readings, "segments": tuple(segments)}, notes


def _settings(request: Request, inputs: Inputs, plan: Plan, seed: int) -> Settings:
    model, n_outputs = plan.model, plan.reference.outputs.shape[1]
    return Settings(
        model=request.model_description or describe(request.model),
        explainers={name: explainer.description for name, explainer in plan.explainers.items()},
        n_neighbors=plan.sizes,
        label=Key.of(None if model.column is None else model.label_of(model.column, n_outputs)),
        embedding=model.embedding_description,
        metric=getattr(request.metric, "__name__", str(request.metric)),
        categorical=tuple(map(Key.of, model.domain.categorical)),
        # Memory addresses are left out, so that equal audits give equal reports.
        explain_kwargs={
            name: re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
            for name, value in plan.explain_kwargs.items()
        },
        alpha=float(request.alpha),
        n_permutations=plan.n_permutations,
        seed=seed,
        command=request.is_command,
        top_k=plan.top_k,
        ignore=() if plan.table is None else tuple(map(Key.of, plan.table.domain.schema.ignored)),
        families={name: explainer.family for name, explainer in plan.explainers.items()},
        recipes=inputs.recipes(model.task(n_outputs)) if inputs.recipes else {},
    )


def _origin(request: Request, plan: Plan, instances: Instances) -> Origin:
    reference = plan.reference
    # Rounding keeps the fingerprint the same where threads or processors change the last digits.
    outputs = np.round(reference.outputs / reference.spreads, 3) + 0.0
    sort = "the function " if inspect.isfunction(request.model) else ""
    return Origin(
        model=request.model_description or sort + short_name(request.model),
        date=datetime.date.today().isoformat(),
        data=fingerprint([reference.digests, instances.digests])[:12],
        outputs=fingerprint(outputs.view(np.uint64))[:12],
    )


def _versions(families: set[str]) -> dict[str, str]:
    packages = (*_PACKAGES, "shap") if "shap" in families else _PACKAGES
    return {"python": platform.python_version()} | {name: _version(name) for name in packages}


_version = cache(version)  # Each look-up reads the disk.
