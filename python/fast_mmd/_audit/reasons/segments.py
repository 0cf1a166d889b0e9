"""Groups of instances: those that the user names, and one on which the reasons are weaker."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._containers import as_array, column_names, is_missing, load
from fast_mmd._domains.columns import category_name
from fast_mmd._plain import Key
from fast_mmd._report.records import MIN_SEGMENT, InstanceRecord, Segment
from fast_mmd._wording import column, listing, name, number

_MAX_SEGMENTS = 100
_FEW_NUMBERS = 10  # A column with more values than this is cut into ranges.
_CUTS = (1 / 2, 1 / 3, 2 / 3)
_MIN_GAP = 0.2
_ALPHA, _PERMUTATIONS = 0.05, 999
_MAX_SEARCHED = 2_000


def given_segments(by: Any, instances: Any, table: pd.DataFrame | None, n: int) -> list[Segment]:
    """Return the segments of `by`: a column of the instances' `table`, or a label for each."""
    if by is None:
        return []
    by = load(by)
    if isinstance(by, Hashable) and table is not None and by in table.columns:
        title, labels = column(by), table[by]
    elif isinstance(by, (str, bytes, Mapping)) or not isinstance(by, Iterable):
        columns = "" if table is None else f"one of the columns ({listing(list(table))}), or "
        raise ValueError(f"by must be {columns}a label for each instance, not {by!r}")
    else:
        labels = _one_for_each(by, instances, n)
        title = "by" if labels.name in (None, 0, "") else name(labels.name)
    if _is_quantity(labels):
        masks = dict(_ranges(title, labels, _CUTS[:1]))
        masks |= {f"{title} is missing": labels.isna().to_numpy()} if labels.hasnans else {}
        return [Segment(Key.of(text), text, _positions(mask)) for text, mask in masks.items()]
    codes, values = pd.factorize(labels.astype(object), use_na_sentinel=False)
    if len(values) > _MAX_SEGMENTS:
        raise ValueError(
            f"by has {len(values):,} different labels, and the limit is {_MAX_SEGMENTS}: merge "
            "the rare ones"
        )
    segments = [
        Segment(Key.of(value), _category(title, value), _positions(codes == code))
        for code, value in enumerate(values)
    ]
    return sorted(segments, key=lambda segment: segment.description)


def weakest_segment(
    records: Sequence[InstanceRecord], table: pd.DataFrame | None, rng: np.random.Generator
) -> Segment | None:
    """Search the labels, outputs and any `table`'s columns for a segment of lower strength.

    The p-value is that of the best candidate, among the best of each permutation of the strengths.
    """
    tallies = np.array([record.tally("strength") or (0, 0) for record in records], dtype=float)
    searched = rng.permutation(np.flatnonzero(tallies[:, 1] > 0))[:_MAX_SEARCHED]
    tallies = tallies[searched]
    # Each instance counts alike, or a few with large effects would decide every permutation.
    strengths = np.clip(tallies[:, 0] / tallies[:, 1], -1, 1)
    if len(searched) < 2 * MIN_SEGMENT or np.ptp(strengths) < _MIN_GAP:
        return None
    columns = [] if table is None else [(column(key), cells) for key, cells in table.items()]
    columns += [
        ("label", pd.Series([record.label.value for record in records], dtype=object)),
        ("output", pd.Series([record.prediction for record in records], dtype=float)),
        ("the number of parts", pd.Series([record.n_parts for record in records])),
    ]
    candidates = [
        (text, mask)
        for title, cells in columns
        for text, mask in _candidates(title, cells)
        if MIN_SEGMENT <= mask[searched].sum() <= len(searched) - MIN_SEGMENT
    ]
    if not candidates:
        return None
    members = np.array([mask[searched] for _, mask in candidates], dtype=float)
    inside, outside = members @ tallies, (1 - members) @ tallies
    gaps = outside[:, 0] / outside[:, 1] - inside[:, 0] / inside[:, 1]
    if gaps.max() < _MIN_GAP:
        return None
    shuffled = rng.permuted(np.tile(strengths, (_PERMUTATIONS, 1)), axis=1)
    shortfalls = strengths.mean() - np.vstack([strengths, shuffled]).T
    statistics = members @ shortfalls / members.std(axis=1, keepdims=True)
    best = int(np.argmax(np.where(gaps >= _MIN_GAP, statistics[:, 0], -np.inf)))
    pvalue = float(np.mean(statistics.max(axis=0) >= statistics[best, 0] - 1e-9))
    text, mask = candidates[best]
    found = Segment(Key.of(text), text, _positions(mask), records[0].explainer, pvalue)
    return found if pvalue <= _ALPHA else None


def _one_for_each(by: Any, instances: Any, n: int) -> pd.Series:
    if isinstance(by, pd.Series) and isinstance(instances, (pd.DataFrame, pd.Series)):
        if by.index.is_unique and instances.index.isin(by.index).all():
            by = by.loc[instances.index]
        elif len(by) == n and not (
            by.index.equals(instances.index) or isinstance(by.index, pd.RangeIndex)
        ):
            raise ValueError(
                "by has other index labels than instances: give by.to_numpy() if its labels are "
                "theirs, in order"
            )
    if column_names(by) or len(getattr(by, "shape", ())) > 1:
        raise ValueError("by must be one column: to cross several, join their labels into one")
    labels = pd.Series(
        list(by) if isinstance(by, (list, tuple)) else as_array(by).tolist(),
        name=getattr(by, "name", None),
    )
    if len(labels) != n:
        raise ValueError(f"by must have a label for each of {n:,} instances, not {len(labels):,}")
    return labels


def _candidates(title: str, cells: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    if _is_quantity(cells):
        yield f"{title} is missing", cells.isna().to_numpy()
    else:
        try:
            codes, values = pd.factorize(cells.astype(object), use_na_sentinel=False)
        except TypeError:  # An ignored column may hold anything, such as lists.
            return
        for code in np.argsort(-np.bincount(codes), kind="stable")[:_MAX_SEGMENTS]:
            yield _category(title, values[code]), codes == code
    if cells.dtype.kind in "iuf":
        yield from _ranges(title, cells, _CUTS)


def _ranges(
    title: str, cells: pd.Series, cuts: Sequence[float]
) -> Iterator[tuple[str, np.ndarray]]:
    values = cells.to_numpy(float, na_value=np.nan)
    if not len(ordered := np.unique(values[np.isfinite(values)])) > 1:
        return
    for quantile in np.quantile(values[np.isfinite(values)], cuts, method="lower"):
        place = min(int(np.searchsorted(ordered, quantile)), len(ordered) - 2)
        cut = _between(*ordered[place : place + 2])
        yield f"{title} <= {number(cut, 15)}", values <= cut
        yield f"{title} > {number(cut, 15)}", values > cut


def _between(low: float, high: float) -> float:
    """Return a short number that parts two values, so that a label need not quote a row."""
    cuts = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 16))
    return next((cut for cut in cuts if low <= cut < high), low)


def _is_quantity(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf" and cells.nunique() > _FEW_NUMBERS


def _category(title: str, value: Any) -> str:
    return f"{title} is missing" if is_missing(value) else f"{title} = {name(category_name(value))}"


def _positions(mask: np.ndarray) -> tuple[int, ...]:
    return tuple(np.flatnonzero(mask).tolist())
