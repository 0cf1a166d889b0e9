"""The steps from a log to a record: fit, sum by period, cut, and describe."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fast_mmd._changes import curves
from fast_mmd._changes.events import Measurer, Told
from fast_mmd._changes.periods import Periods, find_periods
from fast_mmd._changes.record import Change, ChangesRecord, SearchSettings
from fast_mmd._changes.search import Cut, Search
from fast_mmd._changes.series import Family, Vectors, column_share, families
from fast_mmd._changes.shapes import Shape
from fast_mmd._comparison.blocks import Reader, reading
from fast_mmd._comparison.columns import Identifiers
from fast_mmd._comparison.fit import Features, fit
from fast_mmd._comparison.inputs import Tables
from fast_mmd._comparison.sentences import joined
from fast_mmd._comparison.splits import Deal, mixed_deal
from fast_mmd._comparison.sums import CellSums, sum_tables
from fast_mmd._progress import Progress
from fast_mmd._two_sample import VERSION

_WANDERING_LEVEL = 0.02
_WATCHED_FEATURES = 2  # So many of a column's are checked for wandering, and its missing cells.
_LEAST_MISSING = 50  # Fewer missing cells could fall in neighboring periods by chance.
_MANY_LEVELS = 20  # The counts of so many are not the same twice by chance.
_PROGRESS_SHARE = 0.13


@dataclass(frozen=True, eq=False)
class SummedLog:
    """A log's `periods`, its `sums` in each, and those as `series` to search."""

    features: Features
    periods: Periods
    sums: CellSums
    series: list[Family]


def run_search(
    log: Tables,
    entries: Mapping[Hashable, list[str]],
    settings: SearchSettings,
    n_threads: int | None = None,
    progress: Progress = "auto",
) -> ChangesRecord:
    """Find and describe the changes of a log. `entries` names those of each column of vectors."""
    places = {name: j for j, name in enumerate(log.names) if name not in log.categorical}
    tested = {name: [places[it] for it in own if it in places] for name, own in entries.items()}
    vectors = {name: own for name, own in tested.items() if len(own) > 1}
    with reading(n_threads, progress, "Finding changes") as reader:
        summed = sum_log(log, vectors, settings, reader)
        features, periods, series = summed.features, summed.periods, summed.series
        pvalue, cuts = Search(settings.alpha, settings.seed, n_threads).run(series)
        measurer = Measurer(features, summed.sums, vectors, np.random.default_rng(settings.seed))
        changes = _describe(list(measurer.changes(cuts)), log, periods.deal, reader)
    names = [column.name for column in features.columns]
    for name, own in vectors.items():
        names[own[0]] = name
    return ChangesRecord(
        settings=replace(settings, period=settings.period and periods.frequency),
        version=VERSION,
        time=log.key,
        frequency=periods.frequency,
        zone=periods.zone,
        starts=periods.starts,
        labels=periods.labels,
        sizes=summed.sums.sizes.tolist(),
        n_columns=len(log.names) - sum(len(own) - 1 for own in vectors.values()),
        pvalue=pvalue,
        changes=_in_order(changes),
        wandering=list(dict.fromkeys(names[j] for j in _wandering(series, cuts))),
        stale=_stale(summed.sums),
        identifiers=[it.name for it in features.columns if isinstance(it, Identifiers)],
        overall=curves.of_rows(series[-1]),
    )


def sum_log(log: Tables, vectors: Vectors, settings: SearchSettings, reader: Reader) -> SummedLog:
    """Fit the comparison's features, and sum them by period."""
    (table,), entries = log.tables, set().union(*vectors.values())
    fitted = fit(log, reader, np.random.default_rng(settings.seed), unpaired=entries)
    times, level = fitted.sample[table.name][log.key], settings.alpha * column_share(vectors)
    periods = find_periods(table, log.key, times, settings, level, reader)
    deals: list[Deal] = [periods.deal, mixed_deal(table.n_rows, settings.seed)]
    (sums, mixed), _ = sum_tables(log, fitted, deals, reader)
    series = families(fitted.features, sums, mixed, vectors)
    return SummedLog(fitted.features, periods, sums, series)


def _describe(told: list[Told], log: Tables, deal: Deal, reader: Reader) -> list[Change]:
    """Read the log twice more: the rows before each change, and then those after it."""
    names = [name for it in told if it.inquiry for name in it.inquiry.names]
    before: Sequence[Any] = [None] * len(told)
    after = before
    if names:
        table, names = log.tables[0], [log.key, *names]
        before = reader.fold(table, names, partial(_ask, told, deal, 0, before), _PROGRESS_SHARE)
        after = reader.fold(table, names, partial(_ask, told, deal, 1, before), _PROGRESS_SHARE)
    return [
        replace(change, words=inquiry.tell(*answers)) if inquiry else change
        for (change, inquiry, _), *answers in zip(told, before, after, strict=True)
    ]


def _ask(
    told: list[Told], deal: Deal, side: int, before: Sequence[Any], rows: pd.DataFrame, start: int
) -> tuple[Any, ...]:
    cells, answers = deal.cells(0, rows, start), []
    for (_, inquiry, periods), earlier in zip(told, before, strict=True):
        is_asked = (cells >= periods[side][0]) & (cells < periods[side][1])
        if inquiry and inquiry.names and is_asked.any():
            answers.append(inquiry.ask(rows[inquiry.names][is_asked], "table", earlier))
        else:
            answers.append(None)
    return tuple(answers)


def _in_order(changes: list[Change]) -> list[Change]:
    """Sort the changes, and tell as one those of a column and its trait that start together."""
    kept: dict[tuple[Any, ...], Change] = {}
    for change in sorted(changes, key=lambda it: (it.start, len(it.names) != 1, -(it.effect or 0))):
        first = kept.setdefault(key := (change.start, *change.names), change)
        kept[key] = replace(first, words=joined(first.words, change.words))
    return list(kept.values())


def _wandering(series: list[Family], cuts: dict[Family, list[Cut]]) -> list[int]:
    """Return the columns whose neighboring periods are alike, beyond what their changes explain."""
    spans = {it.subject: [cut.span for cut in own] for it, own in cuts.items()}
    scores = []
    for family in (it for it in series if it.name in ("columns", "vectors")):
        for subject, places in family.places().items():
            own = spans.get(subject, [])
            # Under a ramp only the rank rises in a line. The others bend, which is no wandering.
            has_ramp = any(end > start for start, end in own)
            watched = places[: 1 if family.jointly or has_ramp else _WATCHED_FEATURES]
            ends_with_missing = family.features[places[-1]].sort == "missing"
            if ends_with_missing and family.sums[:, places[-1]].sum() >= _LEAST_MISSING:
                watched = list(dict.fromkeys([*watched, places[-1]]))
            for place in watched:
                shape = Shape(family.means(place, 0, len(family.sizes)), family.sizes)
                scores.append((subject[0], shape.likeness(own)))
    limit = -ndtri(_WANDERING_LEVEL / max(len(scores), 1))
    return [j for j, score in scores if score > limit]


def _stale(sums: CellSums) -> list[int]:
    """Return the periods in which most columns of many values repeat the counts of the one before.

    If all periods do, the log follows the same things, such as products, and none is stale.
    """
    is_rich = np.array([np.count_nonzero(own[1:], axis=1) >= _MANY_LEVELS for own in sums.counts])
    is_same = np.array([(own[1:] == own[:-1]).all(axis=1) for own in sums.counts])
    is_stale = 2 * (is_rich & is_same).sum(axis=0) > is_rich.sum(axis=0)
    return [] if is_stale.all() else (np.flatnonzero(is_stale) + 1).tolist()
