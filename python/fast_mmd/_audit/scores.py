"""The scores of one explanation: a function for each that `_report/scores.py` declares.

Each is kept as a gain and a total, whose ratio is the score. One instance's ratio is noisy, and
0/0 where the model is flat, so the report pools them by summing both. A function returns None
where its score does not apply, and a list if it depends on n.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np

from fast_mmd._audit.case import Case, weights_of
from fast_mmd._audit.deletion import deletion_of
from fast_mmd._audit.reasons.effects import Cells
from fast_mmd._audit.target import Tally
from fast_mmd._explainers.base import NOT_RERUN, RANDOM_SEGMENTS, Recorder, UnexplainableError
from fast_mmd._report.scores import BEST, LARGEST, SCORES, TREE

_RANDOM_PARTS = 20
# In standard deviations of the model's output on the reference.
_NOTABLE_CHANGE, _WIDE_MISS = 0.1, 1.0
_ANOTHER_ROW = (
    "Filling in the instance's missing numbers changes the model's output, so lime explained "
    "another row. A LocalExplainer with surrogate='additive' explains missing numbers as such."
)
_MISSES_ITSELF = (
    "The surrogate misses the model's output for its own instance by more than the standard "
    "deviation of all outputs, so do not read its weights as adding up to that output."
)
_ONE_COLUMN = "with one column, every explanation names the same"


def score(case: Case) -> list[dict[str, Tally]]:
    """Return every score that applies, for each n. Their order fixes the random draws."""
    by_size: list[dict[str, Tally]] = [{} for _ in case.plan.sizes]
    for name, declared in SCORES.items():
        if not declared.is_joint and (found := globals()[name](case)):
            for i, tallies in enumerate(by_size):
                tallies[name] = found[i] if isinstance(found, list) else found
    return [tallies | case.tallies for tallies in by_size]


def sufficiency_model(case: Case) -> Tally | None:
    if (table := case.plan.table) is None:
        return None
    assert isinstance(case.parts, Cells)
    by_tree = case.top_of(table.sufficiency.tree_importances(case.target))
    (tally, best, tree), case.is_repeatable, filled = table.sufficiency.in_model(
        case.target, case.parts, [case.top, case.top_of_best, by_tree], case.rng
    )
    case.keep(BEST + "sufficiency_model", best)
    case.keep(TREE + "sufficiency_model", tree)
    is_changed = abs(filled - case.target.output) > _NOTABLE_CHANGE * case.target.unit
    if is_changed and case.is_repeatable and case.explainer.family.endswith("lime"):
        case.notes.append(_ANOTHER_ROW)
    return tally if case.n_parts > 1 else _ONE_COLUMN


def sufficiency_real(case: Case) -> Tally | None:
    if (table := case.plan.table) is None:
        return None
    assert isinstance(case.parts, Cells)
    is_listed = case.explanation.kind == "reasons"
    rivals = {
        BEST: case.top_of_best,
        LARGEST: case.top_of(np.abs(case.estimate.effects)) if is_listed else case.top_of_best,
        TREE: case.top_of(table.sufficiency.tree_importances(case.target)),
    }
    tally, *others = table.sufficiency.in_real_rows(
        case.target, case.parts, [case.top, *rivals.values()], case.neighborhood.digest, case.rng
    )
    for prefix, other in zip(rivals, others, strict=True):
        case.keep(prefix + "sufficiency_real", other)
    return tally if case.n_parts > 1 else _ONE_COLUMN


def deletion(case: Case) -> Tally | None:
    if case.plan.table is not None:
        return None
    # Any other draw from this generator would change the seeded figures of stability.
    seed = case.rng.choice(case.n_parts, min(case.n_parts, _RANDOM_PARTS), replace=False)
    case.is_repeatable = case.target.is_repeated_by(case.target.ask(case.target.instance))
    tally, best = deletion_of(case, np.random.default_rng(seed))
    case.keep(BEST + "deletion", best)
    return tally


def fit_real(case: Case) -> list[Tally] | None:
    neighbors = case.neighborhood.neighbors
    if neighbors.fitted is None:
        return None
    return case.target.fit(neighbors.predictions, neighbors.fitted, case.plan.sizes)


def stability(case: Case) -> Tally | None:
    if case.explanation.stability is not None:
        estimate = case.explanation.stability(case.top_k, case.rng)
        if isinstance(estimate, str):
            return estimate
        case.tallies["stability_limit"] = estimate.limit, 1
        return estimate.share, 1
    if not case.explainer.n_reruns:
        return None
    if not case.is_rerun:
        return NOT_RERUN
    model, runs = case.target.model, [(case.top, case.named)]
    for _ in range(case.explainer.n_reruns):
        recorder = Recorder(model, n_kept=0 if model.domain.kind == "image" else None)
        seed = int(case.rng.integers(2**63))
        try:
            again = case.explainer.explain(recorder, case.target.instance, seed)
        except UnexplainableError as error:
            return str(error)
        if again.parts and (own := case.explanation.parts) and again.parts.identity != own.identity:
            return RANDOM_SEGMENTS
        runs.append(case.pick(np.abs(weights_of(again, case.n_parts))))
    # A run without any reason still has top parts, which agree only by chance.
    claimed = [(top, named if len(named) else top) for top, named in runs]
    shares = [
        (np.isin(own, other_top).sum() + np.isin(other, top).sum()) / (len(own) + len(other))
        for (top, own), (other_top, other) in combinations(claimed, 2)
    ]
    return float(np.mean(shares)), 1.0


def error_at_instance(case: Case) -> Tally | None:
    if case.explanation.fitted is None:
        return None
    error = float(case.explanation.fitted[0] - case.target.output)
    if abs(error) > _WIDE_MISS * case.target.unit:
        case.notes.append(_MISSES_ITSELF)
    return error, 1
