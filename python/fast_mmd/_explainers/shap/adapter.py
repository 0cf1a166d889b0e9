"""The user's own shap explainer, run as it is configured on a private copy."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._containers import is_sparse
from fast_mmd._domains import TabularDomain
from fast_mmd._domains.estimators import estimator_of
from fast_mmd._domains.forms import Form
from fast_mmd._domains.model import model_failures
from fast_mmd._explainers.base import Explanation, Family, Recorder, skipping_shap_errors
from fast_mmd._explainers.encoding import NO_OWNER, Encoding, readable, sum_by_owner
from fast_mmd._explainers.reservoir import Reservoir
from fast_mmd._explainers.shap import calls
from fast_mmd._explainers.sums import for_label
from fast_mmd._wording import listing

_RANDOM = ("KernelSHAP", "PermutationSHAP")
_MASKING = ("PermutationSHAP", "ExactSHAP", "PartitionSHAP")
# Any model has memory for this many rows, and fewer would make a large reference slow.
_MIN_BATCH_ROWS = 1_000


class ShapAdapter:
    """One of shap's explainers of `model` as an `Explainer`."""

    family: Family = "shap"
    n_samples = None

    def __init__(
        self,
        explainer: Any,
        explain_kwargs: Mapping[str, Any],
        domain: TabularDomain,
        encoding: Encoding,
    ) -> None:
        self._explainer = explainer
        self._domain, self._encoding = domain, encoding
        self._name = str(calls.shap_name(explainer))
        self._background = calls.background_of(explainer)
        is_encoded = _is_of_last_step(explainer, encoding)
        if is_sparse(self._background) and not (is_encoded and self._name == "LinearSHAP"):
            raise TypeError(
                "explainer was built on a sparse background: call .toarray() on that, or give the "
                "values that it computes"
            )
        # An explainer of a pipeline's last step has no columns of the table.
        self._columns = None if is_encoded else _columns_of(explainer, encoding)
        self._owners = (
            encoding.owners if self._columns is None else encoding.owners_of(self._columns)
        )
        self.n_reruns = 1 if self._name in _RANDOM else 0
        self.options = calls.options_for(type(explainer), self._name, explain_kwargs)
        size = "" if self._background is None else f"<{self._background.shape[0]:,} rows>, "
        link = getattr(explainer.link, "__name__", explainer.link)
        self.description = f"shap.{self._name.replace('SHAP', 'Explainer')}({size}link={link})"

    @property
    def batch_size(self) -> int | None:
        if self._background is None or self._name not in ("KernelSHAP", *_MASKING):
            return None
        n_rows, width = self._background.shape
        n_coalitions = 2 * width + 1
        if self._name in ("KernelSHAP", "ExactSHAP"):
            asked = self.options.get("nsamples", "auto")
            n_coalitions = min(2**width - 2, 2 * width + 2**11 if asked == "auto" else asked)
        return max(n_rows * n_coalitions, _MIN_BATCH_ROWS)

    @property
    def identity(self) -> object:
        explainer = self._explainer
        masker = getattr(explainer, "masker", None)
        settings = ("feature_perturbation", "model_output", "linearize_link", "fnull")
        return (
            self.description,
            self._background,
            explainer.data.weights if self._name == "KernelSHAP" else type(masker),
            getattr(masker, "clustering", None),
            [getattr(explainer, name, None) for name in settings],
            # shap keeps the call's options that its constructor was given here.
            type(explainer).__call__.__kwdefaults__,
        )

    def explain(self, recorder: Recorder, instance: pd.DataFrame, seed: int) -> Explanation:
        recorder(instance)
        schema, held = self._domain.schema, recorder.model.held
        if self._columns is None:
            row = self._encoding.features(instance, held)
        else:
            schema = replace(schema, form=Form("pandas")) if schema.form.has_names else schema
            row = readable(schema.present(instance, held, self._columns))
        reservoir = Reservoir(recorder, seed)

        def offer(rows: Any, weights: np.ndarray | float = 1.0) -> None:
            if self._columns is not None:  # Encoded samples cannot be set beside real rows.
                frame = pd.DataFrame(np.asarray(rows), columns=pd.Index(self._columns), copy=False)
                reservoir.offer(frame, weights)

        def predict(rows: Any) -> Any:
            model = self._explainer.model
            sent = f"a {type(rows).__name__} of shape {rows.shape} by {self.description}."
            with model_failures(lambda: sent):
                if self._name == "KernelSHAP":
                    return model.f(rows)
                offer(rows)
                return model(rows)

        with skipping_shap_errors(is_only_shap=True):
            explainer = self._copy(row, predict)
            values, base = calls.call(explainer, row, self.options, seed)
        if self._name == "KernelSHAP":
            offer(*calls.kernel_samples(explainer))
        weights, notes = for_label(values, base + values.sum(axis=0), recorder)
        owners = self._owners
        if self._columns is None:
            owners = self._encoding.owners_with(instance, weights[None])
        (weights,) = sum_by_owner(weights[None], owners, len(schema.names))
        return reservoir.explanation(weights, notes)

    def _copy(self, row: Any, predict: Callable[[Any], Any]) -> Any:
        """Return a copy that calls `predict`, and whose background has the row's ignored cells."""
        from shap.models import Model

        explainer = copy.copy(self._explainer)
        if self._name in _MASKING:
            explainer.masker = copy.deepcopy(explainer.masker)  # It keeps state between calls.
            explainer.model = Model(predict)
        if self._name == "KernelSHAP":
            explainer.model = copy.copy(explainer.model)
            explainer.model.f = predict
        if self._name == "ExactSHAP":
            explainer._gray_code_cache = {}
        ignored = (self._owners == NO_OWNER) & bool(self._domain.schema.ignored)
        if not ignored.any() or self._background is None or self._name == "LinearSHAP":
            return explainer
        background = self._background.copy()
        background[:, ignored] = np.asarray(row)[:, ignored]
        if self._name == "KernelSHAP":
            data = copy.copy(explainer.data)
            data.data = background
            kept = {name: getattr(explainer, name) for name in ("keep_index", "keep_index_ordered")}
            # The constructor finds the mean output on the background.
            type(explainer).__init__(explainer, explainer.model, data, link=explainer.link, **kept)
        elif self._name in _MASKING:
            explainer.masker.data = background
            explainer._curr_base_value = None
        elif self._name == "TreeSHAP":
            calls.set_tree_background(explainer, background)
        return explainer


def _is_of_last_step(explainer: Any, encoding: Encoding) -> bool:
    """Tell whether the explainer takes what a pipeline's steps make of the table."""
    background = calls.background_of(explainer)
    if not encoding.steps or (background is not None and background.shape[1] != encoding.width):
        return False
    function = getattr(explainer.model, "f", getattr(explainer.model, "inner_model", None))
    schema = encoding.schema
    widths = len(schema.names), len(schema.given_names), len(encoding.own_columns or schema.names)
    return (
        calls.shap_name(explainer) in ("TreeSHAP", "LinearSHAP")  # These cannot take a pipeline.
        or type(estimator_of(function)) is type(encoding.last)  # KernelSHAP may hold a copy.
        or encoding.width not in widths
    )


def _columns_of(explainer: Any, encoding: Encoding) -> list[Hashable]:
    """Return the table's columns that the explainer was built on, in its order."""
    schema, background = encoding.schema, calls.background_of(explainer)
    width = None if background is None else background.shape[1]
    kernel = calls.shap_name(explainer) == "KernelSHAP"
    own = explainer.data.group_names if kernel else getattr(explainer.masker, "feature_names", ())
    # shap numbers the columns of an array.
    if schema.form.has_names and list(map(str, own)) != list(map(str, range(len(own)))):
        candidates = [list(own)]
        fault = f"the columns {listing(list(own))}, but the data has {listing(schema.names)}"
    else:
        candidates = [encoding.own_columns or [], schema.given_names, schema.names]
        fault = f"{width} columns, but the data has {len(schema.names)}"
    for names in candidates:
        if {*schema.names} <= {*names} <= {*schema.given_names} and width in (None, len(names)):
            return names
    raise ValueError(
        f"explainer was built on {fault}: build it on the model's own input, before any encoding, "
        "or on the last step of a pipeline that is given as model"
    )
