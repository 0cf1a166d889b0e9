"""Options that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from fast_mmd._extras import import_extra

if TYPE_CHECKING:
    from fast_mmd._files.options import TableOptions

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

#: Where results go without --out.
RESULTS = Path("fast-mmd-out")

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 60


def add_command(
    subparsers: Subparsers, name: str, summary: str, description: str, examples: str
) -> argparse.ArgumentParser:
    """Add a command whose description and examples are shown as written."""
    return subparsers.add_parser(
        name,
        help=summary,
        description=description,
        epilog=f"examples:\n{examples}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # An abbreviation would break as soon as a similar flag is added.
    )


def whole_number(minimum: int = 1, maximum: int | None = None) -> Callable[[str], int]:
    """Return an argparse type for an integer within bounds."""
    bounds = f"from {minimum:,} " + ("up" if maximum is None else f"to {maximum:,}")

    def parse(text: str) -> int:
        value = int(text) if text.strip().isdecimal() else None
        if value is None or value < minimum or (maximum is not None and value > maximum):
            raise argparse.ArgumentTypeError(f"must be a whole number {bounds}, not {text!r}")
        return value

    return parse


def add_n(parser: argparse.ArgumentParser, default: str) -> None:
    """Add `--n`, a sorted tuple or None. `default` says in words what None means."""
    parser.add_argument(
        "--n",
        type=lambda text: tuple(sorted(set(map(whole_number(2), text.split(","))))),
        metavar="N,N",
        help=f"numbers of real neighbors to compare LIME's samples with (default: {default})",
    )


def add_test_options(parser: argparse.ArgumentParser, max_permutations: int) -> None:
    """Add the options of a permutation test of two files."""
    parser.add_argument(
        "--group", metavar="COLUMN", help="a column that marks dependent rows, such as a customer's"
    )
    parser.add_argument(
        "--permutations",
        type=whole_number(1, max_permutations),
        default=999,
        metavar="B",
        help="number of random splits; p is at least 1 / (B + 1) (default: 999)",
    )
    add_seed(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_seed(parser: argparse.ArgumentParser) -> None:
    """Add `--seed`."""
    parser.add_argument(
        "--seed",
        type=whole_number(0, 2**32 - 1),  # The most that scikit-learn takes.
        default=0,
        metavar="S",
        help="seed of all random choices (default: 0)",
    )


def add_out(parser: argparse.ArgumentParser, default: str) -> None:
    """Add `--out`, a path or None. `default` says in words what None means."""
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="folder for the results; the same command resumes there after an interruption "
        f"(default: {default})",
    )


def add_parallel(parser: argparse.ArgumentParser) -> None:
    """Add `--jobs` and `--scheduler`, which `workers` puts into effect."""
    parser.add_argument(
        "--jobs",
        type=lambda text: -1 if text == "-1" else whole_number(1, 1024)(text),
        metavar="J",
        help="worker processes, or -1 for one per core (default: 1, or the whole cluster)",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler"
    )


@contextmanager
def workers(args: argparse.Namespace) -> Iterator[int | None]:
    """Send joblib's work to the cluster at `--scheduler`, if any, and yield `n_jobs`."""
    if args.scheduler is None:
        yield args.jobs
        return

    from joblib import parallel_config

    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(args.scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"--scheduler: no Dask scheduler answers at {args.scheduler!r} ({error})"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError as error:
            raise ValueError(
                f"--scheduler: the cluster at {args.scheduler!r} has no workers. "
                "Start some with `dask worker ADDRESS`."
            ) from error
        with parallel_config(backend="dask"):
            yield args.jobs or -1


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `table_options` collects."""
    columns = parser.add_argument_group("columns (repeat an option, or separate names by commas)")
    columns.add_argument(
        "--drop", action="append", default=[], metavar="COLUMN", help="leave this column out"
    )
    columns.add_argument(
        "--categorical",
        action="append",
        default=[],
        metavar="COLUMN",
        help="treat this column's values as categories, even if they are numbers",
    )
    layout = parser.add_argument_group("file layout (needed only where a message asks for it)")
    layout.add_argument(
        "--header",
        type=whole_number(0),
        metavar="ROW",
        help="the row that holds the column names, counted from 1, or 0 if none does",
    )
    layout.add_argument(
        "--separator", type=_separator, metavar="CHAR", help="what separates cells, or 'tab'"
    )
    layout.add_argument(
        "--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: '.' or ','"
    )
    layout.add_argument(
        "--date-order",
        choices=("dmy", "mdy"),
        help="whether 01/02/2024 has the day or the month first",
    )
    layout.add_argument(
        "--missing",
        action="append",
        metavar="TEXT",
        help="what marks a missing value, in place of NA, null, ? and the like; may be repeated",
    )
    layout.add_argument(
        "--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252, such as cp1251"
    )
    layout.add_argument(
        "--sheet",
        metavar="NAME",
        help="the sheet of a workbook, or the part of an .npz or .zip file",
    )


def table_options(args: argparse.Namespace) -> TableOptions:
    """Collect the options that `add_table_options` added, for `read_table`."""
    from fast_mmd._files.options import TableOptions

    return TableOptions(
        drop=tuple(args.drop),
        categorical=tuple(args.categorical),
        header=args.header,
        separator=args.separator,
        decimal=args.decimal,
        date_order=args.date_order,
        missing=None if args.missing is None else tuple(args.missing),
        encoding=args.encoding,
        sheet=args.sheet,
    )


def _separator(text: str) -> str:
    separator = {"tab": "\t", r"\t": "\t"}.get(text, text)
    if len(separator) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError(f"must be one character or 'tab', not {text!r}")
    return separator
