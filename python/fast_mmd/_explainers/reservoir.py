"""The samples of an explainer that does not draw them as one batch, and its `Explanation`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._domains import Batch
from fast_mmd._domains.base import Parts
from fast_mmd._explainers.base import (
    NO_SURROGATE,
    Explanation,
    Kind,
    Recorder,
    Term,
    UnexplainableError,
)
from fast_mmd._wording import column


class Reservoir:
    """A random draw from all that an explainer sends, in constant memory, for the `recorder`.

    Each row gets a random key that is the smaller the more it weighs, and the smallest keys are
    kept (Efraimidis and Spirakis 2006). `decode` makes a table of a batch that is not one.
    """

    def __init__(
        self, recorder: Recorder, seed: int, decode: Callable[[Any], Any] | None = None
    ) -> None:
        self._recorder, self._decode = recorder, decode
        self._domain: Any = recorder.model.domain
        self._size = max(recorder.n_embedded - 1, 0)
        self._rng = np.random.default_rng([seed, 1])
        self._keys = np.empty(0)
        self.rows: Batch = None

    def offer(self, batch: Any, weights: np.ndarray | float = 1.0) -> None:
        """Consider the rows of a batch. Only those that are kept are converted."""
        if not self._size:
            return
        with np.errstate(divide="ignore"):
            keys = self._rng.exponential(size=len(batch)) / weights
        bar = self._keys[-1] if self._size == len(self._keys) else np.inf
        taken = np.flatnonzero(keys < bar)
        taken = taken[np.argsort(keys[taken])[: self._size]]
        if not taken.size:
            return
        keys = np.concatenate([self._keys, keys[taken]])
        order = np.argsort(keys)[: self._size]
        self._keys = keys[order]
        if self._domain.kind == "tabular":
            rows = batch.take(taken, axis=0)
            rows = self._decode(rows) if self._decode else rows
            rows = self._domain.collect(rows, "the explainer's rows")
            rows = rows if self.rows is None else pd.concat([self.rows, rows], ignore_index=True)
            self.rows = self._domain.take(rows, order)
        else:
            rows = [*(self.rows or ()), *self._domain.take(batch, taken)]
            self.rows = [rows[place] for place in order]

    def explanation(
        self,
        weights: np.ndarray,
        notes: tuple[str, ...] = (),
        kind: Kind | None = "contribution",
        parts: Parts | None = None,
    ) -> Explanation:
        """Record the rows drawn, and return the `weights` of the `parts` or of the columns."""
        if not np.isfinite(weights).all():
            raise UnexplainableError("the explainer gave it weights that are NaN or infinite")
        if self.rows is not None:
            for _, batch in self._recorder.model.batches(self.rows):
                self._recorder(batch)
        if parts is None:
            names = [column(name, 200) for name in self._domain.schema.names]
        else:
            prefix = "segment " if self._domain.kind == "image" else ""
            names = [f"{prefix}{name}" for name in parts.names]
        order = np.argsort(-np.abs(weights), kind="stable").tolist()
        terms = tuple(Term(names[j], float(weights[j]), j) for j in order)
        ones = np.ones(1 + len(self._keys))
        return Explanation(
            ones, None, None, terms, None, NO_SURROGATE, notes=notes, parts=parts, kind=kind
        )
