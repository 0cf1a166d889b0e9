"""The `fast-mmd` command. Its modules import pandas and the like only once a command runs."""

from .program import main

__all__ = ["main"]
