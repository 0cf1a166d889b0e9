"""The audit: each explanation of a model, measured against real data.

Read in this order: `api`, `pipeline`, `inputs`, `plan`, `instance`, `measures`.
"""

from fast_mmd._audit.api import audit_images, audit_tabular, audit_text, compare_explainers

__all__ = ["audit_images", "audit_tabular", "audit_text", "compare_explainers"]
