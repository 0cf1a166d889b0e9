"""Given weights and functions, as explainers of text and images."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._containers import column_names, is_from
from fast_mmd._domains import Batch, index_labels
from fast_mmd._explainers.attributions import (
    Attributions,
    GivenAdapter,
    UserFunction,
    as_returned,
)
from fast_mmd._explainers.base import Explanation, MisfitError, Recorder
from fast_mmd._explainers.media.readers import Reader
from fast_mmd._explainers.reservoir import Reservoir
from fast_mmd._explainers.sums import for_label
from fast_mmd._explainers.weights import in_order_of
from fast_mmd._wording import count


class MediaFunction(UserFunction):
    """A function `explain(predict, instance, seed)` that weighs words, tokens or pixels."""

    def __init__(self, function: Callable[..., Any], reader: Reader) -> None:
        super().__init__(function)
        self._reader, self.options = reader, reader.options

    def explain(self, recorder: Recorder, instance: Batch, seed: int) -> Explanation:
        reader, domain = self._reader, self._reader.domain
        parts, reservoir = reader.parts(instance), Reservoir(recorder, seed)
        recorder(instance)

        def predict(batch: Any) -> np.ndarray:
            rows = domain.collect(batch, "the batch given to predict")
            reservoir.offer(rows)
            return recorder.ask(rows)

        result = self._function(predict, domain.present(instance), seed % 2**32)
        given = result if isinstance(result, Attributions) else Attributions(result)
        read = reader.read(given.values, instance, given.kind)
        values, totals = audited_output(reader.by_part(read, parts), read.totals, recorder)
        values = values[:, 0] if read.values.shape[-1] == 1 else values
        weights, notes = as_returned(values, totals, read.kind, given.label, recorder)
        return reservoir.explanation(weights, read.notes + notes, read.kind, parts)


@dataclass(frozen=True, eq=False)
class MediaGiven(GivenAdapter):
    """Weights that were computed elsewhere. Its `values` are the `Weights` of each instance."""

    values: Any
    reader: Any = None

    @classmethod
    def of(cls, given: Any, reader: Reader, instances: Any) -> MediaGiven:
        """Check the user's attributions against their `instances`."""
        given = given if isinstance(given, Attributions) else Attributions(given)
        domain = reader.domain
        rows = domain.collect(instances, "instances")
        each, weights = _by_instance(given.values, instances, len(rows), reader), []
        for position, key in enumerate(index_labels(domain, instances, rows)):
            try:
                weights.append(
                    reader.read(each[position], domain.take(rows, [position]), given.kind)
                )
            except MisfitError as error:
                raise ValueError(f"attributions of instance {key!r}: {error}") from None
        bits = [own.values.astype(np.float32).view(np.uint32) for own in weights]
        identity = bits, given.kind, given.label
        return cls(weights, identity, label=given.label, reader=reader)

    @property
    def options(self) -> dict[str, Any]:
        return self.reader.options

    def explain(self, recorder: Recorder, instance: Batch, seed: int) -> Explanation:
        read, parts = self.values, self.reader.parts(instance)
        recorder(instance)
        values, totals = audited_output(self.reader.by_part(read, parts), read.totals, recorder)
        own = replace(self, values=values, totals=totals, kind=read.kind, notes=read.notes)
        weights, notes, is_assumed = own.for_audited_class(recorder)
        explanation = Reservoir(recorder, seed).explanation(weights, notes, read.kind, parts)
        return replace(explanation, is_class_assumed=is_assumed)


def audited_output(
    values: np.ndarray, totals: np.ndarray | None, recorder: Recorder
) -> tuple[np.ndarray, np.ndarray | None]:
    """Narrow SHAP values for the likeliest classes, in order of rank, to those of the audited one.

    Only their `totals` tell that they are not in the model's order, and which class each is for.
    """
    if totals is not None and len(totals) > 1:
        for chosen in (slice(None), *(slice(j, j + 1) for j in range(len(totals)))):
            with suppress(ValueError):
                if not for_label(values[:, chosen], totals[chosen], recorder)[1]:
                    return values[:, chosen], totals[chosen]
    return values, totals


def _by_instance(values: Any, instances: Any, n_instances: int, reader: Reader) -> Any:
    """Return the user's attributions as something with an item for each instance."""
    is_shap = is_from(values, "shap", "Explanation")
    if isinstance(values, pd.Series) and isinstance(instances, pd.Series):
        values = in_order_of(values, instances.index)
    if column_names(values) or not (is_shap or isinstance(values, Iterable)):
        raise TypeError(
            "attributions must be a list with the weights of each instance, not a "
            f"{type(values).__name__}"
        )
    if isinstance(values, Mapping):
        values = [values]
    each = values if is_shap else list(values)
    if n_instances == 1 and (len(each) != 1 or isinstance(each[0], (str, tuple))):
        return [values if is_shap or not reader.is_text else each]  # They lack the outer list.
    if len(each) != n_instances:
        raise ValueError(
            f"attributions has {count(len(each), 'item')}, but instances has {n_instances:,}: give "
            f"{'the weights' if reader.is_text else 'a map'} of each instance, in their order"
        )
    return each
