"""Explanations from samples that stay near the real data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from fast_mmd._domains import Model, TabularDomain
from fast_mmd._domains.schema import Categorical
from fast_mmd._explainers.base import Explanation, Recorder, only_row
from fast_mmd._explainers.local_explanation import LocalExplanation
from fast_mmd._explainers.samplers import SAMPLERS
from fast_mmd._explainers.surrogates import SURROGATES, WeightedSamples
from fast_mmd._neighbors import default_n_neighbors
from fast_mmd._options import RandomState, check_choice, check_count, draw_seed

_NUM_FEATURES = 10
_NUM_SAMPLES = 5000


class LocalExplainer:
    """Explain a tabular model with samples and a surrogate in the original feature space.

    Parameters
    ----------
    data : DataFrame or array
        Training rows to sample from. An audit of this explainer needs other rows as its
        reference.
    sampler : {"swap", "gower", "lime"}, default "swap"
        "swap" draws one of the instance's neighbors and replaces each cell, with probability
        0.25, by that of another neighbor. "gower" takes the real rows, weighted by their Gower
        similarity to the instance. "lime" takes lime's own samples and weights.
    surrogate : {"ridge", "tree"}, default "ridge"
        A weighted ridge on standardized numbers and one-hot categories, or a regression tree of
        depth 3.
    n_neighbors : int, optional
        How many neighbors "swap" draws from. By default a quarter of `data`, at most 100.
    categorical : list of names or positions, optional
        Numeric columns to treat as categories. Other columns that are not numeric always are.
    random_state : int, Generator or RandomState, optional
        The seed. One explainer always gives one instance the same samples.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fast_mmd import LocalExplainer
    >>> flowers = load_iris(as_frame=True).data
    >>> explainer = LocalExplainer(flowers, random_state=0)
    >>> explanation = explainer.explain(lambda rows: rows["petal width (cm)"], flowers.iloc[70])
    >>> name, weight = explanation.as_list()[0]
    >>> name.startswith("petal width (cm)"), round(explanation.score, 2)
    (True, 1.0)
    """

    def __init__(
        self,
        data: Any,
        *,
        sampler: Literal["swap", "gower", "lime"] = "swap",
        surrogate: Literal["ridge", "tree"] = "ridge",
        n_neighbors: int | None = None,
        categorical: Categorical = None,
        random_state: RandomState = None,
    ) -> None:
        self._sampler_name = check_choice("sampler", sampler, SAMPLERS)
        self._surrogate_name = check_choice("surrogate", surrogate, SURROGATES)
        self._seed = draw_seed(random_state)
        self._domain, self._rows = TabularDomain.fit(data, "data", categorical)
        if len(self._rows) < 2:
            raise ValueError("data must have at least 2 rows; give one column as shape (n, 1)")
        if n_neighbors is None:
            n_neighbors = default_n_neighbors(len(self._rows))
        self._n_neighbors = check_count(
            "n_neighbors", n_neighbors, minimum=2, maximum=len(self._rows)
        )
        self._sampler = SAMPLERS[sampler](self._domain, self._rows, self._n_neighbors)

    def explain(
        self,
        model: Any,
        instance: Any,
        *,
        label: Any = None,
        num_features: int = _NUM_FEATURES,
        num_samples: int = _NUM_SAMPLES,
    ) -> LocalExplanation:
        """Explain the model's output for one instance.

        Parameters
        ----------
        model : estimator or callable
            A fitted classifier, regressor or pipeline, or a function from rows to probabilities
            or values. It gets rows in the form of `data`, with integer columns as floats.
        instance : Series, array or one-row DataFrame
            The row to explain.
        label : optional
            A value of the estimator's ``classes_``, or a column of the function's output. By
            default, the predicted class.
        num_features : int, default 10
            The most columns that the surrogate may use.
        num_samples : int, default 5000
            How many rows to fit it to, the instance included. "gower" stops at all of `data`.

        Returns
        -------
        LocalExplanation
        """
        _check_sizes(num_features, num_samples)
        row = only_row(self._domain.collect(instance, "instance"))
        recorder = Recorder(Model.wrap(model, self._domain, label=label))
        entropy = self._seed, int(self._domain.digests(row)[0])
        seed = int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])
        explanation = self._explain(recorder, row, seed, num_features, num_samples)
        return LocalExplanation(explanation, self._domain.schema, recorder.label)

    def __repr__(self) -> str:
        return (
            f"LocalExplainer(<{len(self._rows):,} rows>, sampler={self._sampler_name!r}, "
            f"surrogate={self._surrogate_name!r}, n_neighbors={self._n_neighbors})"
        )

    def _explain(
        self, recorder: Recorder, row: pd.DataFrame, seed: int, num_features: int, num_samples: int
    ) -> Explanation:
        weights = self._sampler.draw(recorder, row, num_samples - 1, seed)
        domain = self._domain.including(row)
        samples = WeightedSamples(domain, recorder.samples, recorder.predictions, weights)
        return SURROGATES[self._surrogate_name](samples, num_features)


class LocalAdapter:
    """A `LocalExplainer` as an `Explainer` of the tables of `domain`."""

    def __init__(
        self, explainer: LocalExplainer, explain_kwargs: Mapping[str, Any], domain: TabularDomain
    ) -> None:
        sizes = {"num_features": _NUM_FEATURES, "num_samples": _NUM_SAMPLES}
        self.options = {name: explain_kwargs[name] for name in sizes if name in explain_kwargs}
        self._sizes = sizes | self.options
        _check_sizes(**self._sizes)
        # Rebuilt on conformed rows, so that the model gets the reference's order and dtypes.
        data = explainer._domain.present(explainer._rows)
        self.rows = domain.collect(data, "the LocalExplainer's data")
        self._explainer = LocalExplainer(
            self.rows,
            sampler=explainer._sampler_name,  # type: ignore[arg-type]
            surrogate=explainer._surrogate_name,  # type: ignore[arg-type]
            n_neighbors=explainer._n_neighbors,
            categorical=categorical_names(explainer, domain.schema.names),
        )
        self.n_samples = self._explainer._sampler.n_available(self._sizes["num_samples"] - 1)
        self.description = repr(explainer)

    @property
    def identity(self) -> object:
        domain = self._explainer._domain
        return self.description, list(domain.schema.categories), domain.digests(self.rows)

    def explain(self, recorder: Recorder, instance: pd.DataFrame, seed: int) -> Explanation:
        return self._explainer._explain(recorder, instance, seed, **self._sizes)


def categorical_names(explainer: LocalExplainer, names: list[Any]) -> list[Any]:
    """Return which of a table's column `names` the explainer takes for categories."""
    own = explainer._domain.schema
    names = own.names if own.form.has_names and set(own.names) == set(names) else names
    return [names[j] for j in own.categories if j < len(names)]


def _check_sizes(num_features: int, num_samples: int) -> None:
    check_count("num_features", num_features)
    check_count("num_samples", num_samples, minimum=2)
