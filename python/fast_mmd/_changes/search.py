"""What changed and when: the subjects that differ over the whole log, and the cuts of each."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from fast_mmd import _core
from fast_mmd._changes.series import Family
from fast_mmd._changes.shapes import Shape, Span

_LEAST_ORDERS, _MOST_ORDERS = 999, 20_000_000
_RESOLUTION = 4  # The least p-value is this many times below the level.
_FIRST_BATCH = 32
_FEWEST_PERIODS = 4
CLEAR_GAP = 12  # A squared standardized gap that chance seldom gives.
_TIE = 1e-4  # The engine adds in single precision.


@dataclass(frozen=True)
class Cut:
    """A change of one subject."""

    span: Span
    pvalue: float
    is_abrupt: bool = False


class Search:
    """Permutation tests of whole periods, which together spend at most `alpha`."""

    def __init__(self, alpha: float, seed: int, n_threads: int | None) -> None:
        self._alpha, self._rng, self._n_threads = alpha, np.random.default_rng(seed), n_threads

    def run(self, families: list[Family]) -> tuple[float, dict[Family, list[Cut]]]:
        """Return the p-value of the whole log, and for each subject that changed, its cuts.

        The last family, of whole rows, is tested only if no other finds a change. Its share of
        alpha is thus free once something has changed, and pays for the search of both sides.
        """
        changed: list[tuple[Family, float]] = []
        least, n_periods = 1.0, len(families[0].sizes)
        for family in families:
            if family is families[-1] and changed:
                break
            pvalues = self._pvalues(family, 0, n_periods)
            least = min(least, float(pvalues.min()))
            for places in family.places().values():
                if (pvalue := float(pvalues[places].min())) <= self._alpha:
                    changed.append((family.part(places), pvalue))
        # Where columns change, so do many of their pairs. Those get only their main cut.
        columns = {it.subject[0] for it, _ in changed if it.name == "columns"}
        is_searched = [it.name != "pairs" or columns.isdisjoint(it.subject) for it, _ in changed]
        cuts = {}
        for (subject, pvalue), searched in zip(changed, is_searched, strict=True):
            own = replace(subject, share=searched * families[-1].share / sum(is_searched))
            cuts[own] = self._cut(own, 0, n_periods, pvalue)
        return least, cuts

    def _cut(self, subject: Family, start: int, stop: int, pvalue: float) -> list[Cut]:
        """Place the main change of some periods that have one, and search both sides of it.

        The `lead` feature changed most, and the `steady` one shows best whether that was a ramp.
        """
        residuals = subject.residuals(start, stop)
        statistics = subject.statistics(residuals)
        lead = steady = int(statistics.argmax())
        # Under a ramp a column's mean rank rises steadily, but a tail's share in a rush.
        if subject.name == "columns" and subject.features[0].sort == "smooth":
            steady = 0 if statistics[0] > max(statistics[lead] / 3, CLEAR_GAP) else lead
        # A change such as a rounding shows weakly in many features, which date it together.
        is_clear = statistics >= min(CLEAR_GAP, statistics[lead])
        step = int(subject.gaps(residuals)[:, is_clear].sum(axis=1).argmax()) + 1
        shapes = {
            k: Shape(subject.means(k, start, stop), subject.sizes[start:stop], start)
            for k in (lead, steady)
        }
        judge = shapes[steady if subject.features[lead].is_tail else lead]
        is_abrupt, span = judge.is_abrupt(start + step), (start + step, start + step)
        if not is_abrupt:
            span = shapes[steady].ramp() or span
        # Right beside another cut, a jump may only be the steep end of its ramp.
        is_abrupt &= not (start > 0 and step <= 2)
        is_abrupt &= not (stop < len(subject.sizes) and start + step >= stop - 2)
        before, after = self._search(subject, start, span[0]), self._search(subject, span[1], stop)
        return _joined([*before, Cut(span, pvalue, is_abrupt), *after], shapes[steady])

    def _search(self, subject: Family, start: int, stop: int) -> list[Cut]:
        if stop - start < _FEWEST_PERIODS or not subject.share:
            return []
        pvalue = float(self._pvalues(subject, start, stop).min())
        return self._cut(subject, start, stop, pvalue) if pvalue <= self._alpha else []

    def _pvalues(self, family: Family, start: int, stop: int) -> np.ndarray:
        """Return each feature's p-value in some periods, adjusted for all other tests.

        The periods get their part of the family's share. Those without a change that are tested
        do not overlap, so their parts add up to at most 1.
        """
        share = family.share * (stop - start) / len(family.sizes)
        residuals, seed = family.residuals(start, stop), int(self._rng.integers(2**63))
        observed = family.statistics(residuals) * (1 - _TIE)
        level, weight = self._alpha * share, family.range_weight(stop - start)
        n_orders = int(np.clip(math.ceil(_RESOLUTION / level), _LEAST_ORDERS, _MOST_ORDERS))
        n_drawn, n_larger = 0, np.zeros(len(observed), int)
        # This stops once a rejection is out of reach.
        while not n_drawn or (n_drawn < n_orders and 1 + n_larger.min() <= level * (1 + n_orders)):
            numbers = n_drawn, min(max(2 * n_drawn, _FIRST_BATCH), n_orders)
            gaps = np.sort(_core.largest_gaps(residuals, weight, numbers, seed, self._n_threads))
            n_drawn, n_larger = numbers[1], n_larger + len(gaps) - gaps.searchsorted(observed)
        pvalues = np.minimum((1 + n_larger) / (1 + n_drawn) / share, 1)
        return np.broadcast_to(pvalues, len(family.features))


def _joined(cuts: list[Cut], shape: Shape) -> list[Cut]:
    """Join the cuts that go one way and are only parts of one ramp. Abrupt ones stand alone."""
    ways = np.sign(shape.rises([cut.span for cut in cuts])) * [not it.is_abrupt for it in cuts]
    joined: list[Cut] = []
    for way, group in itertools.groupby(range(len(cuts)), ways.__getitem__):
        places = list(group)
        run, later = cuts[places[0] : places[-1] + 1], cuts[places[-1] + 1 :]
        if way and len(cuts) > 1:
            start = joined[-1].span[1] if joined else None
            stop = later[0].span[0] if later else None
            run = _as_ramp(run, shape.within(start, stop))
        joined += run
    return joined


def _as_ramp(cuts: list[Cut], shape: Shape) -> list[Cut]:
    """Replace the cuts near the best ramp by that ramp, if it fits as well as they do."""
    first, last = shape.best_ramp
    if len(cuts) == 1:  # A lone ramp is fitted again, now between its neighbors.
        is_ramp = cuts[0].span[1] > cuts[0].span[0]
        return [replace(cuts[0], span=(first, last))] if is_ramp else cuts
    reach = (last - first) / 2
    before = [cut for cut in cuts if cut.span[1] < first - reach]
    after = [cut for cut in cuts if cut.span[0] > last + reach]
    parts = cuts[len(before) : len(cuts) - len(after)]
    spans, others = [cut.span for cut in parts], [cut.span for cut in before + after]
    if len(parts) < 2 or not shape.is_one_ramp(spans, others):
        return cuts
    span = min(first, spans[0][0]), max(last, spans[-1][1])
    return [*before, Cut(span, min(cut.pvalue for cut in parts)), *after]
