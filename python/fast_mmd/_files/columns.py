"""Giving a column one type over all the files of a command, and converting it."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fast_mmd._files.cells import PANDAS_MISSING, Cell, Written, fits_both_marks, parse_number
from fast_mmd._files.dates import (
    are_plain_iso,
    first_swappable,
    is_date,
    parse_dates,
    shown_orders,
    spell_dates,
)
from fast_mmd._files.layout import SAMPLE_ROWS
from fast_mmd._files.options import TableOptions
from fast_mmd._files.sources import Parsed, Source, Unreadable, as_written
from fast_mmd._wording import flag, printable, quoted

_log = logging.getLogger(__name__)

# A column's values, as one array for each file.
Arrays: TypeAlias = list[Any]

_TRUTH = {"true": True, "false": False}
_EXACT_INTEGERS = 2**53  # From here on, a float stands for several integers.
_INTEGER = re.compile(r"[+-]?\d{1,100}")
_PADDED_CODE = re.compile(r"0\d{2,}")
_WHOLE_WITH_ZEROS = re.compile(r"(-?(?:0|[1-9]\d*))([.,])(0+)")
_WITH_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
# With fewer values than this, "36 months" and "60 months" serve well as categories.
_MIN_MEASUREMENTS = 20
_MIN_UNREPEATED_MEASUREMENTS = 4
_LONGEST_SYMBOL = 6
_LONGEST_MARKER = 60


@dataclass(frozen=True, eq=False)
class Column:
    """A column in one file. `decimal` is that file's mark, or None if nothing shows it."""

    source: Source
    name: Hashable
    decimal: str | None
    options: TableOptions

    @cached_property
    def cells(self) -> Written:
        """The column as it is written."""
        return as_written(self.source.columns[self.name])

    @cached_property
    def stored(self) -> Any:
        """The values, if the file or the parser gave them a type, or else None."""
        raw = self.source.columns[self.name]
        if isinstance(raw, Unreadable):
            raise ValueError(
                f"{self.source.path}: column {quoted(self.name)}: {raw.reason}. Correct it, or "
                f"pass {flag('--drop', self.name)}."
            )
        if isinstance(raw, Written):
            return None
        return raw.numbers if isinstance(raw, Parsed) else raw

    def is_stored_as(self, kinds: str) -> bool:
        """Tell whether the values come with one of these kinds of NumPy type."""
        return self.stored is not None and self.stored.dtype.kind in kinds

    def missing(self, *, among_numbers: bool) -> np.ndarray:
        """Tell for each distinct cell whether it is missing."""
        cells, markers = self.cells, self.options.missing
        if markers is not None:
            numbers = set(self._marker_numbers)
            return np.array(
                [
                    cell == ""
                    or cell in markers
                    or (
                        isinstance(cell, str)
                        and not cell.isprintable()
                        and printable(cell) in markers
                    )
                    or (bool(numbers) and parse_number(cell, self.decimal or ".") in numbers)
                    for cell in cells.distinct
                ]
            )
        if cells.stored_as_text and not among_numbers:
            return cells.distinct == ""
        if self.options.as_pandas and not among_numbers:
            return np.array([cell in PANDAS_MISSING for cell in cells.distinct])
        return cells.missing(among_numbers=among_numbers)

    @cached_property
    def absent(self) -> np.ndarray:
        """Which distinct cells are missing, if the column holds numbers."""
        return self.missing(among_numbers=True)

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether this file alone would make it a column of numbers."""
        if self.stored is not None:
            return self.is_stored_as("iuf") and not pd.isna(self.stored).all()
        return not self.cells.stored_as_text and self.cells.is_mostly_numbers(self.absent)

    @cached_property
    def holds_truths(self) -> bool:
        """Whether it has nothing but true, false and missing cells."""
        if self.stored is not None:
            return self.is_stored_as("b")
        present = self.cells.distinct[~self.missing(among_numbers=False)]
        is_truth = all(str(cell).lower() in _TRUTH for cell in present)
        return is_truth and len(present) > 0 and not self.cells.stored_as_text

    @cached_property
    def unit(self) -> str:
        """The unit of most rows, or "" if they have none."""
        if self.stored is not None or not (self.cells.amounts[1] != "").any():
            return ""
        numeric = (self.cells.amounts[0] != "") & ~self.absent
        rows: Counter[str] = Counter()
        for unit, n_rows in zip(
            self.cells.amounts[1][numeric], self.cells.counts[numeric], strict=True
        ):
            rows[unit] += n_rows
        return max(rows, key=rows.__getitem__, default="")

    def refusal(self, faulty: np.ndarray, fault: str) -> ValueError:
        """Return the error for the first row that has one of the `faulty` distinct cells."""
        position, cell = self.cells.first(faulty)
        return ValueError(
            f"{self.source.path}: row {self.source.rows[position]}, column {quoted(self.name)}: "
            f"{quoted(cell)} {fault}"
        )

    def way_out(self) -> str:
        """Return the options with which any column can be read."""
        return f"pass {flag('--categorical', self.name)} or {flag('--drop', self.name)}"

    def numbers(self) -> np.ndarray:
        """Return the rows' numbers, and refuse a cell that is none."""
        if self.holds_truths:
            truths = [_TRUTH.get(str(cell).lower(), np.nan) for cell in self.cells.distinct]
            return np.array(truths, float)[self.cells.codes]
        if not self.is_stored_as("iuf"):
            return self._written_numbers()[self.cells.codes]
        numbers = self.stored
        if isinstance(numbers, pd.Series):
            numbers = numbers.to_numpy(float, na_value=np.nan)
        if self._marker_numbers:
            return np.where(np.isin(numbers, self._marker_numbers), np.nan, numbers)
        return numbers

    @cached_property
    def _marker_numbers(self) -> list[float]:
        numbers = (parse_number(text, self.decimal or ".") for text in self.options.missing or ())
        return [number for number in numbers if number is not None]

    def _written_numbers(self) -> np.ndarray:
        units = self.cells.amounts[1]
        if self.decimal is None:
            self._refuse_ambiguous_marks()
        numbers = np.where(self.absent, np.nan, self.cells.numbers(self.decimal or "."))
        stray = np.isnan(numbers) & ~self.absent
        if (units != self.unit).any():
            other_unit = np.array([_singular(unit) != _singular(self.unit) for unit in units])
            other_unit &= ~np.isnan(numbers) & (numbers != 0)  # Zero is zero in any unit.
            if self.unit and other_unit.any():
                raise self.refusal(
                    other_unit,
                    f"is not in {quoted(self.unit)}, as most rows are, and mixed units cannot be "
                    f"compared. Write all in one unit, or {self.way_out()}.",
                )
            stray |= other_unit
        if stray.any():
            raise self._stray_cell(stray)
        if any(str(cell).endswith(")") for cell in self.cells.distinct[numbers < 0]):
            _log.info("in column %s, brackets are read as a minus sign.", quoted(self.name))
        return numbers

    def _refuse_ambiguous_marks(self) -> None:
        """Nothing in the file shows its decimal mark, so "1,234" could be either number."""
        marks = "," if self.source.point_is_usual else ",."
        if self.source.point_is_usual and self.unit in ("$", "£", "¥"):
            return
        ambiguous = ~self.absent & [
            isinstance(numeral, str) and numeral[-4:-3] in marks and fits_both_marks(numeral)
            for numeral in self.cells.amounts[0]
        ]
        if ambiguous.any():
            position, cell = self.cells.first(ambiguous)
            raise ValueError(
                f"{self.source.path}: row {self.source.rows[position]} has {quoted(cell)}, and "
                "nothing shows whether that mark sets off decimals or thousands. Name the decimal "
                "mark: --decimal . or --decimal ,"
            )

    def _stray_cell(self, stray: np.ndarray) -> ValueError:
        position, cell = self.cells.first(stray)
        place = self.cells.codes[position]
        cure = "Correct it"
        if self.cells.amounts[0][place] != "" and self.cells.amounts[1][place] == self.unit:
            cure = (
                f"The decimal mark is taken to be '{self.decimal or '.'}' (see --decimal). {cure}"
            )
        elif len(str(cell)) <= _LONGEST_MARKER:
            # The option replaces the usual spellings, so those that are in use must be repeated.
            in_use = self.cells.distinct[self.absent] if self.options.missing is None else []
            markers = [flag("--missing", marker) for marker in [cell, *in_use] if marker != ""]
            cure += f", mark it as missing with {' '.join(markers)}"
        n_rows = self.cells.counts[stray].sum()
        others = f" (the first of {n_rows:,})" if n_rows > 1 else ""
        advice = f"is not a number{others}. {cure}, or {self.way_out()}."
        if position < _MIN_MEASUREMENTS and not self.cells.stored_as_text:
            advice += (
                f" If that row holds the column names, pass --header {self.source.rows[position]}."
            )
        return self.refusal(stray, advice)


def convert(columns: Sequence[Column], *, declared: bool, real_dates: bool) -> Arrays:
    """Return one column of each file as numbers, truth values, dates or text, all of one kind.

    `declared` makes them categories. Dates are written as ISO 8601 text, unless `real_dates`.
    """
    if any(isinstance(getattr(c.stored, "dtype", None), pd.CategoricalDtype) for c in columns):
        if len(columns) == 1:
            return [columns[0].stored.array]
        declared = True
    if declared:
        return _as_categories(columns)
    if any(column.holds_numbers for column in columns) or _are_measurements(columns):
        return _as_numbers(columns)
    if any(c.stored is None and c.cells.is_mostly_numbers(c.absent) for c in columns):
        _log.info(
            "column %s is stored as text, so its numbers are categories.", quoted(columns[0].name)
        )
    return _as_dates(columns, real_dates) or _as_words(columns)


def as_documents(column: Column) -> Any:
    """Return every row's text, none of which counts as missing."""
    return _spread(column, list(map(str, column.cells.distinct)))


def as_text(column: Column) -> Any:
    """Return the cells as text, whatever they look like."""
    (words,) = _words([column])
    return _spread(column, words)


def _spread(column: Column, values: list[Any]) -> Any:
    """Return each row's value, given one for each distinct cell."""
    return pd.Series(values).array.take(column.cells.codes.astype(np.intp))


def _spread_alike(columns: Sequence[Column], values: list[list[Any]]) -> Arrays:
    """Like `_spread`, with one dtype in all files, even those where every cell is missing."""
    pooled = pd.Series([value for row in values for value in row]).array
    starts = np.cumsum([0, *map(len, values[:-1])])
    return [pooled.take(start + c.cells.codes) for start, c in zip(starts, columns, strict=True)]


def _singular(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > 3 else unit


def _are_measurements(columns: Sequence[Column]) -> bool:
    """Tell whether cells such as "12 kg" have too many different values to be categories."""
    amounts: dict[Cell, str] = {}
    n_distinct = n_rows = 0
    for column in columns:
        if column.stored is not None:
            continue
        cells = column.cells
        numerals, units = cells.amounts
        present = ~column.absent & (cells.distinct != "0")  # Zero needs no unit.
        measured = present & (units != "")
        if cells.stored_as_text:  # Whole numbers may be codes, but many fractions are not.
            numeric = np.flatnonzero(present & (numerals != ""))
            measured[numeric] |= np.array(["." in n or "," in n for n in numerals[numeric]], bool)
        amounts |= zip(cells.distinct[measured], units[measured], strict=True)
        n_distinct, n_rows = max(n_distinct, present.sum()), n_rows + cells.counts[present].sum()
    if 2 * len(amounts) < n_distinct:
        return False
    if len(set(map(_singular, amounts.values()))) > 1:  # These are refused, as mixed units.
        n_symbols = sum(len(unit) <= _LONGEST_SYMBOL for unit in amounts.values())
        return n_symbols >= max(_MIN_MEASUREMENTS, n_distinct / 2)
    hardly_repeat = len(amounts) >= max(_MIN_UNREPEATED_MEASUREMENTS, n_distinct, n_rows / 2)
    return len(amounts) >= _MIN_MEASUREMENTS or hardly_repeat


def _as_numbers(columns: Sequence[Column]) -> Arrays:
    _refuse_text_beside_numbers(columns)
    arrays = [column.numbers() for column in columns]
    _check_units(columns, arrays)
    largest = 0.0
    for column, numbers in zip(columns, arrays, strict=True):
        extremes = np.abs(np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)], float))
        largest = np.fmax(largest, extremes.max())
        if np.isinf(largest):
            position = int(np.isinf(numbers).argmax())
            raise ValueError(
                f"{column.source.path}: row {column.source.rows[position]}, column "
                f"{quoted(column.name)}: the number is infinite. Correct it, or pass "
                f"{flag('--missing', numbers[position])}."
            )
        _warn_of_leading_zeros(column)
    if largest >= _EXACT_INTEGERS:
        return _as_long_integers(columns) or [numbers.astype(float) for numbers in arrays]
    is_whole = all(_is_whole(numbers[:100]) and _is_whole(numbers) for numbers in arrays)
    return [numbers.astype(np.int64 if is_whole else float, copy=False) for numbers in arrays]


def _is_whole(numbers: np.ndarray) -> bool:
    return numbers.dtype.kind != "f" or bool((numbers == np.trunc(numbers)).all())


def _refuse_text_beside_numbers(columns: Sequence[Column]) -> None:
    numeric = next((column for column in columns if column.holds_numbers), None)
    for column in columns:
        if numeric is None or column.is_stored_as("iuf") or column.holds_truths:
            continue
        text = ~column.absent & (column.cells.amounts[0] == "")
        if text.any() and not column.cells.is_mostly_numbers(column.absent, units=True):
            kind, cure = "text", "Correct it"
            if is_date(column.cells.first(text)[1]):
                kind, cure = "a date", "If those are a spreadsheet's dates, format them as dates"
            raise column.refusal(
                text,
                f"is {kind}, where {numeric.source.path} has numbers. {cure}, or "
                f"{column.way_out()}.",
            )


def _check_units(columns: Sequence[Column], arrays: Arrays) -> None:
    """Refuse files whose units differ, and say which unit is left off."""
    measured = next((column for column in columns if column.unit), None)
    if measured is None:
        if any(c.stored is None and c.cells.stored_as_text for c in columns):
            _log.info("column %s is stored as text, and read as numbers.", quoted(columns[0].name))
        return
    name, unit = measured.name, measured.unit
    for column, numbers in zip(columns, arrays, strict=True):
        if column.unit:
            differs = _singular(column.unit) != _singular(unit)
        else:  # Plain numbers are taken to be in the same unit, but 0.12 may well mean 12%.
            differs = unit == "%" and np.fmax.reduce(np.abs(numbers)) <= 1
        if differs:
            other = quoted(column.unit) if column.unit else "fractions of 1"
            raise ValueError(
                f"column {quoted(name)} is in {quoted(unit)} in {measured.source.path}, but in "
                f"{other} in {column.source.path}, and mixed units cannot be compared. Write both "
                f"in one unit, or pass {flag('--drop', name)}."
            )
    _log.info(
        "column %s is read as numbers, without the %s. To keep it as written, pass %s.",
        *(quoted(name), quoted(unit), flag("--categorical", name)),
    )


def _warn_of_leading_zeros(column: Column) -> None:
    raw = column.source.columns[column.name]
    cells = raw.sample if isinstance(raw, Parsed) else raw
    if isinstance(cells, Written):
        codes = filter(_PADDED_CODE.fullmatch, map(str, cells.distinct[:SAMPLE_ROWS].tolist()))
        if code := next(codes, None):
            _log.warning(
                "column %s is read as numbers, but %s looks like a code. If it is one, pass %s.",
                *(quoted(column.name), quoted(code), flag("--categorical", column.name)),
            )


def _as_long_integers(columns: Sequence[Column]) -> Arrays | None:
    """Keep every digit of integers that are too long for floats, or return None for fractions."""
    integers = []
    for column in columns:
        texts = list(map(str, np.where(column.absent, "", column.cells.distinct)))
        if not all(_INTEGER.fullmatch(text) for text in texts if text):
            return None
        integers.append([int(text) if text else None for text in texts])
    distinct = {value for values in integers for value in values if value is not None}
    if max(map(abs, distinct)) >= 2**63 or len(set(map(float, distinct))) < len(distinct):
        _log.info(
            "column %s has more digits than a float holds, so its values are taken as categories.",
            quoted(columns[0].name),
        )
        words = [[np.nan if value is None else str(value) for value in row] for row in integers]
        return list(map(_spread, columns, words))
    dtype = "Int64" if any(None in values for values in integers) else "int64"
    return [
        pd.array(values, dtype=dtype).take(column.cells.codes.astype(np.intp))  # type: ignore[call-overload]
        for column, values in zip(columns, integers, strict=True)
    ]


def _words(columns: Sequence[Column]) -> list[list[Any]]:
    """Return each distinct cell's text, or NaN. What one file stores as a word is one in all."""
    missing = [column.missing(among_numbers=False) for column in columns]
    stored_words: set[Cell] = set()
    for column, is_missing in zip(columns, missing, strict=True):
        if column.cells.stored_as_text and len(columns) > 1:
            stored_words.update(column.cells.distinct[~is_missing])
    words = []
    for column, is_missing in zip(columns, missing, strict=True):
        texts: list[Any] = list(map(str, column.cells.distinct.tolist()))
        if not all(map(str.isascii, texts)):
            texts = [unicodedata.normalize("NFC", text) for text in texts]
        for place in np.flatnonzero(is_missing):
            if texts[place] not in stored_words:
                texts[place] = np.nan
        words.append(texts)
    return words


def _as_words(columns: Sequence[Column], words: list[list[Any]] | None = None) -> Arrays:
    words = words or _words(columns)
    if any(column.holds_truths for column in columns):
        words = [[_TRUTH.get(str(word).lower(), word) for word in row] for row in words]
        if any(isinstance(word, str) for row in words for word in row):
            words = [[str(w) if isinstance(w, bool) else w for w in row] for row in words]
    return _spread_alike(columns, words)


def _as_categories(columns: Sequence[Column]) -> Arrays:
    """Return declared categories as numbers if that loses nothing, and else as they are written."""
    words = [
        [_category(word, column) for word in row]
        for column, row in zip(columns, _words(columns), strict=True)
    ]
    numbers = [
        [np.nan if absent else _as_number(w, c) for w, absent in zip(row, c.absent, strict=True)]
        for c, row in zip(columns, words, strict=True)
    ]
    pooled = [number for row in numbers for number in row]
    if None in pooled or any(column.cells.stored_as_text for column in columns):
        return _as_words(columns, words)
    floats = np.array(pooled, dtype=float)
    is_whole = all(isinstance(number, int) for number in pooled)
    if np.isnan(floats).all() or (not is_whole and (np.abs(floats) >= _EXACT_INTEGERS).any()):
        return _as_words(columns, words)
    return [
        np.array(row, np.int64 if is_whole else float)[column.cells.codes]
        for column, row in zip(columns, numbers, strict=True)
    ]


def _category(word: Any, column: Column) -> Any:
    """Spell a category so that 1 and 1.0 are one, and so are 2,5 and 2.5 from two countries."""
    if not isinstance(word, str) or column.cells.stored_as_text:
        return word
    mark = column.decimal or ("." if column.source.point_is_usual else ",")
    if whole := _WHOLE_WITH_ZEROS.fullmatch(word):
        return whole[1] if whole[2] == mark or len(whole[3]) != 3 else word
    return word.replace(",", ".") if mark == "," and _WITH_DECIMAL_COMMA.fullmatch(word) else word


def _as_number(word: Any, column: Column) -> float | None:
    """Return a category's number, if Python would write that alike or a model needs numbers."""
    if not isinstance(word, str):
        return None
    number = int(word) if _INTEGER.fullmatch(word) else parse_number(word, ".")
    if number is None or abs(number) >= 2**63:
        return None
    return number if column.options.codes_as_numbers or repr(number) == word else None


def _as_dates(columns: Sequence[Column], real_dates: bool) -> Arrays | None:
    """Return dates, or None if the column has other cells or must keep its spelling."""
    if columns[0].options.as_pandas:
        return None
    written = [column for column in columns if not (real_dates and column.is_stored_as("M"))]
    texts = {column: column.cells.distinct[~column.absent].tolist() for column in written}
    if len(written) == len(columns) and not any(texts.values()):
        return None
    if not real_dates and all(map(are_plain_iso, texts.values())):  # These need no parsing.
        return [_spread_dates(c, [t.removesuffix(" 00:00:00") for t in texts[c]]) for c in columns]
    for column, cells in texts.items():
        if not all(map(is_date, cells)):
            if real_dates and (
                len(written) < len(columns) or any(map(_mostly_dates, texts.values()))
            ):
                raise _not_a_date(
                    column, ~column.absent & [not is_date(c) for c in column.cells.distinct]
                )
            return None
    orders = _date_orders(texts, real_dates)
    if orders is None:
        return None

    arrays = []
    for column in columns:
        if column not in texts:
            stored = pd.to_datetime(column.stored, utc=True)
            arrays.append(stored.dt.tz_localize(None).dt.as_unit("us").to_numpy())
            continue
        dates = np.full(len(column.absent), np.datetime64("NaT", "us"))
        dates[~column.absent] = parse_dates(texts[column], orders[column])
        if (impossible := np.isnat(dates) & ~column.absent).any():
            if real_dates or column.options.date_order is not None:
                raise _not_a_date(column, impossible)
            return None
        if real_dates:
            arrays.append(dates[column.cells.codes])
        else:
            arrays.append(_spread_dates(column, spell_dates(dates[~column.absent])))
    return arrays


def _spread_dates(column: Column, spellings: list[str]) -> Any:
    texts = np.full(len(column.absent), np.nan, dtype=object)
    texts[~column.absent] = spellings
    return _spread(column, texts.tolist())


def _mostly_dates(cells: list[Cell]) -> bool:
    return 2 * sum(map(is_date, cells)) > len(cells)


def _not_a_date(column: Column, faulty: np.ndarray) -> ValueError:
    return column.refusal(
        faulty, f"is not a date. Correct it, check --date-order, or {column.way_out()}."
    )


def _date_orders(texts: dict[Column, list[str]], real_dates: bool) -> dict[Column, str] | None:
    """Return each file's order of day and month, or None if the dates must stay as written."""
    shown = {column: shown_orders(cells) for column, cells in texts.items()}
    shown_anywhere = set().union(*shown.values())
    orders = {}
    for column, cells in texts.items():
        candidates = shown[column] or shown_anywhere
        if column.options.date_order is not None and len(shown[column]) != 1:
            candidates = {column.options.date_order}
        example = first_swappable(cells)
        if len(candidates) == 1 or example is None:
            orders[column] = min(candidates, default="dmy")
            continue
        error = column.refusal(
            column.cells.distinct == example,
            "could have its day or its month first. Pass --date-order dmy or --date-order mdy.",
        )
        # As categories that every file spells in this way, they are the same in either order.
        if real_dates or not all(map(first_swappable, texts.values())):
            raise error
        _log.warning("%s Until then, those dates are taken as written.", error)
        return None
    return orders
