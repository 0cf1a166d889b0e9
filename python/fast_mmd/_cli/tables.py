"""What `compare` and `changes` share: options, opening files of any size, and writing results."""

from __future__ import annotations

import argparse
import json
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fast_mmd._atomic import write_csv, write_text
from fast_mmd._cli import options
from fast_mmd._cli.console import tell
from fast_mmd._cli.folder import prepare_folder

if TYPE_CHECKING:
    import pandas as pd

    from fast_mmd._comparison.blocks import BlockTable

_log = logging.getLogger(__name__)

#: The exit code of a gate that found a change.
CHANGED = 1

_READING_THREADS = 2


def add_gate_options(parser: argparse.ArgumentParser) -> None:
    """Add `--alpha` and `--fail-above`."""
    parser.add_argument(
        "--alpha",
        type=_fraction(allow_zero=False),
        default=0.05,
        metavar="A",
        help="the chance of a false alarm that you accept (default: 0.05)",
    )
    parser.add_argument(
        "--fail-above",
        type=_fraction(allow_zero=True),
        metavar="EFFECT",
        help="exit with 1 if a column or a pair changed by a larger effect; 0 means any change",
    )


def add_run_options(parser: argparse.ArgumentParser, files: Sequence[str]) -> None:
    """Add `--out`, `--scheduler` and the options for reading tables."""
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"write {', '.join(files)} into this folder"
    )
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="read Parquet on the Dask cluster with this scheduler, whose workers see the files",
    )
    options.add_table_options(parser)
    parser.set_defaults(jobs=None)


@contextmanager
def running(args: argparse.Namespace, files: Sequence[str]) -> Iterator[list[Path]]:
    """Yield the paths of any `--out`, which is taken first so that a refusal comes at once."""
    with ExitStack() as stack:
        folder = args.out and stack.enter_context(prepare_folder(args.out, args.command, files))
        if args.scheduler is not None:
            stack.enter_context(options.workers(args))
        yield [folder / name for name in files] if folder else []


class Inputs:
    """A command's files. Of those in Parquet, only the `heads` are read at first."""

    def __init__(self, args: argparse.Namespace, *paths: Path, group: str | None = None) -> None:
        from fast_mmd._files.blocks import ParquetTable, is_parquet

        self.options = replace(options.table_options(args), with_index=True)
        own = self.options.with_group(group)
        self._parquet = {path: ParquetTable(path, own) for path in paths if is_parquet(path)}
        self._on_cluster = args.scheduler is not None
        self.heads = {path: table.head for path, table in self._parquet.items()}
        # Each thread that reads a block holds it in memory.
        are_whole = all(table.is_whole for table in self._parquet.values())
        self.n_threads = None if are_whole else _READING_THREADS

    def as_blocks(self, name: str, path: Path, frame: pd.DataFrame) -> BlockTable:
        """Return the table that was read as `frame`, which for Parquet may be only its head."""
        from fast_mmd._comparison.blocks import BlockTable

        parquet = self._parquet.get(path)
        if parquet is None or (parquet.is_whole and not self._on_cluster):
            return BlockTable.of(frame, name)
        return BlockTable.of_blocks(name, list(frame), parquet.blocks(frame), "anywhere")


def report(
    args: argparse.Namespace,
    result: Any,
    summary: dict[str, Any],
    table: pd.DataFrame,
    paths: Sequence[Path],
) -> None:
    """Print a result or its summary, and write its page, its summary and a table to any `paths`."""
    text = json.dumps(summary)
    if paths:
        result.to_html(paths[0])
        write_text(f"{text}\n", paths[1])
        write_csv(table, paths[2])
    for caution in summary["warnings"] if args.json else []:
        _log.warning("%s", caution)
    print(text if args.json else result, flush=True)
    if paths:
        tell("", f"Wrote {paths[0]}, with {paths[1].name} and {paths[2].name} beside it.")


def _fraction(*, allow_zero: bool) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not (0 < value < 1 or (allow_zero and value == 0)):
            least = "at least 0" if allow_zero else "above 0"
            raise argparse.ArgumentTypeError(f"must be {least} and below 1, not {text!r}")
        return value

    return parse
