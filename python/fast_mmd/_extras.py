"""Imports of optional dependencies."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import `module`, or raise an ImportError with the command that installs `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module}, which could not be imported ({error}). "
            f'In a clone of fast_mmd, run: pip install ".[{extra}]"'
        ) from error
