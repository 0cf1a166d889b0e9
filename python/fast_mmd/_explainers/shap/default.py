"""KernelSHAP and TreeSHAP as the audit builds them, on a few rows of the reference."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._containers import is_from
from fast_mmd._domains import Batch, Model, TabularDomain
from fast_mmd._domains.estimators import library_of
from fast_mmd._explainers.base import (
    Explanation,
    Family,
    Recorder,
    skipping_shap_errors,
)
from fast_mmd._explainers.encoding import Encoding, sum_by_owner
from fast_mmd._explainers.reservoir import Reservoir
from fast_mmd._explainers.shap import calls
from fast_mmd._explainers.sums import for_label
from fast_mmd._extras import import_extra

# KernelSHAP sends about 2,000 rows to the model for each row of its background.
_BACKGROUND_ROWS = {"KernelSHAP": 20, "TreeSHAP": 100}
_CHECKED_ROWS = 8


def installed_kinds() -> tuple[str, ...]:
    """Return the names of both kinds, or none if shap is not installed."""
    return tuple(_BACKGROUND_ROWS) if find_spec("shap") else ()


@dataclass(frozen=True, eq=False)
class DefaultShap:
    """The kind of SHAP called `name`, to be built for `model` on the `rows` of `domain`.

    KernelSHAP explains whichever model it is later run with, and TreeSHAP only `model`. `held` are
    the ignored cells of one row.
    """

    domain: TabularDomain
    rows: pd.DataFrame
    model: Any
    name: str
    held: Batch = None

    @classmethod
    def each(
        cls,
        names: Iterable[str],
        domain: TabularDomain,
        rows: pd.DataFrame,
        model: Any,
        reference: Any,
    ) -> dict[str, DefaultShap]:
        """Return those of the kinds `names` that can explain `model`, by name."""
        held = domain.held(reference, "reference") if names else None
        held = None if held is None else held[:1]
        kinds = (cls(domain, rows, model, name, held) for name in names)
        return {it.name: it for it in kinds if it.name == "KernelSHAP" or it.trees is not None}

    @cached_property
    def background(self) -> pd.DataFrame:
        """The rows that absent columns are taken from."""
        return _shap().sample(self.rows, _BACKGROUND_ROWS[self.name])

    @cached_property
    def trees(self) -> _Trees | None:
        """The model's trees, or None if TreeSHAP cannot give their values by column."""
        shap = _shap()  # That it is missing must not pass for an unsupported model.
        try:
            # Neither shap nor a pipeline has one kind of error for what it does not support.
            with warnings.catch_warnings(action="ignore"):
                return _Trees(self, shap)
        except Exception:
            return None

    @property
    def recipe(self) -> str:
        """The code that builds it for the user's `model`, on their training rows, `data`."""
        size = _BACKGROUND_ROWS[self.name]
        if self.name == "TreeSHAP":
            assert self.trees is not None
            return self.trees.recipe(size)
        method = next((m for m in ("predict_proba", "predict") if hasattr(self.model, m)), None)
        predict = "model" if method is None else f"model.{method}"
        if self.domain.schema.form.has_names:  # KernelSHAP sends bare arrays.
            frame = "pandas.DataFrame(rows, columns=data.columns).astype(data.dtypes)"
            predict = f"lambda rows: {predict}({frame})"
        return f"shap.KernelExplainer({predict}, shap.sample(data, {size}))"

    def build(self, explain_kwargs: Mapping[str, Any]) -> _KernelShap | _TreeShap:
        """Return it as an `Explainer`."""
        return (_KernelShap if self.name == "KernelSHAP" else _TreeShap)(self, explain_kwargs)


class _Built:
    """What both kinds have in common."""

    family: Family = "shap"
    n_samples = batch_size = None

    def __init__(self, default: DefaultShap, explain_kwargs: Mapping[str, Any]) -> None:
        kind = default.name.replace("SHAP", "Explainer")
        self._domain, self._background = default.domain, default.background
        self.options = calls.options_for(getattr(_shap(), kind), default.name, explain_kwargs)
        # It follows from the reference and the model, which a checkpoint knows already.
        self.identity = self.description = f"shap.{kind}(<{len(self._background):,} rows>)"


class _KernelShap(_Built):
    """KernelSHAP on a table's numbers and codes, which are decoded for the model."""

    n_reruns = 1

    def explain(self, recorder: Recorder, instance: pd.DataFrame, seed: int) -> Explanation:
        recorder(instance)
        schema, own = self._domain.schema.encode_all(instance)

        def predict(codes: np.ndarray) -> np.ndarray:
            return recorder.ask(schema.decode(codes))

        background = schema.encode(self._background)
        # shap prints a line of its own if the model fails while it is being built.
        on_background = predict(background)
        explainer = _shap().KernelExplainer(lambda _: on_background, background)
        explainer.model.f = predict
        with skipping_shap_errors():
            values, _ = calls.call(explainer, own, self.options, seed)
        reservoir = Reservoir(recorder, seed, schema.decode)
        reservoir.offer(*calls.kernel_samples(explainer))
        return reservoir.explanation(values[:, 0])


class _TreeShap(_Built):
    """TreeSHAP, with the values of a pipeline's features summed for each column."""

    n_reruns = 0

    def __init__(self, default: DefaultShap, explain_kwargs: Mapping[str, Any]) -> None:
        super().__init__(default, explain_kwargs)
        assert default.trees is not None  # `DefaultShap.each` leaves out the rest.
        self._trees = default.trees
        if not self._trees.has_background:
            self.identity = self.description = "shap.TreeExplainer()"

    def explain(self, recorder: Recorder, instance: pd.DataFrame, seed: int) -> Explanation:
        recorder(instance)
        with skipping_shap_errors(is_only_shap=True):
            values, totals = self._trees.values(instance, recorder.model.held, self.options)
        weights, notes = for_label(values, totals, recorder)
        return Reservoir(recorder, seed).explanation(weights, notes)


class _Trees:
    """A TreeExplainer of a model's last step, if its values add up to the model's outputs."""

    def __init__(self, default: DefaultShap, shap: Any) -> None:
        schema, self._background = default.domain.schema, default.background
        self._encoding = Encoding(default.model, schema, default.rows, default.held)
        last, self._path = self._encoding.last, self._encoding.path
        if getattr(last, "is_categorical_", None) is not None:
            raise TypeError("shap reads scikit-learn's splits on categories as thresholds")
        if self._encoding.transforms_target:
            raise TypeError("the values would be on the scale of the transformed target")
        if is_from(last, "xgboost", "Booster") and last.attr("best_iteration") is not None:
            # It predicts with all of its trees, but shap would stop at the best iteration.
            last, self._path = last[:], f"{self._path}[:]"
        features = self._encoding.features(self._background, default.held)
        # Boosters that split on categories work only without a background.
        dtypes = getattr(features, "dtypes", ())
        has_categories = any(isinstance(t, pd.CategoricalDtype) for t in dtypes) or (
            library_of(last) == "catboost" and last.get_cat_feature_indices()
        )
        # With a background, shap reads the trees itself, and misreads some options of boosters.
        choices = [False] if has_categories else [True, False] if library_of(last) else [True]
        for self.has_background in choices:
            background = np.asarray(features, dtype=float) if self.has_background else None
            self._explainer = shap.TreeExplainer(last, background)
            if self._adds_up(default):
                return
        raise TypeError("shap explains other trees than those that the model predicts with")

    def _adds_up(self, default: DefaultShap) -> bool:
        model, n_missed = Model.wrap(default.model, default.domain), 0
        model = replace(model.holding(default.held), column=0)
        for position in range(min(_CHECKED_ROWS, len(self._background))):
            row = default.domain.take(self._background, [position])
            recorder = Recorder(model)
            recorder(row)
            values, totals = self.values(row, default.held, {"check_additivity": False})
            n_missed += bool(for_label(values, totals, recorder)[1])
        return n_missed <= 1  # shap rounds a few thresholds otherwise than the model does.

    def recipe(self, size: int) -> str:
        """Return the code that builds the explainer."""
        background = f", shap.sample({self._encoding.code}, {size})" if self.has_background else ""
        summing = "  # Sum its values for each original column." if self._encoding.steps else ""
        return f"shap.TreeExplainer({self._path}{background}){summing}"

    def values(
        self, instance: pd.DataFrame, held: Batch, options: Mapping[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the instance's values by column and output, and the outputs that they reach."""
        explainer, row = copy.copy(self._explainer), self._encoding.features(instance, held)
        if self.has_background:
            row = np.asarray(row, dtype=float)
            if held is not None:
                background = self._encoding.features(self._background, held)
                calls.set_tree_background(explainer, np.asarray(background, dtype=float))
        values, base = calls.call(explainer, row, options, 0)
        owners = self._encoding.owners_with(instance, values[None])
        (summed,) = sum_by_owner(values[None], owners, instance.shape[1])
        return summed, base + values.sum(axis=0)


def _shap() -> Any:
    return import_extra("shap", "shap", "SHAP")
