"""`compare_tables` and its options."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from typing import Any

from fast_mmd._comparison import findings
from fast_mmd._comparison.inputs import Tables
from fast_mmd._comparison.pipeline import run_comparison
from fast_mmd._comparison.record import ComparisonSettings
from fast_mmd._comparison.result import TableComparison
from fast_mmd._domains.schema import Categorical
from fast_mmd._options import (
    MAX_TABLE_PERMUTATIONS,
    RandomState,
    check_count,
    check_positive,
    check_threads,
    draw_seed,
)
from fast_mmd._progress import Progress


def compare_tables(
    reference: Any,
    current: Any,
    *,
    categorical: Categorical = None,
    ignore: Categorical = None,
    group: Hashable | None = None,
    alpha: float = 0.05,
    n_permutations: int = 999,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: Progress = "auto",
) -> TableComparison:
    """Test whether two tables differ, and say in which columns and pairs of columns.

    One permutation test covers each column's values and missing cells, the relations between
    pairs of columns, and whole rows. If the tables come from one distribution, the chance of any
    alarm is at most `alpha`. Numbers and dates count by their ranks, so units do not matter, and a
    scan finds placeholders and caps. Rounding and another time zone are found too. The time is
    linear in the rows.

    Parameters
    ----------
    reference, current : DataFrame or array-like
        pandas, Polars, Arrow or Dask tables, or arrays, with numbers, categories, dates and missing
        cells. Columns are matched by name, and those of an array by position. Columns that only
        one table has are named in the result and left out, and identifiers are tested only for
        missing cells and a placeholder. Dask frames and Polars' lazy frames are read a block at a
        time, so they may have any size.
    categorical : list of column names or positions, optional
        Columns to compare as categories, even if they hold numbers or look like identifiers.
    ignore : list of column names or positions, optional
        Columns to leave out.
    group : column name, optional
        A column whose labels mark rows that depend on each other, such as a customer's visits.
        A label that one table has moves between the tables as a whole. A label that both have
        gets its two sets of rows swapped, which gives a paired test. Labels that are new in one
        table are also set against the other table's.
    alpha : float, default 0.05
        The chance of a false alarm that you accept.
    n_permutations : int, default 999
        The number of random splits, at most 100,000. If fewer exist, all are used. No p-value is
        below 1 / (0.6 × (n_permutations + 1)).
    random_state : int, Generator or RandomState, optional
        Makes the result repeatable.
    n_threads : int, optional
        By default, the cores that this process may use. It never changes the result.
    progress : bool or "auto", default "auto"
        "auto" shows a bar on a terminal or in a notebook if the test takes a while.

    Returns
    -------
    TableComparison

    Warns
    -----
    UserWarning
        If there are too few rows, groups or permutations to find any difference, or if the groups
        leave part of a table untested.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fast_mmd import compare_tables
    >>> wine = load_wine(as_frame=True).data
    >>> reference, current = wine[::2], wine[1::2].assign(ash=wine["ash"] + 0.4)
    >>> comparison = compare_tables(reference, current, random_state=0)
    >>> comparison.differs
    True
    >>> comparison.columns().query("differs")["column"].tolist()
    ['ash']
    """
    if check_positive("alpha", alpha) >= 1:
        raise ValueError(f"alpha must be below 1, such as 0.05, not {alpha!r}")
    n_permutations = check_count("n_permutations", n_permutations, maximum=MAX_TABLE_PERMUTATIONS)
    n_threads = check_threads(n_threads)
    settings = ComparisonSettings(float(alpha), n_permutations, draw_seed(random_state))
    tables = Tables.match(reference, current, categorical, ignore, group)
    record = run_comparison(tables, settings, n_threads, progress)
    for caution in findings.blind_spots(record):
        warnings.warn(caution, stacklevel=2)
    return TableComparison(record)
