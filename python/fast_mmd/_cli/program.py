"""The argument parser, and the one place where errors become messages and exit codes."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from fast_mmd._cli import compare, reproduce, two_sample
from fast_mmd._cli.audit import command as audit
from fast_mmd._cli.console import console, tell, with_notes

_BAD_INPUT = 2
_INTERRUPTED = 130  # 128 + SIGINT, as shells report it
_PIPE_CLOSED = 141  # 128 + SIGPIPE

_EXAMPLES = """\
examples:
  fast-mmd audit                           audit LIME on a demonstration data set
  fast-mmd audit loans.csv --target risk   audit it on your own table
  fast-mmd compare january.csv june.csv    say what changed between two tables
  fast-mmd test january.csv june.csv       test whether two files differ
  fast-mmd reproduce iris                  repeat an experiment of the paper

Run `fast-mmd COMMAND --help` for a command's options."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    with console():
        try:
            parser = _parser()
            args = parser.parse_args(argv)
            if args.command is None:
                parser.print_help()
            code = 0 if args.command is None else args.run(args) or 0
            sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes again on exit, and would report the same error then.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _PIPE_CLOSED
        except KeyboardInterrupt as interrupt:
            tell(with_notes("fast-mmd: interrupted", interrupt))
            return _INTERRUPTED
        except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
            tell(with_notes(f"fast-mmd: error: {_describe(error)}", error))
            return _BAD_INPUT
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fast-mmd",
        description="Test two samples, compare two tables, or audit LIME and SHAP explanations.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('fast-mmd')}")
    subparsers = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for command in (audit, compare, two_sample, reproduce):
        command.add_parser(subparsers)
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        detail = f" ({error})" if str(error) else ""
        return f"not enough memory{detail}. Use less data, or raise the limit."
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{str(error.filename)!r}: {error.strerror}"
    return str(error)
