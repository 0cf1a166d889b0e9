"""Columns of numbers, which may be written with a unit or be too long for floats."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fast_mmd._containers import EXACT_INTEGERS
from fast_mmd._files.cells import INTEGER, TRUTHS, Cell, fits_both_marks
from fast_mmd._files.columns.column import Arrays, FileColumn, spread_alike
from fast_mmd._files.dates import is_date
from fast_mmd._files.sources import SAMPLE_ROWS, Parsed
from fast_mmd._files.written import Written
from fast_mmd._wording import flag, quoted

_log = logging.getLogger(__name__)

_PADDED_CODE = re.compile(r"0\d{2,}")
_COULD_BE_NAME = re.compile(r"[^\W\d]\S*(?: \D+)?")
# With fewer values than this, "36 months" and "60 months" serve well as categories.
MIN_MEASUREMENTS = 20
_MIN_UNREPEATED_MEASUREMENTS = 4
_LONGEST_SYMBOL = 6
_LONGEST_MARKER = 60
_LAST_HEADER_POSITION = 20


def are_measurements(columns: Sequence[FileColumn]) -> bool:
    """Tell whether cells such as "12 kg" have too many different values to be categories."""
    if not any(column.stored is None and column.cells.is_amount.any() for column in columns):
        return False
    unit_of: dict[Cell, str] = {}
    n_distinct = n_rows = 0
    for column in columns:
        if column.stored is not None:
            continue
        cells = column.cells
        present = ~column.absent & ~cells.among({"0"})  # Zero needs no unit.
        measured = present & cells.is_amount
        # Whole numbers that a file stores as text may be codes, but many fractions are not.
        measured[measured] = [
            unit != "" or (cells.stored_as_text and ("." in numeral or "," in numeral))
            for numeral, unit in zip(cells.numerals[measured], cells.units[measured], strict=True)
        ]
        unit_of |= zip(cells.distinct[measured], cells.units[measured], strict=True)
        n_distinct = max(n_distinct, present.sum())
        n_rows += cells.counts[present].sum()
    if 2 * len(unit_of) < n_distinct:
        return False
    if len(set(map(_singular, unit_of.values()))) > 1:  # These are refused, as mixed units.
        n_symbols = sum(len(unit) <= _LONGEST_SYMBOL for unit in unit_of.values())
        return n_symbols >= max(MIN_MEASUREMENTS, n_distinct / 2)
    hardly_repeat = len(unit_of) >= max(_MIN_UNREPEATED_MEASUREMENTS, n_distinct, n_rows / 2)
    return len(unit_of) >= MIN_MEASUREMENTS or hardly_repeat


def as_numbers(columns: Sequence[FileColumn]) -> Arrays:
    """Return integers if all are whole and none is missing, or else floats. Refuse other cells."""
    _refuse_text_beside_numbers(columns)
    arrays = list(map(_numbers, columns))
    _check_units(columns, arrays)
    largest = 0.0
    for column, numbers in zip(columns, arrays, strict=True):
        largest = np.fmax(largest, _largest_size(numbers))
        if np.isinf(largest):
            position = int(np.isinf(numbers).argmax())
            raise ValueError(
                f"{column.place(position)}: the number is infinite. Correct it, or pass "
                f"{flag('--missing', numbers[position])}."
            )
        _warn_of_leading_zeros(column)
    if largest >= EXACT_INTEGERS:
        return _as_long_integers(columns) or [numbers.astype(float) for numbers in arrays]
    arrays = _at_one_precision(columns, arrays)
    # The first rows spare most columns of measurements a pass over all of theirs.
    is_whole = all(_is_whole(numbers[:100]) and _is_whole(numbers) for numbers in arrays)
    return [numbers.astype(np.int64 if is_whole else float, copy=False) for numbers in arrays]


def _numbers(column: FileColumn) -> np.ndarray:
    """Return each row's number, or NaN."""
    if column.holds_truths:
        truths = [TRUTHS.get(str(cell).lower(), np.nan) for cell in column.cells.distinct]
        return np.array(truths, float)[column.cells.codes]
    if not column.is_stored_as("iuf"):
        return _written_numbers(column)[column.cells.codes]
    numbers = column.stored
    if isinstance(numbers, pd.Series):
        numbers = numbers.to_numpy(float, na_value=np.nan)
    if column.missing_numbers:
        return np.where(np.isin(numbers, column.missing_numbers), np.nan, numbers)
    return numbers


def _written_numbers(column: FileColumn) -> np.ndarray:
    """Return each distinct cell's number, or NaN."""
    cells, unit = column.cells, column.unit
    if column.decimal is None:
        _refuse_ambiguous_marks(column)
    numbers = np.where(column.absent, np.nan, cells.numbers(column.decimal or "."))
    stray = np.isnan(numbers) & ~column.absent
    if (cells.units != unit).any():
        other_unit = np.array([_singular(other) != _singular(unit) for other in cells.units])
        other_unit &= ~np.isnan(numbers) & (numbers != 0)  # Zero is zero in any unit.
        if unit and other_unit.any():
            raise column.refusal(
                other_unit,
                f"is not in {quoted(unit)}, as most rows are, and mixed units cannot be "
                f"compared. Write all in one unit, or {column.way_out}.",
            )
        stray |= other_unit
    if stray.any():
        raise _stray_cell(column, stray)
    if any(str(cell).endswith(")") for cell in cells.distinct[numbers < 0]):
        _log.info("in column %s, brackets are read as a minus sign.", quoted(column.name))
    return numbers


def _refuse_ambiguous_marks(column: FileColumn) -> None:
    """Refuse the likes of "1,234" in a file where nothing shows the decimal mark."""
    source = column.source
    if source.point_is_usual and column.unit in ("$", "£", "¥"):
        return
    marks = "," if source.point_is_usual else ",."
    ambiguous = ~column.absent & [
        isinstance(numeral, str) and numeral[-4:-3] in marks and fits_both_marks(numeral)
        for numeral in column.cells.numerals
    ]
    if ambiguous.any():
        position, cell = column.cells.first(ambiguous)
        raise ValueError(
            f"{source.path}: row {source.rows[position]} has {quoted(cell)}, and nothing shows "
            "whether that mark sets off decimals or thousands. Name the decimal mark: "
            "--decimal . or --decimal ,"
        )


def _stray_cell(column: FileColumn, stray: np.ndarray) -> ValueError:
    """Return the error for cells that are no numbers, with the options that fit the first."""
    cells = column.cells
    position, cell = cells.first(stray)
    code = cells.codes[position]
    cure = "Correct it"
    if cells.is_amount[code] and cells.units[code] == column.unit:
        cure = f"The decimal mark is taken to be '{column.decimal or '.'}' (see --decimal). {cure}"
    elif len(str(cell)) <= _LONGEST_MARKER:
        # The option replaces the usual spellings, so those that are in use must be repeated.
        in_use = cells.distinct[column.absent] if column.options.missing is None else []
        markers = [flag("--missing", marker) for marker in [cell, *in_use] if marker != ""]
        cure += f", mark it as missing with {' '.join(markers)}"
    n_rows = cells.counts[stray].sum()
    others = f" (the first of {n_rows:,})" if n_rows > 1 else ""
    advice = f"is not a number{others}. {cure}, or {column.way_out}."
    is_at_top = position < _LAST_HEADER_POSITION and not cells.stored_as_text
    if is_at_top and _COULD_BE_NAME.fullmatch(str(cell)):
        row = column.source.rows[position]
        advice += f" If that row holds the column names, pass --header {row}."
    return column.refusal(stray, advice)


def _refuse_text_beside_numbers(columns: Sequence[FileColumn]) -> None:
    """Refuse a file that has mostly text where another has numbers."""
    numeric = next((column for column in columns if column.holds_numbers), None)
    if numeric is None:
        return
    for column in columns:
        if column.is_stored_as("iuf") or column.holds_truths:
            continue
        text = ~column.absent & ~column.cells.is_amount
        if text.any() and not column.cells.is_mostly_numbers(column.absent, units=True):
            kind, cure = "text", "Correct it"
            if is_date(column.cells.first(text)[1]):
                kind, cure = "a date", "If those are a spreadsheet's dates, format them as dates"
            raise column.refusal(
                text,
                f"is {kind}, where {numeric.source.path} has numbers. {cure}, or {column.way_out}.",
            )


def _check_units(columns: Sequence[FileColumn], arrays: Arrays) -> None:
    """Refuse files whose units differ, and say which unit is left off."""
    name = columns[0].name
    measured = next((column for column in columns if column.unit), None)
    if measured is None:
        if any(column.stored is None and column.cells.stored_as_text for column in columns):
            _log.info("column %s is stored as text, and read as numbers.", quoted(name))
        return
    unit = measured.unit
    for column, numbers in zip(columns, arrays, strict=True):
        if column.unit:
            differs = _singular(column.unit) != _singular(unit)
        else:  # Plain numbers are taken to be in the same unit, but 0.12 may well mean 12%.
            differs = unit == "%" and _largest_size(numbers) <= 1
        if differs:
            other = quoted(column.unit) if column.unit else "fractions of 1"
            raise ValueError(
                f"column {quoted(name)} is in {quoted(unit)} in {measured.source.path}, but in "
                f"{other} in {column.source.path}, and mixed units cannot be compared. Write both "
                f"in one unit, or pass {flag('--drop', name)}."
            )
    _log.info(
        f"column {quoted(name)} is read as numbers, without the {quoted(unit)}. To keep it as "
        f"written, pass {flag('--categorical', name)}."
    )


def _warn_of_leading_zeros(column: FileColumn) -> None:
    raw = column.source.columns[column.name]
    cells = raw.sample if isinstance(raw, Parsed) else raw
    if not isinstance(cells, Written):
        return
    codes = filter(_PADDED_CODE.fullmatch, map(str, cells.distinct[:SAMPLE_ROWS].tolist()))
    if code := next(codes, None):
        _log.warning(
            f"column {quoted(column.name)} is read as numbers, but {quoted(code)} looks like a "
            f"code. If it is one, pass {flag('--categorical', column.name)}."
        )


def _as_long_integers(columns: Sequence[FileColumn]) -> Arrays | None:
    """Keep every digit of integers that are too long for floats, or return None for fractions."""
    integers = []
    for column in columns:
        texts = list(map(str, np.where(column.absent, "", column.cells.distinct)))
        if not all(INTEGER.fullmatch(text) for text in texts if text):
            return None
        integers.append([int(text) if text else None for text in texts])
    distinct = {value for values in integers for value in values if value is not None}
    if max(map(abs, distinct)) >= 2**63 or len(set(map(float, distinct))) < len(distinct):
        _log.info(
            "column %s has more digits than a float holds, so its values are taken as categories.",
            quoted(columns[0].name),
        )
        words = [[np.nan if value is None else str(value) for value in row] for row in integers]
        return spread_alike(columns, words)
    dtype = "Int64" if any(None in values for values in integers) else "int64"
    return spread_alike(columns, integers, dtype)


def _at_one_precision(columns: Sequence[FileColumn], arrays: Arrays) -> Arrays:
    """If one file stores float32, round the others alike, so that 0.1 is equal in all."""
    are_single = [c.is_stored_as("f") and c.stored.dtype.itemsize == 4 for c in columns]
    if all(are_single) or not any(are_single):
        return arrays
    return [numbers.astype(np.float32) for numbers in arrays]


def _largest_size(numbers: np.ndarray) -> float:
    """Return the largest absolute value without copying the numbers, or NaN if all are NaN."""
    return max(abs(float(np.fmin.reduce(numbers))), abs(float(np.fmax.reduce(numbers))))


def _is_whole(numbers: np.ndarray) -> bool:
    return numbers.dtype.kind != "f" or bool((numbers == np.trunc(numbers)).all())


def _singular(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > 3 else unit
