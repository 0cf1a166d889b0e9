"""Warnings about audits whose figures would mislead."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fast_mmd._audit.setup import Setup
from fast_mmd._domains import all_digests
from fast_mmd._explainers.base import CONCENTRATED_WEIGHTS, MIN_EFFECTIVE_SAMPLES
from fast_mmd._explainers.local import LocalAdapter
from fast_mmd._report.records import AuditRecord, Note

_OWN_DATA = (
    "The LocalExplainer's data is also the reference, and a sampler that is judged against the "
    "rows it was built from passes trivially. Use other rows as the reference, or "
    "compare_explainers."
)


def judged_on_own_data(setup: Setup) -> Iterator[Note]:
    """Yield a note for each `LocalExplainer` that was built on the reference's rows."""
    domain = setup.model.domain
    for name, explainer in setup.explainers.items():
        if isinstance(explainer, LocalAdapter) and _overlap(
            all_digests(domain, explainer.rows), all_digests(domain, setup.rows)
        ):
            yield Note(name, _OWN_DATA, len(setup.keys))


def concentrated_weights(record: AuditRecord) -> Iterator[str]:
    """Yield a warning for each explainer that mostly fits its surrogate to a single sample."""
    for name in record.settings.explainers:
        effective = [
            instance.measures[0].effective_samples or 0
            for instance in record.instances
            if instance.explainer == name and instance.measures
        ]
        if effective and np.median(effective) < MIN_EFFECTIVE_SAMPLES:
            yield f"for explainer {name!r}, {CONCENTRATED_WEIGHTS}"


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
