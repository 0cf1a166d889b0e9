"""From the user's `explainer` and `explain_kwargs` arguments to `Explainer` objects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fast_mmd._domains import Batch, Domain, TabularDomain
from fast_mmd._explainers.attributions import Attributions, FunctionAdapter, is_attributions
from fast_mmd._explainers.base import Explainer
from fast_mmd._explainers.lime.codes import categorical_positions
from fast_mmd._explainers.lime.image import ImageLime
from fast_mmd._explainers.lime.tabular import DefaultLime, TabularLime
from fast_mmd._explainers.lime.text import TextLime
from fast_mmd._explainers.local import LocalAdapter, LocalExplainer, Remedy, declared_columns
from fast_mmd._explainers.shap import DefaultShap, ShapAdapter, background_of, shap_name
from fast_mmd._options import check_count

_LIME_CLASSES = {
    "tabular": "LimeTabularExplainer",
    "text": "LimeTextExplainer",
    "image": "LimeImageExplainer",
}


def lime_kind(explainer: object) -> str | None:
    """Return the kind of data that a lime explainer is for, or None if it is not one."""
    # By name, since importing lime's image explainer is slow.
    bases = {base.__name__ for base in type(explainer).__mro__}
    if "RecurrentTabularExplainer" in bases:
        return None
    return next((kind for kind, name in _LIME_CLASSES.items() if name in bases), None)


def name_explainers(explainer: Any, kind: str) -> dict[str, Any]:
    """Return the `explainer` argument as a mapping from names. None stands for lime's default."""
    is_mapping = isinstance(explainer, Mapping)
    named = dict(explainer) if is_mapping else {_default_name(explainer, kind): explainer}
    if not named or not all(isinstance(name, str) for name in named):
        raise ValueError("a mapping given as explainer must have one or more strings as its keys")
    for value in named.values():
        _default_name(value, kind)
    return named


def _default_name(explainer: Any, kind: str) -> str:
    """Name an explainer of this `kind` of data, or refuse what is none."""
    if explainer is None or lime_kind(explainer) == kind:
        return "lime"
    allowed = _LIME_CLASSES[kind]
    if kind == "tabular":
        if isinstance(explainer, LocalExplainer):
            return f"{explainer._sampler_name}+{explainer._surrogate_name}"
        if name := shap_name(explainer):
            return name
        if is_attributions(explainer):
            return "attributions"
        if callable(explainer) and not isinstance(explainer, type):
            return getattr(explainer, "__name__", "function").replace("<lambda>", "function")
        allowed += ", a LocalExplainer, one of shap's, attributions, a function,"
    raise TypeError(
        f"explainer must be a {allowed} or a mapping from names to such, "
        f"not a {type(explainer).__name__}"
    )


def width_of(explainer: Any) -> int | None:
    """Return how many columns an explainer of lime's or shap's was built on, if it knows."""
    if shap_name(explainer):
        return getattr(background_of(explainer), "shape", (None, None))[1]
    return len(explainer.scaler.scale_) if lime_kind(explainer) else None


def declared_by(
    explainers: Iterable[Any], names: list[Any], ignored: list[Any]
) -> tuple[list[Any], list[Any]]:
    """Return the columns that the user's explainers take for categories, and all ignored ones."""
    categorical: list[Any] = []
    explainers = list(explainers)
    for explainer in explainers:
        if isinstance(explainer, LocalExplainer):
            own_categorical, own_ignored = declared_columns(explainer, names)
            categorical, ignored = categorical + own_categorical, ignored + own_ignored
    kept = [name for name in names if name not in ignored]
    for explainer in filter(lime_kind, explainers):
        categorical += [kept[j] for j in categorical_positions(explainer) if j < len(kept)]
    return categorical, ignored


def read_explain_kwargs(explain_kwargs: Any) -> tuple[dict[str, Any], list[int] | None]:
    """Return `explain_kwargs` without lime's choice of labels, and that choice."""
    if not (explain_kwargs is None or isinstance(explain_kwargs, Mapping)):
        raise TypeError(f"explain_kwargs must be a dict, not a {type(explain_kwargs).__name__}")
    options = dict(explain_kwargs or {})
    top_labels, labels = options.pop("top_labels", None), options.pop("labels", None)
    if labels is None or top_labels:  # In lime too, top_labels overrides labels.
        return options, None
    if np.ndim(labels) != 1:
        raise TypeError(f"explain_kwargs['labels'] must be a list such as [1], not {labels!r}")
    return options, [check_count("explain_kwargs['labels']", label, minimum=0) for label in labels]


def adapt(
    explainer: Any,
    options: Mapping[str, Any],
    domain: Domain,
    reference: Batch = None,
    instances: Any = None,
    model: Any = None,
) -> Explainer:
    """Adapt one of the user's explainers. For None, build lime's default on `reference`.

    Attributions are checked against the user's `instances`, and shap against their `model`.
    """
    if not isinstance(domain, TabularDomain):
        return (TextLime if domain.kind == "text" else ImageLime)(explainer, options)
    if isinstance(explainer, LocalExplainer):
        explainer = Remedy.of(explainer, domain)
    if isinstance(explainer, Remedy):
        return LocalAdapter(explainer, options)
    if explainer is None or isinstance(explainer, DefaultLime):
        return TabularLime.build(explainer or DefaultLime(domain, reference), options)
    if lime_kind(explainer):
        return TabularLime.wrap(explainer, options, domain)
    if isinstance(explainer, DefaultShap):
        return explainer.build(options)
    if shap_name(explainer):
        return ShapAdapter(explainer, options, domain, model)
    if is_attributions(explainer):
        return Attributions.read(explainer, domain, instances)
    return FunctionAdapter(explainer, domain)


def check_all_used(options: Mapping[str, Any], explainers: Iterable[Explainer]) -> None:
    """Refuse entries of `explain_kwargs` that no explainer takes."""
    unused = set(options).difference(*(explainer.options for explainer in explainers))
    if unused:
        raise TypeError(
            f"explain_kwargs has {', '.join(sorted(map(repr, unused)))}, which the explainer "
            "does not take when it explains. Its other settings belong in its constructor."
        )
