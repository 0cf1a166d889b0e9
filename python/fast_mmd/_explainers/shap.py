"""The real shap, run as it is configured on a private copy, with the rows that it sends drawn."""

from __future__ import annotations

import copy
import importlib
import inspect
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._domains import TabularDomain
from fast_mmd._explainers.attributions import Reservoir, for_label, read_weights
from fast_mmd._explainers.base import Explanation, Family, Recorder

_KINDS = ("Kernel", "Permutation", "Exact", "Partition", "Tree", "Linear")
_RANDOM_KINDS = ("Kernel", "Permutation")
_KINDS_THAT_SEND_NO_ROWS = ("Tree", "Linear")
# Kernel's `shap_values` takes any keyword, and reads these.
_KERNEL_OPTIONS = ("nsamples", "l1_reg", "gc_collect", "silent")

_global_state = threading.Lock()


def shap_name(explainer: Any) -> str | None:
    """Return a name such as "TreeSHAP" for one of shap's explainers, or None for anything else."""
    # By name, since importing shap takes seconds.
    own = [
        base for base in type(explainer).__mro__ if base.__module__.startswith("shap.explainers")
    ]
    if not own:
        return None
    kind = own[0].__name__.removesuffix("Explainer")
    if kind not in _KINDS:
        raise TypeError(
            f"explainer is shap's {own[0].__name__}, but only {', '.join(_KINDS)} can be run. "
            "Give the values that it computes instead."
        )
    return f"{kind}SHAP"


class ShapAdapter:
    """One of shap's explainers as an `Explainer`."""

    family: Family = "shap"
    n_samples = batch_size = None

    def __init__(
        self, explainer: Any, explain_kwargs: Mapping[str, Any], domain: TabularDomain
    ) -> None:
        self._explainer = explainer
        self._domain = domain
        self._kind = str(shap_name(explainer)).removesuffix("SHAP")
        self.n_reruns = 1 if self._kind in _RANDOM_KINDS else 0
        parameters = inspect.signature(explainer.__call__).parameters
        known = _KERNEL_OPTIONS if self._kind == "Kernel" else parameters
        self.options = {name: value for name, value in explain_kwargs.items() if name in known}
        self._quiet = {"silent": True} if "silent" in known else {}
        link = getattr(explainer, "link", None)
        background = self._background
        size = "" if background is None else f"<{len(background):,} rows>, "
        self.description = (
            f"shap.{self._kind}Explainer({size}link={getattr(link, '__name__', link)})"
        )
        self._names = self._check_columns()

    @property
    def identity(self) -> object:
        settings = ("feature_perturbation", "model_output", "linearize_link")
        masker = type(getattr(self._explainer, "masker", None))
        given = [getattr(self._explainer, name, None) for name in settings]
        return self.description, self._background, masker, given

    def explain(self, recorder: Recorder, instance: pd.DataFrame, seed: int) -> Explanation:
        recorder(instance)
        schema = self._domain.schema
        reservoir = Reservoir(self._domain, recorder.n_embedded - 1, seed)
        explainer = self._copy(reservoir)
        held = recorder.model.held if set(self._names) & set(schema.ignored) else None
        row = schema.present(instance, held, self._names)
        row = row if isinstance(row, (pd.DataFrame, np.ndarray)) else instance[self._names]
        options = self._quiet | self.options
        with _seeded(seed % 2**32, also_numba=self._kind == "Permutation"):
            if self._kind == "Kernel":
                values = explainer.shap_values(row, **options)
            else:
                values = explainer(row, **options).values
        if isinstance(values, list):
            values = np.stack(values, axis=-1)
        (weights,) = read_weights(values, schema, 1, "shap's values", self._names)
        return reservoir.explanation(recorder, for_label(weights, recorder))

    @property
    def _background(self) -> np.ndarray | None:
        holder = self._explainer.data if self._kind == "Kernel" else self._explainer.masker
        data = getattr(holder, "data", None)
        return data if isinstance(data, np.ndarray) else None

    def _check_columns(self) -> list[Any]:
        """Return the table's columns in the order that the explainer was built on."""
        schema, explainer = self._domain.schema, self._explainer
        built_on = getattr(explainer, "data_feature_names", None)
        if built_on is None:
            built_on = getattr(getattr(explainer, "masker", None), "feature_names", None)
        if built_on is not None and set(schema.names) <= set(built_on) <= set(schema.given_names):
            return list(built_on)
        width = len(schema.given_names) if self._background is None else self._background.shape[1]
        if width not in (len(schema.names), len(schema.given_names)):
            raise ValueError(
                f"explainer was built on {width} columns, but the data has {len(schema.names)}: "
                "build it on the model's own input, before any encoding"
            )
        return schema.given_names if width == len(schema.given_names) else schema.names

    def _copy(self, reservoir: Reservoir) -> Any:
        """Return a copy of the explainer whose model offers every row to `reservoir`."""
        explainer = copy.copy(self._explainer)
        if self._kind in _KINDS_THAT_SEND_NO_ROWS:
            return explainer
        original = explainer.model

        def offer(rows: Any, weights: Any = 1.0) -> None:
            reservoir.offer(pd.DataFrame(rows, columns=pd.Index(self._names), copy=False), weights)

        if self._kind == "Kernel":

            def predict(rows: Any) -> Any:
                # The call on the instance alone comes before the samples exist.
                if getattr(explainer, "nsamplesAdded", 0):
                    coalitions = explainer.kernelWeights[: explainer.nsamplesAdded]
                    offer(np.asarray(rows), np.outer(coalitions, explainer.data.weights).ravel())
                return original.f(rows)

            explainer.nsamplesAdded = 0
            explainer.model = copy.copy(original)
            explainer.model.f = predict
            return explainer

        from shap.models import Model

        def model(rows: Any) -> Any:
            offer(np.asarray(rows))
            return original(rows)

        explainer.model = Model(model)
        explainer.masker = copy.deepcopy(explainer.masker)  # It keeps state between calls.
        if self._kind == "Exact":
            explainer._gray_code_cache = {}
        return explainer


@contextmanager
def _seeded(seed: int, *, also_numba: bool) -> Iterator[None]:
    """Seed the global generators that shap draws from, and put their states back afterward."""
    with _global_state:
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        if also_numba:
            _helperlib: Any = importlib.import_module("numba._helperlib")

            pointer = _helperlib.rnd_get_np_state_ptr()
            numba_state = _helperlib.rnd_get_state(pointer)
            _helperlib.rnd_seed(pointer, seed)
        try:
            yield
        finally:
            np.random.set_state(state)  # noqa: NPY002
            if also_numba:
                _helperlib.rnd_set_state(pointer, numba_state)


@dataclass(frozen=True, eq=False)
class DefaultShap:
    """The kind of SHAP called `name`, to be built for `model` on the `rows` of `domain`."""

    domain: TabularDomain
    rows: pd.DataFrame
    model: Any
    name: str

    @property
    def recipe(self) -> str:
        """The code that builds it on the user's training rows, `data`."""
        return "shap.KernelExplainer(predict, shap.sample(data, 20))"
