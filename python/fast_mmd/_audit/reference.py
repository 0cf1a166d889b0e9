"""The real data that explanations are judged against."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fast_mmd._domains import Batch, Matrix, Model, stack
from fast_mmd._domains.base import MAX_SQUARABLE, too_large_to_square
from fast_mmd._neighbors import NeighborSearch
from fast_mmd._progress import Progress, ProgressBar


@dataclass(frozen=True, eq=False)
class Reference:
    """Each real row's embedding, model outputs and digest.

    `evaluate` computes them. Arrays that were computed earlier can be passed in directly.
    """

    embedding: Matrix
    outputs: np.ndarray
    digests: np.ndarray
    metric: Any = "euclidean"

    @classmethod
    def evaluate(
        cls, model: Model, rows: Batch, *, metric: Any = "euclidean", progress: Progress = False
    ) -> Reference:
        """Run `model` and its embedding once on `rows`, a batch at a time."""
        outputs, embeddings, digests = [], [], []
        with ProgressBar(progress, len(rows), "Reference") as bar:
            for batch in model.domain.batches(rows):
                output, embedding = model.evaluate(batch, len(batch))
                outputs.append(output)
                embeddings.append(embedding)
                digests.append(model.domain.digests(batch))
                bar.advance(len(batch))
        _check_widths(embeddings)
        reference = cls(stack(embeddings), stack(outputs), np.concatenate(digests), metric)
        finite = np.isfinite(reference.outputs).all(axis=1)
        if not finite.all():
            raise ValueError(
                f"model returned NaN or infinity for {np.count_nonzero(~finite):,} rows of "
                f"reference, first at position {finite.argmin()}: make it handle them, or drop them"
            )
        if too_large_to_square(reference.embedding):
            raise ValueError(
                f"embed gave values beyond {MAX_SQUARABLE:g}, whose distances overflow: "
                "make it rescale them"
            )
        return reference

    def __len__(self) -> int:
        return len(self.outputs)

    def neighbors(self, point: Matrix, n: int, digest: np.uint64 | None = None) -> np.ndarray:
        """Return the positions of the `n` rows nearest to the one-row `point`, nearest first.

        One row that has the instance's `digest` is left out.
        """
        _check_widths([point, self.embedding])
        twin = np.flatnonzero(self.digests == digest)[:1]
        nearest = self._search.nearest(point, min(n + len(twin), len(self)))
        return nearest[~np.isin(nearest, twin)][:n]

    @cached_property
    def _search(self) -> NeighborSearch:
        return NeighborSearch(self.embedding, self.metric)


def _check_widths(embeddings: list[Matrix]) -> None:
    widths = sorted({embedding.shape[1] for embedding in embeddings})
    if len(widths) > 1:
        raise ValueError(
            f"embed must give vectors of one length, but gave {widths[0]:,} and {widths[-1]:,} "
            "values: make it resize its input, or fit it beforehand"
        )
