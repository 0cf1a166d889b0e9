"""Samples that no real row could be: values out of range, and categories never seen together."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from fast_mmd._domains import TabularDomain
from fast_mmd._domains.columns import UNKNOWN, category_name
from fast_mmd._report.records import (
    Impossible,
    ImpossibleCounts,
    ImpossiblePairs,
    ImpossibleValues,
    Key,
)

_FEW_VALUES = 10
_MAX_PAIRS = 100
_RANGE_TOLERANCE = 1e-9  # In standard deviations: lime's draws at a bin's edge can round past it.
_LOOKUPS_PER_BLOCK = 1_000_000


class Support:
    """The values and the pairs of categories that occur in the reference's `codes`."""

    def __init__(self, domain: TabularDomain, codes: np.ndarray) -> None:
        self._domain = domain
        self._codes = codes
        self._low, self._high = codes.min(axis=0), codes.max(axis=0)
        self._slack = np.zeros(codes.shape[1])
        self._slack[domain.schema.numeric] = _RANGE_TOLERANCE * domain.scale
        self._categorical = np.array(list(domain.schema.categories), dtype=int)
        one_hot = domain.one_hot(codes)
        self._pair_counts = (one_hot.T @ one_hot).tocsr()
        self._pair_counts.sum_duplicates()  # Sorted rows are searched by bisection.
        self._pairs = np.array(list(combinations(range(len(self._categorical)), 2)), dtype=int)

    def check(
        self, samples: pd.DataFrame, codes: np.ndarray
    ) -> tuple[np.ndarray, ImpossibleCounts]:
        """Return whether each sample is impossible, and the counts. `codes` encodes `samples`."""
        outside = (codes < self._low - self._slack) | (codes > self._high + self._slack)
        unseen = self._pairs_seen(codes, times=0)
        values = []
        for j in np.flatnonzero(outside.any(axis=0)).tolist():
            row = int(outside[:, j].argmax())
            numeric = j not in self._domain.schema.categories
            shown = float(codes[row, j]) if numeric else category_name(samples.iat[row, j])
            values.append((j, int(outside[:, j].sum()), shown))
        pairs = []
        counts = unseen.sum(axis=0)
        for pair in np.argsort(-counts, kind="stable")[: min(_MAX_PAIRS, np.count_nonzero(counts))]:
            first, second = self._categorical[self._pairs[pair]].tolist()
            cells = codes[unseen[:, pair]][:, [first, second]].astype(int).tolist()
            ((example, times),) = Counter(map(tuple, cells)).most_common(1)
            pairs.append((first, second, len(cells), example[0], example[1], times))
        bad_value, bad_pair = outside.any(axis=1), unseen.any(axis=1)
        either = bad_value | bad_pair
        totals = int(either.sum()), int(bad_value.sum()), int(bad_pair.sum())
        return either, ImpossibleCounts(*totals, tuple(values), tuple(pairs))

    def summarize(
        self, counts: Mapping[str, Sequence[ImpossibleCounts]], n: int
    ) -> Iterator[Impossible]:
        """Yield each explainer's totals, given the counts among `n` samples of each instance."""
        lone_value, lone_pair, lone_by_pair = self._leave_one_out()
        for explainer, instances in counts.items():
            n_samples = n * len(instances)
            yield Impossible(
                explainer,
                share=sum(instance.n_either for instance in instances) / n_samples,
                value_share=sum(instance.n_values for instance in instances) / n_samples,
                pair_share=sum(instance.n_pairs for instance in instances) / n_samples,
                real_share=float(np.mean(lone_value | lone_pair)),
                real_value_share=float(lone_value.mean()),
                real_pair_share=float(lone_pair.mean()),
                values=tuple(self._values(instances, n_samples)),
                pairs=tuple(self._unseen_pairs(instances, n_samples, lone_by_pair)),
            )

    def _pairs_seen(self, codes: np.ndarray, *, times: int) -> np.ndarray:
        """Return, by row and pair of columns, whether that many real rows have its categories."""
        if not self._pairs.size:
            return np.zeros((len(codes), 0), dtype=bool)
        slots = self._domain.slots(codes)
        first, second = slots[:, self._pairs[:, 0]], slots[:, self._pairs[:, 1]]
        seen = np.reshape(self._pair_counts[first.ravel(), second.ravel()], first.shape)
        # An unknown category is an impossible value already.
        return (seen == times) & (first != UNKNOWN) & (second != UNKNOWN)

    def _leave_one_out(self) -> tuple[np.ndarray, np.ndarray, dict[tuple[int, ...], float]]:
        """Return which real rows would be impossible to the others, and the rate for each pair."""
        codes = self._codes
        lone_value = np.zeros(len(codes), dtype=bool)
        for j, column in enumerate(codes.T):
            _, inverse, times = np.unique(column, return_inverse=True, return_counts=True)
            lone = times == 1
            if j not in self._domain.schema.categories:
                lone[1:-1] = False
            lone_value |= lone[inverse]
        lone_pair, by_pair = [], np.zeros(len(self._pairs))
        step = 1 + _LOOKUPS_PER_BLOCK // max(1, len(self._pairs))
        for start in range(0, len(codes), step):
            lone = self._pairs_seen(codes[start : start + step], times=1)
            lone_pair.append(lone.any(axis=1))
            by_pair += lone.sum(axis=0)
        columns = map(tuple, self._categorical[self._pairs].tolist())
        rates = dict(zip(columns, (by_pair / len(codes)).tolist(), strict=True))
        return lone_value, np.concatenate(lone_pair), rates

    def _values(
        self, instances: Sequence[ImpossibleCounts], n_samples: int
    ) -> Iterator[ImpossibleValues]:
        totals: Counter[int] = Counter()
        examples: dict[int, float | str] = {}
        for instance in instances:
            for j, count, example in instance.values:
                totals[j] += count
                examples.setdefault(j, example)
        for j, total in totals.most_common():
            column = self._domain.schema.columns[j]
            numeric = column.categories is None
            n_distinct = len(np.unique(self._codes[:, j]))
            yield ImpossibleValues(
                Key.of(column.name),
                total / n_samples,
                examples[j],
                low=float(self._low[j]) if numeric else None,
                high=float(self._high[j]) if numeric else None,
                n_distinct=n_distinct,
                few_valued=numeric and n_distinct <= _FEW_VALUES,
            )

    def _unseen_pairs(
        self,
        instances: Sequence[ImpossibleCounts],
        n_samples: int,
        real_rates: dict[tuple[int, ...], float],
    ) -> Iterator[ImpossiblePairs]:
        totals: Counter[tuple[int, int]] = Counter()
        examples: dict[tuple[int, int], Counter[tuple[int, int]]] = defaultdict(Counter)
        for instance in instances:
            for first, second, count, first_code, second_code, times in instance.pairs:
                totals[first, second] += count
                examples[first, second][first_code, second_code] += times
        schema = self._domain.schema
        for (first, second), total in totals.most_common(_MAX_PAIRS):
            (((first_code, second_code), _),) = examples[first, second].most_common(1)
            yield ImpossiblePairs(
                (Key.of(schema.names[first]), Key.of(schema.names[second])),
                total / n_samples,
                (
                    category_name(schema.categories[first][first_code]),
                    category_name(schema.categories[second][second_code]),
                ),
                real_rates[first, second],
            )
