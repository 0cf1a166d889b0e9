"""One instance's parts, and the user's weights for it in whatever form they come."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fast_mmd._containers import as_array, is_from
from fast_mmd._domains import Batch
from fast_mmd._domains.images import Superpixels
from fast_mmd._domains.text import Words
from fast_mmd._explainers.base import Kind, MisfitError, UnexplainableError
from fast_mmd._explainers.media.maps import read_map, sum_map
from fast_mmd._explainers.media.tokens import on_symbols, sum_tokens, sum_words
from fast_mmd._explainers.weights import RANK_STEP


class Weights(NamedTuple):
    """`values` by word, or by row and column of a map, and then by output.

    For SHAP values, `totals` are the outputs that they add up to.
    """

    values: np.ndarray
    kind: Kind | None
    totals: np.ndarray | None = None
    notes: tuple[str, ...] = ()


class Reader:
    """Reads weights of text or of images. Its `options`, from `explain_kwargs`, set the parts."""

    def __init__(self, domain: Any, explain_kwargs: Mapping[str, Any]) -> None:
        self.domain, self.is_text = domain, domain.kind == "text"
        known = (
            ("split_expression", "char_level")
            if self.is_text
            else ("segmentation_fn", "hide_color")
        )
        self.options = {name: value for name, value in explain_kwargs.items() if name in known}

    def parts(self, instance: Batch) -> Words | Superpixels:
        """Return the instance's words or superpixels, if there is a choice among them."""
        parts: Words | Superpixels
        if self.is_text:
            if not instance[0].strip():
                raise UnexplainableError("the document is empty")
            parts = Words(instance[0], **self.options)
            cure = "the document has fewer than two different words"
        else:
            parts = Superpixels.of(instance[0], **self.options)
            cure = "the image is one superpixel: pass a finer segmentation_fn in explain_kwargs"
        if parts.count < 2:
            raise UnexplainableError(cure)
        return parts

    def read(self, given: Any, instance: Batch, kind: Kind | None) -> Weights:
        """Check the weights of one instance, which takes neither the model nor its superpixels."""
        if kind == "slope" or (kind == "reasons" and not self.is_text):
            raise ValueError(
                f"kind {kind!r} is not for {self.domain.kind} attributions: give 'contribution', "
                "as for gradients times the input, or 'importance'"
            )
        if not is_from(given, "shap", "Explanation"):
            return self._read(given, instance, kind)
        values, data = given.values, given.data
        if self.is_text and len(data) == 1 and np.ndim(data[0]):  # A batch of one.
            values, data = values[0], data[0]
        return self.read_shap(values, data, given.base_values, instance, kind)

    def read_shap(
        self, values: Any, tokens: Any, base: Any, instance: Batch, kind: Kind | None = None
    ) -> Weights:
        """Check the parts of one instance's `shap.Explanation`."""
        values = _numbers(values)
        kind = kind or ("contribution" if (values < 0).any() else None)
        if not self.is_text:
            weights = self._read(values, instance, kind)
            sums = weights.values.sum(axis=(0, 1))
        elif tokens is None or len(tokens) != len(values):
            raise MisfitError("its shap.Explanation must have a token in data for each value")
        else:
            weights = self._read(zip(tokens, values, strict=True), instance, kind, is_in_order=True)
            sums = np.ravel(values.sum(axis=0))  # Punctuation and special tokens count here.
        if base is None or np.size(base) not in (1, len(sums)) or kind == "importance":
            return weights
        return weights._replace(totals=sums + np.ravel(base))

    def by_part(self, weights: Weights, parts: Words | Superpixels) -> np.ndarray:
        """Return the values by part and output."""
        return sum_map(weights.values, parts) if isinstance(parts, Superpixels) else weights.values

    def _read(
        self, given: Any, instance: Batch, kind: Kind | None, *, is_in_order: bool = False
    ) -> Weights:
        # Importances lose their signs before any sum, in which they would cancel.
        sized = np.abs if kind == "importance" else np.asarray
        if not self.is_text:
            values, notes = read_map(sized(_numbers(given)), instance.shape[1:3])
            return Weights(values, kind, notes=notes)
        if not instance[0].strip():  # It will be skipped.
            return Weights(np.zeros((0, 1)), kind)
        words = Words(instance[0], **self.options)
        is_by_word = isinstance(given, (Mapping, pd.Series))
        items = _items(given.items() if is_by_word else given)
        are_words = not is_by_word and all(isinstance(item, str) for item in items)
        if kind in (None, "reasons") and are_words:
            step = 0 if isinstance(given, set) else RANK_STEP  # A set claims no order.
            items = [(word, 1 - step * rank) for rank, word in enumerate(dict.fromkeys(items))]
            kind, is_by_word = "reasons", True
        elif kind == "reasons" and items:
            raise MisfitError("attributions of kind 'reasons' must be a list of its words")
        if not all(map(_is_pair, items)):
            raise MisfitError(_TEXT_FORMS)
        keys = [str(key) for key, _ in items]
        values = _numbers([_numbers(weight) for _, weight in items]) if items else np.zeros((0, 1))
        if values.ndim > 2:
            raise MisfitError("a token must have one weight, or one for each output of the model")
        values = sized(values if values.ndim == 2 else values[:, None])
        notes = on_symbols(keys, values, words)
        if is_by_word:
            return Weights(sum_words(keys, values, words), kind, notes=notes)
        values, more = sum_tokens(keys, values, words, is_in_order)
        return Weights(values, kind, notes=notes + more)


_TEXT_FORMS = (
    "its weights must be a dict of words and weights, a list of (token, weight) pairs, a list of "
    "words, or a shap.Explanation"
)


def _items(given: Any) -> list[Any]:
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise MisfitError(_TEXT_FORMS)
    return list(given)


def _is_pair(item: Any) -> bool:
    return isinstance(item, (tuple, list)) and len(item) == 2 and isinstance(item[0], str)


def _numbers(given: Any) -> np.ndarray:
    try:
        values = np.ma.filled(
            as_array(given.cpu() if hasattr(given, "cpu") else given, float), np.nan
        )
    except (TypeError, ValueError) as error:
        raise MisfitError(f"its weights must be an array of numbers ({error})") from None
    if not np.isfinite(values).all():
        raise MisfitError("its weights have NaN or infinity: give 0 to what has no weight")
    return values
