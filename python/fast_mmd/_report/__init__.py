"""What an audit found: its records, and the tables, words, plots and files made from them."""

from fast_mmd._report.report import AuditReport

__all__ = ["AuditReport"]
