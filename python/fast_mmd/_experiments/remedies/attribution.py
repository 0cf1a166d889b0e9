"""Whether an explainer finds the columns that a model reads, for models where they are known."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor

from fast_mmd._audit.inputs import Inputs
from fast_mmd._domains import Model, TabularDomain
from fast_mmd._explainers.adapt import adapt
from fast_mmd._explainers.base import Recorder, Term
from fast_mmd._explainers.shap import DefaultShap

_Function = Callable[[np.ndarray], np.ndarray]

_MAX_FITTED_ROWS = 1_000
# The known models' outputs lie in [0, 1], and a surrogate of a constant has only rounding noise.
_NEGLIGIBLE_WEIGHT = 1e-9


@dataclass(frozen=True)
class Attribution:
    """One explanation of a model that reads k columns.

    `found` is the share of them among its k largest terms, and `weight_share` the share of its
    absolute weight that they get. Both are 0 if it is `blank`: if no term has any weight.
    """

    model: str
    explainer: str
    instance: int
    found: float
    weight_share: float
    blank: bool


def measure_attribution(
    inputs: Inputs, real_rows: pd.DataFrame, instances: pd.DataFrame, rng: np.random.Generator
) -> Iterator[Attribution]:
    """Explain each known model, on random columns, with the explainers of `inputs`."""
    domain = inputs.domain
    assert isinstance(domain, TabularDomain)
    rows = domain.collect(real_rows.iloc[:_MAX_FITTED_ROWS], "reference")
    varying = np.flatnonzero(np.ptp(domain.filled_codes(inputs.rows), axis=0) > 0)
    # SHAP was built for the forest, and these models are others.
    explainers = {
        name: adapt(each, {}, domain)
        for name, each in inputs.explainers.items()
        if not isinstance(each, DefaultShap)
    }
    conformed = domain.collect(instances, "instances")
    for name, (n_columns, build) in KNOWN_MODELS.items():
        if n_columns >= len(varying):  # No explainer could go wrong.
            continue
        columns = rng.choice(varying, n_columns, replace=False).tolist()
        model = Model.wrap(_reading(columns, build, domain, rows, rng), domain)
        for position, key in enumerate(instances.index):
            instance, seed = domain.take(conformed, [position]), int(rng.integers(2**32))
            for explainer_name, explainer in explainers.items():
                terms = explainer.explain(Recorder(model), instance, seed).terms
                yield Attribution(name, explainer_name, key, *score_terms(terms, columns))


def score_terms(terms: Sequence[Term], columns: Sequence[int]) -> tuple[float, float, bool]:
    """Return `found`, `weight_share` and `blank`, given the `columns` that the model reads."""
    weights = {t.feature: abs(t.weight) for t in terms if abs(t.weight) > _NEGLIGIBLE_WEIGHT}
    if not weights:
        return 0.0, 0.0, True
    largest = sorted(weights, key=weights.__getitem__, reverse=True)[: len(columns)]
    found = len(set(largest) & set(columns)) / len(columns)
    return found, sum(weights.get(j, 0) for j in columns) / sum(weights.values()), False


def _reading(
    columns: list[int],
    build: Callable[[np.ndarray, np.random.Generator], _Function],
    domain: TabularDomain,
    real_rows: pd.DataFrame,
    rng: np.random.Generator,
) -> Callable[[pd.DataFrame], np.ndarray]:
    """Return a model of the table that sees only the embedding of `columns`."""
    dimensions = np.flatnonzero(np.isin(domain.embedded_columns, columns))

    def inputs(rows: pd.DataFrame) -> np.ndarray:
        seen = domain.embed(rows)[:, dimensions]
        return seen if isinstance(seen, np.ndarray) else seen.toarray()

    function = build(inputs(real_rows), rng)
    return lambda rows: function(inputs(rows))


def _logistic(real: np.ndarray, rng: np.random.Generator) -> _Function:
    # Weights of about one size, so that every column matters, and all distinct, so that
    # categories do.
    weights = rng.choice([-1, 1], real.shape[1]) * rng.uniform(0.5, 1.5, real.shape[1])
    center = np.median(real @ weights)
    return lambda rows: expit(rows @ weights - center)


def _forest(real: np.ndarray, rng: np.random.Generator) -> _Function:
    classes = rng.random(len(real)) < _logistic(real, rng)(real)
    forest = RandomForestRegressor(20, min_samples_leaf=5, random_state=int(rng.integers(2**32)))
    return forest.fit(real, classes).predict


#: Each model's name, the number of columns that it reads, and how it is made from real rows.
KNOWN_MODELS = {
    "logistic of 1": (1, _logistic),
    "logistic of 3": (3, _logistic),
    "forest of 2": (2, _forest),
}
