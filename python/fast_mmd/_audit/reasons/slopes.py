"""Weights read as slopes: whether f(x) + w·(z − x) follows the model among real neighbors z."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from fast_mmd._audit.neighborhood import Neighborhood
from fast_mmd._audit.outcome import Claim, Slopes
from fast_mmd._audit.plan import Plan
from fast_mmd._audit.reasons.claims import Trial
from fast_mmd._audit.reasons.effects import Cells, Estimate
from fast_mmd._audit.target import Target
from fast_mmd._domains import TableSchema
from fast_mmd._explainers.base import is_reason

_NEIGHBORS_TRIED = 16
_SCALES = (1, 3, 1 / 3)
_MAX_NAMED = 30


def read_as_slopes(
    plan: Plan,
    target: Target,
    weights: np.ndarray,
    neighborhood: Neighborhood,
    cells: Cells,
    top_k: int,
) -> Slopes:
    """Score the `weights` as slopes of the output and, for a probability, of its log-odds."""
    assert plan.table is not None
    outputs = neighborhood.neighbors.predictions
    neighbors = plan.table.codes[neighborhood.positions]
    codes = np.vstack([plan.table.domain.filled(cells.instance[None]), neighbors])
    with np.errstate(over="ignore", invalid="ignore"):
        numbers = _as_numbers(cells.schema, codes)
        gaps = np.nan_to_num(numbers[1:] - numbers[0])
        rises = np.outer(_SCALES, gaps @ weights)
        surrogates = [target.output + rises]
        if 0 < target.output < 1 and ((outputs >= 0) & (outputs <= 1)).all():
            surrogates.append(special.expit(special.logit(target.output) + rises))
    fits = [target.fit(outputs, own[0], plan.sizes) for own in surrogates]
    rescaled = [
        tuple(target.fit(outputs, other, plan.sizes[-1:])[0] for other in own[1:])
        for own in surrogates
    ]
    claims: tuple[Claim, ...] = ()
    # Most weights are no slopes, and are not worth more calls of the model.
    is_declared = neighborhood.explanation.kind == "slope"
    if is_declared or any(not isinstance(fit[-1], str) and fit[-1][0] > 0 for fit in fits):
        tried = np.linspace(0, len(gaps) - 1, min(len(gaps), _NEIGHBORS_TRIED)).astype(int)
        claims = _try_each(
            target, weights, replace(cells, rows=neighbors), tried, gaps[tried], top_k
        )
    return Slopes(tuple(fits[0]), tuple(fits[-1]), (rescaled[0], rescaled[-1]), claims)


def _try_each(
    target: Target,
    weights: np.ndarray,
    cells: Cells,
    tried: np.ndarray,
    gaps: np.ndarray,
    top_k: int,
) -> tuple[Claim, ...]:
    """Move one column at a time to its value in the neighbors `tried`, and hold the slopes to that.

    A good fit alone would let a correlated column stand in for the one that the model reads.
    """
    neighbor, column = np.nonzero(gaps)
    if not len(column):
        return ()
    outputs = target.ask_keeping(cells, column[:, None] != np.arange(cells.count), tried[neighbor])
    with np.errstate(all="ignore"):
        changes = np.zeros(gaps.shape)
        changes[neighbor, column] = target.changes(outputs)
        # Each column is measured in its typical step to a neighbor, so that all can be compared.
        steps = np.sqrt(np.square(gaps).mean(axis=0))
        moves = np.nan_to_num(gaps / steps)
        effects = (changes * moves).mean(axis=0)
        errors = (moves * (changes - effects * moves)).std(axis=0) / np.sqrt(len(gaps) - 1)
        units = np.where(steps > 0, target.unit / steps, 0)
        claimed = np.abs(weights * steps)
    if not np.isfinite([effects * units, errors * units, claimed]).all():
        return ()
    # A pass speaks for all the slopes, and not only for the top ones.
    named = np.argsort(-claimed, kind="stable")[: max(top_k, _MAX_NAMED)]
    best = np.argsort(-np.abs(effects), kind="stable")[:top_k]
    named, best = named[is_reason(claimed)[named]], best[effects[best] != 0]
    estimate = Estimate(effects[None], errors[None], np.ones(1))
    return Trial(claimed, named, best, estimate).claims(weights, cells.schema.names, units)


def _as_numbers(schema: TableSchema, codes: np.ndarray) -> np.ndarray:
    """Return encoded rows with each category as its number, or NaN if it is none."""
    numbers = codes.copy()
    for j, categories in schema.categories.items():
        values = [
            v if isinstance(v, (int, float, np.number, np.bool_)) else np.nan for v in categories
        ]
        numbers[:, j] = np.array(values, dtype=float)[codes[:, j].astype(int)]
    return numbers
