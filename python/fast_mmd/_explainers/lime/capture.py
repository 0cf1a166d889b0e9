"""Running the real lime on a private copy of an explainer, and reading what it did."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fast_mmd._domains import Batch
from fast_mmd._explainers.base import Explanation, Recorder, Term
from fast_mmd._options import check_count


@dataclass(frozen=True, eq=False)
class LimeRun:
    """One call of `explain_instance`: its result, and what lime fitted and found."""

    explanation: Any
    interpretable: np.ndarray
    weights: np.ndarray
    intercept: float
    features: np.ndarray
    coefficients: np.ndarray
    score: float

    def surrogate(self, selected: np.ndarray) -> np.ndarray:
        """Return the surrogate's predictions, given the interpretable form of its `features`."""
        return self.intercept + selected @ self.coefficients

    def summarize(
        self,
        names: list[str],
        interpret: Callable[[Batch], np.ndarray] | None,
        *,
        unpredictable: str | None = None,
        notes: tuple[str, ...] = (),
    ) -> Explanation:
        """Return the explanation, given its `features`' names and their form in real rows."""
        terms = zip(names, self.coefficients.tolist(), self.features.tolist(), strict=True)
        return Explanation(
            weights=self.weights,
            fitted=self.surrogate(self.interpretable[:, self.features]),
            score=self.score,
            terms=tuple(Term(*term) for term in terms),
            predict=None if interpret is None else lambda rows: self.surrogate(interpret(rows)),
            unpredictable=unpredictable,
            notes=notes,
        )


class LimeAdapter(ABC):
    """A lime explainer as an `Explainer`. Each kind of data has a subclass."""

    _default_samples = 5000

    def __init__(self, explainer: Any, explain_kwargs: Mapping[str, Any]) -> None:
        self._explainer = explainer
        # The first two parameters are the instance and the prediction function.
        parameters = list(inspect.signature(explainer.explain_instance).parameters.values())[2:]
        defaults = {parameter.name: parameter.default for parameter in parameters}
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        self.options = {k: v for k, v in explain_kwargs.items() if takes_any or k in defaults}
        settings = {"num_samples": self._default_samples, **defaults, **self.options}
        self.n_samples = check_count("num_samples", settings["num_samples"], minimum=2) - 1
        for name in {"num_features", "batch_size"} & self.options.keys():
            check_count(name, self.options[name])
        _check_regressor(self.options.get("model_regressor"))

    @property
    def description(self) -> str:
        width = getattr(self._explainer.base.kernel_fn, "keywords", {}).get("kernel_width")
        settings = {
            "kernel_width": width if width is None else round(float(width), 6),
            "feature_selection": self._explainer.feature_selection,
            **self._settings(),
        }
        listed = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        return f"{type(self._explainer).__name__}({listed})"

    @property
    def identity(self) -> object:
        # lime fills in class_names on first use, and they change no number.
        return type(self._explainer), {**vars(self._explainer), "class_names": None}

    def drawing(self, n_samples: int) -> Self:
        """Return this explainer, set to draw `n_samples` samples after row 0."""
        other = copy.copy(self)
        other.n_samples = n_samples
        other.options = {**self.options, "num_samples": n_samples + 1}
        return other

    def explain(self, recorder: Recorder, instance: Batch, seed: int) -> Explanation:
        return self.capture(recorder, instance, seed)[1]

    @abstractmethod
    def capture(
        self, recorder: Recorder, instance: Batch, seed: int
    ) -> tuple[LimeRun, Explanation]:
        """Explain a batch of one, and also return lime's own objects."""

    def _settings(self) -> dict[str, Any]:
        return {}

    def _reseeded(self, seed: int) -> Any:
        """Return a deep copy of the explainer, as if built with `random_state=seed`."""
        words = seed if seed < 2**32 else [seed % 2**32, seed >> 32]
        fresh = np.random.RandomState(words)
        explainer = self._explainer
        holders = explainer, explainer.base, getattr(explainer, "discretizer", None)
        # deepcopy takes its memo's entries for copies already made, wherever they are referred to.
        memo = {id(holder.random_state): fresh for holder in holders if holder is not None}
        return copy.deepcopy(explainer, memo)

    def _run(
        self, explainer: Any, instance: Any, predict: Callable[[Any], Any], recorder: Recorder
    ) -> LimeRun:
        """Call `explain_instance` on a copy from `_reseeded`, for the recorder's label."""
        fit = explainer.base.explain_instance_with_data
        labels: list[int] = []
        recorded: list[Any] = []

        def predict_and_choose_label(samples: Any) -> Any:
            outputs = predict(samples)
            # lime reads `labels` after it has predicted, so choosing costs no call of the model.
            labels[:] = [recorder.column]
            return outputs

        def fit_and_record(data: Any, outputs: Any, distances: Any, *args: Any, **kw: Any) -> Any:
            result = fit(data, outputs, distances, *args, **kw)
            recorded[:] = data, explainer.base.kernel_fn(distances), *result[:3]
            return result

        options = {**self.options, "labels": labels, "top_labels": None}
        if "model_regressor" in options:  # lime fits it in place.
            options["model_regressor"] = copy.deepcopy(options["model_regressor"])
        explainer.base.explain_instance_with_data = fit_and_record
        explanation = explainer.explain_instance(instance, predict_and_choose_label, **options)
        # The closure refers to the explainer, and that cycle would keep the samples in memory.
        del explainer.base.explain_instance_with_data
        data, weights, intercept, terms, score = recorded
        return LimeRun(
            explanation,
            interpretable=data,
            weights=np.asarray(weights, dtype=float),
            intercept=float(np.ravel(intercept)[0]),
            features=np.array([feature for feature, _ in terms], dtype=np.intp),
            coefficients=np.array([weight for _, weight in terms], dtype=float),
            score=float(score),
        )


def _check_regressor(regressor: Any) -> None:
    if regressor is None:
        return
    points = np.random.default_rng(0).random((30, 2))
    trial = copy.deepcopy(regressor)
    trial.fit(points, points.sum(axis=1), sample_weight=np.ones(len(points)))
    if not (hasattr(trial, "coef_") and hasattr(trial, "intercept_")):
        raise TypeError(
            f"lime needs a linear model_regressor, and cannot use a {type(regressor).__name__}. "
            "For a tree, use LocalExplainer(data, sampler='lime', surrogate='tree')."
        )
