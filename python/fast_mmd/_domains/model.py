"""The user's model and embedding behind one checked interface."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from fast_mmd._domains.base import Batch, Domain, Matrix
from fast_mmd._options import check_count

Embed: TypeAlias = Callable[[Any], Any] | Literal["model"] | None
Task: TypeAlias = Literal["classification", "regression"]


@dataclass(frozen=True, eq=False)
class Model:
    """A model whose outputs are a float matrix, with a column for each class or target.

    `column` is the output to explain, or None for each instance's predicted class.
    """

    domain: Domain
    function: Callable[[Any], Any]
    description: str
    classes: list[Any] | None = None
    regressor: bool = False
    column: int | None = None
    embed: Embed = None
    default_embed: Callable[[Batch], Matrix] | None = None
    embedding_description: str = ""

    @classmethod
    def wrap(
        cls,
        model: Any,
        domain: Domain,
        *,
        label: Any = None,
        labels: list[int] | None = None,
        embed: Embed = None,
        rows: Batch = None,
    ) -> Model:
        """Check the user's `model`, `label` and `embed`, without calling anything.

        `labels` are the output columns that lime was told to explain. Without `embed`, the
        domain's default embedding is fitted on `rows`, if there are any.
        """
        if not (embed is None or callable(embed) or (isinstance(embed, str) and embed == "model")):
            raise TypeError(f"embed must be a function, 'model' or None, not {embed!r}")
        function = _prediction_function(model)
        classes = getattr(model, "classes_", None) if hasattr(model, "predict_proba") else None
        classes = None if classes is None else np.asarray(classes, dtype=object).tolist()
        column = _find_column(label, classes)
        if labels is not None and column not in labels:
            if column is not None or len(labels) != 1:
                raise ValueError(
                    f"explain_kwargs has labels={labels!r}, but one class is explained at a time: "
                    "remove that entry and choose the class with label"
                )
            (column,) = labels
        default_embed, embedding = None, _describe(embed) if callable(embed) else "the model's own"
        if embed is None and rows is not None:
            default_embed, embedding = domain.default_embedding(rows)
        regressor = isinstance(model, BaseEstimator) and is_regressor(model)
        description = _describe(model)
        return cls(
            domain,
            function,
            description,
            classes,
            regressor,
            column,
            embed,
            default_embed,
            embedding,
        )

    def evaluate(self, batch: Batch, n_embedded: int = 0) -> tuple[np.ndarray, Matrix | None]:
        """Return the outputs for `batch`, and the embedding of its first `n_embedded` rows."""
        result = self.function(self.domain.present(batch))
        vectors = None
        if self.embed == "model":
            if not (isinstance(result, (tuple, list)) and len(result) == 2):
                raise TypeError(
                    "with embed='model', model must return (predictions, embeddings), "
                    f"not one {type(result).__name__}"
                )
            result, vectors = result
        outputs = self._check_outputs(result, len(batch))
        n_embedded = min(n_embedded, len(batch))
        if n_embedded <= 0:
            return outputs, None
        if self.embed == "model":
            return outputs, _check_embedding(vectors, len(batch))[:n_embedded]
        head = self.domain.take(batch, range(n_embedded))
        if callable(self.embed):
            return outputs, _check_embedding(self.embed(self.domain.present(head)), n_embedded)
        assert self.default_embed is not None, "wrap the model with rows or embed"
        return outputs, _check_embedding(self.default_embed(head), n_embedded)

    def task(self, n_outputs: int) -> Task:
        """Return what kind of model this is, given how many columns it returns."""
        single_value = n_outputs == 1 and self.classes is None
        return "regression" if self.regressor or single_value else "classification"

    def column_for(self, output: np.ndarray) -> int:
        """Return the column to explain for an instance that has this `output`."""
        return int(output.argmax()) if self.column is None else self.column

    def label_of(self, column: int, n_outputs: int) -> Any:
        """Return the class or position of an output column, or None if it is the only value."""
        if self.classes is not None:
            return self.classes[column]
        return column if n_outputs > 1 else None

    def _check_outputs(self, result: Any, n_rows: int) -> np.ndarray:
        try:
            outputs = _as_floats(result)
        except (TypeError, ValueError) as error:
            advice = (
                "if it returns (predictions, embeddings), pass embed='model'"
                if isinstance(result, tuple)
                else "for a classifier, give the estimator or its predict_proba"
            )
            raise TypeError(f"model must return probabilities or values: {advice}") from error
        if outputs.ndim not in (1, 2) or len(outputs) != n_rows or not outputs.size:
            raise ValueError(
                f"model must return a value or a row of probabilities for each of {n_rows:,} "
                f"rows, but returned shape {outputs.shape}"
            )
        outputs = outputs.reshape(n_rows, -1)
        width = outputs.shape[1]
        if self.column is None and self.regressor and width > 1:
            raise ValueError(f"model predicts {width} targets: give the position of one as label")
        if self.column is not None and self.column >= width:
            raise ValueError(
                f"label is {self.column}, but model returns {width} column(s), counted from 0: "
                "give one of those, or leave label out"
            )
        return outputs


def _prediction_function(model: Any) -> Callable[[Any], Any]:
    if isinstance(model, type):
        raise TypeError(f"model must be a fitted estimator, not the class {model.__name__}")
    if hasattr(model, "predict_proba"):
        return model.predict_proba
    if isinstance(model, BaseEstimator) and is_classifier(model):
        raise TypeError(
            f"model is a {type(model).__name__} without predict_proba, and LIME explains "
            "probabilities: wrap it in CalibratedClassifierCV, or give a function that scores rows"
        )
    if hasattr(model, "predict"):
        return model.predict
    if callable(model):
        return model
    raise TypeError(
        "model must be a fitted estimator, or a function from a batch to probabilities or "
        f"values, not a {type(model).__name__}"
    )


def _find_column(label: Any, classes: list[Any] | None) -> int | None:
    if label is None:
        return None
    if classes is None:
        return check_count("label, a column of the model's output,", label, minimum=0)
    if np.ndim(label) or label not in classes:
        raise ValueError(f"label must be one of the model's classes {classes}, not {label!r}")
    return classes.index(label)


def _describe(value: Any) -> str:
    if isinstance(value, BaseEstimator):
        return " ".join(repr(value).split())
    return getattr(value, "__qualname__", type(value).__name__)


def _as_floats(values: Any) -> np.ndarray:
    """Return a float64 copy, so that no view keeps a batch of images alive."""
    if hasattr(values, "detach"):  # A tensor that tracks gradients, perhaps on a GPU.
        values = values.detach().cpu()
    array = np.asarray(values)
    if array.dtype.kind not in "buifO":
        raise TypeError(f"values of dtype {array.dtype} are not real numbers")
    return array.astype(float, order="C")


def _check_embedding(vectors: Any, n_rows: int) -> Matrix:
    try:
        dense = not sparse.issparse(vectors)
        matrix: Matrix = _as_floats(vectors) if dense else sparse.csr_array(vectors, dtype=float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"embed must give an array of real numbers: {error}") from error
    if matrix.shape[:1] != (n_rows,) or 0 in matrix.shape:
        raise ValueError(
            f"embed must give a vector for each of {n_rows:,} rows, but gave shape {matrix.shape}"
        )
    if not np.isfinite(matrix if dense else matrix.data).all():
        raise ValueError("embed gave NaN or infinity: make it fill in missing values")
    return matrix.reshape(n_rows, -1) if dense else matrix
