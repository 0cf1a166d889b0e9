"""The cells of a CSV or TSV file."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bs4.dammit import UnicodeDammit

from fast_mmd._files.cells import is_number
from fast_mmd._files.options import (
    MAX_PARSED_CELLS,
    MAX_TEXT_BYTES,
    TableOptions,
    check_shape,
    check_size,
)

_log = logging.getLogger(__name__)

# Of two that fit equally well the earlier wins: "1,5;2,5" is two numbers.
_SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 2_000_000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=[\r\n])', re.IGNORECASE)


def read_delimited(path: Path, options: TableOptions) -> tuple[list[list[str]], str]:
    """Return the file's rows, blank ones included, and its separator."""
    text = _read_text(path, options.encoding)
    separator = options.separator
    if hint := _EXCEL_HINT.match(text):
        text, separator = text[hint.end() :], separator or hint[1]
    csv.field_size_limit(MAX_TEXT_BYTES)  # A cell may hold a whole document.
    separator = separator or _find_separator(text[:_SAMPLE_CHARACTERS])
    check_shape(text.count(separator) + text.count("\n"), 1, MAX_PARSED_CELLS)

    # The strict reader takes padding before an opening quote, but none after a closing one.
    text = re.sub(f'" +(?=[{re.escape(separator)}\r\n]|$)(?! )', '"', text)
    rows: list[list[str]] = []
    try:
        for row in _rows(text, separator, strict=True):
            rows.append(list(map(str.strip, row)))
    except csv.Error as error:
        raise ValueError(
            f"row {len(rows) + 1} has a quotation mark that does not enclose a whole cell "
            f"({error}). Remove it, or save the file again as CSV."
        ) from None
    return rows, separator


def _read_text(path: Path, encoding: str | None) -> str:
    check_size(path.stat().st_size, MAX_TEXT_BYTES)
    data = bytearray()
    with path.open("rb") as file:
        while chunk := file.read(2**20):  # A pipe has no size to ask for.
            data += chunk
            check_size(len(data), MAX_TEXT_BYTES)

    if encoding is None:
        decoded = UnicodeDammit(bytes(data), user_encodings=["utf-8", "windows-1252"])
        text = decoded.unicode_markup or ""
        if decoded.original_encoding == "windows-1252":
            _log.info("%s: read as Windows-1252. If that is wrong, pass --encoding.", path)
    else:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"--encoding {encoding} does not fit it: {error}") from None
    if text.count("\0", 0, 1000) > 1:
        raise ValueError(
            "it is not text. Give it the suffix of its real format, or name its --encoding."
        )
    return text


def _rows(text: str, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    # StringIO would take four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline=None)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_separator(text: str) -> str:
    """Choose the separator that cuts most rows into one same number of cells.

    `csv.Sniffer` is misled by a title above the table and by decimal commas.
    """

    def sample(separator: str) -> list[list[str]]:
        return list(islice(filter(any, _rows(text, separator)), _SAMPLE_ROWS))

    def agreement(separator: str) -> float:
        rows = sample(separator)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0) / max(len(rows), 1)

    best = max(_SEPARATORS, key=agreement)
    if agreement(best) >= 0.5:
        return best
    # Spaces separate only what numpy.savetxt and the like write; "1 234" is one number.
    cells = [cell for row in sample(" ")[1:2] for cell in row if cell]
    spaced = all(map(is_number, cells)) and not is_number(" ".join(cells))
    return " " if spaced and agreement(" ") >= 0.5 else ","
