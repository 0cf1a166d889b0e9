"""What changed between two tables: one permutation test of their columns, pairs and rows."""

from fast_mmd._comparison.api import compare_tables
from fast_mmd._comparison.result import TableComparison

__all__ = ["TableComparison", "compare_tables"]
