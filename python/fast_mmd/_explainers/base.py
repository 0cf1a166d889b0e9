"""What the audit needs from an explainer: samples, their weights and a surrogate.

An explainer reaches the model only through a `Recorder`, which keeps what the model was asked
and what it answered. To explain one instance::

    recorder = Recorder(model, n_embedded=1 + n)
    explanation = explainer.explain(recorder, instance, seed)
    recorder.embedding, recorder.predictions, explanation.weights  # Row 0 is the instance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd

from fast_mmd._domains import Batch, Matrix, Model, stack
from fast_mmd._domains.base import Parts, too_large_to_square
from fast_mmd._domains.model import is_from_model

Family: TypeAlias = Literal["default lime", "lime", "local", "shap", "function", "attributions"]
#: What a weight claims. docs/verdict.md defines each.
Kind: TypeAlias = Literal["contribution", "importance", "reasons", "slope"]

NO_SAMPLES = "the explainer sends the model no rows of its own"
NOT_FINITE = "the model returned NaN or infinity for some of its samples"
NOT_RERUN = "only some instances are explained again to measure it"
RANDOM_SEGMENTS = "segmentation_fn gives other superpixels each time, so runs share no parts"
NO_SURROGATE = "the explainer has no surrogate"
CONCENTRATED_WEIGHTS = (
    "nearly all of the weight falls on one sample or a few, so the surrogate is fitted to almost "
    "nothing: build the explainer with a larger kernel_width"
)
_NOT_ADDITIVE = (
    "TreeSHAP's values for it failed shap's own check of their sum, which "
    "explain_kwargs={'check_additivity': False} turns off"
)


class UnexplainableError(ValueError):
    """This instance has no explanation. An audit skips it, with the message as the reason."""


class MisfitError(ValueError):
    """The user's weights do not fit their instance, which whoever knows it is to name."""


@contextmanager
def skipping_shap_errors(*, is_only_shap: bool = False) -> Iterator[None]:
    """Skip the instance on an error of shap's own class or, if only shap runs within, on any.

    The model's errors still end the audit.
    """
    try:
        yield
    except (UnexplainableError, MemoryError, Warning):
        raise
    except Exception as error:
        is_shaps = is_only_shap or type(error).__module__.startswith("shap.")
        if is_from_model(error) or not is_shaps:
            raise
        if str(error).startswith("Additivity check failed"):  # The rest differs from row to row.
            raise UnexplainableError(_NOT_ADDITIVE) from error
        message = " ".join(str(error).split())[:300].rstrip(".")
        raise UnexplainableError(f"shap raised {type(error).__name__}: {message}") from error


def is_collapsed(effective_samples: float, n_samples: int) -> bool:
    """Tell whether under 20 samples carry the weight, or under a tenth if few were drawn."""
    return effective_samples < max(2, min(20, n_samples / 10))


def is_reason(sizes: np.ndarray) -> np.ndarray:
    """Mark the absolute weights that are no less than a tenth of their row's largest, and not 0."""
    return (sizes >= 0.1 * sizes.max(axis=-1, keepdims=True)) & (sizes > 0)


def only_row(rows: Batch) -> Batch:
    """Return `rows`, if they are the one instance that the caller was to give."""
    if len(rows) != 1:
        raise ValueError(f"instance must be one row, document or image, not {len(rows):,}")
    return rows


@dataclass(frozen=True)
class Sum:
    """The `total` of one instance's SHAP values, give or take `slack`, and the model's `output`.

    `column` says which output that is. The total `may_be_margin` of one class among several.
    """

    total: float
    slack: float
    output: float
    column: int
    may_be_margin: bool


class Recorder:
    """A prediction function that records one explanation's samples, the instance first.

    It embeds the first `n_embedded` samples as they pass, and keeps the first `n_kept` (None for
    all), so that a run over images need hold only one batch of them. An explainer of SHAP values
    leaves their `sum` here.
    """

    def __init__(self, model: Model, *, n_embedded: int = 0, n_kept: int | None = None) -> None:
        self.model = model
        self.n_embedded = n_embedded
        self.sum: Sum | None = None
        self._n_kept = n_kept
        self._n_seen = 0
        self._outputs: list[np.ndarray] = []
        self._embeddings: list[Matrix] = []
        self._batches: list[Batch] = []

    def __call__(self, batch: Batch) -> np.ndarray:
        outputs, embedding = self.model.evaluate(batch, self.n_embedded - self._n_seen)
        if not np.isfinite(outputs).all():
            raise UnexplainableError(NOT_FINITE)
        if embedding is not None:
            if too_large_to_square(embedding):
                raise UnexplainableError("it or its samples lie too far from real data to measure")
            self._embeddings.append(embedding)
        if self._n_kept is None or self._n_seen < self._n_kept:
            self._batches.append(batch)
        self._outputs.append(outputs)
        self._n_seen += len(batch)
        return outputs

    def ask(self, rows: Batch) -> np.ndarray:
        """Return the output for the label on further `rows`, without recording them."""
        outputs = self.model.outputs(rows)[:, self.column]
        if not np.isfinite(outputs).all():
            raise UnexplainableError(NOT_FINITE)
        return outputs

    @property
    def n_outputs(self) -> int:
        """How many columns the model returns."""
        return self._outputs[0].shape[1]

    @property
    def own_outputs(self) -> np.ndarray:
        """All of the model's outputs for the instance."""
        return self._outputs[0][0]

    @property
    def task(self) -> str:
        """Whether the model does "classification" or "regression"."""
        return self.model.task(self.n_outputs)

    @property
    def column(self) -> int:
        """The column of the model's output that is explained."""
        return self.model.column_for(self.own_outputs)

    @property
    def label(self) -> Any:
        """The class that is explained, or None for a regressor."""
        return self.model.label_of(self.column, self.n_outputs)

    @property
    def predictions(self) -> np.ndarray:
        """The model's output for the label, on every sample."""
        column = self.column
        return np.concatenate([outputs[:, column] for outputs in self._outputs])

    @property
    def embedding(self) -> Matrix:
        """The embedding of the first `n_embedded` samples."""
        return stack(self._embeddings)

    @property
    def samples(self) -> Batch:
        """The first `n_kept` samples, as one batch."""
        samples = self._batches[0]
        if len(self._batches) > 1 and isinstance(samples, pd.DataFrame):
            samples = pd.concat(self._batches, ignore_index=True)
        elif len(self._batches) > 1:
            samples = np.concatenate(self._batches)
        return samples[: self._n_kept]


@dataclass(frozen=True)
class Term:
    """One line of an explanation. `feature` is the position of its column, word or segment."""

    name: str
    weight: float
    feature: int


@dataclass(frozen=True)
class Stability:
    """The expected `share` of the top parts that two runs have in common.

    `limit` is the forecast for unlimited samples. Both are noisy estimates, and may exceed 1.
    """

    share: float
    limit: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """Weights for an instance's columns, words or superpixels, and any surrogate behind them.

    `weights` and `fitted`, the surrogate's predictions, have an entry for every sample. Without a
    surrogate, `fitted` and `score` are None. `predict` evaluates the surrogate on real rows. Where
    that has no meaning it is None, and `unpredictable` says why. `notes` name the explainer's
    faults that showed on this instance.

    Given how many top parts count, `stability` estimates itself from the samples at hand, or says
    why it is undefined. Without it, the audit runs the explainer again.

    `kind` is None for bare values, whose kind the audit infers. If it `is_class_assumed`, they were
    taken for the second of two classes, and so the terms of the first are their opposite.
    """

    weights: np.ndarray
    fitted: np.ndarray | None
    score: float | None
    terms: tuple[Term, ...]
    predict: Callable[[Batch], np.ndarray] | None
    unpredictable: str | None = None
    rule: str | None = None
    notes: tuple[str, ...] = ()
    parts: Parts | None = None
    stability: Callable[[int, np.random.Generator], Stability | str] | None = None
    kind: Kind | None = "contribution"
    is_class_assumed: bool = False

    @property
    def effective_samples(self) -> float:
        """How many equally weighted samples would carry as much information as these."""
        weights = self.weights / self.weights.max()
        return float(weights.sum() ** 2 / (weights**2).sum())


class Explainer(Protocol):
    """A configured explainer. It holds no state between calls, and cloudpickle can copy it."""

    @property
    def family(self) -> Family:
        """What kind of explainer it is, which decides the advice that fits it."""

    @property
    def n_samples(self) -> int | None:
        """How many samples it draws after row 0, if that is known beforehand."""

    @property
    def batch_size(self) -> int | None:
        """The most rows that it sends to the model at once, if that is known beforehand."""

    @property
    def n_reruns(self) -> int:
        """How many more runs measure its stability, if an explanation cannot. 0 if not random."""

    @property
    def options(self) -> dict[str, Any]:
        """The entries of `explain_kwargs` that it uses."""

    @property
    def description(self) -> str:
        """Its settings, in words."""

    @property
    def identity(self) -> object:
        """Everything but the seed and `options` that decides its explanations."""

    def explain(self, recorder: Recorder, instance: Batch, seed: int) -> Explanation:
        """Explain a batch of one, calling `recorder` on the instance and then the samples."""
