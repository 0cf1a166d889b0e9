"""Giving a column one type over all the files of a command, and converting it."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from fast_mmd._files.columns.categories import as_categories, as_words
from fast_mmd._files.columns.column import Arrays, Column
from fast_mmd._files.columns.numbers import are_measurements, as_numbers
from fast_mmd._files.columns.times import as_dates
from fast_mmd._wording import quoted

_log = logging.getLogger(__name__)


def convert(columns: Sequence[Column], *, declared: bool, real_dates: bool) -> Arrays:
    """Return one column of each file as numbers, truth values, dates or text, all of one kind.

    `declared` makes them categories. Dates are written as ISO 8601 text, unless `real_dates`.
    """
    if len(columns) == 1 and columns[0].is_stored_as_categories:
        return [columns[0].stored.array]
    if declared or any(column.is_stored_as_categories for column in columns):
        return as_categories(columns)
    if any(column.holds_numbers for column in columns) or are_measurements(columns):
        return as_numbers(columns)
    if any(c.stored is None and c.cells.is_mostly_numbers(c.absent) for c in columns):
        _log.info(
            "column %s is stored as text, so its numbers are categories.", quoted(columns[0].name)
        )
    return as_dates(columns, real_dates=real_dates) or as_words(columns)
