"""How a column or a pair changed, in words. None of this enters the test.

The sums say where to look. One more pass then counts exactly what a sentence will claim, with its
bounds as they will be printed. Shares are of the values that are present.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fast_mmd._comparison.columns import Bands, Categories, Levels, category_label, midranks
from fast_mmd._comparison.effects import Alarms
from fast_mmd._comparison.features import Pair, most_changed
from fast_mmd._comparison.fit import Features
from fast_mmd._comparison.scales import TIME_UNITS
from fast_mmd._comparison.scan import FEWEST_LEVELS, Scan
from fast_mmd._domains.columns import category_name
from fast_mmd._wording import count, fixed, name, percent, series

#: A label, and the two tables' counts.
Bar: TypeAlias = tuple[Any, ...]
#: A bound as it is printed, and the value that this stands for.
_Bound: TypeAlias = tuple[str, Any]

_MAX_BARS = 10
_MAX_NAMED = 2
_NOTABLE_PART = 1 / 3  # A category's part of the change, against the largest, to be named.
_MAX_MIDDLE_ROWS = 8192  # More rows in the median's band are counted on a grid.
_MAX_OPENED_ROWS = 200_000  # In the buckets whose categories are looked up.
_LEAST_ROUNDED = 0.1  # The change in the share of multiples that can pass for rounding.
_LEAST_VANISHED = 8  # The rows that a value should have had, on average, to be told as gone.


class ColumnInquiry:
    """A column's change, given each table's `totals` by level. This class tells of missing cells.

    `ask` counts in the rows of the columns `names`, if there are any: first in those before the
    change, and then, given the merged answer, in those after it. `tell` takes both answers.
    """

    def __init__(self, column: Levels, totals: np.ndarray, found: Alarms) -> None:
        self.names: list[Hashable] = []
        self._name, self._totals, self._found = column.name, totals, found
        self._counts, self._sizes = totals[:, :-1], totals[:, :-1].sum(axis=1)

    @staticmethod
    def of(column: Levels, totals: np.ndarray, found: Alarms) -> ColumnInquiry:
        if isinstance(column, Bands):
            return _OrderedInquiry(column, totals, found)
        if isinstance(column, Categories):
            return _CategoryInquiry(column, totals, found)
        return (_TraitInquiry if column.n_levels > 1 else ColumnInquiry)(column, totals, found)

    def ask(self, rows: pd.DataFrame, table: str, before: Any) -> Any:
        return None

    def tell(self, before: Any, after: Any) -> str:
        """Return the change in words. What is only chance beside it is left out."""
        missing, found, words = self._totals[:, -1] / self._totals.sum(axis=1), self._found, []
        shift, novelties = self._describe(before, after) if self._sizes.all() else ([], [])
        if np.ptp(missing) > 0 and (found.missing or not any(found)):
            words.append(f"missing {_from_to(*missing)}")
        if found.in_values or not found.missing:
            words += shift
        return "; ".join(words + novelties) or "none"

    def bars(self, before: Any, after: Any) -> list[tuple[str, float, float]]:
        """Return labels for some parts of the rows, each with its share before and after."""
        (m, n), missing = self._totals.sum(axis=1), self._totals[:, -1]
        bars = self._bars(before, after) + ([("(missing)", *missing)] if missing.any() else [])
        return [(label, float(a / m), float(b / n)) for label, a, b in bars]

    def _describe(self, before: Any, after: Any) -> tuple[list[str], list[str]]:
        """Say how the bulk of the values moved, and what is new among them."""
        return [], []

    def _bars(self, before: Any, after: Any) -> list[Bar]:
        return [("(present)", *self._sizes)]


class _TraitInquiry(ColumnInquiry):
    """The share of a trait, or of an identifier's placeholder."""

    def __init__(self, column: Any, totals: np.ndarray, found: Alarms) -> None:
        super().__init__(column, totals, found)
        self._label, levels = column.most_changed(self._counts / self._sizes.clip(1)[:, None])
        self._inside = self._counts[:, levels].sum(axis=1)

    def _describe(self, before: Any, after: Any) -> tuple[list[str], list[str]]:
        shares = self._inside / self._sizes
        return [f"{self._label} {_from_to(*shares)}"] if np.ptp(shares) else [], []

    def _bars(self, before: Any, after: Any) -> list[Bar]:
        return [(self._label, *self._inside), ("(others)", *(self._sizes - self._inside))]


class _CategoryInquiry(ColumnInquiry):
    """Categories that the sample lacked share buckets. Those that differ most are counted apart."""

    def __init__(self, column: Categories, totals: np.ndarray, found: Alarms) -> None:
        super().__init__(column, totals, found)
        self._column, buckets = column, self._counts[:, len(column.categories) :]
        ranking = np.argsort(-_chi_square_parts(buckets, self._sizes), kind="stable")
        ranking = ranking[buckets[:, ranking].any(axis=0)]
        n_opened = buckets[:, ranking].sum(axis=0).cumsum().searchsorted(_MAX_OPENED_ROWS)
        self._opened = len(column.categories) + ranking[: max(n_opened, _MAX_NAMED)]
        self._sees_all = len(self._opened) == len(ranking)
        self.names = [self._name] if self._opened.size else []

    def ask(self, rows: pd.DataFrame, table: str, before: Any) -> dict[Hashable, int]:
        codes, labels, levels, _ = self._column.look_up(rows[self._name])
        is_opened, counts = np.isin(levels, self._opened), np.bincount(codes + 1)[1:]
        return dict(zip(labels[is_opened].tolist(), counts[is_opened].tolist(), strict=True))

    def _ranked(self, before: Any, after: Any) -> tuple[list[Any], np.ndarray, np.ndarray]:
        """Return the known categories, their counts, and their places by falling chi-square."""
        before, after = before or {}, after or {}
        others, n_own = sorted(before | after, key=category_name), len(self._column.categories)
        labels = [*self._column.categories, *others]
        counted = np.array([[own.get(it, 0) for it in others] for own in (before, after)], int)
        counts = np.hstack([self._counts[:, :n_own], counted])
        ranking = np.argsort(-_chi_square_parts(counts, self._sizes), kind="stable")
        return labels, counts, ranking[counts[:, ranking].any(axis=0)]

    def _bars(self, before: Any, after: Any) -> list[Bar]:
        labels, counts, ranking = self._ranked(before, after)
        shown = np.sort(ranking[:_MAX_BARS])
        bars = [(category_label(labels[level]), *counts[:, level]) for level in shown]
        rest = self._sizes - counts[:, shown].sum(axis=1)
        return [*bars, ("(others)", *rest)] if rest.any() else bars

    def _describe(self, before: Any, after: Any) -> tuple[list[str], list[str]]:
        labels, counts, ranking = self._ranked(before, after)
        shares, parts = counts / self._sizes[:, None], _chi_square_parts(counts, self._sizes)
        # An old category is named only if its part is notable beside that of all new ones. Chance
        # makes as many vanish as appear, so the part of those that vanished is taken off.
        surplus = parts[counts[0] == 0].sum() - parts[counts[1] == 0].sum()
        largest = parts.max(initial=max(surplus, 0))
        is_notable = (counts[0] > 0) & (counts.sum(axis=0) > 1) & (parts > _NOTABLE_PART * largest)
        moved = ranking[is_notable[ranking]][:_MAX_NAMED]
        shift = [f"{category_label(labels[j])} {_from_to(*shares[:, j])}" for j in moved]
        if not (new := ranking[counts[0, ranking] == 0]).size:
            return shift, []
        common = new[counts[1, new] > _NOTABLE_PART * counts[1, new[0]]][:_MAX_NAMED]
        new = new if self._sees_all else common
        names = series([category_label(labels[j]) for j in common], len(new) - len(common))
        noun = "category" if len(new) == 1 else "categories"
        return shift, [f"new {noun} {names} in {percent(shares[1, new].sum())} of values"]


class _OrderedInquiry(ColumnInquiry):
    def __init__(self, column: Bands, totals: np.ndarray, found: Alarms) -> None:
        super().__init__(column, totals, found)
        self._column, self._scale = column, column.scale
        self.names = [self._name] if self._sizes.any() else []
        self._sampled = np.flatnonzero(column.counts)
        self._ranges: dict[str, tuple[_Bound | None, _Bound | None]] = {}
        self._stretch: tuple[int, int] | None = None
        self._steps: list[Any] = []
        if not self._sizes.all():
            return
        below, pooled = self._counts.cumsum(axis=1), self._counts.sum(axis=0)
        # The places of each table's one or two middle values, and the bands that they lie in.
        self._places = np.column_stack([(self._sizes - 1) // 2, self._sizes // 2])
        self._middles = np.array(list(map(np.searchsorted, below, self._places + 1)))
        gaps = abs(np.diff(below / self._sizes[:, None], axis=0)[0])
        self._widest = gaps.max()
        if self._widest > 0 and (bound := self._bound(int(gaps.argmax()) + 1, is_lower=True)):
            self._ranges["widest"] = bound, None
        if found.scan and np.count_nonzero(pooled) >= FEWEST_LEVELS:
            levels = Scan(column, pooled).stretch(self._counts[1])
            self._stretch = first, last = int(levels[0]), int(levels[-1])
            lower, upper = self._bound(first, is_lower=True), self._bound(last + 1, is_lower=False)
            if (lower or upper) and not (first == last and column.is_single[first]):
                self._ranges["scan"] = lower, upper
            self._steps = self._rounding_steps()

    def ask(self, rows: pd.DataFrame, table: str, before: Any) -> dict[str, Any]:
        values = self._scale.present(self._scale.values(rows[self._name], table))
        if not values.size:
            return {}
        ends = [values.min(), values.max()]
        answer: dict[str, Any] = {"ends": ends}
        if not self._sizes.all():
            return answer
        answer["middle"] = {
            band: self._count_band(values, band, before)
            for band in self._middles[int(before is not None)]
        }
        for key, (lower, upper) in self._ranges.items():
            inside = np.ones(len(values), bool)
            if lower:
                inside &= values > lower[1] + self._scale.slack(lower[1])
            if upper:
                inside &= values < upper[1] - self._scale.slack(upper[1])
            answer[key] = np.count_nonzero(inside)
        answer["multiples"] = np.array(
            [self._scale.are_multiples(values, it).sum() for it in self._steps]
        )
        if before is not None:
            answer["under"] = self._beyond(-values, -min(before["ends"]), -ends[0])
            answer["over"] = self._beyond(values, max(before["ends"]), ends[1])
        return answer

    def _beyond(self, values: np.ndarray, bound: Any, most: Any) -> tuple[int, list, list]:
        """Count the values over `bound`, and return the nearest ones on either side of it."""
        if most <= (limit := bound + self._scale.slack(bound)):
            return 0, [most], []
        is_over = values > limit
        within = [] if is_over.all() else [values[~is_over].max()]
        return int(is_over.sum()), within, [values[is_over].min()]

    def _count_band(self, values: np.ndarray, band: int, before: Any) -> dict[Any, int]:
        """Count the values in a band, on a grid finer than any sentence if there are many."""
        edges, n_rows = self._column.edges, self._counts[int(before is not None), band]
        if self._column.is_single[band]:
            return {}
        inside = values >= edges[band - 1] if band else np.ones(len(values), bool)
        own = values[inside & (values < edges[band])] if band < len(edges) else values[inside]
        width = float(self._column.highs[band]) - float(self._column.lows[band])
        if n_rows > _MAX_MIDDLE_ROWS and 0 < width < math.inf:
            step = 10 ** (math.floor(math.log10(width)) - 3)
            if own.dtype.kind == "f":
                own = np.rint(own / step) * step
            elif self._scale.kind != "number":
                own = own // max(step, 1) * max(step, 1)
        distinct, counts = np.unique(own, return_counts=True)
        return dict(zip(distinct.tolist(), counts.tolist(), strict=True))

    def _median(self, side: int, answer: dict[str, Any]) -> Any:
        middle = []
        for place, band in zip(self._places[side], self._middles[side], strict=True):
            counts = answer["middle"][band] or {self._column.lows[band].item(): place + 1}
            values = sorted(counts)
            below = self._counts[side, :band].sum() + np.cumsum([counts[it] for it in values])
            middle.append(values[min(below.searchsorted(place + 1), len(values) - 1)])
        if self._scale.dtype is np.int64:
            return sum(middle) // 2
        median = middle[0] / 2 + middle[1] / 2
        return 0.0 if math.isnan(median) else median  # Between the two infinities.

    def _bound(self, band: int, *, is_lower: bool) -> _Bound | None:
        """Return a short bound near the start of a band, for values above it or for those below."""
        place = self._sampled.searchsorted(band)
        lows, highs = (
            ends[self._sampled].tolist() for ends in (self._column.lows, self._column.highs)
        )
        if place == (0 if is_lower else len(lows)):
            return None
        if not is_lower:  # Mirror the values, and find a lower bound.
            lows, highs = [-x for x in highs[::-1]], [-x for x in lows[::-1]]
            place = len(lows) - place
        sign, value = 1 if is_lower else -1, highs[place - 1]
        # The bound may stray a little into the bands on either side.
        least, limit = value - _quarter(lows[place - 1], value), math.inf
        if place < len(lows):
            limit = lows[place] + _quarter(lows[place], highs[place])
        candidates = [value] if math.isinf(limit - value) else [value, value + (limit - value) / 2]
        for row in zip(*(self._scale.spellings(sign * it) for it in candidates), strict=False):
            for text, meant in row:
                # A bound that only rounding keeps from a value would count it on the wrong side.
                if least <= sign * meant < limit - self._scale.slack(limit):
                    return text, meant
        return None

    def _rounding_steps(self) -> list[Any]:
        """Return the round numbers of which only some of the sample's values are multiples."""
        ends = np.r_[self._column.lows[self._sampled], self._column.highs[self._sampled]]
        ends = ends[np.isfinite(ends)]
        if self._scale.kind != "number":
            steps: list[Any] = list(TIME_UNITS.values())
        elif self._scale.dtype is np.float64 and ends.size and 0 < np.ptp(ends) < 1e15:
            top = math.floor(math.log10(np.ptp(ends)))
            steps = [
                first * 10.0**power for power in range(top, top - 8, -1) for first in (5, 2, 1)
            ]
        else:
            return []
        return [
            step
            for step in steps
            if 0 < self._scale.are_multiples(ends[ends != 0], step).sum() < np.count_nonzero(ends)
        ]

    def _describe(self, before: Any, after: Any) -> tuple[list[str], list[str]]:
        answers = before, after
        scanned, shift = list(self._scanned(*answers)), []
        if self._found.values or not scanned:
            medians = self._scale.apart([self._median(*pair) for pair in enumerate(answers)])
            shift += [f"median from {medians[0]} to {medians[1]}"] if len(set(medians)) > 1 else []
            shift += self._range_words("widest", *answers)
        if self._stretch and not scanned and not self._found.values:
            shift = self._range_words("scan", *answers) or shift
        return scanned + shift, list(self._out_of_range(*answers))

    def _scanned(self, before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
        """Name the rounding, the one value or the vanished values that the scan saw."""
        if self._stretch is None:
            return
        shares = self._counts / self._sizes[:, None]
        multiples = np.array([before["multiples"], after["multiples"]]) / self._sizes[:, None]
        gaps = abs(multiples[1] - multiples[0])
        # A shift or one heap also changes the share of multiples, but by no more than itself.
        explained = max(self._widest, abs(shares[1] - shares[0]).max())
        least = max(_LEAST_ROUNDED, 1.5 * explained, 2 * np.sqrt((1 / self._sizes).sum()))
        best = int(np.argmax(gaps > 0.95 * gaps.max())) if gaps.size else 0  # The coarsest.
        is_rounded, vanished = gaps.size and gaps[best] > least, self._vanished()
        first, last = self._stretch
        if is_rounded and (not vanished or multiples[:, best].max() > 0.95):
            yield f"{self._scale.multiples_of(self._steps[best])} {_from_to(*multiples[:, best])}"
            return
        if first == last and self._column.is_single[first]:
            value = self._scale.exactly(self._column.lows[first])
            yield f"value {value} {_from_to(*shares[:, first])}"
        yield from vanished

    def _vanished(self) -> list[str]:
        """Say how many values are gone, if they left holes that chance or a shift would not."""
        before, after = self._counts
        is_gone, (first, *_, last) = (before > 0) & (after == 0), np.flatnonzero(after).repeat(2)
        holes = before[first:last][is_gone[first:last]] * self._sizes[1] / self._sizes[0]
        if len(holes) < 2 or holes.mean() < _LEAST_VANISHED:
            return []
        words = f"{is_gone.sum()} of {np.count_nonzero(before)} old values no longer occur"
        return [words] if self._column.is_single[before > 0].all() else []

    def _range_words(self, key: str, before: dict[str, Any], after: dict[str, Any]) -> list[str]:
        if key not in self._ranges:
            return []
        shares = np.array([before[key], after[key]]) / self._sizes
        words = ("after", "before") if self._scale.kind in ("date", "time") else ("above", "below")
        bounds = [
            f"{word} {it[0]}" for word, it in zip(words, self._ranges[key], strict=True) if it
        ]
        return [f"share {' and '.join(bounds)} {_from_to(*shares)}"] if np.ptp(shares) else []

    def _out_of_range(self, before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
        ends: tuple[tuple[str, int, Callable[[Any], Any], str], ...] = (
            ("under", -1, min, "minimum of {}, down to {}"),
            ("over", 1, max, "maximum of {}, up to {}"),
        )
        for side, sign, extreme, words in ends:
            n_beyond, within, beyond = after[side]
            if not n_beyond:
                continue
            old, new = extreme(before["ends"]), extreme(after["ends"])
            # The old end is written so that just as many values lie beyond it as printed.
            least = max((it - self._scale.slack(it) for it in within), default=-math.inf)
            for (bound, meant), (most, _) in zip(
                *map(self._scale.spellings, (old, new)), strict=False
            ):
                if least <= sign * meant < min(beyond) and bound != most:
                    break
            yield f"{count(n_beyond, 'value')} {side} the old {words.format(bound, most)}"

    def _bars(self, before: Any, after: Any) -> list[Bar]:
        """Cut the bands into a few runs with about as many rows, and the scan's stretch."""
        ends = [end for answer in (before, after) if answer for end in answer["ends"]]
        pooled = self._counts.sum(axis=0)
        used = np.flatnonzero(pooled * self._column.counts)
        if not used.size:
            return [("(present)", *self._sizes)] if ends else []
        tenths = (_MAX_BARS * (midranks(pooled) + 0.5)).astype(int)[used]
        starts = np.flatnonzero(np.diff(tenths, prepend=-1) | (len(used) <= _MAX_BARS))
        if self._stretch and not self._found.values:
            starts = np.union1d(starts, used.searchsorted([self._stretch[0], self._stretch[1] + 1]))
        runs = list(pairwise(np.union1d(starts, [len(used)]).tolist()))
        lows, highs = self._column.lows[used].tolist(), self._column.highs[used].tolist()
        lows[0], highs[-1] = min(ends), max(ends)
        texts = self._scale.apart(
            [it for start, end in runs for it in (lows[start], highs[end - 1])]
        )
        counts = np.add.reduceat(self._counts, [0, *(used[start] for start, _ in runs[1:])], axis=1)
        return [
            (low if low == high else f"{low} to {high}", *own)
            for low, high, own in zip(texts[::2], texts[1::2], counts.T, strict=True)
        ]


class PairInquiry:
    """The correlation of two columns' features that changed most. It is asked as a column is."""

    def __init__(self, features: Features, pair: Pair) -> None:
        self._columns = [features.columns[j] for j in pair]
        self.names = [column.name for column in self._columns]
        # The categories that the pair has no indicators for share one more level.
        sides = zip(self._columns, features.pairs.shapes[pair], strict=True)
        self._shape = [it.n_levels if isinstance(it, Bands) else n + 1 for it, n in sides]

    def ask(self, rows: pd.DataFrame, table: str, before: Any) -> np.ndarray:
        """Count the rows that have both values, by their two levels."""
        first, second = (column.encode(rows[column.name], table)[0] for column in self._columns)
        has_both = (first < self._columns[0].n_levels) & (second < self._columns[1].n_levels)
        places = np.ravel_multi_index([first[has_both], second[has_both]], self._shape, mode="clip")
        return np.bincount(places, minlength=math.prod(self._shape)).reshape(self._shape)

    def tell(self, before: np.ndarray, after: np.ndarray) -> str:
        (old, old_scales), (new, new_scales) = map(self._covariances, (before, after))
        place = most_changed(new - old)
        first, second = map(_feature_name, self._columns, place)
        start, end = (
            fixed(own[place] / scales[place]) if scales[place] > 1e-12 else "undefined"
            for own, scales in ((old, old_scales), (new, new_scales))
        )
        return f"correlation of {first} with {second} from {start} to {end}"

    def _covariances(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the covariance of each two features, and the product of their deviations."""
        shares, sides, deviations = counts / max(counts.sum(), 1), [], []
        for column, own in zip(
            self._columns, (counts.sum(axis=1), counts.sum(axis=0)), strict=True
        ):
            values = midranks(own)[None] if isinstance(column, Bands) else np.eye(len(own))[:-1]
            margin = own / max(own.sum(), 1)
            sides.append(values - (values @ margin)[:, None])
            deviations.append(np.sqrt(sides[-1] ** 2 @ margin))
        return sides[0] @ shares @ sides[1].T, np.outer(*deviations)


Inquiry: TypeAlias = ColumnInquiry | PairInquiry


def joined(*sentences: str) -> str:
    """Join the sentences about a column and its trait, which may share a clause."""
    return "; ".join(dict.fromkeys("; ".join(sentences).split("; ")))


def _feature_name(column: Levels, place: int) -> str:
    if isinstance(column, Categories):
        return f"{name(column.name)} = {category_label(column.categories[place])}"
    return f"the rank of {name(column.name)}"


def _chi_square_parts(counts: np.ndarray, sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    shares = counts / np.maximum(sizes, 1)[:, None]
    return (shares[1] - shares[0]) ** 2 / np.maximum(counts.sum(axis=0), 1)


def _quarter(low: Any, high: Any) -> Any:
    """Return a quarter of a band's width, or 0 if that is not finite."""
    return (high - low) / 4 if math.isfinite(high - low) and high > low else 0


def _from_to(before: float, after: float) -> str:
    """Write a change of share, with as many decimals as it takes to show."""
    texts = percent(before), percent(after)
    for decimals in (1, 2, 3, 4):
        if texts[0] == texts[1]:
            texts = f"{before:.{decimals}%}", f"{after:.{decimals}%}"
    return f"from {texts[0]} to {texts[1]}"
