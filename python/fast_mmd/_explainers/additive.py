"""A surrogate that is a sum of one part for each column of a table.

A number's part is a broken line, since a straight one through the neighbors says little about the
rest of the column's range, against which the instance's value is weighed.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import Ridge

from fast_mmd._domains import Matrix, TabularDomain
from fast_mmd._explainers.base import Explanation, Term
from fast_mmd._explainers.surrogates import WeightedSamples

_MAX_DATA_ROWS = 2_000
_MIN_PIECES, _MAX_PIECES = 2, 8
_SAMPLES_PER_PIECE = 10


@dataclass(frozen=True, eq=False)
class _Basis:
    """The default embedding, and further features of each number.

    A number gets a ramp from 0 to 1 between each two of its `knots`, which are standardized.
    Those at the places `flagged` among the numbers also get a feature that says they are missing.
    """

    domain: TabularDomain
    knots: tuple[np.ndarray, ...]
    flagged: np.ndarray

    @classmethod
    def fit(cls, domain: TabularDomain, samples: np.ndarray, data: np.ndarray) -> _Basis:
        """Choose the features for encoded `samples`, with knots that span the encoded `data`."""
        numeric = domain.schema.numeric
        affordable = len(samples) // (_SAMPLES_PER_PIECE * max(len(numeric), 1))
        levels = np.linspace(0, 1, 1 + min(max(affordable, _MIN_PIECES), _MAX_PIECES))
        # Quantiles of the distinct values, so that a column of mostly zeros gets its knots too.
        knots = tuple(
            np.unique(np.quantile(np.unique(values), levels, method="nearest"))
            for values in domain.standardize(domain.filled(data)).T
        )
        return cls(domain, knots, np.flatnonzero(np.isnan(samples[:, numeric]).any(axis=0)))

    @cached_property
    def columns(self) -> np.ndarray:
        """For each feature, the position of the table's column behind it."""
        numeric = np.array(self.domain.schema.numeric, dtype=int)
        ramps = [j for j, knots in zip(numeric, self.knots, strict=True) for _ in knots[1:]]
        return np.array([*self.domain.embedded_columns, *ramps, *numeric[self.flagged]])

    def features(self, codes: np.ndarray) -> Matrix:
        """Return the features of encoded rows."""
        filled = self.domain.filled(codes)
        blocks = []
        for values, knots in zip(self.domain.standardize(filled).T, self.knots, strict=True):
            steps = np.arange(len(knots))
            blocks.append((np.interp(values, knots, steps) - steps[:-1, None]).clip(0, 1))
        blocks.append(np.isnan(codes[:, self.domain.schema.numeric][:, self.flagged]).T)
        added = np.vstack(blocks, dtype=float).T
        embedding: Any = self.domain.embed_codes(filled)
        if isinstance(embedding, np.ndarray):
            return np.hstack([embedding, added])
        return sparse.hstack([embedding, sparse.csr_array(added)], format="csr")

    def parts(self, features: Matrix, coefficients: np.ndarray) -> np.ndarray:
        """Return what each of the table's columns adds to the prediction, for each row."""
        places = np.arange(len(coefficients)), self.columns
        parts: Any = features @ sparse.csr_array((coefficients, places))
        return parts if isinstance(parts, np.ndarray) else parts.toarray()


@dataclass(frozen=True, eq=False)
class _Additive:
    """The fitted surrogate, as a function of conformed rows."""

    basis: _Basis
    intercept: float
    coefficients: np.ndarray

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        features = self.basis.features(self.basis.domain.schema.encode(rows))
        return self.intercept + features @ self.coefficients


def fit_additive(samples: WeightedSamples, num_features: int) -> Explanation:
    """Fit all columns, and keep those whose part at the instance differs most from the data's.

    They are not fitted again, since they would take on the effects of correlated columns that
    were dropped, and so change places.
    """
    schema, data = samples.domain.schema, samples.data
    if len(data) > _MAX_DATA_ROWS:
        data = data.take(np.random.default_rng(0).choice(len(data), _MAX_DATA_ROWS, replace=False))
    codes, data_codes = schema.encode(samples.rows), schema.encode(data)
    basis = _Basis.fit(samples.domain, codes, data_codes)
    features = basis.features(codes)
    ridge = Ridge(alpha=1, tol=1e-8)
    ridge.fit(features, samples.rescale(samples.targets), samples.weights)

    at_instance = basis.parts(features[:1], ridge.coef_)
    gaps = at_instance - basis.parts(basis.features(data_codes), ridge.coef_)
    # A value in the middle of a slope matters, although its mean gap is 0.
    kept = np.argsort(-np.square(gaps).mean(axis=0), kind="stable")[:num_features]
    weights = samples.scale * gaps.mean(axis=0)
    terms = [Term(schema.cell_name(j, codes[0]), float(weights[j]), j) for j in kept.tolist()]
    terms.sort(key=lambda term: -abs(term.weight))

    coefficients = np.where(np.isin(basis.columns, kept), samples.scale * ridge.coef_, 0)
    sums = features @ coefficients
    residuals = samples.targets - samples.targets[0] - sums
    intercept = samples.targets[0] + np.average(residuals, weights=samples.weights)
    fitted, surrogate = intercept + sums, _Additive(basis, float(intercept), coefficients)
    return Explanation(samples.weights, fitted, samples.score(fitted), tuple(terms), surrogate)
