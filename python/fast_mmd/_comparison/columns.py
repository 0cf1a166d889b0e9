"""The levels of a column: small codes for its cells, fitted without knowing their tables.

A missing cell has the code `n_levels`. There is a level for whatever the fitted sample lacked.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fast_mmd import _core, _wording
from fast_mmd._comparison.scales import GREATEST, LEAST, Kind, Scale, kind_of
from fast_mmd._comparison.traits import Trait
from fast_mmd._domains.columns import Column, as_objects, category_name

#: An ordered column with no more values than this has a band for each.
MAX_VALUES = 256

_N_BANDS = 128
_MAX_HEAPS = 64
_LEAST_HEAP = 3
_OUTER_BANDS = 0.25, 1, 4  # Their distances from the sample's ends, in units of its range.
_FEW_BUCKETS, _MANY_BUCKETS = 16, 256
_MISSING_BITS = ~np.uint64(0)


@dataclass(frozen=True, eq=False)
class Bands:
    """An ordered column, cut at `edges`. A heap of equal values has a band of its own.

    `counts`, `lows` and `highs` describe the sample's values in each band. `is_single` marks the
    bands in which no row of either table can have another value.
    """

    name: Hashable
    scale: Scale
    edges: np.ndarray
    counts: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    is_single: np.ndarray

    @classmethod
    def fit(cls, name: Hashable, scale: Scale, values: np.ndarray, is_whole: bool) -> Bands:
        """Cut a pooled sample's values. `is_whole` says that the tables have no other rows."""
        values = np.sort(scale.present(values))
        if not values.size:
            none: np.ndarray = np.zeros(1, scale.dtype)
            return cls(name, scale, none[:0], np.zeros(1, int), none, none, np.zeros(1, bool))
        # Edges lie only in real gaps, so that rounding cannot put equal values in two bands.
        starts = np.flatnonzero(np.r_[True, values[1:] > (values + scale.slack(values))[:-1]])
        counts = np.diff(starts, append=len(values))
        lows, highs = values[starts], values[starts + counts - 1]
        lower, upper = lows - scale.slack(lows) / 2, _next_up(highs + scale.slack(highs) / 2)
        if scale.dtype is np.int64:
            lower, upper = lows, np.minimum(highs, GREATEST - 1) + 1
        heaps, cuts = _heaps_and_cuts(counts)
        if is_whole:
            edges = lower[np.setdiff1d(np.r_[cuts, heaps, heaps + 1], [0, len(counts)])]
        else:
            bounds = lower[np.r_[0, cuts, heaps]], upper[np.r_[heaps, -1]], _outer_edges(values)
            edges = np.unique(np.concatenate(bounds))
        bands = edges.searchsorted(lows, side="right")
        firsts = bands.searchsorted(np.arange(len(edges) + 1))
        n_values = np.diff(firsts, append=len(bands))
        is_single = n_values == 1 if is_whole else np.isin(np.arange(len(firsts)), bands[heaps])
        sizes = np.bincount(bands, counts, len(firsts)).astype(int)
        ends = lows.take(firsts, mode="clip"), highs.take(firsts + n_values - 1, mode="clip")
        return cls(name, scale, edges, sizes, *ends, is_single)

    @property
    def kind(self) -> Kind:
        return self.scale.kind

    @property
    def n_levels(self) -> int:
        return len(self.counts)

    def encode(self, cells: pd.Series, table: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's level, and 64 bits that tell it from other cells."""
        values = self.scale.values(cells, table)
        codes = _core.find_bands((values, np.require(self.edges, None, ["C", "A"])))
        return codes, _bits(values)


@dataclass(frozen=True, eq=False)
class Categories:
    """A level for each of the sample's commonest `categories`, and then buckets for all others.

    If `as_text`, one table has "7" or "True" where the other has 7 or True, and all are text.
    """

    name: Hashable
    categories: tuple[Any, ...]
    counts: np.ndarray
    as_text: bool
    kind: Kind = "category"

    @classmethod
    def fit(
        cls, name: Hashable, samples: Sequence[pd.Series], as_text: bool, most: int, is_whole: bool
    ) -> Categories:
        """Count a pooled sample's categories, of which at most `most` get a level."""
        found = list(map(_factorize, samples))
        labels = np.concatenate([_spelled(own) if as_text else own for _, own in found])
        sizes = np.concatenate([np.bincount(codes + 1)[1:] for codes, _ in found])
        # They are sorted, since the order in which they appear would tell the tables apart.
        column = Column.fit(pd.Series(labels, dtype=object), "the tables", categorical=True)
        categories = column.categories or ()
        counts = np.bincount(column.encode(labels), sizes, len(categories)).astype(int)
        order = np.argsort(-counts, kind="stable")[:most]
        has_many = len(counts) > most or (not is_whole and (counts == 1).sum() > _FEW_BUCKETS)
        n_buckets = _MANY_BUCKETS if has_many else 0 if is_whole else _FEW_BUCKETS
        commonest = tuple(categories[code] for code in order)
        return cls(name, commonest, np.r_[counts[order], np.zeros(n_buckets, int)], as_text)

    @property
    def n_levels(self) -> int:
        return len(self.counts)

    def encode(self, cells: pd.Series, table: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's level, and 64 bits that tell it from other cells."""
        codes, _, levels, bits = self.look_up(cells)
        levels, bits = np.append(levels, np.uint16(self.n_levels)), np.append(bits, _MISSING_BITS)
        return levels[codes], bits[codes]

    def look_up(self, cells: pd.Series) -> tuple[np.ndarray, ...]:
        """Number the distinct cells, and return their labels, their levels and their bits."""
        codes, labels = _factorize(cells)
        labels = _spelled(labels) if self.as_text else labels
        levels = np.array([self._levels.get(label, -1) for label in labels.tolist()], int)
        bits = levels.astype(np.uint64)
        if (is_new := levels < 0).any():
            bits[is_new] = pd.util.hash_array(_spelled(labels[is_new]), categorize=False)
            n_buckets = self.n_levels - len(self.categories)
            if not n_buckets:
                raise ValueError(f"column {self.name!r} changed while it was read: save it first")
            levels[is_new] = len(self.categories) + bits[is_new] % np.uint64(n_buckets)
        return codes, labels, levels.astype(np.uint16), bits

    @cached_property
    def _levels(self) -> dict[Hashable, int]:
        return {category: level for level, category in enumerate(self.categories)}


@dataclass(frozen=True, eq=False)
class Identifiers:
    """A column that names its rows. Only missing cells and a `placeholder` can be compared."""

    name: Hashable
    placeholder: str | None
    kind: Kind = "category"

    @property
    def n_levels(self) -> int:
        return 1 if self.placeholder is None else 2

    def encode(self, cells: pd.Series, table: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's level, and 64 bits that tell it from other cells."""
        is_present, bits = cells.notna().to_numpy(), np.zeros(len(cells), np.uint64)
        levels, present = np.full(len(cells), self.n_levels, np.uint16), cells[is_present]
        if kind_of(present) == "number":
            levels[is_present] = self.n_levels - 1
            bits[is_present] = Scale("number", np.int64).values(present, table).view(np.uint64)
        else:
            texts = as_objects(present.astype(str))
            levels[is_present] = 0 if self.placeholder is None else texts != self.placeholder
            bits[is_present] = pd.util.hash_array(texts, categorize=False)
        return levels, bits

    def most_changed(self, shares: np.ndarray) -> tuple[str, slice]:
        """Name and return the level of the placeholder."""
        return f"value {category_label(self.placeholder)}", slice(0, 1)


Levels: TypeAlias = Bands | Categories | Identifiers | Trait


def category_label(category: object, limit: int = 30) -> str:
    """Write a category, in quotes where its spaces would otherwise be invisible."""
    text = category_name(category)
    return _wording.name(text if text and text == text.strip() else repr(text), limit)


def fit_levels(
    name: Hashable,
    samples: dict[str, pd.Series],
    pooled: Sequence[pd.Series],
    *,
    declared: bool,
    most_categories: int,
    is_whole: bool,
) -> Levels:
    """Fit a column's levels to the `pooled` sample, given table by table.

    The column's type is read from `samples`, which have enough rows of even a small table.
    """
    kinds = set(map(kind_of, samples.values())) - {None}
    kind = "category" if declared or len(kinds) != 1 else kinds.pop()
    if kind and kind != "category" and (scale := Scale.fit(kind, list(samples.values()))):
        values = [scale.values(*pair) for pair in zip(pooled, samples, strict=True)]
        return Bands.fit(name, scale, np.concatenate(values), is_whole)
    distinct = {table: _factorize(cells)[1] for table, cells in samples.items()}
    if not declared:
        _refuse_mixed_types(name, samples, distinct)
    contents = set(map(pd.api.types.infer_dtype, distinct.values())) - {"empty"}
    as_text = "string" in contents and len(contents) > 1
    return Categories.fit(name, pooled, as_text, most_categories, is_whole)


def midranks(counts: np.ndarray) -> np.ndarray:
    """Return each level's mid-rank, from -1/2 to 1/2."""
    return (counts.cumsum() - counts / 2) / max(counts.sum(), 1) - 0.5


def scaled_ranks(counts: np.ndarray) -> np.ndarray:
    """Return each level's mid-rank, scaled to unit variance over the rows."""
    ranks = midranks(counts)
    variance = counts @ ranks**2 / max(counts.sum(), 1)
    return ranks / np.sqrt(variance) if variance > 0 else ranks


def _heaps_and_cuts(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the distinct values, return those that get a band alone, and those that start one."""
    if len(counts) <= MAX_VALUES:
        return np.arange(len(counts)), np.arange(0)
    commonest = np.argsort(-counts, kind="stable")[:_MAX_HEAPS]
    n_rows, below = counts.sum(), counts.cumsum() - counts
    # Towards the ends, each band is half as wide as the one before.
    tails = 2 ** np.arange(np.log2(n_rows / _N_BANDS))
    ranks = np.r_[tails, np.arange(1, _N_BANDS) * n_rows / _N_BANDS, n_rows - tails]
    cuts = np.minimum(below.searchsorted(ranks), len(counts) - 1)
    return commonest[counts[commonest] >= _LEAST_HEAP], cuts


def _outer_edges(values: np.ndarray) -> np.ndarray:
    """Return edges beyond a sorted sample, to keep a rare placeholder apart from the true tail."""
    if not (finite := values[np.isfinite(values)]).size:
        return finite
    low, high = float(finite[0]), float(finite[-1])
    edges = [
        end + sign * factor * (high - low)
        for factor in _OUTER_BANDS
        for end, sign in ((low, -1), (high, 1))
    ]
    kept = [edge for edge in edges if LEAST < edge < GREATEST and not low <= edge <= high]
    return np.array(kept, values.dtype)


def _next_up(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.nextafter(values, np.inf)


def _bits(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        # Equal cells must have equal bits, but NaN has many patterns and 0 has two.
        values = np.fmax(values, -np.finfo(float).max)
        values += 0.0
    return values.view(np.uint64)


def _factorize(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    if (found := _number_words(cells)) is not None:
        return found
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"column {cells.name!r} holds values, such as lists, that are neither numbers nor "
            "categories: split it into columns, or leave it out"
        ) from None
    return codes, distinct.astype(object).to_numpy()


def _number_words(cells: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Do what `pd.factorize` does, but faster, if Arrow holds the cells as a few short words."""
    if not isinstance(cells.dtype, pd.StringDtype) or cells.dtype.storage != "pyarrow":
        return None
    texts = cells.array.__arrow_array__()
    texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    if str(texts.type) != "large_string" or not len(texts):
        return None
    _, offsets, text = texts.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    missing = cells.isna().to_numpy() if texts.null_count else np.zeros(0, bool)
    text = np.frombuffer(text or b"", np.uint8)
    found = _core.number_words(np.require(offsets, None, ["A"]), text, missing)
    return found and (found[0], np.array([texts[it].as_py() for it in found[1]], object))


def _spelled(labels: np.ndarray) -> np.ndarray:
    texts = (label if type(label) is str else category_name(label) for label in labels.tolist())
    return np.fromiter(texts, object, len(labels))


def _refuse_mixed_types(
    name: Hashable, samples: dict[str, pd.Series], distinct: dict[str, np.ndarray]
) -> None:
    """Refuse numbers or dates with text among them, which would all become categories."""
    held, kinds, has_booleans = [], set(), False
    for table, cells in samples.items():
        values = distinct[table]
        content = pd.api.types.infer_dtype(values)
        if content.startswith(("mixed", "complex")):
            Column.fit(cells, table, categorical=False)
        has_booleans |= content == "boolean"
        if kind := kind_of(pd.Series(values, dtype=object)):
            kinds.add(kind)
            held.append((kind, values, table))
    if len(kinds) < 2 or (has_booleans and "number" in kinds):
        return
    first, second = (
        f"{'text' if kind == 'category' else f'{kind}s'} such as "
        f"{_wording.quoted(_telling_cell(values))} in {table}"
        for kind, values, table in held
    )
    raise ValueError(
        f"column {name!r} holds {first}, but {second}: give it one type in both tables, or list "
        "it in categorical or ignore"
    )


def _telling_cell(values: np.ndarray) -> Any:
    """Return a value that is no number, since it is what made the others text, or else any."""
    return values[pd.to_numeric(pd.Series(values).astype(str), errors="coerce").isna().argmax()]
