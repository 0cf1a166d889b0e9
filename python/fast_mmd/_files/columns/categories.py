"""Columns of text, truth values and declared categories."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from fast_mmd._containers import EXACT_INTEGERS
from fast_mmd._files.cells import INTEGER, TRUTHS, Cell, parse_number
from fast_mmd._files.columns.column import Arrays, FileColumn, spread_alike

_WHOLE_WITH_ZEROS = re.compile(r"(?P<whole>-?(?:0|[1-9]\d*))(?P<mark>[.,])(?P<zeros>0+)")
# PostgreSQL's and R's initials count only beside a file that has truth values.
_TRUTHS_OR_INITIALS = TRUTHS | {"t": True, "f": False}
_WITH_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")


def as_documents(columns: Sequence[FileColumn]) -> Arrays:
    """Return every row's text, none of which counts as missing."""
    return spread_alike(columns, [column.cells.texts for column in columns])


def as_text(columns: Sequence[FileColumn]) -> Arrays:
    """Return the cells as text, whatever they look like."""
    return spread_alike(columns, _words(columns))


def as_words(columns: Sequence[FileColumn]) -> Arrays:
    """Return truth values if that is all there is, or else text."""
    return _spread_words(columns, _words(columns))


def as_categories(columns: Sequence[FileColumn]) -> Arrays:
    """Return declared categories as numbers if that loses nothing, and else as they are written."""
    words = [
        [_spelling(word, column) for word in own_words]
        for column, own_words in zip(columns, _words(columns), strict=True)
    ]
    return _as_codes(columns, words) or _spread_words(columns, words)


def _words(columns: Sequence[FileColumn]) -> list[list[Any]]:
    """Return each distinct cell's text, or NaN. "NA" is a word if any file stores it as one."""
    stored_words: set[Cell] = set()
    for column in columns:
        if column.cells.stored_as_text and len(columns) > 1:
            stored_words.update(column.cells.distinct[~column.absent_as_word])
    words = []
    for column in columns:
        texts: list[Any] = list(column.cells.texts)
        if not column.cells.joined.isascii():
            texts = [unicodedata.normalize("NFC", text) for text in texts]
        for code in np.flatnonzero(column.absent_as_word):
            if texts[code] not in stored_words:
                texts[code] = np.nan
        words.append(texts)
    return words


def _spread_words(columns: Sequence[FileColumn], words: list[list[Any]]) -> Arrays:
    if any(column.holds_truths for column in columns):
        words = [
            [_TRUTHS_OR_INITIALS.get(str(word).lower(), word) for word in own] for own in words
        ]
        # Beside other words, truth values are words too, in one spelling.
        if any(isinstance(word, str) for own in words for word in own):
            words = [[str(w) if isinstance(w, bool) else w for w in own] for own in words]
    return spread_alike(columns, words)


def _spelling(word: Any, column: FileColumn) -> Any:
    """Spell a category so that 1 and 1.0 are one, and so are 2,5 and 2.5 from two countries."""
    if not isinstance(word, str) or column.cells.stored_as_text:
        return word
    mark = column.decimal or ("." if column.source.point_is_usual else ",")
    if number := _WHOLE_WITH_ZEROS.fullmatch(word):
        is_thousand = number["mark"] != mark and len(number["zeros"]) == 3
        return word if is_thousand else number["whole"]
    return word.replace(",", ".") if mark == "," and _WITH_DECIMAL_COMMA.fullmatch(word) else word


def _as_codes(columns: Sequence[FileColumn], words: list[list[Any]]) -> Arrays | None:
    """Return the categories as numbers, or None if a number cannot stand for one of them."""
    if any(column.cells.stored_as_text for column in columns):
        return None
    numbers = [
        [
            np.nan if absent else _as_number(word, column)
            for word, absent in zip(own_words, column.absent, strict=True)
        ]
        for column, own_words in zip(columns, words, strict=True)
    ]
    pooled = [number for own in numbers for number in own]
    if None in pooled:
        return None
    dtype = np.int64 if all(isinstance(number, int) for number in pooled) else float
    sizes = np.abs(np.array(pooled, float))
    if np.isnan(sizes).all() or (dtype is float and (sizes >= EXACT_INTEGERS).any()):
        return None
    return spread_alike(columns, numbers, dtype)


def _as_number(word: str, column: FileColumn) -> float | None:
    """Return a category's number, if Python would write that alike or a model needs numbers."""
    number = int(word) if INTEGER.fullmatch(word) else parse_number(word, ".")
    if number is None or abs(number) >= 2**63:
        return None
    return number if column.options.codes_as_numbers or repr(number) == word else None
