"""What an audit found: its records, and the tables, words, plots and files made from them."""

from .report import AuditReport

__all__ = ["AuditReport"]
