"""The scores of one explanation, on which an empty or random explanation gets 0.

Each is kept as a gain and a total, whose ratio is the score. One instance's ratio is noisy, and
0/0 where the model is flat, so the report pools them by summing both.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np

from fast_mmd._domains import Batch, Model
from fast_mmd._explainers.base import Explanation, Parts, UnexplainableError

#: A gain and a total, or the reason why the score could not be taken.
Score: TypeAlias = tuple[float, float] | str

_RANDOM_PARTS = 20
_ROUNDING = 1e-12
# Networks round differently from batch to batch, by far less than these shares of the outputs'
# standard deviation and of the output itself.
_NOISE_OF_SPREAD, _NOISE_OF_OUTPUT = 1e-3, 1e-5


@dataclass(frozen=True, eq=False)
class Target:
    """What is explained: one `column` of the model's output, which is `output` at the instance.

    `unit` is that column's standard deviation on the reference. Changes are measured in it, so
    that their squares neither overflow nor vanish.
    """

    model: Model
    instance: Batch
    column: int
    output: float
    unit: float

    def ask(self, rows: Batch) -> np.ndarray:
        """Return the model's output for `rows`."""
        return self.model.outputs(rows)[:, self.column]

    def changes(self, outputs: np.ndarray) -> np.ndarray:
        """Return how far `outputs` are from the instance's, or 0 where that is only rounding."""
        gaps = outputs - self.output
        return np.where(np.abs(gaps) <= _ROUNDING * abs(self.output), 0, gaps) / self.unit

    def is_repeated_by(self, outputs: np.ndarray) -> bool:
        """Tell whether the model's further answers for the instance agree with its first."""
        tolerance = _NOISE_OF_SPREAD * self.unit + _NOISE_OF_OUTPUT * abs(self.output)
        return bool((np.abs(outputs - self.output) <= tolerance).all())


def count_top(top_k: int, n_parts: int) -> int:
    """Return how many of `n_parts` columns, words or superpixels count as named."""
    return max(1, min(top_k, n_parts // 2))


def top_parts(
    explanation: Explanation, n_parts: int, top_k: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the parts with the largest absolute weights. Ties, at 0 too, are broken at random."""
    sizes = np.zeros(n_parts)
    for term in explanation.terms:
        sizes[term.feature] = abs(term.weight)
    return np.lexsort((rng.random(n_parts), -sizes))[:top_k]


def improvement(error: float | np.floating, baseline: float | np.floating) -> Score:
    """Return the score 1 - `error` / `baseline`."""
    if not (np.isfinite(error) and np.isfinite(baseline)):
        return "the model's outputs for it were NaN, infinite or too large to square"
    return float(baseline - error), float(baseline)


def deletion(
    target: Target, parts: Parts, named: np.ndarray, rng: np.random.Generator
) -> tuple[Score, bool]:
    """Set removing a `named` part against removing a random one.

    Also return whether the model gave the instance the same output again.
    """
    random = rng.choice(parts.count, min(parts.count, _RANDOM_PARTS), replace=False)
    removed = np.union1d(named, random)
    step = target.model.batch_size or len(removed)  # Only one batch of images is in memory.
    batches = (parts.without(removed[i : i + step].tolist()) for i in range(0, len(removed), step))
    changes = np.zeros(parts.count)
    changes[removed] = np.abs(target.changes(np.concatenate(list(map(target.ask, batches)))))
    score = improvement(changes[random].mean(), changes[named].mean())
    return score, target.is_repeated_by(target.ask(target.instance))


def fit_real(target: Target, outputs: np.ndarray, fitted: np.ndarray) -> Score:
    """Return the share of the variance of the neighbors' `outputs` that the surrogate follows."""
    # Measured from the first neighbor, equal values give exactly 0.
    real = target.changes(outputs) - target.changes(outputs[:1])
    real = np.where(np.abs(real) * target.unit <= _ROUNDING * abs(outputs[0]), 0, real)
    with np.errstate(over="ignore", invalid="ignore"):
        return improvement(np.var(real - (fitted - fitted[0]) / target.unit), np.var(real))


def stability_of_reruns(named: np.ndarray, rerun: Callable[[], np.ndarray], n_reruns: int) -> Score:
    """Return the mean share of the named parts that two runs have in common."""
    try:
        runs = [set(named), *(set(rerun()) for _ in range(n_reruns))]
    except UnexplainableError as error:
        return str(error)
    return float(np.mean([len(a & b) for a, b in combinations(runs, 2)]) / len(named)), 1.0
