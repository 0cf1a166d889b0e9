"""Folders of data, given as they are or packed in a tar or zip archive."""

from __future__ import annotations

import gzip
import lzma
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

MAX_MEMBERS = 500_000
MAX_BYTES = 50 * 2**30

_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    RuntimeError,  # zipfile's answer to a password or an unknown compression method
    FileExistsError,  # these three: one name is both a file and a folder
    IsADirectoryError,
    NotADirectoryError,
)


class _Member(NamedTuple):
    name: str
    size: int
    is_folder: bool
    is_special: bool
    open: Callable[[], IO[bytes] | None]


@contextmanager
def open_folder(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a folder, or else a temporary folder that holds its contents.

    Only plain files are written, and only inside that folder. An archive with a link, a
    device or a name that leads elsewhere is refused, as is one too large to unpack.
    """
    if path.is_dir():
        yield path
        return
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist")
    with tempfile.TemporaryDirectory(prefix="fast-mmd-") as folder:
        try:
            _unpack(path, Path(folder))
        except _DAMAGE as error:
            raise ValueError(
                f"{path} cannot be unpacked ({error}). Fetch it again, or unpack it yourself "
                "and give the folder."
            ) from error
        yield Path(folder)


def visible(path: Path, root: Path) -> bool:
    """Whether `path` is data, rather than what a file manager or an archiver left in `root`."""
    return not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)


def _unpack(archive: Path, folder: Path) -> None:
    limit = min(MAX_BYTES, shutil.disk_usage(folder).free)
    total = 0
    for count, member in enumerate(_members(archive), start=1):
        # Windows' rules are the stricter: both kinds of slash separate, and drives exist.
        name = PureWindowsPath(member.name)
        if name.anchor or ".." in name.parts or any(PureWindowsPath(p).drive for p in name.parts):
            raise ValueError(f"{archive} is unsafe: {member.name!r} leads outside of it")
        if member.is_special:
            raise ValueError(f"{archive} is unsafe: {member.name!r} is a link or a special file")
        total += member.size
        if count > MAX_MEMBERS or total > limit:
            raise ValueError(
                f"{archive} holds more than {MAX_MEMBERS:,} files or {limit / 2**30:.1f} GiB, "
                "too much for a temporary folder. Unpack it yourself and give the folder."
            )
        if not member.is_folder and (source := member.open()) is not None:
            target = folder.joinpath(*name.parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with source, target.open("wb") as file:
                shutil.copyfileobj(source, file)


def _members(archive: Path) -> Iterator[_Member]:
    # Tar comes first: a plain tar whose last member is a zip file also passes for a zip file.
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for info in tar:
                special = not (info.isfile() or info.isdir())
                opener = partial(tar.extractfile, info)
                yield _Member(info.name, info.size, info.isdir(), special, opener)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                link = stat.S_ISLNK(entry.external_attr >> 16)
                reader = partial(zipped.open, entry)
                yield _Member(entry.filename, entry.file_size, entry.is_dir(), link, reader)
    else:
        raise ValueError(f"{archive} is neither a folder nor an intact tar or zip archive")
