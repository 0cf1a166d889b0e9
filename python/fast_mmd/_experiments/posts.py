"""The two newsgroups that the paper's text model tells apart."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from sklearn.datasets import fetch_20newsgroups

from fast_mmd._experiments.archives import open_folder, visible

GROUPS = ("alt.atheism", "soc.religion.christian")

_LAYOUT = (
    "the 'bydate' split of 20 Newsgroups (20news-bydate.tar.gz), as an archive or as the folder "
    "that holds 20news-bydate-train and 20news-bydate-test"
)


@dataclass(frozen=True)
class Posts:
    """Posts with their headers, in an order that does not depend on where they came from."""

    names: list[str]
    texts: list[str]

    @classmethod
    def from_files(cls, texts: dict[Path, str]) -> Posts:
        """Name each text `group/number`, after its file."""
        named = {f"{path.parent.name}/{path.name}": text for path, text in texts.items()}
        return cls(sorted(named), [named[name] for name in sorted(named)])

    @property
    def groups(self) -> list[str]:
        """The newsgroup of each post."""
        return [name.partition("/")[0] for name in self.names]


def load_posts(data: Path | None) -> tuple[Posts, Posts]:
    """Return the training and test posts, from `data` or else through scikit-learn."""
    if data is None:
        return _fetch("train"), _fetch("test")
    with open_folder(data) as folder:
        return _read(folder, "train", data), _read(folder, "test", data)


def _fetch(subset: str) -> Posts:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Retry downloading")
            bunch = fetch_20newsgroups(subset=subset, categories=list(GROUPS), shuffle=False)
    except (OSError, HTTPException) as error:
        raise OSError(
            f"The newsgroups could not be downloaded ({error}). Pass --data with {_LAYOUT}."
        ) from error
    return Posts.from_files(dict(zip(map(Path, bunch.filenames), bunch.data, strict=True)))


def _read(folder: Path, subset: str, data: Path) -> Posts:
    texts: dict[Path, str] = {}
    for group in GROUPS:
        pattern = f"20news-bydate-{subset}/{group}/*"
        # Archivers often wrap the two halves in one more folder.
        found = list(folder.glob(pattern)) or list(folder.glob(f"*/{pattern}"))
        files = [path for path in found if path.is_file() and visible(path, folder)]
        if not files:
            raise ValueError(f"--data {data} has no posts in {pattern[:-2]}. Give {_LAYOUT}.")
        texts |= {path: path.read_bytes().decode("latin-1") for path in files}
    return Posts.from_files(texts)
