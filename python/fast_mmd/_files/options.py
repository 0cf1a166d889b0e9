"""How to read a table, and the limits on its size."""

from __future__ import annotations

from dataclasses import dataclass

MAX_TEXT_BYTES = 500 * 10**6
MAX_BINARY_BYTES = 2 * 10**9  # Unpacked, where the file is compressed.
MAX_COLUMNS = 20_000
# A cell that is parsed from text briefly costs a Python object; a stored number does not.
MAX_PARSED_CELLS = 25_000_000
MAX_STORED_CELLS = 250_000_000


class TooLargeError(ValueError):
    """A file is past one of the limits."""


@dataclass(frozen=True)
class TableOptions:
    """The command line's options for tables. What is left as None is worked out from the file.

    `text` names a column of documents, which are kept as written. `keep` pairs columns with the
    option that needs them; if there are any, a file with a header is read for those alone. With
    `as_pandas`, a category counts as missing only where `pandas.read_csv` says so, since that is
    how a user's model most likely met it.
    """

    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    header: int | None = None
    separator: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] | None = None
    encoding: str | None = None
    sheet: str | None = None
    text: str | None = None
    keep: tuple[tuple[str, str], ...] = ()
    as_pandas: bool = False


def check_shape(n_rows: int, n_columns: int, max_cells: int) -> None:
    """Refuse a table that is too wide or too large."""
    if n_columns > MAX_COLUMNS:
        raise TooLargeError(
            f"it has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save fewer columns, or use the Python functions, which have no such limit."
        )
    if n_rows * n_columns > max_cells:
        raise TooLargeError(
            f"it has more than {max_cells:,} cells, the limit for this kind of file. "
            "Save a random sample of its rows."
        )


def check_size(n_bytes: int, max_bytes: int) -> None:
    """Refuse a file that is too large."""
    if n_bytes > max_bytes:
        raise TooLargeError(
            f"it holds more than {max_bytes // 10**6:,} MB, the limit for this kind of file. "
            "Save a random sample of its rows."
        )
