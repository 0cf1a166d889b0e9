"""Explainers that give a weight for each column of a table, and no surrogate."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from fast_mmd._containers import column_names, is_from, is_lazy, is_sparse, load
from fast_mmd._containers.frames import as_frame, has_names, index_of
from fast_mmd._domains import TabularDomain
from fast_mmd._explainers.base import (
    NOT_FINITE,
    Explanation,
    Family,
    Kind,
    Recorder,
    UnexplainableError,
    skipping_shap_errors,
)
from fast_mmd._explainers.encoding import Encoding
from fast_mmd._explainers.reservoir import Reservoir
from fast_mmd._explainers.sums import for_label, is_binary
from fast_mmd._explainers.weights import WeightReader, Weights, are_names, in_order_of, read_reasons
from fast_mmd._options import check_choice


@dataclass(frozen=True, eq=False)
class Attributions:
    """Values that were computed elsewhere, with what they claim and for which class.

    Give it to an audit as `explainer`, or return it from an explainer function.

    Parameters
    ----------
    values : shap.Explanation, DataFrame, array or list
        A row for each instance: a weight for each column or, for "reasons", the names of some
        columns, the main reason first. For text and images, an item for each instance, as
        `audit_text` and `audit_images` describe it.
    kind : {"contribution", "importance", "reasons", "slope"}, optional
        A contribution says how far a value moves the output, and which way, as SHAP does. An
        importance claims no direction. Each reason claims to push toward the label. A slope is the
        change in the output, or in its log-odds, for a rise of 1 in the column. By default, names
        are reasons, and weights are contributions, or importances if none is negative. If they
        fail as such but clearly are slopes, they are judged as slopes.
    label : optional
        The class that the values are for, which the audit then explains unless it has a `label` of
        its own. By default they are for the audit's `label`; without one, for the second of two
        classes, and of more for each instance's predicted class.

    Examples
    --------
    >>> import numpy as np
    >>> from fast_mmd import Attributions, audit_tabular
    >>> rows = np.random.default_rng(0).normal(size=(300, 6))
    >>> slopes = np.array([3, -2, 2, 1, 0, 0])
    >>> exact = slopes * (rows[:30] - rows.mean(axis=0))
    >>> def passes(values):
    ...     given = Attributions(values, kind="contribution")
    ...     model = lambda z: z @ slopes
    ...     return audit_tabular(model, rows, rows[:30], explainer=given, random_state=0).passed()
    >>> passes(exact), passes(-exact)
    (True, False)
    """

    values: Any = field(repr=False)
    _: KW_ONLY
    kind: Kind | None = None
    label: Any = None

    def __post_init__(self) -> None:
        if self.kind is not None:
            check_choice("kind", self.kind, get_args(Kind))


class UserFunction:
    """What a function `explain(predict, instance, seed)` has of an `Explainer` for any data."""

    family: Family = "function"
    n_samples = batch_size = None
    n_reruns = 1

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            inspect.signature(function).bind("predict", "instance", "seed")
        except (TypeError, ValueError):
            raise TypeError(
                "a function given as explainer must take (predict, instance, seed), and return "
                "the instance's weights"
            ) from None
        self.identity = self._function = function
        self.options: dict[str, Any] = {}
        self.description = getattr(function, "__qualname__", type(function).__name__)


class FunctionAdapter(UserFunction):
    """A function that weighs the columns of a table."""

    def __init__(
        self, function: Callable[..., Any], domain: TabularDomain, encoding: Encoding
    ) -> None:
        super().__init__(function)
        self._domain, self._encoding = domain, encoding

    def explain(self, recorder: Recorder, instance: pd.DataFrame, seed: int) -> Explanation:
        recorder(instance)
        schema, model = self._domain.schema, recorder.model
        reservoir, has_failed = Reservoir(recorder, seed), False

        def predict(batch: Any) -> np.ndarray:
            nonlocal has_failed
            rows = schema.conform(batch, "the batch given to predict")
            reservoir.offer(rows)
            outputs = model.outputs(rows)[:, recorder.column]
            has_failed |= not np.isfinite(outputs).all()  # The function may cope with that.
            return outputs

        with skipping_shap_errors():  # Every library takes a seed below 2**32.
            weights = self._function(predict, schema.present(instance, model.held), seed % 2**32)
        given = weights if isinstance(weights, Attributions) else Attributions(weights)
        values, name = given.values, "what the explainer returned"
        if isinstance(values, Mapping):  # It may leave out the columns that have no weight.
            values = pd.Series(dict.fromkeys(schema.names, 0.0) | dict(values))
        is_list = isinstance(values, (list, tuple, pd.Index)) and (
            not len(values) or are_names(values)
        )
        kind = "reasons" if given.kind is None and is_list else given.kind
        if kind == "reasons":
            read = Weights(read_reasons([values], schema, 1, name))
        else:
            reader = WeightReader(self._encoding, instance, model.held, name, schema.given_names)
            try:
                read = reader.read(values, is_model_first=False)
            except ValueError:
                if has_failed:
                    raise UnexplainableError(NOT_FINITE) from None
                raise
        totals = None if read.totals is None else read.totals[0]
        weights, notes = as_returned(read.values[0], totals, kind, given.label, recorder)
        return reservoir.explanation(weights, read.notes + notes, kind)


@dataclass(frozen=True, eq=False)
class GivenAdapter:
    """Weights that were computed elsewhere, by instance, column and perhaps output.

    For SHAP values, `totals` are the outputs that they add up to, or NaN where that is unknown.
    It explains only once `at` has told it which instance is meant.
    """

    values: np.ndarray
    identity: object
    totals: np.ndarray | None = None
    kind: Kind | None = None
    label: Any = None
    family: Family = "attributions"
    notes: tuple[str, ...] = ()
    description = "attributions that were computed elsewhere"
    n_samples = batch_size = None
    n_reruns = 0

    @classmethod
    def read(
        cls, given: Any, domain: TabularDomain, instances: Any, encoding: Encoding
    ) -> GivenAdapter:
        """Check the user's attributions against their `instances`."""
        given = given if isinstance(given, Attributions) else Attributions(given)
        values = load(given.values)
        # A Series of numbers is one row, whose index has the names of columns.
        is_by_row = column_names(values) or (
            isinstance(values, pd.Series) and values.dtype.kind == "O"
        )
        own, labels = index_of(values), index_of(instances) if column_names(instances) else None
        if is_by_row and own is not None and labels is not None:
            values = values if isinstance(values, pd.Series) else as_frame(values, "attributions")
            values = in_order_of(values, labels)
        kind: Kind | None = "reasons" if given.kind is None and are_names(values) else given.kind
        rows = domain.collect(instances, "instances")
        if kind == "reasons":
            read = Weights(read_reasons(values, domain.schema, len(rows), "attributions"))
        else:
            held = domain.held(instances, "instances")
            order = list(as_frame(instances, "instances").columns)
            read = WeightReader(encoding, rows, held, "attributions", order).read(values)
        weights, totals, notes = read
        if totals is not None and kind is None:  # SHAP values, unless they were made absolute.
            kind = "contribution" if (weights < 0).any() else "importance"
        identity: Any = weights.astype(np.float32).view(np.uint32)
        if given.kind is not None or given.label is not None:
            identity = identity, given.kind, given.label
        totals = totals if kind == "contribution" else None
        return cls(weights, identity, totals, kind, given.label, notes=notes)

    @property
    def options(self) -> dict[str, Any]:
        return {}

    def at(self, position: int) -> GivenAdapter:
        """Return the attributions of one instance."""
        totals = None if self.totals is None else self.totals[position]
        return replace(self, values=self.values[position], totals=totals)

    def explain(self, recorder: Recorder, instance: pd.DataFrame, seed: int) -> Explanation:
        recorder(instance)
        weights, notes, is_assumed = self.for_audited_class(recorder)
        explanation = Reservoir(recorder, seed).explanation(weights, notes, self.kind)
        return replace(explanation, is_class_assumed=is_assumed)

    def for_audited_class(self, recorder: Recorder) -> tuple[np.ndarray, tuple[str, ...], bool]:
        """Return one instance's weights, notes on them, and whether their class is assumed."""
        weights, is_assumed = self.values.reshape(len(self.values), -1), False
        notes: tuple[str, ...] = ()
        has_sums = self.totals is not None and bool(np.isfinite(self.totals).all())
        if weights.shape[1] > 1 or (has_sums and self.label is None):
            weights, notes = for_label(weights, self.totals, recorder)
        elif self.label is not None:
            if has_sums:
                declared = recorder.model.column_of(self.label)
                _, notes = for_label(weights, self.totals, recorder, declared)
            weights = _from_class(weights[:, 0], self.kind, self.label, recorder)
        else:
            is_directed = self.kind not in ("importance", "reasons")
            is_assumed = is_directed and recorder.model.column is None and is_binary(recorder)
            weights = weights[:, 0] * (-1 if is_assumed and recorder.column == 0 else 1)
        return weights, self.notes + notes, is_assumed


def is_attributions(value: Any) -> bool:
    """Tell whether the user's explainer is a table of weights or of reasons."""
    is_table = (
        isinstance(value, (Attributions, np.ndarray, list)) or has_names(value) or is_lazy(value)
    )
    is_array = is_sparse(value) or is_from(value, "torch", "Tensor")
    return is_table or is_array or is_from(value, "shap", "Explanation")


def as_returned(
    weights: np.ndarray,
    totals: np.ndarray | None,
    kind: Kind | None,
    label: Any,
    recorder: Recorder,
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return a function's weights for the audited class, which a lone set is for, and notes."""
    totals = totals if kind in (None, "contribution") else None
    if label is not None and weights.ndim == 1:
        return _from_class(weights, kind, label, recorder), ()
    if weights.ndim > 1 or totals is not None:
        return for_label(weights, totals, recorder)
    return weights, ()


def _from_class(
    weights: np.ndarray, kind: Kind | None, label: Any, recorder: Recorder
) -> np.ndarray:
    """Return weights that are declared to be for `label` as those of the audited class."""
    if recorder.model.column_of(label) == recorder.column:
        return weights
    if is_binary(recorder) and kind != "reasons":
        return weights if kind == "importance" else -weights
    raise ValueError(
        f"the attributions are for label {label!r}, but the audit explains {recorder.label!r}: "
        "give both the same label"
    )
