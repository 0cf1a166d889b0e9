"""The cells of a CSV or TSV file."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
from bs4.dammit import UnicodeDammit

from fast_mmd._files.cells import is_number
from fast_mmd._files.grid import Grid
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
_BLOCK_ROWS = 256  # So few that they stay in the cache.
_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 2_000_000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=[\r\n])', re.IGNORECASE)


def read_delimited(path: Path, options: TableOptions) -> tuple[Grid, str]:
    """Return the file's cells and its separator."""
    text = _read_text(path, options.encoding)
    separator = options.separator
    if hint := _EXCEL_HINT.match(text):
        text, separator = text[hint.end() :], separator or hint[1]
    csv.field_size_limit(MAX_TEXT_BYTES)  # A cell may hold a whole document.
    separator = separator or _find_separator(text[:_SAMPLE_CHARACTERS])
    check_shape(text.count(separator) + text.count("\n"), 1, MAX_PARSED_CELLS)

    # The strict reader takes padding before an opening quote, but none after a closing one.
    text = re.sub(f'" +(?=[{re.escape(separator)}\r\n]|$)(?! )', '"', text)
    return _grid(_rows(text, separator, strict=True)), separator


def _grid(rows: Iterator[list[str]]) -> Grid:
    """Collect rows column by column.

    Joining a column's cells and splitting them again puts them side by side in memory, which
    makes each later pass over that column several times as fast.
    """
    lengths: list[int] = []
    blocks = []
    while block := _next_block(rows, len(lengths)):
        lengths += map(len, block)
        blocks.append((len(block), list(map("\0".join, zip_longest(*block, fillvalue="")))))
    shape = len(lengths), max(lengths, default=0)
    check_shape(*shape, MAX_PARSED_CELLS)
    cells = np.empty(shape, dtype=object, order="F")
    for place, column in enumerate(cells.T):
        parts = (joined[place] if place < len(joined) else "\0" * (n - 1) for n, joined in blocks)
        column[:] = list(map(str.strip, "\0".join(parts).split("\0")))
    return Grid.of(cells, np.array(lengths))


def _next_block(rows: Iterator[list[str]], n_before: int) -> list[list[str]]:
    block: list[list[str]] = []
    try:
        block.extend(islice(rows, _BLOCK_ROWS))
    except csv.Error as error:
        raise ValueError(
            f"row {n_before + len(block) + 1} has a quotation mark that does not enclose a whole "
            f"cell ({error}). Remove it, or save the file again as CSV."
        ) from None
    return block


def _read_text(path: Path, encoding: str | None) -> str:
    check_size(path.stat().st_size, MAX_TEXT_BYTES)
    data = bytearray()
    with path.open("rb") as file:
        while chunk := file.read(2**20):  # A pipe has no size to ask for.
            data += chunk
            check_size(len(data), MAX_TEXT_BYTES)

    if encoding is None:  # A byte-order mark decides, or else the first of these that fits.
        decoded = UnicodeDammit(bytes(data), user_encodings=["utf-8", "windows-1252"])
        text = decoded.unicode_markup or ""
        if not (used := decoded.original_encoding or "utf-8").startswith("utf"):
            _log.info("%s: read as %s. If that is wrong, pass --encoding.", path, used.title())
    else:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"--encoding {encoding} does not fit it: {error}") from None
    if "\0" in text:
        raise ValueError(
            "it is not text, or is damaged. Give it the suffix of its real format, or name its "
            "--encoding."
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

    def fit(separator: str) -> tuple[float, int]:
        """The share of rows that have the most common width, and the first of them."""
        widths = [len(row) for row in sample(separator)]
        common = Counter(width for width in widths if width > 1).most_common(1)
        return (common[0][1] / len(widths), widths.index(common[0][0])) if common else (0, 0)

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    best = max(share for share, _ in fits.values())
    if best >= 0.5:
        # A few faulty rows must not decide, so among close rivals take one that cuts the header.
        rivals = [separator for separator, (share, _) in fits.items() if share >= 0.8 * best]
        return min(rivals, key=lambda separator: fits[separator][1])
    # Spaces separate only what numpy.savetxt and the like write; "1 234" is one number.
    rows = [list(filter(None, row)) for row in sample(" ")]
    spaced = sum(all(map(is_number, row)) and not is_number(" ".join(row)) for row in rows)
    return " " if 2 * spaced >= len(rows) > 0 else ","
