"""The steps from two tables to a record: fit, sum, conclude and describe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._comparison import effects, repeats, witness
from fast_mmd._comparison.blocks import Reader, reading
from fast_mmd._comparison.columns import Identifiers
from fast_mmd._comparison.effects import Alarms, Chances
from fast_mmd._comparison.findings import MAX_PAIRS_TOLD
from fast_mmd._comparison.fit import Fit, fit
from fast_mmd._comparison.inputs import Tables
from fast_mmd._comparison.record import (
    ColumnChange,
    ComparisonRecord,
    ComparisonSettings,
    KeptRows,
    PairChange,
)
from fast_mmd._comparison.sentences import ColumnInquiry, Inquiry, PairInquiry, joined
from fast_mmd._comparison.significance import SHARES, Pvalues, find_pvalues
from fast_mmd._comparison.splits import Splits, count_labels, split_groups, split_rows
from fast_mmd._comparison.sums import CellSums, sum_tables
from fast_mmd._comparison.traits import Trait
from fast_mmd._progress import Progress
from fast_mmd._two_sample import VERSION

_PROGRESS_SHARE = 0.13  # Of each table's last pass.


@dataclass(frozen=True, eq=False)
class _Sizes:
    """How much changed.

    Each column has its two tables' `totals` by level, its alarms and its effect. `pairs` has
    those that their columns do not account for, the surest first: the p-value, the two columns,
    the effect, and the change in their covariances.
    """

    totals: list[np.ndarray]
    found: list[Alarms]
    effects: list[float]
    pairs: list[tuple[float, tuple[int, int], float, np.ndarray]]


def run_comparison(
    tables: Tables,
    settings: ComparisonSettings,
    n_threads: int | None = None,
    progress: Progress = "auto",
) -> ComparisonRecord:
    """Test and describe two matched tables. The command enters here too."""
    n_rows = tables.tables[0].n_rows, tables.tables[1].n_rows
    # With groups, equal rows are to be expected.
    hashed_share = repeats.hashed_share(tables.n_rows) if tables.key is None else 0
    with reading(n_threads, progress, "Comparing tables") as reader:
        splits = _split(tables, settings, reader)
        fitted = fit(tables, reader, np.random.default_rng(settings.seed))
        deals = [each.deal for each in splits]
        sums, hashes = sum_tables(tables, fitted, deals, reader, hashed_share)
        columns = fitted.features.columns
        pvalues = find_pvalues(columns, list(zip(splits, sums, strict=True)), reader.map)
        sizes = _measure(fitted, splits, sums, pvalues, settings.alpha)
        scores = _witness(fitted, splits[0], sums[0], sizes, settings.alpha)
        changes, pairs, rows = _describe(tables, sizes, pvalues, scores, settings.alpha, reader)

    identifiers = {column.name for column in columns if isinstance(column, Identifiers)}
    left_out = dict.fromkeys(identifiers, "identifier") | tables.left_out
    order = dict.fromkeys(name for table in tables.tables for name in table.columns)
    chance_equal = repeats.chance_of_equal_rows(columns, sizes.totals)
    return ComparisonRecord(
        settings=settings,
        version=VERSION,
        n_rows=n_rows,
        group=tables.key,
        units=splits[0].units,
        n_splits=len(splits[0].in_current),
        exact=splits[0].exact,
        smallest_pvalue=len(splits) * min(each.smallest_pvalue for each in splits),
        pvalue=float(min(pvalues.rows, pvalues.columns.min(), pvalues.pairs.min(initial=1))),
        rows_pvalue=pvalues.rows,
        columns=sorted(changes, key=lambda each: (each.pvalue > settings.alpha, -each.effect)),
        pairs=pairs,
        n_pairs=len(pvalues.pairs),
        left_out=[(name, left_out[name]) for name in order if name in left_out],
        rows=rows,
        repeats=repeats.count_repeats(hashes, n_rows, chance_equal) if hashed_share else None,
        tests_new_groups=len(splits) > 1,
        effects_without_chance=True,
    )


def _split(tables: Tables, settings: ComparisonSettings, reader: Reader) -> list[Splits]:
    first, second = tables.tables
    if tables.key is None:
        return [split_rows((first.n_rows, second.n_rows), settings.n_permutations, settings.seed)]
    counted = [count_labels(table, tables.key, reader) for table in tables.tables]
    labels, missing = zip(*counted, strict=True)
    if sum(missing):
        raise ValueError(
            f"column {tables.key!r} gives the groups, but is missing in {sum(missing):,} rows: "
            "give every row a label, a new one if it stands alone"
        )
    level = settings.alpha * SHARES["columns"] / 2
    return split_groups(labels, settings.n_permutations, settings.seed, level)


def _measure(
    fitted: Fit, splits: list[Splits], sums: list[CellSums], pvalues: Pvalues, alpha: float
) -> _Sizes:
    # The first deal has all the rows, and the last is the one in which most of them move.
    sides = ~splits[0].in_current[0], splits[0].in_current[0]
    chances = Chances(splits[-1].in_current, sums[-1].sizes)
    totals = [
        np.array([counts[cells].sum(axis=0, dtype=np.int64) for cells in sides])
        for counts in sums[0].counts
    ]
    found = [Alarms(*(own <= alpha).tolist()) for own in pvalues.columns]
    measure = partial(effects.column_effect, chances=chances)
    by_column = list(map(measure, fitted.features.columns, totals, found, sums[-1].counts))
    for j, trait in enumerate(fitted.features.columns):
        if isinstance(trait, Trait):
            causes = [by_column[trait.owner]] if any(found[trait.owner]) else []
            is_news = found[j].in_values and not effects.is_accounted_for(by_column[j], causes)
            found[j] = Alarms(is_news, False, False)
    pairs = []
    for place, pair in enumerate(sums[0].pairs):
        before, after = map(sums[0].pairs[pair].covariances, sides)
        effect = effects.pair_effect(after - before, sums[-1].pairs[pair], chances)
        if not effects.is_accounted_for(effect, [by_column[j] for j in pair if any(found[j])]):
            pairs.append((float(pvalues.pairs[place]), pair, effect, after - before))
    return _Sizes(totals, found, by_column, sorted(pairs, key=lambda it: (it[0], -it[2], it[1])))


def _witness(
    fitted: Fit, splits: Splits, sums: CellSums, sizes: _Sizes, alpha: float
) -> witness.Witness:
    """Look only at the columns and pairs that differ, since the others' noise would drown them."""
    features = fitted.features
    columns = {
        j: witness.level_scores(features.columns[j], sizes.totals[j], found)
        for j, found in enumerate(sizes.found)
        if any(found)
    }
    pairs = {
        pair: witness.pair_scores(features, pair, change, sizes.totals)
        for pvalue, pair, _, change in sizes.pairs[:MAX_PAIRS_TOLD]
        if pvalue <= alpha
    }
    if columns or pairs:
        return witness.Witness(features, columns, pairs)
    sides = ~splits.in_current[0], splits.in_current[0]
    before, after = (sums.rows[cells].sum(axis=0) / sums.sizes[cells].sum() for cells in sides)
    return witness.Witness(features, weights=witness.row_weights(fitted.triangle, after - before))


def _describe(
    tables: Tables,
    sizes: _Sizes,
    pvalues: Pvalues,
    scores: witness.Witness,
    alpha: float,
    reader: Reader,
) -> tuple[list[ColumnChange], list[PairChange], KeptRows]:
    """Read both tables once more, for the figures of the sentences and the rows to look at."""
    columns = scores.features.columns
    by_column = list(map(ColumnInquiry.of, columns, sizes.totals, sizes.found))
    by_pair = [PairInquiry(scores.features, pair) for pair in scores.pairs]
    inquiries: list[Inquiry] = [*by_column, *by_pair]
    reference, current = tables.tables
    before: Sequence[Any] = [None] * len(inquiries)
    if names := [name for inquiry in inquiries for name in inquiry.names]:
        ask = partial(_ask, inquiries, before, "reference")
        before = reader.fold(reference, names, ask, _PROGRESS_SHARE)
    work = partial(_ask_current, inquiries, before, partial(scores.best, current.columns))
    after, best = reader.fold(current, current.columns, work, _PROGRESS_SHARE)

    changes: dict[int, ColumnChange] = {}
    for j, (column, inquiry) in enumerate(zip(columns, by_column, strict=True)):
        if isinstance(column, Identifiers) and not sizes.totals[j][:, 1:].any():
            continue
        figures = sizes.effects[j], float(pvalues.columns[j].min())
        told = inquiry.tell(before[j], after[j]), inquiry.bars(before[j], after[j])
        change = ColumnChange(column.name, column.kind, *figures, *told, sizes.found[j].in_values)
        if isinstance(column, Trait):
            changes[column.owner] = _with_trait(changes[column.owner], change, alpha)
        else:
            changes[j] = change
    answers = before[len(columns) :], after[len(columns) :]
    words = dict(zip(scores.pairs, map(PairInquiry.tell, by_pair, *answers), strict=True))
    pairs = [
        PairChange(columns[i].name, columns[j].name, pvalue, words.get((i, j), ""), effect)
        for pvalue, (i, j), effect, _ in sizes.pairs
    ]
    return list(changes.values()), pairs, witness.kept_rows(best)


def _with_trait(own: ColumnChange, trait: ColumnChange, alpha: float) -> ColumnChange:
    """Return a column's change, led by that of its trait if the column does not account for it."""
    pvalue = min(own.pvalue, trait.pvalue)
    if not trait.values_differ:
        return replace(own, pvalue=pvalue)
    words = joined(trait.change, own.change) if own.pvalue <= alpha else trait.change
    return replace(trait, pvalue=pvalue, change=words)


def _ask(
    inquiries: list[Inquiry], before: Sequence[Any], table: str, rows: pd.DataFrame, _start: int
) -> tuple[Any, ...]:
    asked = zip(inquiries, before, strict=True)
    return tuple(it.ask(rows, table, earlier) if it.names else None for it, earlier in asked)


def _ask_current(
    inquiries: list[Inquiry], before: Sequence[Any], best: Any, rows: pd.DataFrame, start: int
) -> tuple[Any, Any]:
    return _ask(inquiries, before, "current", rows, start), best(rows, start)
