"""The user's shap explainer with a text or image masker, run as configured on a private copy."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from fast_mmd._domains import Batch
from fast_mmd._domains.model import model_failures
from fast_mmd._explainers.base import Explanation, Family, MisfitError, Recorder
from fast_mmd._explainers.media.adapters import audited_output
from fast_mmd._explainers.media.readers import Reader
from fast_mmd._explainers.reservoir import Reservoir
from fast_mmd._explainers.shap import calls
from fast_mmd._explainers.sums import for_label

# shap holds several values for each pixel and output: gigabytes for the 1,000 classes of ImageNet.
_MAX_OUTPUTS = 10


class MediaShap:
    """One of shap's explainers of text or images as an `Explainer`."""

    family: Family = "shap"
    n_samples = batch_size = None

    def __init__(self, explainer: Any, explain_kwargs: Mapping[str, Any], reader: Reader) -> None:
        name, masker = str(calls.shap_name(explainer)), getattr(explainer, "masker", None)
        if not getattr(masker, f"{reader.domain.kind}_data", False):
            raise TypeError(
                f"explainer must be built with a shap.maskers.{reader.domain.kind.title()}, not a "
                f"{type(masker).__name__}. Or give the values that it computes."
            )
        self._explainer, self._reader = explainer, reader
        self._call_options = calls.options_for(type(explainer), name, explain_kwargs)
        self.options = self._call_options | reader.options
        self.n_reruns = int(name == "PermutationSHAP")
        link = getattr(explainer.link, "__name__", explainer.link)
        self.description = (
            f"shap.{name.replace('SHAP', 'Explainer')}({type(masker).__name__} masker, link={link})"
        )

    @property
    def identity(self) -> object:
        masker = self._explainer.masker
        settings = ("mask_token", "collapse_mask_token", "input_mask_value", "input_shape")
        tokenizer = getattr(masker, "tokenizer", None)
        return (
            self.description,
            [getattr(masker, name, None) for name in settings],
            type(tokenizer),
            [getattr(tokenizer, name, None) for name in ("name_or_path", "split_pattern")],
            type(self._explainer).__call__.__kwdefaults__,
        )

    def explain(self, recorder: Recorder, instance: Batch, seed: int) -> Explanation:
        from shap.models import Model

        reader, masker = self._reader, copy.copy(self._explainer.masker)
        if not reader.is_text and tuple(masker.input_shape) != instance.shape[1:]:
            raise MisfitError(
                f"its shape is {instance.shape[1:]}, but the masker's is {masker.input_shape}: "
                "resize the images, and build the masker for RGB with the channels last"
            )
        parts, reservoir = reader.parts(instance), Reservoir(recorder, seed)
        recorder(instance)
        is_narrowed = False

        def watched(batch: np.ndarray) -> Any:
            nonlocal is_narrowed
            if not reader.is_text:
                reservoir.offer(batch)
            elif batch.dtype.kind == "U":  # And not token ids, which the audit's model cannot read.
                reservoir.offer(batch.tolist())
            outputs = (
                Model(self._explainer.model)(batch) if is_plain else self._explainer.model(batch)
            )
            is_narrowed = (
                outputs.shape[1:] == (recorder.n_outputs,) and outputs.shape[1] > _MAX_OUTPUTS
            )
            return outputs[:, [recorder.column]] if is_narrowed else outputs

        is_plain = not isinstance(self._explainer.model, Model)
        explainer = copy.copy(self._explainer)
        explainer.model, explainer.masker, explainer.output_names = Model(watched), masker, None
        explainer._curr_base_value = masker.last_xid = None  # They remember another instance.
        with model_failures(lambda: f"samples by {self.description}, or shap did."):
            values, base = calls.call(
                explainer, reader.domain.present(instance), self._call_options, seed
            )
        tokens = masker.data_transform(instance[0])[0] if reader.is_text else None
        shape = (-1,) if reader.is_text else instance.shape[1:]
        read = reader.read_shap(
            values.reshape(*shape, len(base)), tokens, base, instance, "contribution"
        )
        by_part = reader.by_part(read, parts)
        if is_narrowed:
            return reservoir.explanation(by_part[:, 0], read.notes, parts=parts)
        weights, notes = for_label(*audited_output(by_part, read.totals, recorder), recorder)
        return reservoir.explanation(weights, read.notes + notes, parts=parts)
