"""One explanation, with its samples and the instance's real neighbors side by side.

Everything that is measured for an instance starts from here::

    domain = TextDomain()
    model = Model.wrap(pipeline, domain, embed=vectorizer.transform)
    reference = Reference.evaluate(model, rows, metric="cosine")
    explainer = adapt(None, {"num_samples": 501}, domain)

    found = Neighborhood.explore(model, explainer, reference, rows, ["a post"], seed, 500, 1000)
    samples, neighbors = found.samples[1 : n + 1], found.neighbors[:n]  # Row 0 is the instance.
    mmd_test(samples.embedding, neighbors.embedding), neighbors.rmse
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from fast_mmd._audit.reference import Reference
from fast_mmd._domains import Batch, Matrix, Model
from fast_mmd._explainers.base import Explainer, Explanation, Recorder


@dataclass(frozen=True, eq=False)
class Rows:
    """Embedded rows, with the model's output for the label and the surrogate's, if it has any."""

    embedding: Matrix
    predictions: np.ndarray
    fitted: np.ndarray | None

    def __len__(self) -> int:
        return len(self.predictions)

    def __getitem__(self, rows: slice | np.ndarray) -> Rows:
        fitted = None if self.fitted is None else self.fitted[rows]
        return Rows(self.embedding[rows], self.predictions[rows], fitted)

    @property
    def rmse(self) -> float | None:
        """The surrogate's root mean squared error against the model."""
        return None if self.fitted is None else self.rmse_of(self.fitted)

    def rmse_of(self, answers: np.ndarray | float) -> float:
        """Return the root mean squared error of `answers` against the model."""
        # Unlike a sum of squares, this norm neither overflows nor vanishes.
        norm = linalg.norm(answers - self.predictions, check_finite=False)
        return float(norm / np.sqrt(len(self)))


@dataclass(frozen=True, eq=False)
class Neighborhood:
    """An explainer's first `samples`, row 0 included, and the `neighbors`, nearest first.

    `positions` are the neighbors' places in the reference. `recorder` has the label, and the
    samples themselves as far as they were kept.
    """

    explanation: Explanation
    recorder: Recorder
    samples: Rows
    neighbors: Rows
    positions: np.ndarray

    @classmethod
    def explore(
        cls,
        model: Model,
        explainer: Explainer,
        reference: Reference,
        rows: Batch,
        instance: Batch,
        seed: int,
        n_samples: int,
        n_neighbors: int,
        *,
        n_images_kept: int = 0,
    ) -> Neighborhood:
        """Run `explainer` once, and embed up to `n_samples` samples after row 0.

        `rows` are the reference's own, which the surrogate predicts. Images need none.
        """
        domain = model.domain
        n_kept = n_images_kept if domain.kind == "image" else None
        recorder = Recorder(model, n_embedded=1 + n_samples, n_kept=n_kept)
        explanation = explainer.explain(recorder, instance, seed)
        head = slice(1 + n_samples)
        samples = Rows(recorder.embedding, recorder.predictions[head], explanation.fitted[head])

        (digest,) = domain.digests(instance)
        positions = reference.neighbors(samples.embedding[:1], n_neighbors, digest)
        predict = explanation.predict
        neighbors = Rows(
            reference.embedding[positions],
            reference.outputs[positions, recorder.column],
            None if predict is None else predict(domain.take(rows, positions)),
        )
        return cls(explanation, recorder, samples, neighbors, positions)
