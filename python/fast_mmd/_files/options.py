"""How to read a table, and the limits on its size."""

from __future__ import annotations

from dataclasses import dataclass, replace

MAX_BYTES = 3 * 10**9  # Unpacked, where the file is compressed.
MAX_COLUMNS = 20_000
MAX_CELLS = 250_000_000
# The libraries for workbooks and JSON make a Python object of every cell.
MAX_OBJECT_CELLS = 25_000_000


class TooLargeError(ValueError):
    """A file is past one of the limits."""


@dataclass(frozen=True)
class TableOptions:
    """The command line's options for tables. What is left as None is worked out from the file.

    `date_order` is "dmy" or "mdy". `text` names a column of documents, which are kept as written.
    `keep` pairs columns with the option that needs them; if there are any, a file with a header is
    read for those alone. `with_index` makes columns of a named index that pandas stored.

    The last three serve a user's model. With `as_pandas`, dates keep their spelling and a category
    is missing only where `pandas.read_csv` says so, since that is how the model most likely met
    them. `as_text` names the columns that it was fitted on as text, whatever they look like. With
    `codes_as_numbers`, other declared categories are numbers if they can be, even "007".
    """

    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    header: int | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] | None = None
    encoding: str | None = None
    sheet: str | None = None
    text: str | None = None
    keep: tuple[tuple[str, str], ...] = ()
    with_index: bool = False
    as_pandas: bool = False
    as_text: tuple[str, ...] = ()
    codes_as_numbers: bool = False

    def with_group(self, group: str | None) -> TableOptions:
        """Declare a column of labels to be categories, so that "007" and "7" stay apart."""
        return self if group is None else replace(self, categorical=(*self.categorical, group))

    @property
    def not_numbers(self) -> list[str]:
        """The names of the columns that are to be taken as they are written."""
        return [*self.categorical, *self.as_text, *filter(None, [self.text])]


def check_shape(n_rows: int, n_columns: int, *, as_objects: bool = False) -> None:
    """Refuse a table that is too wide or too large."""
    if n_columns > MAX_COLUMNS:
        raise TooLargeError(
            f"it has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save fewer columns, or use the Python functions, which have no such limit."
        )
    limit = MAX_OBJECT_CELLS if as_objects else MAX_CELLS
    if n_rows * n_columns > limit:
        raise TooLargeError(
            f"it has more than {limit:,} cells, the limit for this kind of file. "
            "Save a random sample of its rows."
        )


def check_size(n_bytes: int) -> None:
    """Refuse a file that is too large."""
    if n_bytes > MAX_BYTES:
        raise TooLargeError(
            f"it holds more than {MAX_BYTES // 10**6:,} MB, the limit for a file. "
            "Save a random sample of its rows."
        )
