"""From cuts to changes: which periods each sets against which, how large it is, and its curve."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from fast_mmd._changes import curves
from fast_mmd._changes.record import Change, Curve
from fast_mmd._changes.search import Cut
from fast_mmd._changes.series import Family, Feature, Vectors
from fast_mmd._comparison import effects
from fast_mmd._comparison.columns import Categories
from fast_mmd._comparison.effects import Alarms, Chances
from fast_mmd._comparison.fit import Features
from fast_mmd._comparison.sentences import ColumnInquiry, PairInquiry
from fast_mmd._comparison.sums import CellSums
from fast_mmd._wording import column

#: A change, and what must still be counted in the rows to put it in words, if anything.
Told = tuple[Change, ColumnInquiry | PairInquiry | None]

_RAMP_ENDS = 8  # A ramp that fills its periods is told by this fraction of it at either end.
_NOTABLE_GAP = 12  # The squared gap from which a column's other features are told too.


@dataclass(frozen=True, eq=False)
class _Event:
    """A subject's `cut`, and the ranges of periods `before` and `after` it."""

    subject: Family
    cut: Cut
    before: tuple[int, int]
    after: tuple[int, int]

    @property
    def columns(self) -> tuple[int, ...]:
        return self.subject.features[0].subject

    @property
    def cells(self) -> np.ndarray:
        return np.r_[slice(*self.before), slice(*self.after)]

    @property
    def is_after(self) -> np.ndarray:
        return self.cells >= self.after[0]

    def change(
        self, names: list[Hashable], kind: str, effect: float | None, curve: Curve, words: str = ""
    ) -> Change:
        places = *self.cut.span, self.before, self.after
        return Change(names, kind, *places, effect, self.cut.pvalue, words, curve)


class Measurer:
    """Measures changes in the sums by period."""

    def __init__(
        self, features: Features, sums: CellSums, vectors: Vectors, rng: np.random.Generator
    ) -> None:
        self._features, self._sums, self._rng = features, sums, rng
        self._owners = {j: name for name, places in vectors.items() for j in places}

    def changes(self, cuts: dict[Family, list[Cut]]) -> Iterator[Told]:
        """Yield the changes, but for those of pairs that their columns account for."""
        changed = {it.features[0].subject[0] for it in cuts if it.name == "columns"}
        for subject, own in cuts.items():
            for event in _events(subject, own):
                if subject.name == "columns":
                    yield self._of_column(event)
                elif subject.name == "pairs":
                    yield from self._of_pair(event, changed)
                elif subject.name == "vectors":
                    yield self._of_vectors(event), None
                else:
                    words = "no single column or pair stands out"
                    yield event.change([], "rows", None, curves.of_rows(subject), words), None

    def _of_column(self, event: _Event) -> Told:
        (j,), shown = event.columns, _changed_features(event)
        levels = self._features.columns[j]
        sorts = {feature.sort for feature in shown}
        has_shift = "smooth" in sorts or ("count" in sorts and isinstance(levels, Categories))
        found = Alarms(has_shift, "count" in sorts, "missing" in sorts)
        totals, effect = self._column_effect(event, j, found, self._chances(event))
        curve = curves.of_column(levels, self._sums.counts[j], totals, shown)
        kind = levels.kind if found.values or found.scan else "missing"
        change = event.change([self._owners.get(j, levels.name)], kind, effect, curve)
        return change, ColumnInquiry.of(levels, totals, found)

    def _of_pair(self, event: _Event, changed: set[int]) -> Iterator[Told]:
        (i, j), chances = event.columns, self._chances(event)
        own = self._sums.pairs[i, j].of(event.cells)
        gap = own.covariances(event.is_after) - own.covariances(~event.is_after)
        effect, found = effects.pair_effect(gap, own, chances), Alarms(True, False, True)
        causes = [self._column_effect(event, k, found, chances)[1] for k in (i, j) if k in changed]
        if not effects.is_accounted_for(effect, causes):
            inquiry = PairInquiry(self._features, (i, j))
            curve = curves.of_pair(self._features, self._sums, (i, j), gap)
            yield event.change(inquiry.names, "pair", effect, curve), inquiry

    def _of_vectors(self, event: _Event) -> Change:
        """The effect is the total variation of two normal curves, along the line of the change."""
        subject, is_after = event.subject, event.is_after
        assert subject.at_random is not None
        scales = np.sqrt(subject.variances.clip(1e-18))
        sums, sizes = subject.sums / scales, subject.sizes
        sides = event.cells[~is_after], event.cells[is_after]
        before, after = (sums[cells].sum(axis=0) / sizes[cells].sum() for cells in sides)
        gap, chance = after - before, sum(len(scales) / sizes[cells].sum() for cells in sides)
        line = gap / max(float(np.linalg.norm(gap)), 1e-12)
        between = np.cov(sums @ line / sizes, fweights=sizes, ddof=0)
        within = max(np.square(subject.at_random / scales @ line).sum() - between, 1e-12)
        effect = float(2 * ndtr(np.sqrt(max(gap @ gap - chance, 0) / within) / 2) - 1)
        entry = self._features.columns[subject.features[abs(gap).argmax()].place[0]]
        words = f"the vectors moved, most in {column(entry.name)}"
        names = [self._owners[event.columns[0]]]
        return event.change(names, "vectors", effect, curves.of_rows(subject), words)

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
    subject = event.subject
    if subject.features[-1].sort == "missing":
        # Gaps lower every count. Filled in as the other cells are, they lower none.
        sums, missing = subject.sums.copy(), subject.sums[:, -1]
        shares = sums[event.cells].sum(axis=0) / max(
            (subject.sizes - missing)[event.cells].sum(), 1
        )
        is_count = np.array([feature.sort == "count" for feature in subject.features])
        sums += np.outer(missing, shares * is_count)
        subject = replace(subject, sums=np.minimum(sums, subject.sizes[:, None]))
    gaps = subject.gaps(subject.residuals(event.before[0], event.after[1]))
    first, last = (period - event.before[0] for period in event.cut.span)
    gaps = gaps[max(first - 1, 0) : last].max(axis=0)
    ranking = np.argsort(-gaps, kind="stable")
    return [subject.features[k] for k in ranking if gaps[k] >= min(_NOTABLE_GAP, gaps.max())]


def _events(subject: Family, cuts: list[Cut]) -> Iterator[_Event]:
    """Set the periods since the subject's last change against those until its next."""
    firsts = [0, *(cut.span[1] for cut in cuts)]
    stops = [*(cut.span[0] for cut in cuts[1:]), len(subject.sizes)]
    for cut, first, stop in zip(cuts, firsts, stops, strict=False):
        start, end = cut.span
        margin = max((end - start) // _RAMP_ENDS, 1)
        before, after = (first, max(start, first + margin)), (min(end, stop - margin), stop)
        yield _Event(subject, cut, before, after)
