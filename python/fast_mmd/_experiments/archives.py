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
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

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
    # These three are raised when one name is used for both a file and a folder.
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
)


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
    # Tar comes first: a plain tar whose last member is a zip file also passes for a zip file.
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            _check(archive, folder, ((m.name, m.size, m.isfile() or m.isdir()) for m in tar))
            tar.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
            tar.extractall(folder)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            members = (
                (entry.filename, entry.file_size, not stat.S_ISLNK(entry.external_attr >> 16))
                for entry in zipped.infolist()
            )
            _check(archive, folder, members)
            zipped.extractall(folder)
    else:
        raise ValueError(f"{archive} is neither a folder nor an intact tar or zip archive")


def _check(archive: Path, folder: Path, members: Iterable[tuple[str, int, bool]]) -> None:
    """Refuse what the libraries would unpack or rename silently, given name, size and plainness."""
    limit = min(MAX_BYTES, shutil.disk_usage(folder).free)
    total = 0
    for count, (name, size, is_plain) in enumerate(members, start=1):
        # Windows' rules are the stricter: both kinds of slash separate, and drives exist.
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
            raise ValueError(f"{archive} is unsafe: {name!r} leads outside of it")
        if not is_plain:
            raise ValueError(f"{archive} is unsafe: {name!r} is a link or a special file")
        total += size
        if count > MAX_MEMBERS or total > limit:
            raise ValueError(
                f"{archive} holds more than {MAX_MEMBERS:,} files or {limit / 2**30:.1f} GiB, "
                "too much for a temporary folder. Unpack it yourself and give the folder."
            )
