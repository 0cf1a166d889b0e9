"""A fast, exact kernel two-sample test, and an audit of LIME explanations built on it."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

# These need pandas, scikit-learn and lime, which take seconds to import.
_ON_FIRST_USE = {
    "AuditReport": "_report",
    "LimeSample": "_explainers",
    "LocalExplainer": "_explainers",
    "LocalExplanation": "_explainers",
    "audit_images": "_audit",
    "audit_tabular": "_audit",
    "audit_text": "_audit",
    "compare_explainers": "_audit",
    "sample_lime": "_explainers",
}

if not _TYPE_CHECKING:  # A module __getattr__ would hide misspelled names from type checkers.

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)
