"""What the readers of binary files share."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from fast_mmd._files.names import find_name
from fast_mmd._files.options import MAX_BINARY_BYTES, TooLargeError, check_size
from fast_mmd._wording import listing


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a ValueError."""
    try:
        yield
    except (MemoryError, TooLargeError):
        raise
    except Exception as error:
        raise ValueError(f"it cannot be read as {kind} ({error}). Save it again.") from error


def check_unpacked_size(file: BinaryIO) -> None:
    """Refuse a zip container that unpacks to more than the limit."""
    with zipfile.ZipFile(file) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), MAX_BINARY_BYTES)
    file.seek(0)


def choose_part(names: Sequence[str], wanted: str | None, noun: str) -> str:
    """Return the name of the sheet or array that the user wants, or of the only one."""
    if wanted is not None:
        return find_name(names, wanted, "--sheet", noun)
    if not names:
        raise ValueError(f"it has no {noun}s")
    if len(names) > 1:
        raise ValueError(f"it has the {noun}s {listing(names)}. Choose one with --sheet.")
    return names[0]
