"""Spelling a file's categories as the user's fitted encoders know them.

An encoder that ignores unknown categories would take "?" for a missing value that it knows as
NaN, or "Private" for the " Private" of a padded training file, without any error.
"""

from __future__ import annotations

import logging
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._files.cells import is_missing
from fast_mmd._files.names import listing, quoted

_log = logging.getLogger(__name__)


def respell(rows: pd.DataFrame, model: Any) -> pd.DataFrame:
    """Return `rows` with the model's spellings, and warn of categories that it has never seen."""
    rows = rows.copy()
    for name, categories in _known_categories(getattr(model, "best_estimator_", model), ()):
        if name not in rows or rows[name].dtype.kind in "biuf":
            continue
        known = set(categories)
        by_meaning = {None: np.nan} | {_meaning(each): each for each in categories}
        column = rows[name].astype(object)
        present = column.dropna().unique()
        spelling = {v: v if v in known else by_meaning.get(_meaning(v), v) for v in present}
        rows[name] = column.map(spelling).astype(object).where(column.notna(), by_meaning[None])
        if unknown := [v for v in present if _meaning(v) not in by_meaning]:
            _log.warning(
                f"the model was not fitted on {listing(unknown)} in column {quoted(name)}."
            )
    return rows


def _meaning(category: Any) -> str | None:
    text = unicodedata.normalize("NFC", str(category).strip())
    return None if pd.isna(category) or is_missing(text) else text


def _known_categories(step: Any, names: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
    """Yield each column that a scikit-learn encoder within `step` reads, with its categories."""
    names = getattr(step, "feature_names_in_", names)
    categories = getattr(step, "categories_", ())
    if len(categories) == len(names):
        yield from zip(names, map(list, categories), strict=True)
    for _, inner in getattr(step, "steps", ()):
        yield from _known_categories(inner, names)
    for _, inner, _ in getattr(step, "transformers_", ()):
        yield from _known_categories(inner, ())
