"""What the readers of packed and binary files share in refusing one."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from fast_mmd._files.options import TooLargeError, check_size


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a ValueError."""
    try:
        yield
    except (MemoryError, TooLargeError):
        raise
    except Exception as error:
        raise ValueError(f"it cannot be read as {kind} ({error}). Save it again.") from error


def check_unpacked_size(file: BinaryIO) -> None:
    with zipfile.ZipFile(file) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    file.seek(0)
