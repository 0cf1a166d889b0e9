"""Text files, packed or not: delimited tables and JSON Lines.

A delimited file is read in three steps. Its first rows show the layout. Then every row's length
and quotation marks are checked, since pandas would pad a short row and let a stray mark swallow
the next ones. Last, pandas parses the rows of data.
"""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import json
import logging
import lzma
import re
import sys
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from fast_mmd._files.cells import Written, is_number, plain_numbers, shown_decimal_mark, split_unit
from fast_mmd._files.dates import is_date
from fast_mmd._files.layout import SAMPLE_ROWS, Grid, Layout, cut_table, find_layout, is_word
from fast_mmd._files.names import choose_part, named_among
from fast_mmd._files.options import MAX_BYTES, MAX_CELLS, TableOptions, check_shape, check_size
from fast_mmd._files.sources import Parsed, Source, library_errors, stored_source
from fast_mmd._wording import count, quoted

_log = logging.getLogger(__name__)
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # We report lost text ourselves.

STANDARD_INPUT = Path("-")
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_JSON_START = re.compile(rb'\s*\{\s*"[^"]*"\s*:')
_EXCEL_HINT = re.compile(rb'"?sep=(.)"?(?=[\r\n])', re.IGNORECASE)
_CODE_FENCE = re.compile(r"```\w*")
# Of two that fit equally well the earlier wins: "1,5;2,5" is two numbers.
_SEPARATORS = "\t;,|"
_SEPARATOR_ROWS = 100
_SEPARATOR_BYTES = 2_000_000
_SAMPLE_CELLS = 200_000
_MIN_SAMPLE_ROWS = 40
_MIN_MISREAD_ROWS = 5
_MAX_REREADS = 8
# Before pandas 3.1, the default conversion can be off in a number's last digits.
_IS_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _IS_OLD_PANDAS else {}


def read_text(path: Path, options: TableOptions) -> Source:
    """Read JSON Lines if the file's name or its first line says so, or else a delimited table."""
    data, suffix = _unpack(path, options.sheet)
    if options.encoding is not None or not data.isascii():  # ASCII is UTF-8 already.
        data = _decode(data, options.encoding, path).encode()
    if b"\0" in data:
        raise ValueError(
            "it is not text, or is damaged. Give it the suffix of its real format, or name its "
            "--encoding."
        )
    if suffix in _JSON_SUFFIXES or (options.separator is None and _JSON_START.match(data)):
        return _read_json_lines(path, data)
    return _read_delimited(path, data, options, is_csv=suffix == ".csv")


def _unpack(path: Path, member: str | None) -> tuple[bytes, str]:
    """Return the file's bytes, and the suffix that it has when it is unpacked."""
    suffix = path.suffix.lower()
    if path == STANDARD_INPUT:
        return _read_within_limit(sys.stdin.buffer), ""
    check_size(path.stat().st_size)
    with path.open("rb") as file:
        if suffix in _OPENERS:
            with library_errors(f"a {suffix} file"), _OPENERS[suffix](file) as unpacked:
                return _read_within_limit(unpacked), Path(path.stem).suffix.lower()
        if suffix != ".zip":
            return file.read() if path.is_file() else _read_within_limit(file), suffix
        with library_errors("a .zip file"):
            archive = zipfile.ZipFile(file)
        # macOS adds a hidden companion to each file.
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
        member = choose_part(names, member, "file")
        check_size(archive.getinfo(member).file_size)
        with library_errors("a .zip file"), archive.open(member) as unpacked:
            return _read_within_limit(unpacked), PurePosixPath(member).suffix.lower()


def _read_within_limit(stream: IO[bytes]) -> bytes:
    """Read a stream that has no size to ask for."""
    data = io.BytesIO()
    while chunk := stream.read(2**20):
        data.write(chunk)
        check_size(data.tell())
    return data.getvalue()


def _decode(data: bytes, encoding: str | None, path: Path) -> str:
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"--encoding {encoding} does not fit it: {error}") from None
    # A byte-order mark decides, or else the first of these that fits.
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    used = decoded.original_encoding or "utf-8"
    if decoded.contains_replacement_characters or not used.startswith(("utf", "windows-1252")):
        raise ValueError(
            "it is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding, as with "
            "--encoding shift_jis, or give it the suffix of its real format."
        )
    if not used.startswith("utf"):
        _log.info("%s: read as %s. If that is wrong, pass --encoding.", path, used.title())
    return decoded.unicode_markup or ""


def _read_json_lines(path: Path, data: bytes) -> Source:
    check_shape(data.count(b",") + data.count(b"\n"), 1, as_objects=True)
    records: dict[int, Any] = {}
    for number, line in enumerate(data.splitlines(), 1):
        text = line.decode().strip()
        if not text or _CODE_FENCE.fullmatch(text):
            continue
        try:
            record = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"row {number} is not JSON ({getattr(error, 'msg', error)}). Save one whole "
                "record on each line, as JSON Lines has it."
            ) from None
        if isinstance(record, list) and not any(isinstance(value, dict) for value in record):
            record = dict(enumerate(record, 1))
        if not isinstance(record, dict):
            raise ValueError(f"row {number} is not a record. Save one on each line (JSON Lines).")
        records[number] = record
    check_shape(len(records), len(set().union(*records.values())), as_objects=True)
    table = pd.DataFrame(list(records.values()), dtype=object)
    return stored_source(path, table, pd.Index(list(records)))


@dataclass(frozen=True)
class _Delimited:
    """Delimited text in UTF-8, from the byte `start` on, where row `first_row` begins."""

    data: bytes
    separator: str
    start: int = 0
    first_row: int = 1

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's number and its cells, which may be padded."""
        lines = io.TextIOWrapper(self._stream(), "utf-8", "ignore")  # A sample may end anywhere.
        rows = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        return enumerate(rows, self.first_row)

    def after(self, last_row: int) -> _Delimited:
        """Return the text below a row, and refuse a stray quotation mark up to there."""
        row = re.compile(rb"%b(?:%b%b)*+(?:\r\n?|\n|\Z)" % (self._cell, self._gap, self._cell))
        position = self.start
        for number in range(self.first_row, last_row + 1):
            if (match := row.match(self.data, position)) is None:
                raise ValueError(
                    f"row {number} has a quotation mark that does not enclose a whole cell. "
                    "Remove it, or save the file again as CSV."
                )
            position = match.end()
        return replace(self, start=position, first_row=last_row + 1)

    def count_regular_rows(self, length: int) -> int | None:
        """Count the rows quickly, if none is blank or badly quoted, and all have this length."""
        data, separator, end = self.data, self.separator.encode(), len(self.data)
        while end > self.start and data[end - 1] in b"\r\n":
            end -= 1
        blank = rb'[ \t"`%b]*+(?:[\r\n]|\Z)' % re.escape(separator)
        if data.find(b'"', self.start) < 0 and len(separator) == 1 and separator != b" ":
            # Without quotes, the separators and line ends alone tell every row's length.
            others = bytes(set(range(256)) - set(separator + b"\r\n"))
            steps = range(self.start, end, 2**20)
            marks = b"".join(data[i : min(i + 2**20, end)].translate(None, others) for i in steps)
            line_end = b"\r\n" if b"\r" in marks else b"\n"
            n_rows = marks.count(b"\n") + 1
            is_regular = marks + line_end == (separator * (length - 1) + line_end) * n_rows
            has_blank = re.compile(blank).match(data, self.start, end) or re.compile(
                rb"\n" + blank
            ).search(data, self.start, end)
            return n_rows if is_regular and not has_blank else None

        row = rb"(?!%b)%b(?:%b%b){%d}(?:\r\n?|\n|\Z)"
        row %= (blank, self._cell, self._gap, self._cell, length - 1)
        position, n_rows = self.start, 0
        for size in (256, 1):
            block = re.compile(rb"(?>%b){%d}" % (row, size))
            while match := block.match(data, position, end):
                position, n_rows = match.end(), n_rows + size
        return n_rows if position == end else None

    def parse(self, length: int, **settings: Any) -> pd.DataFrame:
        """Let pandas parse rows of at most this length, into columns named by position."""
        if self.separator.isascii():
            settings |= _EXACT_FLOATS
        stream: Any = self._stream()
        if b"\r" in self.data:  # A line break within a cell is the same from any system.
            stream = io.TextIOWrapper(stream, "utf-8")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Such a column is reread.
            try:
                return pd.read_csv(
                    stream,
                    sep=self.separator,
                    engine="c" if self.separator.isascii() else "python",
                    header=None,
                    names=range(length),
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    **settings,
                )
            except pd.errors.ParserError as error:
                if "out of memory" in str(error):
                    raise MemoryError from error
                raise

    def _stream(self) -> io.BytesIO:
        stream = io.BytesIO(self.data)  # This shares the bytes, where a slice would copy them.
        stream.seek(self.start)
        return stream

    @cached_property
    def _gap(self) -> bytes:
        return re.escape(self.separator.encode())

    @cached_property
    def _cell(self) -> bytes:
        """The pattern of a cell that is quoted whole, or does not start with a quotation mark."""
        padding = b"" if self.separator == " " else b" *+"
        if self.separator.isascii():
            unquoted = rb"[^%b\r\n]*+" % self._gap
        else:
            unquoted = rb"(?:(?!%b)[^\r\n])*" % self._gap
        return rb'(?> *+(?:"[^"]*+(?:""[^"]*+)*"%b|(?!")%b))' % (padding, unquoted)


def _read_delimited(path: Path, data: bytes, options: TableOptions, *, is_csv: bool) -> Source:
    csv.field_size_limit(min(MAX_BYTES, 2**31 - 1))  # A cell may hold a whole document.
    separator, start = options.separator, 0
    if hint := _EXCEL_HINT.match(data):
        separator, start = separator or hint[1].decode(), hint.end()
    if separator is None:
        separator = _find_separator(data[:_SEPARATOR_BYTES], path, is_csv=is_csv)
    if len(data) > MAX_CELLS:  # A shorter file cannot be past the limit, so spare it the count.
        n_gaps = 0 if separator == " " else data.count(separator.encode())
        check_shape(n_gaps + data.count(b"\n"), 1)

    text = _Delimited(data, separator, start)
    sample = _sample(text, options.header)
    layout = find_layout(sample, options.header, path)
    sample = sample.below(layout.last_skipped)
    if not len(sample):
        raise ValueError("it has no rows of data")
    if sample.cells.shape[1] == 1 and options.separator is None and options.text is None:
        _warn_if_misread(sample.columns()[0], path)
    body = text.after(sample.numbers[0] - 1)
    rows, lengths = _check_rows(body, layout, sample)
    columns = _parse_columns(body, rows, lengths, _samples(sample, lengths), layout, options)
    return cut_table(path, layout, rows, columns, point_is_usual=separator != ";")


def _is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip() or (len(row) == 1 and bool(_CODE_FENCE.fullmatch(row[0])))


def _is_comment(row: Sequence[str], separator: str) -> bool:
    return row[0].startswith("# ") or (row[0] == "#" and (separator == " " or len(row) == 1))


def _find_separator(data: bytes, path: Path, *, is_csv: bool) -> str:
    """Choose the separator that cuts most rows into one same number of cells.

    `csv.Sniffer` is misled by a title above the table and by decimal commas.
    """

    def cut(separator: str) -> list[list[str]]:
        rows = (row for _, row in _Delimited(data, separator).rows() if not _is_blank(row))
        first = list(islice(rows, _SEPARATOR_ROWS))
        return [row for row in first if not _is_comment(row, separator)] or first

    def fit(separator: str) -> tuple[float, int]:
        """The share of rows that have the most common width, and the first of them."""
        widths = [len(row) for row in cut(separator)]
        common = Counter(width for width in widths if width > 1).most_common(1)
        return (common[0][1] / len(widths), widths.index(common[0][0])) if common else (0, 0)

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    best = max(share for share, _ in fits.values())
    spaced = [list(filter(None, row)) for row in cut(" ")]
    if best >= 0.5:
        # A few faulty rows must not decide, so among close rivals take one that cuts the header.
        rivals = [separator for separator, (share, _) in fits.items() if share >= 0.8 * best]
        separator = min(rivals, key=lambda separator: fits[separator][1])
        # Commas that cut no header may be decimal marks: "a b" above "1,5 2,5".
        is_spaced = separator == "," and len(cut(",")[0]) == 1 and len(spaced[0]) > 1
        if is_spaced and all(
            len(r) == len(spaced[0]) and all(map(is_number, r)) for r in spaced[1:]
        ):
            return " "
        return separator
    if not _is_spaced_table(spaced, has_comment=data.lstrip().startswith(b"#"), is_csv=is_csv):
        return ","
    if any(is_word(cell) for row in spaced[1:] for cell in row) or is_number(" ".join(spaced[-1])):
        _log.info("%s: spaces are taken to separate its columns (see --separator).", path)
    return " "


def _is_spaced_table(rows: list[list[str]], *, has_comment: bool, is_csv: bool) -> bool:
    """Tell columns between spaces from one column of text, dates, amounts or the likes of 1 234."""
    lines = [" ".join(row) for row in rows]
    numeric = [all(map(is_number, row)) for row in rows]
    if 2 * sum(n and not is_number(line) for n, line in zip(numeric, lines, strict=True)) >= len(
        rows
    ):
        return bool(rows)
    width = Counter(map(len, rows)).most_common(1)[0][0]
    table = [row for row in rows if len(row) == width]
    start = rows.index(table[0])
    if width == 1 or len(table) < 2 or len(table) < 0.8 * (len(rows) - start):
        return False
    units = {split_unit(line)[1] for line in lines[start + is_word(table[0][0]) :]}
    if (len(units) == 1 and "" not in units) or is_date(lines[-1]):
        return False
    if all(numeric):
        if has_comment:
            return True
        raise ValueError(
            f"{quoted(lines[start])} could be one number or several. If spaces separate its "
            "columns, pass --separator ' ', and otherwise --separator ';'."
        )
    columns = [Written.of(cells) for cells in np.array(table[1:], dtype=object).T]
    is_numeric = [column.is_mostly_numbers() for column in columns]
    has_names = any(n and is_word(top) for n, top in zip(is_numeric, table[0], strict=True))
    lacks_one_name = start == 1 and len(rows[0]) == width - 1 > 1  # R gives its row names none.
    if any(is_numeric):
        return has_names or start == 0 or lacks_one_name
    return len(table) == len(rows) and not is_csv


def _sample(text: _Delimited, header: int | None) -> Grid:
    """Return the first rows, with a header from NumPy or R as any other program would write it."""
    rows: dict[int, list[str]] = {}
    n_counted = n_cells = 0
    for number, row in text.rows():
        if _is_blank(row):
            continue
        check_shape(1, len(row))
        rows[number] = list(map(str.strip, row))
        if number > (header or 0):
            n_counted, n_cells = n_counted + 1, n_cells + len(row)
        if n_counted >= SAMPLE_ROWS or (n_cells > _SAMPLE_CELLS and n_counted >= _MIN_SAMPLE_ROWS):
            break
    if b'"' in text.data:
        text.after(max(rows, default=0))
    rows = _without_comments(rows, text.separator, header)
    top = header or next(iter(rows), 0)
    if header != 0 and top in rows and _has_row_names(rows, top, text):
        rows[top] = ["", *rows[top]]
    return Grid.of(rows)


def _without_comments(
    rows: dict[int, list[str]], separator: str, header: int | None
) -> dict[int, list[str]]:
    """Leave out the comments at the top, but for a last one that names the columns."""
    comments = list(takewhile(lambda number: _is_comment(rows[number], separator), rows))
    rest = {number: row for number, row in rows.items() if number not in comments}
    if not comments or not rest:
        return rows
    number = header if header in comments else comments[-1]
    first, *others = rows[number]
    if first == "#":
        names = others
    else:  # In "# of rooms", the sign is a word.
        names = [first if first.startswith("# of ") else first[1:].strip(), *others]
    below = [row[:-1] if separator == " " and not row[-1] else row for row in rest.values()]
    has_own_header = all(map(is_word, below[0])) and any(map(is_number, below[-1]))
    if number == header or (header is None and len(names) == len(below[0]) and not has_own_header):
        return {number: names} | rest
    return rest


def _has_row_names(rows: dict[int, list[str]], header: int, text: _Delimited) -> bool:
    """Tell whether each row starts with a name of its own that has no header, as R writes it."""
    names, body = rows[header], {number: row for number, row in rows.items() if number > header}
    if len(body) < 2 or any(len(row) != len(names) + 1 for row in body.values()):
        return False
    labels = [row[0] for row in body.values()]
    if len(set(labels)) < len(labels) or not any(row[-1] for row in body.values()):
        return False
    if all(text.data.startswith(b'"', text.after(row - 1).start) for row in (header, min(body))):
        return True
    is_counting = labels == [str(number) for number in range(1, len(labels) + 1)]
    return len(names) > 1 and (is_counting or (text.separator == "\t" and is_word(labels[0])))


def _warn_if_misread(column: Written, path: Path) -> None:
    n_rows = len(column.codes)
    if (
        n_rows >= _MIN_MISREAD_ROWS
        and len(column.distinct) >= 0.8 * n_rows
        and not column.is_mostly_numbers(units=True)
        and not is_date(column.distinct[0])
    ):
        _log.warning(
            "%s: it came out as one column of text that hardly repeats, such as %s, so it was "
            "probably misread. Name what separates its cells with --separator.",
            *(path, quoted(column.distinct[0])),
        )


def _check_rows(body: _Delimited, layout: Layout, sample: Grid) -> tuple[pd.Index, set[int]]:
    """Return the numbers of the rows that are not blank, and the lengths that they have.

    A row may differ in length from the header, or else from most rows, only by empty cells.
    """
    if layout.header:
        standard, length = layout.header, len(layout.names)
        needed = max(place for place, name in enumerate(layout.names, 1) if name)
    else:
        length = int(np.bincount(sample.lengths).argmax())
        standard = sample.numbers[sample.lengths == length][0]
        needed = int(np.flatnonzero(sample.filled[:, :length].any(axis=0))[-1]) + 1
    first_length = int(sample.lengths[0])
    if needed <= first_length <= length and (n_rows := body.count_regular_rows(first_length)):
        return pd.RangeIndex(body.first_row, body.first_row + n_rows), {first_length}

    is_kept, lengths, fault = bytearray(), set(), None
    for number, row in body.rows():
        is_kept.append(not _is_blank(row))
        if is_kept[-1]:
            lengths.add(len(row))
            if len(row) < needed or (len(row) > length and "".join(row[needed:]).strip()):
                fault = f"row {number} has {count(len(row), 'cell')}"
                break
    if b'"' in body.data:  # A stray mark may be what changed the length.
        body.after(body.first_row + len(is_kept) - 1)
    if fault:
        raise ValueError(
            f"{fault}, but row {standard} has {length}. Correct that row, or check --separator "
            "and --header."
        )
    return pd.Index(np.flatnonzero(np.frombuffer(is_kept, bool)) + body.first_row), lengths


def _samples(sample: Grid, lengths: set[int]) -> list[Written]:
    """Return the first cells of each column that any row of the file has."""
    empty = Written.of(np.array([""], dtype=object))
    return [*sample.columns(), *[empty] * max(lengths)][: max(lengths)]


def _parse_columns(
    body: _Delimited,
    rows: pd.Index,
    lengths: set[int],
    samples: list[Written],
    layout: Layout,
    options: TableOptions,
) -> list[Written | Parsed]:
    """Parse as numbers the columns whose first rows are plain numbers, and the others as text."""
    width = len(samples)
    check_shape(len(rows), width)
    declared = [*options.categorical, *options.as_text, *filter(None, [options.text])]
    names = layout.names or [str(number) for number in range(1, width + 1)]
    text_names = set(named_among(names, declared))
    undeclared = [p for p in range(width) if p >= len(names) or names[p] not in text_names]
    decimal = options.decimal or shown_decimal_mark([samples[p] for p in undeclared]) or "."
    markers = {
        place: missing
        for place in undeclared
        if (missing := _markers_among_numbers(samples[place], decimal, options)) is not None
    }
    is_blank = np.ones(rows[-1] + 1 - body.first_row, bool)
    is_blank[np.asarray(rows) - body.first_row] = False
    skipped = np.flatnonzero(is_blank).tolist() or None
    parse = partial(body.parse, width, nrows=len(rows), skiprows=skipped)

    def read_as_text(places: Sequence[int]) -> dict[int, Written]:
        # pandas cannot pick columns from rows that differ in length.
        picked = list(places) if len(lengths) == 1 else None
        table = parse(usecols=picked, dtype=object)
        return {place: Written.of(table[place]) for place in places}

    # A wide file is reread a block of columns at a time, not once for each column.
    block_size = -(-width // _MAX_REREADS)

    @cache
    def read_block(block: int) -> dict[int, Written]:
        return read_as_text(range(width)[block * block_size : (block + 1) * block_size])

    def reread(place: int) -> Callable[[], Written]:
        return lambda: read_block(place // block_size)[place]

    # Not as "category", for which pandas reads 007 as 7.
    text_types = {place: object for place in range(width) if place not in markers}
    table = parse(dtype=text_types, na_values=markers, decimal=decimal)
    columns: dict[int, Written | Parsed] = {}
    for place, (_, values) in enumerate(table.items()):
        if place in text_types:
            columns[place] = Written.of(values)
        elif values.dtype.kind in "if":
            columns[place] = Parsed(values.to_numpy(), decimal, samples[place], reread(place))
    if mixed := [place for place in range(width) if place not in columns]:
        columns |= read_as_text(mixed)
    return [columns[place] for place in range(width)]


def _markers_among_numbers(
    sample: Written, decimal: str, options: TableOptions
) -> list[str] | None:
    """Return what marks a missing value, if the sample's other cells are all plain numbers."""
    if options.missing is None:
        markers = {"", "NA", "NaN", "nan", *sample.distinct[sample.missing(among_numbers=True)]}
    else:  # Markers that are numbers are compared later, with the file's decimal mark.
        markers = {"", *(marker for marker in options.missing if not is_number(marker))}
    present = np.array([cell for cell in sample.distinct if cell not in markers], dtype=object)
    return list(markers) if len(present) and plain_numbers(present, decimal) is not None else None
