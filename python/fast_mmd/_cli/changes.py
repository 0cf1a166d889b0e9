"""`fast-mmd changes`: when did a log change?"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fast_mmd._cli import options, tables
from fast_mmd._files.names import find_name, find_names, named_among

if TYPE_CHECKING:
    from fast_mmd._changes.record import ChangesRecord

_FILES = ("changes.html", "changes.json", "changes.csv")


def add_parser(subparsers: options.Subparsers) -> None:
    """Add the command."""
    parser = options.add_command(
        subparsers,
        "changes",
        "say when a log of batches changed",
        "Find when a log changed, and name the columns and pairs of columns. Whole periods are\n"
        "permuted, so a daily wobble is no change. In a folder of Parquet parts, the time may be\n"
        "the partition column. Without --fail-above, the exit code is 0 whatever the verdict.",
        "  fast-mmd changes predictions.csv --time scored_at --out drift/\n"
        "  fast-mmd changes log/ --time day --alpha 0.000137 --fail-above 0.05",
    )
    parser.add_argument("log", type=Path, metavar="LOG", help="the table")
    parser.add_argument(
        "--time", required=True, metavar="COLUMN", help="the column of dates or of batch labels"
    )
    parser.add_argument(
        "--period",
        metavar="FREQUENCY",
        help="h, D, W, M or another of pandas' (default: days, if that gives up to 500 periods)",
    )
    tables.add_gate_options(parser)
    options.add_seed(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    tables.add_run_options(parser, _FILES)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    with tables.running(args, _FILES) as paths:
        from fast_mmd._changes import TableChanges

        record = _search(args)
        result = TableChanges(record)
        tables.report(args, result, _summary(record), result.changes(), paths)
    if args.fail_above is None or not record.differs:
        return 0
    largest = max((change.effect or 0 for change in record.changes), default=0)
    return tables.CHANGED if args.fail_above == 0 or largest > args.fail_above else 0


def _search(args: argparse.Namespace) -> ChangesRecord:
    from fast_mmd._changes.pipeline import run_search
    from fast_mmd._changes.record import SearchSettings
    from fast_mmd._comparison.inputs import Tables
    from fast_mmd._files.formats import read_sources
    from fast_mmd._files.tables import typed_frames

    settings = SearchSettings(args.alpha, args.period, args.seed, str(args.log))
    inputs = tables.Inputs(args, args.log)
    (source,) = read_sources([args.log], inputs.options, inputs.heads)
    all_names = list(source.columns)
    time = find_name(all_names, args.time, "--time")
    dropped = find_names(all_names, args.drop, "--drop")
    if time in dropped:
        raise ValueError("--drop names the --time, which is not tested anyway")
    names = [name for name in all_names if name not in dropped]
    declared = find_names(all_names, args.categorical, "--categorical")
    (frame,) = typed_frames([source], names, declared, inputs.options, real_dates=True)
    table = inputs.as_blocks("table", args.log, frame)
    log = Tables.of((table,), named_among(names, args.categorical), None, time, "time")
    vectors = {
        name: entries
        for name, entries in source.lists.items()
        if entries[0] in frame and frame[entries[0]].dtype.kind == "f"
    }
    return run_search(log, vectors, settings, inputs.n_threads)


def _summary(record: ChangesRecord) -> dict[str, Any]:
    from fast_mmd._changes import findings

    changes = [
        {
            "start": record.labels[change.start],
            "column": change.column,
            "effect": change.effect,
            "pvalue": change.pvalue,
            "change": findings.sentence(record, change),
        }
        for change in record.changes
    ]
    return {
        "pvalue": record.pvalue,
        "differs": record.differs,
        "alpha": record.settings.alpha,
        "n_rows": sum(record.sizes),
        "n_periods": len(record.sizes),
        "period": record.frequency,
        "changes": changes,
        "warnings": findings.cautions(record),
    }
