"""From cuts to changes: which periods each sets against which, how large it is, and its curve."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fast_mmd._changes import curves
from fast_mmd._changes.record import Change, Curve
from fast_mmd._changes.search import CLEAR_GAP, Cut
from fast_mmd._changes.series import Family, Feature, Vectors
from fast_mmd._comparison import effects
from fast_mmd._comparison.columns import Bands
from fast_mmd._comparison.effects import Alarms, Chances
from fast_mmd._comparison.fit import Features
from fast_mmd._comparison.sentences import ColumnInquiry, Inquiry, PairInquiry
from fast_mmd._comparison.sums import CellSums
from fast_mmd._comparison.traits import Trait
from fast_mmd._wording import column

_RAMP_ENDS = 8  # Where nothing precedes or follows a ramp, an eighth of it stands in.
_ANY_CHANGE = Alarms(values=True, scan=False, missing=True)


class Told(NamedTuple):
    """A `change`, and any `inquiry` that its words wait for, in the periods before and after."""

    change: Change
    inquiry: Inquiry | None
    periods: tuple[tuple[int, int], tuple[int, int]]


@dataclass(frozen=True, eq=False)
class _Event:
    """A `cut` of one subject's `family`, and the ranges of periods `before` and `after` it."""

    family: Family
    cut: Cut
    before: tuple[int, int]
    after: tuple[int, int]

    @property
    def cells(self) -> np.ndarray:
        return np.r_[slice(*self.before), slice(*self.after)]

    @property
    def is_after(self) -> np.ndarray:
        return self.cells >= self.after[0]

    def told(
        self,
        names: list[Hashable],
        kind: str,
        effect: float | None,
        curve: Curve,
        words: str | Inquiry,
    ) -> Told:
        text, inquiry = (words, None) if isinstance(words, str) else ("", words)
        change = Change(names, kind, *self.cut.span, effect, self.cut.pvalue, text, curve)
        return Told(change, inquiry, (self.before, self.after))


class Measurer:
    """Measures changes in the sums by period."""

    def __init__(
        self, features: Features, sums: CellSums, vectors: Vectors, rng: np.random.Generator
    ) -> None:
        self._features, self._sums, self._rng = features, sums, rng
        self._owners = {j: name for name, places in vectors.items() for j in places}

    def changes(self, cuts: dict[Family, list[Cut]]) -> Iterator[Told]:
        """Yield the changes, but for those of pairs and traits that their columns account for."""
        changed = {family.subject[0] for family in cuts if family.name == "columns"}
        for family, own in cuts.items():
            for event in _events(family, own):
                if family.name == "columns":
                    yield from self._of_column(event, changed)
                elif family.name == "pairs":
                    yield from self._of_pair(event, changed)
                elif family.name == "vectors":
                    yield self._of_vectors(event)
                else:
                    words = "no single column or pair stands out"
                    yield event.told([], "rows", None, curves.of_rows(family), words)

    def _of_column(self, event: _Event, changed: set[int]) -> Iterator[Told]:
        (j,), shown = event.family.subject, _changed_features(event)
        levels, chances = self._features.columns[j], self._chances(event)
        sorts = {feature.sort for feature in shown}
        has_shift = "smooth" in sorts or ("count" in sorts and not isinstance(levels, Bands))
        found = Alarms(has_shift, "count" in sorts, "missing" in sorts)
        totals, effect = self._column_effect(event, j, found, chances)
        causes = changed & {levels.owner} if isinstance(levels, Trait) else set()
        if not self._is_accounted_for(effect, event, causes, chances):
            curve = curves.of_column(levels, self._sums.counts[j], totals, shown)
            names, kind = [self._owners.get(j, levels.name)], levels.kind
            inquiry = ColumnInquiry.of(levels, totals, found)
            yield event.told(names, kind if found.in_values else "missing", effect, curve, inquiry)

    def _of_pair(self, event: _Event, changed: set[int]) -> Iterator[Told]:
        (i, j), chances = event.family.subject, self._chances(event)
        own = self._sums.pairs[i, j].of(event.cells)
        gap = own.covariances(event.is_after) - own.covariances(~event.is_after)
        effect = effects.pair_effect(gap, own, chances)
        if not self._is_accounted_for(effect, event, changed & {i, j}, chances):
            inquiry = PairInquiry(self._features, (i, j))
            curve = curves.of_pair(self._features, self._sums, (i, j), gap)
            yield event.told(inquiry.names, "pair", effect, curve, inquiry)

    def _is_accounted_for(
        self, effect: float, event: _Event, columns: set[int], chances: Chances
    ) -> bool:
        causes = [self._column_effect(event, j, _ANY_CHANGE, chances)[1] for j in columns]
        return effects.is_accounted_for(effect, causes)

    def _of_vectors(self, event: _Event) -> Told:
        """The effect is the total variation of two normal curves, along the line of the change."""
        family, is_after = event.family, event.is_after
        assert family.deviations is not None
        scales = np.sqrt(family.variances.clip(1e-18))
        sums, sizes = family.sums / scales, family.sizes
        sides = event.cells[~is_after], event.cells[is_after]
        before, after = (sums[cells].sum(axis=0) / sizes[cells].sum() for cells in sides)
        gap, chance = after - before, sum(len(scales) / sizes[cells].sum() for cells in sides)
        line = gap / max(float(np.linalg.norm(gap)), 1e-12)
        between = np.cov(sums @ line / sizes, fweights=sizes, ddof=0)
        within = max(np.square(family.deviations / scales @ line).sum() - between, 1e-12)
        effect = float(2 * ndtr(np.sqrt(max(gap @ gap - chance, 0) / within) / 2) - 1)
        entry = self._features.columns[family.features[abs(gap).argmax()].entry]
        words = f"the vectors moved, most in {column(entry.name)}"
        names = [self._owners[event.family.subject[0]]]
        return event.told(names, "vectors", effect, curves.of_rows(family), words)

    def _chances(self, event: _Event) -> Chances:
        shuffled = self._rng.permuted(np.tile(event.is_after, (effects.N_CHANCES, 1)), axis=1)
        return Chances(np.vstack([event.is_after, shuffled]), self._sums.sizes[event.cells])

    def _column_effect(
        self, event: _Event, j: int, found: Alarms, chances: Chances
    ) -> tuple[np.ndarray, float]:
        """Return a column's totals by level, before and after, and its effect."""
        counts, levels = self._sums.counts[j][event.cells], self._features.columns[j]
        totals = np.array([counts[side].sum(0, int) for side in (~event.is_after, event.is_after)])
        return totals, effects.column_effect(levels, totals, found, counts, chances)


def _changed_features(event: _Event) -> list[Feature]:
    """Return a column's features that change at the cut, the surest first."""
    family = event.family
    if family.features[-1].sort == "missing":
        # New missing cells would lower the count of every value, so they are shared out first.
        sums, missing = family.sums.copy(), family.sums[:, -1]
        shares = sums[event.cells].sum(axis=0) / max((family.sizes - missing)[event.cells].sum(), 1)
        is_count = np.array([feature.sort == "count" for feature in family.features])
        sums += np.outer(missing, shares * is_count)
        family = replace(family, sums=np.minimum(sums, family.sizes[:, None]))
    gaps = family.gaps(family.residuals(event.before[0], event.after[1]))
    first, last = (period - event.before[0] for period in event.cut.span)
    gaps = gaps[max(first - 1, 0) : last].max(axis=0)
    ranking = np.argsort(-gaps, kind="stable")
    return [family.features[k] for k in ranking if gaps[k] >= min(CLEAR_GAP, gaps.max())]


def _events(family: Family, cuts: list[Cut]) -> Iterator[_Event]:
    """Set the periods since the subject's last change against those until its next."""
    firsts = [0, *(cut.span[1] for cut in cuts)]
    stops = [*(cut.span[0] for cut in cuts[1:]), len(family.sizes)]
    for cut, first, stop in zip(cuts, firsts, stops, strict=False):
        start, end = cut.span
        margin = max((end - start) // _RAMP_ENDS, 1)
        before, after = (first, max(start, first + margin)), (min(end, stop - margin), stop)
        yield _Event(family, cut, before, after)
