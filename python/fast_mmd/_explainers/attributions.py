"""Explainers that give a weight for each column of a table, and no surrogate."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._domains import TableSchema, TabularDomain
from fast_mmd._domains.forms import Form, as_frame
from fast_mmd._explainers.base import NO_SURROGATE, Explanation, Family, Recorder, Term
from fast_mmd._wording import listing


class Reservoir:
    """A random draw of `size` from all the rows that an explainer sends, in constant memory.

    Each row gets a random key that is the smaller the more it weighs, and the smallest keys are
    kept (Efraimidis and Spirakis 2006).
    """

    def __init__(self, domain: TabularDomain, size: int, seed: int) -> None:
        self._domain = domain
        self._size = max(size, 0)
        self._rng = np.random.default_rng([seed, 1])
        self._keys = np.empty(0)
        self.rows: pd.DataFrame | None = None

    def offer(self, batch: Any, weights: np.ndarray | float = 1.0) -> None:
        """Consider the rows of an array or a pandas frame. Only those kept are converted."""
        with np.errstate(divide="ignore"):
            keys = self._rng.exponential(size=len(batch)) / weights
        bar = self._keys[-1] if 0 < self._size == len(self._keys) else np.inf
        taken = np.flatnonzero(keys < bar)
        taken = taken[np.argsort(keys[taken])[: self._size]]
        if not taken.size:
            return
        rows = self._domain.collect(batch.take(taken, axis=0), "the explainer's rows")
        if self.rows is not None:
            rows = pd.concat([self.rows, rows], ignore_index=True)
        keys = np.concatenate([self._keys, keys[taken]])
        order = np.argsort(keys)[: self._size]
        self._keys, self.rows = keys[order], self._domain.take(rows, order)

    def explanation(self, recorder: Recorder, weights: np.ndarray) -> Explanation:
        """Record the rows drawn, after the instance, and return the columns' `weights` as terms."""
        schema = self._domain.schema.including(recorder.samples)
        (instance,) = schema.encode(recorder.samples)
        if self.rows is not None:
            recorder(self.rows)
        order = np.argsort(-np.abs(weights), kind="stable").tolist()
        terms = tuple(Term(schema.cell_name(j, instance), float(weights[j]), j) for j in order)
        return Explanation(np.ones(1 + len(self._keys)), None, None, terms, None, NO_SURROGATE)


class FunctionAdapter:
    """A function `explain(predict, instance, seed)` as an `Explainer`."""

    family: Family = "function"
    n_samples = batch_size = None
    n_reruns = 1

    def __init__(self, function: Callable[..., Any], domain: TabularDomain) -> None:
        try:
            inspect.signature(function).bind("predict", "instance", "seed")
        except (TypeError, ValueError):
            raise TypeError(
                "a function given as explainer must take (predict, instance, seed), and return "
                "one weight for each column"
            ) from None
        self.identity = self._function = function
        self._domain = domain
        self.options: dict[str, Any] = {}
        self.description = getattr(function, "__qualname__", type(function).__name__)

    def explain(self, recorder: Recorder, instance: pd.DataFrame, seed: int) -> Explanation:
        recorder(instance)
        schema, model = self._domain.schema, recorder.model
        reservoir = Reservoir(self._domain, recorder.n_embedded - 1, seed)

        def predict(batch: Any) -> np.ndarray:
            rows = schema.conform(batch, "the batch given to predict")
            reservoir.offer(rows)
            return model.outputs(rows)[:, recorder.column]

        # Every library takes a seed below 2**32.
        weights = self._function(predict, schema.present(instance, model.held), seed % 2**32)
        if isinstance(weights, Mapping):  # It may leave out the columns that have no weight.
            weights = pd.Series(dict.fromkeys(schema.names, 0.0) | dict(weights))
        name = "what the explainer returned"
        return reservoir.explanation(recorder, read_weights(weights, schema, 1, name)[0])


@dataclass(frozen=True, eq=False)
class Attributions:
    """Weights that were computed elsewhere, by instance, column and perhaps output.

    It explains only once `at` has told it which instance is meant.
    """

    values: np.ndarray
    domain: TabularDomain
    from_shap: bool
    family: Family = "attributions"
    description = "attributions that were computed elsewhere"
    n_samples = batch_size = None
    n_reruns = 0

    @classmethod
    def read(cls, given: Any, domain: TabularDomain, instances: Any) -> Attributions:
        """Check a `shap.Explanation`, frame or array against the user's `instances`."""
        schema, rows = domain.schema, domain.collect(instances, "instances")
        if not _is_shap_explanation(given):
            if isinstance(given, pd.DataFrame) and isinstance(instances, pd.DataFrame):
                labels = given.index
                if labels.is_unique and set(labels) == set(instances.index):
                    given = given.loc[instances.index]
            return cls(read_weights(given, schema, len(rows), "attributions"), domain, False)
        names = list(given.feature_names or ())
        named = len(names) == np.atleast_2d(given.values).shape[1] and schema.form.has_names
        # shap calls the columns of an array "Feature 0" and so on.
        names = names if named and names[0] != "Feature 0" else []
        values = read_weights(given.values, schema, len(rows), "attributions", names)
        _check_same_rows(given.data, names, schema, rows)
        return cls(values, domain, True)

    @property
    def options(self) -> dict[str, Any]:
        return {}

    @property
    def identity(self) -> object:
        return self.values.astype(np.float32).view(np.uint32)

    def at(self, position: int) -> Attributions:
        """Return the attributions of one instance."""
        return replace(self, values=self.values[position : position + 1])

    def explain(self, recorder: Recorder, instance: pd.DataFrame, seed: int) -> Explanation:
        recorder(instance)
        (weights,) = self.values
        if self.from_shap or weights.ndim > 1:
            weights = for_label(weights, recorder)
        return Reservoir(self.domain, 0, seed).explanation(recorder, weights)


def is_attributions(value: Any) -> bool:
    """Tell whether the user's explainer is a table of weights."""
    is_table = isinstance(value, (np.ndarray, list)) or Form.of(value).has_names
    return is_table or _is_shap_explanation(value)


def for_label(values: np.ndarray, recorder: Recorder) -> np.ndarray:
    """Return the audited output's share of one instance's SHAP values, by column and output."""
    values = values.reshape(len(values), -1)
    n_given, n_outputs = values.shape[1], recorder.n_outputs
    if n_given == n_outputs:
        return values[:, recorder.column]
    if n_given == 1 and n_outputs == 2 and recorder.task == "classification":
        # One set of values for two classes is the second's, and the first's are its opposite.
        return values[:, 0] if recorder.column == 1 else -values[:, 0]
    if n_given == 1 and recorder.model.column is not None:
        return values[:, 0]
    raise ValueError(
        f"explainer has values for {n_given} output(s), but model returns {n_outputs}: "
        "give both the same model, or say with label which output the values are for"
    )


def read_weights(
    given: Any, schema: TableSchema, n_rows: int, name: str, names: list[Any] | None = None
) -> np.ndarray:
    """Return `n_rows` rows of finite weights, in the order of the schema's columns.

    Columns are matched by `names` or a frame's own, or else by position. An array may have a third
    axis for the model's outputs.
    """
    if Form.of(given).has_names:
        given = as_frame(given, name)
        names = list(given.columns)
    try:
        values = np.atleast_2d(np.asarray(given, dtype=float))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be numbers, one for each column ({error})") from None
    width = values.shape[1]
    if not names or names == list(range(width)):
        names = schema.given_names if width == len(schema.given_names) else schema.names
    else:
        _check_names(names, schema, name)
    if values.shape[:2] != (n_rows, len(names)) or values.ndim > 3:
        raise ValueError(
            f"{name} must have the shape ({n_rows}, {len(names)}), with a row for each instance "
            f"and a weight for each column before any encoding, not {values.shape}"
        )
    values = values[:, [names.index(column) for column in schema.names]]
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0, :2]
        raise ValueError(
            f"{name} must be finite, but row {row} has NaN or infinity for column "
            f"{schema.names[column]!r}: give 0 to a column that has no weight"
        )
    return values


def _check_names(names: list[Hashable], schema: TableSchema, name: str) -> None:
    if unknown := [column for column in names if column not in schema.given_names]:
        raise ValueError(
            f"{name} must be for the columns of reference, which lacks {listing(unknown)}. For "
            "columns that were encoded, sum the weights of each original column."
        )
    if lacking := [column for column in schema.names if column not in names]:
        raise ValueError(f"{name} must have a weight for {listing(lacking)} too, if only 0")


def _check_same_rows(data: Any, names: list[Any], schema: TableSchema, rows: pd.DataFrame) -> None:
    """Refuse SHAP values that are for other rows, as far as their own copy of the numbers shows."""
    names = names or schema.given_names
    if np.shape(data) != (len(rows), len(names)) or not schema.numeric:
        return
    cells = np.asarray(data)[:, [names.index(schema.names[j]) for j in schema.numeric]]
    theirs, ours = pd.DataFrame(cells).astype(float), schema.encode(rows)[:, schema.numeric]

    def by_size(values: Any) -> np.ndarray:
        return np.sort(values, axis=0)

    # Numbers that differ altogether may only have been rescaled by a pipeline, so they pass.
    shuffled = np.allclose(by_size(theirs), by_size(ours), equal_nan=True)
    if shuffled and not np.allclose(theirs, ours, equal_nan=True):
        raise ValueError("attributions are for the instances in another order: sort both alike")


def _is_shap_explanation(value: Any) -> bool:
    kind = type(value)
    return kind.__name__ == "Explanation" and kind.__module__.startswith("shap.")
