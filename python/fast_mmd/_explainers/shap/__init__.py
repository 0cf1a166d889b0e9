"""The real shap: the user's own explainer, or one that the audit builds."""

from fast_mmd._explainers.shap.adapter import ShapAdapter
from fast_mmd._explainers.shap.calls import background_of, shap_name
from fast_mmd._explainers.shap.default import DefaultShap, installed_kinds

__all__ = ["DefaultShap", "ShapAdapter", "background_of", "installed_kinds", "shap_name"]
