"""The real shap: the user's own explainer, or one that the audit builds."""

from fast_mmd._explainers.shap.adapter import ShapAdapter
from fast_mmd._explainers.shap.calls import background_of, shap_name
from fast_mmd._explainers.shap.default import DEFAULT_KINDS, DefaultShap

__all__ = ["DEFAULT_KINDS", "DefaultShap", "ShapAdapter", "background_of", "shap_name"]
