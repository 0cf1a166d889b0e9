"""A surrogate that is a sum of one part for each column of a table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from fast_mmd._domains import Matrix, TabularDomain
from fast_mmd._explainers.base import Explanation, Term
from fast_mmd._explainers.surrogates import WeightedSamples

_MAX_DATA_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class _Additive:
    """A linear function of the default embedding, and of two more features of each number.

    These say whether the number is missing, and whether it lies with the instance's: above `low`
    and at most `high`. Both bounds are NaN where the instance's own number is missing.
    """

    domain: TabularDomain
    low: np.ndarray
    high: np.ndarray
    intercept: float = 0.0
    coefficients: np.ndarray | None = None

    @property
    def columns(self) -> np.ndarray:
        """For each feature, the position of the table's column behind it."""
        numeric = np.array(self.domain.schema.numeric, dtype=int)
        return np.concatenate([self.domain.embedded_columns, numeric, numeric])

    def features(self, rows: pd.DataFrame) -> Matrix:
        codes = self.domain.schema.encode(rows)
        numbers = codes[:, self.domain.schema.numeric]
        missing = np.isnan(numbers)
        codes[:, self.domain.schema.numeric] = np.where(missing, self.domain.median, numbers)
        embedding: Any = self.domain.embed_codes(codes)
        flags = np.hstack([(self.low < numbers) & (numbers <= self.high), missing]).astype(float)
        if not isinstance(embedding, np.ndarray):
            return sparse.hstack([embedding, sparse.csr_array(flags)], format="csr")
        return np.hstack([embedding, flags])

    def fitted(self, samples: WeightedSamples, features: Matrix, columns: np.ndarray) -> _Additive:
        """Return this function, fitted on the features of `columns`."""
        used = np.flatnonzero(np.isin(self.columns, columns))
        offset, scale = samples.targets[0], np.ptp(samples.targets) or 1.0
        ridge = Ridge(alpha=1, tol=1e-8)
        ridge.fit(features[:, used], (samples.targets - offset) / scale, samples.weights)
        coefficients = np.zeros(features.shape[1])
        coefficients[used] = scale * ridge.coef_
        return replace(self, intercept=offset + scale * ridge.intercept_, coefficients=coefficients)

    def parts(self, features: Matrix) -> np.ndarray:
        """Return what each of the table's columns adds to the prediction, for each row."""
        places = np.arange(features.shape[1]), self.columns
        parts: Any = features @ sparse.csr_array((np.asarray(self.coefficients), places))
        return parts if isinstance(parts, np.ndarray) else parts.toarray()

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        return self.intercept + self.features(rows) @ self.coefficients


def fit_additive(samples: WeightedSamples, num_features: int) -> Explanation:
    """Fit all columns, and refit those whose part at the instance differs most from the data's."""
    domain, data = samples.domain, samples.data
    if len(data) > _MAX_DATA_ROWS:
        data = data.take(np.random.default_rng(0).choice(len(data), _MAX_DATA_ROWS, replace=False))
    (instance,) = domain.schema.encode(samples.rows.iloc[:1])
    numeric = domain.schema.numeric
    model = _Additive(domain, *_quartile(domain.filled_codes(data)[:, numeric], instance[numeric]))
    features, data_features = model.features(samples.rows), model.features(data)

    def gaps(model: _Additive) -> np.ndarray:
        return model.parts(features[:1]) - model.parts(data_features)

    columns = np.arange(len(instance))
    model = model.fitted(samples, features, columns)
    scale = np.ptp(samples.targets) or 1.0
    if len(columns) > num_features:
        sizes = np.square(gaps(model) / scale).mean(axis=0)
        columns = np.argsort(-sizes, kind="stable")[:num_features]
        model = model.fitted(samples, features, columns)
    weights = gaps(model).mean(axis=0)
    terms = [
        Term(domain.schema.cell_name(j, instance), float(weights[j]), j) for j in columns.tolist()
    ]
    terms.sort(key=lambda term: -abs(term.weight))
    fitted = model.intercept + features @ model.coefficients
    rescaled = ((values - samples.targets[0]) / scale for values in (samples.targets, fitted))
    score = float(r2_score(*rescaled, sample_weight=samples.weights))
    return Explanation(samples.weights, fitted, score, tuple(terms), model)


def _quartile(data: np.ndarray, instance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of the quartile of each column of `data` that holds the instance."""
    edges = np.percentile(data, [25, 50, 75], axis=0).reshape(3, len(instance))
    low = np.where(edges < instance, edges, -np.inf).max(axis=0)
    high = np.where(edges >= instance, edges, np.inf).min(axis=0)
    return np.where(np.isnan(instance), np.nan, low), np.where(np.isnan(instance), np.nan, high)
