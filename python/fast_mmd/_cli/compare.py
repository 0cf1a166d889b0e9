"""`fast-mmd compare`: what changed between two tables?"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fast_mmd._cli import options, tables
from fast_mmd._files.names import find_name, named_among
from fast_mmd._options import MAX_TABLE_PERMUTATIONS

if TYPE_CHECKING:
    from fast_mmd._comparison.record import ComparisonRecord

_FILES = ("comparison.html", "comparison.json", "columns.csv")


def add_parser(subparsers: options.Subparsers) -> None:
    """Add the command."""
    parser = options.add_command(
        subparsers,
        "compare",
        "say what changed between two tables",
        "Test whether two tables differ, and name the columns and pairs of columns that changed.\n"
        "They may hold numbers, categories, dates and missing cells. Columns are matched by name.\n"
        "Without --fail-above or --same-columns, the exit code is 0 whatever the verdict.",
        "  fast-mmd compare january.csv june.csv --out drift/\n"
        "  fast-mmd compare before.xlsx after.xlsx --group customer_id --drop exported_at\n"
        "  fast-mmd compare train.parquet live.parquet --fail-above 0.1 --json",
    )
    parser.add_argument("a", type=Path, metavar="A", help="the reference table")
    parser.add_argument("b", type=Path, metavar="B", help="the current table")
    tables.add_gate_options(parser)
    parser.add_argument(
        "--same-columns", action="store_true", help="exit with 1 if a table lacks a column"
    )
    options.add_test_options(parser, MAX_TABLE_PERMUTATIONS)
    tables.add_run_options(parser, _FILES)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    with tables.running(args, _FILES) as paths:
        from fast_mmd._comparison import TableComparison, findings

        record = _compare(args)
        comparison = TableComparison(record)
        tables.report(args, comparison, _summary(record), comparison.columns(), paths)
    if args.same_columns and any(reason != "identifier" for _, reason in record.left_out):
        return tables.CHANGED
    if args.fail_above is None:
        return 0
    if not findings.can_find(record, "columns"):
        raise ValueError(f"--fail-above cannot judge. {next(findings.blind_spots(record))}")
    return tables.CHANGED if _exceeds(record, args.fail_above) else 0


def _compare(args: argparse.Namespace) -> ComparisonRecord:
    from fast_mmd._comparison.inputs import Tables
    from fast_mmd._comparison.pipeline import run_comparison
    from fast_mmd._comparison.record import ComparisonSettings
    from fast_mmd._files.pairs import read_frames

    inputs = tables.Inputs(args, args.a, args.b, group=args.group)
    frames = read_frames(args.a, args.b, inputs.options, args.group, read_already=inputs.heads)
    first = inputs.as_blocks("reference", args.a, frames.first)
    second = inputs.as_blocks("current", args.b, frames.second)
    names = list(dict.fromkeys([*first.columns, *second.columns]))
    group = None if args.group is None else find_name(names, args.group, "--group")
    # Other text is not declared, so that identifiers among it are still left out.
    matched = Tables.match(first, second, named_among(names, args.categorical), None, group)
    sources = str(args.a), str(args.b)
    settings = ComparisonSettings(args.alpha, args.permutations, args.seed, sources, command=True)
    return run_comparison(matched, settings, inputs.n_threads)


def _summary(record: ComparisonRecord) -> dict[str, Any]:
    from fast_mmd._comparison import TableComparison, findings

    comparison = TableComparison(record)
    return {
        "pvalue": comparison.pvalue,
        "differs": comparison.differs,
        "alpha": record.settings.alpha,
        "n_rows": record.n_rows,
        "columns": comparison.columns().to_dict("records"),
        "pairs": comparison.pairs().query("differs").to_dict("records"),
        "left_out": [{"column": name, "reason": reason} for name, reason in record.left_out],
        "repeated_rows": record.repeats and record.repeats.repeated,
        "copied_rows": record.repeats and record.repeats.copied,
        "warnings": findings.cautions(record),
    }


def _exceeds(record: ComparisonRecord, effect: float) -> bool:
    if effect == 0:
        return record.pvalue <= record.settings.alpha
    pairs = [pair.effect or 0 for pair in record.changed_pairs]
    return max([0, *pairs, *(column.effect for column in record.changed_columns)]) > effect
