"""An audit from the user's request to its record, for any kind of data."""

from __future__ import annotations

import platform
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import version

import numpy as np

from fast_mmd._audit.inputs import Inputs, Request
from fast_mmd._audit.instance import Instance, audit_instance
from fast_mmd._audit.plan import Instances, Plan, make_plan
from fast_mmd._audit.tabular.hidden_codes import hidden_codes
from fast_mmd._domains import all_digests
from fast_mmd._explainers.base import CONCENTRATED_WEIGHTS
from fast_mmd._explainers.lime.tabular import TabularLime
from fast_mmd._explainers.local import LocalAdapter
from fast_mmd._report import AuditReport
from fast_mmd._report.records import AuditRecord, Key, Note, Outcome, Settings
from fast_mmd._tasks.checkpoint import Checkpoint, open_checkpoint
from fast_mmd._tasks.runner import run_tasks

_PACKAGES = ("fast-mmd", "lime", "numpy", "pandas", "scikit-learn", "scipy")
_OWN_DATA = (
    "The LocalExplainer's data is also the reference, and a sampler that is judged against the "
    "rows it was built from passes trivially. Use other rows as the reference, or "
    "compare_explainers."
)


def run_audit(request: Request, read: Callable[[Request, int], Inputs]) -> AuditReport:
    """Run the audit whose inputs `read` takes from the request, given the seed."""
    with open_checkpoint(request.checkpoint, request.random_state) as checkpoint:
        inputs = read(request, checkpoint.seed)
        plan, instances = make_plan(request, inputs, checkpoint)
        notes = list(_judged_on_own_data(plan, len(instances.keys)))
        for note in notes:
            warnings.warn(f"explainer {note.explainer!r}: {note.text}", stacklevel=3)
        notes += _misled_by_fractions(request, plan, len(instances.keys))
        outcomes = _audit_instances(request, plan, instances, checkpoint)
    for name, own in outcomes.items():
        texts = Counter(text for outcome in own for text in outcome.notes)
        notes += [Note(name, text, count) for text, count in texts.items()]
    record = AuditRecord(
        kind=inputs.domain.kind,
        task=plan.model.task(plan.reference.outputs.shape[1]),
        n_reference=len(plan.reference),
        settings=_settings(request, plan, checkpoint.seed),
        versions=dict(_versions()),
        instances=tuple(outcome.record for own in outcomes.values() for outcome in own),
        n_building=None if inputs.building is None else len(inputs.building),
        notes=tuple(notes),
        **({} if plan.table is None else plan.table.summarize(outcomes, instances.rows)),
    )
    report = AuditReport(record)
    for name in plan.explainers:
        if 2 * len(report._view.collapsed(name)) > len(instances.keys):
            warnings.warn(f"for explainer {name!r}, {CONCENTRATED_WEIGHTS}", stacklevel=3)
    return report


def _audit_instances(
    request: Request, plan: Plan, instances: Instances, checkpoint: Checkpoint
) -> dict[str, tuple[Outcome, ...]]:
    """Audit each instance that `checkpoint` lacks, and return every outcome by explainer."""

    def instance_at(position: int) -> Instance:
        batch = plan.model.domain.take(instances.rows, [position])
        return Instance(position, instances.keys[position], batch)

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
    return dict(zip(plan.explainers, zip(*outcomes, strict=True), strict=True))


def _judged_on_own_data(plan: Plan, n_instances: int) -> Iterator[Note]:
    """Yield a note for each `LocalExplainer` that was built on the reference's rows."""
    for name, explainer in plan.explainers.items():
        if isinstance(explainer, LocalAdapter) and _overlap(
            all_digests(plan.model.domain, explainer.remedy.rows), plan.reference.digests
        ):
            yield Note(name, _OWN_DATA, n_instances)


def _misled_by_fractions(request: Request, plan: Plan, n_instances: int) -> Iterator[Note]:
    """Yield a note for each of lime's explainers, if the model reads some numbers as codes."""
    limes = [name for name, each in plan.explainers.items() if isinstance(each, TabularLime)]
    if limes and plan.table is not None:
        command = request.model_description is not None
        if text := hidden_codes(plan.model, plan.reference, plan.table, command):
            yield from (Note(name, text, n_instances) for name in limes)


def _settings(request: Request, plan: Plan, seed: int) -> Settings:
    model, n_outputs = plan.model, plan.reference.outputs.shape[1]
    return Settings(
        model=request.model_description or model.description,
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
        command=request.model_description is not None,
    )


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two sets of digests are largely the same rows."""
    if np.array_equal(np.sort(first), np.sort(second)):
        return True
    # Rows that repeat within one table turn up in any other, so only the rest are evidence.
    unrepeated = []
    for digests in first, second:
        distinct, counts = np.unique(digests, return_counts=True)
        unrepeated.append(distinct[counts == 1])
    return len(np.intersect1d(*unrepeated)) >= min(len(first), len(second)) / 2
