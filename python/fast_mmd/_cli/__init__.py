"""The `fast-mmd` command. Its modules import pandas and the like only once a command runs."""

from fast_mmd._cli.program import main

__all__ = ["main"]
