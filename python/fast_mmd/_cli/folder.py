"""The folder that a command writes into."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fast_mmd._atomic import PathLike, exclusive, write_text

_LEDGER = ".fast-mmd"


@contextmanager
def prepare_folder(path: PathLike, command: str, names: Iterable[str]) -> Iterator[Path]:
    """Create the folder `path` if need be, and reserve the files `names` in it for `command`.

    The names are kept in a hidden file. So the same command may run there again, or resume, but
    cannot overwrite a file that the user or another command made. Meanwhile, no other run may
    use the folder.
    """
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out must be a folder, but {str(folder)!r} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    ledger = folder / _LEDGER
    with exclusive(ledger, f"--out {str(folder)!r}"):
        lines = ledger.read_text("utf-8", "replace").splitlines() if ledger.exists() else []
        owners = dict(line.split("\t", 1) for line in lines if "\t" in line)
        for name in names:
            if os.path.lexists(folder / name) and owners.get(name) != command:
                raise ValueError(
                    f"{str(folder / name)!r} exists, and `fast-mmd {command}` did not write it. "
                    "Move it away, or choose another folder with --out."
                )
            owners[name] = command
        write_text("".join(f"{name}\t{owner}\n" for name, owner in owners.items()), ledger)
        yield folder
