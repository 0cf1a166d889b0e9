"""The audit: one instance's measures, and the runner that spreads and resumes them.

Read in this order: `api`, `pipeline`, `instance`, `measures`; then `runner`.
"""

from fast_mmd._audit.api import audit_images, audit_tabular, audit_text, compare_explainers

__all__ = ["audit_images", "audit_tabular", "audit_text", "compare_explainers"]
