"""The user's own rows, documents and images, for a report that was asked to show them."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from PIL import Image

from fast_mmd._audit.case import Case
from fast_mmd._audit.outcome import Claims, Outcome, Place
from fast_mmd._audit.reasons.effects import Cells
from fast_mmd._domains import Batch, Domain
from fast_mmd._domains.columns import as_objects, category_name
from fast_mmd._domains.images import PICTURE_SIDE
from fast_mmd._report.records import Evidence, InstanceRecord, Mark

# The most characters, or pixels a side, of an instance and of a real one beside it.
_LENGTHS = {"text": (20_000, 1_000), "image": (PICTURE_SIDE, 96)}


def places_of(case: Case, claims: Claims | str, n_terms: int) -> tuple[Place, ...]:
    """Locate a document's first `n_terms` words, and the named and best words or superpixels."""
    if isinstance(case.parts, Cells) or isinstance(claims, str):
        return ()
    terms = case.explanation.terms[: n_terms if case.plan.model.domain.kind == "text" else 0]
    parts = dict.fromkeys([*(t.feature for t in terms), *(c.position for c in claims.parts)])
    return tuple(Place(j, case.parts.shapes(j)) for j in parts)


def gather_evidence(
    outcomes: Mapping[str, Sequence[Outcome]],
    records: Sequence[InstanceRecord],
    domain: Domain,
    instances: Batch,
    reference: Batch,
) -> Iterator[Evidence]:
    """Yield each audited instance with its nearest real ones, and each explainer's marks on it.

    The `records` have the weights as they were read, which `outcomes` do not.
    """
    read = {(record.explainer, record.position): record for record in records}

    def written(rows: Batch, position: int, is_own: bool) -> tuple[str, ...]:
        row = domain.take(rows, [position])
        if domain.kind == "tabular":
            return tuple(map(_cell, as_objects(row)[0]))
        write = _excerpt if domain.kind == "text" else _picture
        return (write(row[0], _LENGTHS[domain.kind][not is_own]),)

    for position, by_explainer in enumerate(zip(*outcomes.values(), strict=True)):
        audited = {it.record.explainer: it for it in by_explainer if it.record.skipped is None}
        if first := next(iter(audited.values()), None):
            nearest = (written(reference, i, False) for i, _ in first.nearest)
            yield Evidence(
                position,
                (written(instances, position, True), *nearest),
                (first.record.prediction or 0.0, *(output for _, output in first.nearest)),
                {who: _marks(it, read[who, position]) for who, it in audited.items() if it.places},
            )


def _marks(outcome: Outcome, record: InstanceRecord) -> tuple[Mark, ...]:
    claims = outcome.claims.parts if outcome.claims else ()
    reasons = {claim.position: r for claim, r in zip(claims, record.reasons or (), strict=True)}
    marks = []
    for i, place in enumerate(outcome.places):
        if reason := reasons.get(place.position):
            name, roles = str(reason.part), (reason.is_named, reason.is_best)
            marks.append(Mark(name, reason.weight, *roles, place.shapes))
        else:
            marks.append(Mark(*record.terms[i], False, False, place.shapes))
    return tuple(marks)


def _cell(cell: object) -> str:
    return category_name(float(f"{cell:.6g}") if isinstance(cell, float) and cell % 1 else cell)


def _excerpt(document: str, length: int) -> str:
    return document if len(document) <= length else f"{document[:length]}…"


def _picture(pixels: np.ndarray, side: int) -> str:
    """Return a JPEG whose longer side is `side`, in Base64."""
    if pixels.dtype != np.uint8:  # Its range is unknown, so it is shown at full contrast.
        pixels = pixels - float(pixels.min())
        pixels = np.rint(pixels / (pixels.max() or 1) * 255).astype(np.uint8)
    scale = side / max(pixels.shape[:2])
    height, width = (max(1, round(scale * length)) for length in pixels.shape[:2])
    resampling = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.LANCZOS
    file = io.BytesIO()
    Image.fromarray(pixels).resize((width, height), resampling).save(file, "JPEG", quality=75)
    return base64.b64encode(file.getvalue()).decode()
