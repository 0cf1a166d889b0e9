"""The faults of an explainer that show only across all of its instances."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from fast_mmd._audit.outcome import Outcome
from fast_mmd._explainers.sums import OTHER_MODEL, judge_sums
from fast_mmd._report.contradictions import TOLERATED_SHARE
from fast_mmd._report.pooling import difference, pool
from fast_mmd._report.records import MIN_SEGMENT, InstanceRecord, Note, Reading

_SKIPPED = "Too many instances were skipped for the others to speak for all."
_MISSCALED = (
    "The slopes are too {size}: at {factor} their size, they would follow the model better. Check "
    "that they are for a rise of 1 in each column's own units, and not in standardized ones."
)
_OTHER_BASELINE = (
    "The weights start from other rows than the reference. They add up to a {move} also where the "
    "output is {side} than the reference's usual one. Effects are measured against the reference, "
    "so give it the rows that the weights start from, such as all applicants and not only those "
    "refused."
)
_NEARLY_ALL = 0.9


def find_notes(
    outcomes: Sequence[Outcome],
    records: Sequence[InstanceRecord],
    reading: Reading,
    outputs: np.ndarray | None,
) -> Iterator[Note]:
    """Yield the notes on one explainer, whose `records` have its weights under that `reading`.

    `outputs` are the model's on the reference, if the effects are measured against its rows.
    """
    explainer, n = records[0].explainer, len(records)
    yield from _counted(explainer, outcomes)
    n_skipped = sum(record.skipped is not None for record in records)
    if TOLERATED_SHARE * n < n_skipped < n:
        yield Note(explainer, _SKIPPED, n_skipped, is_blind_spot=True)
    if reading.is_bare and (text := _misscaled(outcomes, reading.in_log_odds)):
        yield Note(explainer, text, n, is_blind_spot=True)
    if outputs is None or reading.kind != "contribution":
        return
    if text := _other_baseline(outcomes, records, outputs):
        yield Note(explainer, text, n)


def _counted(explainer: str, outcomes: Sequence[Outcome]) -> Iterator[Note]:
    """Count the instances' own notes. Whether SHAP values fit the model takes all of them."""
    texts = Counter(text for outcome in outcomes for text in outcome.notes)
    sums = [outcome.sum for outcome in outcomes if outcome.sum]
    if OTHER_MODEL in texts and sums:
        n_missed = texts.pop(OTHER_MODEL)
        if text := judge_sums(sums):
            texts[text] = n_missed
    # A similar model's values can score well. A few misses may be shap's rounding of thresholds.
    is_foreign = 2 * texts[OTHER_MODEL] > len(sums)
    for text, count in texts.items():
        yield Note(explainer, text, count, is_blind_spot=is_foreign and text == OTHER_MODEL)


def _misscaled(outcomes: Sequence[Outcome], in_log_odds: bool) -> str | None:
    """Say so if a multiple of the slopes clearly fits better. A fifth of the true ones passes."""
    slopes = [each.claims.slopes for each in outcomes if each.claims and each.claims.slopes]
    fits = [(each.fits(in_log_odds)[-1], *each.rescaled[in_log_odds]) for each in slopes]
    own, *others = (
        {i: fit for i, each in enumerate(fits) if not isinstance(fit := each[scale], str)}
        for scale in range(3)
    )
    words = ("small", "three times"), ("large", "a third of")
    for other, (size, factor) in zip(others, words, strict=True):
        # Slopes that point the wrong way also gain from shrinking.
        if difference(other, own).low > 0 and pool(other).low > 0:
            return _MISSCALED.format(size=size, factor=factor)
    return None


def _other_baseline(
    outcomes: Sequence[Outcome], records: Sequence[InstanceRecord], outputs: np.ndarray
) -> str | None:
    """Say so if the contributions' sums follow the output, but keep one sign past its usual value.

    That is the mean or the median, since a link such as the log-odds moves it between the two.
    """
    usual = np.array([outputs.mean(axis=0), np.median(outputs, axis=0)])
    rows = [
        (sum(weight for _, weight in one.terms), *(one.prediction - usual[:, each.claims.column]))
        for each, one in zip(outcomes, records, strict=True)
        # A surrogate has a baseline of its own, and a record keeps only the largest terms.
        if each.claims and not one.tally("error_at_instance") and len(one.terms) == one.n_parts
    ]
    figures = pd.DataFrame(np.reshape(rows, (-1, 3)))
    if not figures.corr("spearman").to_numpy()[0, 1] > _NEARLY_ALL:
        return None
    sums, *rises = np.sign(figures.to_numpy().T)
    for sign, move, side in (1, "rise", "lower"), (-1, "fall", "higher"):
        n_against = np.sum((sums == sign) & (rises[0] == -sign) & (rises[1] == -sign))
        is_common = n_against >= max(MIN_SEGMENT, TOLERATED_SHARE * len(rows))
        if is_common and np.mean(sums == sign) >= _NEARLY_ALL:
            return _OTHER_BASELINE.format(move=move, side=side)
    return None
