"""Plots of one explanation. Each draws on the axes that it is given."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from fast_mmd._report.audit_plots import legend_below
from fast_mmd._report.records import InstanceRecord, Points
from fast_mmd._style import BLUE, GRAY, ORANGE, literal
from fast_mmd._wording import name, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_TERMS = 10


def kinds(instance: InstanceRecord) -> list[str]:
    """Return the plots that have something to show."""
    has_data = {
        "samples": instance.projection is not None,
        "fit": any(points.surrogate for points, _ in _groups(instance)),
        "terms": bool(instance.terms),
    }
    return [kind for kind, available in has_data.items() if available]


def samples(ax: Axes, instance: InstanceRecord) -> None:
    """Draw the instance among its real neighbors and the explainer's samples."""
    for points, style in _groups(instance):
        ax.scatter(points.x, points.y, **style)
    shown = percent(instance.projection.variance_shown if instance.projection else 0)
    ax.set(
        title=f"Around instance {_title(instance)}",
        xlabel=f"First principal component (both hold {shown})",
        ylabel="Second component",
    )
    legend_below(ax)


def fit(ax: Axes, instance: InstanceRecord) -> None:
    """Draw what the explanation predicts against what the model says."""
    for points, style in _groups(instance):
        if points.surrogate:
            ax.scatter(points.output, points.surrogate, **style)
    low, high = min(*ax.get_xlim(), *ax.get_ylim()), max(*ax.get_xlim(), *ax.get_ylim())
    ax.axline((low, low), (high, high), color=GRAY, linestyle="--", linewidth=1)
    ax.set(
        title=f"Fit for instance {_title(instance)}",
        xlabel="The model's output",
        ylabel="The explanation's prediction",
        xlim=(low, high),
        ylim=(low, high),
    )
    legend_below(ax)


def terms(ax: Axes, instance: InstanceRecord) -> None:
    """Draw the explanation's largest terms."""
    names, weights = zip(*instance.terms[:_MAX_TERMS], strict=True)
    places = range(len(names))
    ax.barh(places, weights, color=[BLUE if weight >= 0 else GRAY for weight in weights])
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(places, [literal(name(term, 34)) for term in names], fontsize="small")
    ax.locator_params(axis="x", nbins=4)
    ax.set(title=f"Terms for {_title(instance)}", xlabel="Weight", ylim=(len(names) - 0.4, -0.6))


PLOTS: dict[str, Callable[[Axes, InstanceRecord], None]] = {
    "samples": samples,
    "fit": fit,
    "terms": terms,
}


def _groups(instance: InstanceRecord) -> Iterator[tuple[Points, dict]]:
    if (projection := instance.projection) is None:
        return
    dots = {"s": 24, "alpha": 0.75, "lw": 0}
    yield projection.samples, {"label": "samples", "color": ORANGE, "marker": "^", **dots}
    yield projection.neighbors, {"label": "real neighbors", "color": BLUE, "marker": "o", **dots}
    yield projection.instance, {"label": "instance", "color": "black", "marker": "*", "s": 130}


def _title(instance: InstanceRecord) -> str:
    return literal(name(instance.key, 24))
