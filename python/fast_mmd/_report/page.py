"""The report as HTML: a self-contained page, or a fragment for a notebook."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from fast_mmd._report import findings, plots, tables
from fast_mmd._report.records import CHECKS, InstanceRecord
from fast_mmd._report.view import View
from fast_mmd._style import styled_axes
from fast_mmd._wording import count, name, number

if TYPE_CHECKING:
    from jinja2 import Environment

_WORST_SHOWN = 3
_FIGURES_SHOWN = 3
_PAGE_ROWS = 25
_FIGURE_INCHES = (4.3, 3.7)
_CAPTIONS = {
    "fidelity": "Each explanation's error in predicting the model on real neighbors, against the "
    "error of a constant.",
    "shift": "How much each instance's samples differ from its real neighbors, as a multiple of "
    "how much random real data does.",
    "columns": "The columns in which samples differ most from real neighbors.",
    "tests": "How much each instance's samples differ from its real neighbors, in the inputs and "
    "in the model's outputs.",
    "scores": "Each score pooled over instances. It passes if its whole interval is above the "
    "threshold.",
    "samples": "The instance, its real neighbors and the explainer's samples.",
    "fit": "A faithful explanation would put every point on the diagonal.",
    "terms": "What the explanation says.",
}


@dataclass(frozen=True)
class SvgFigure:
    source: str
    caption: str


def render_fragment(view: View) -> str:
    """Return the findings and the summary tables, without figures or scripts."""
    return templates().get_template("fragment.html").render(_summary(view))


def render_page(view: View) -> str:
    """Return the whole page."""
    # Beside the scores, the constant is a second yardstick that an empty explanation can meet.
    left_out = ("scores", "fidelity") if view.judge.has_scores else ()
    kinds = [kind for kind in plots.audit_kinds(view) if kind not in left_out]
    worst = view.worst(view.explainers[0], _WORST_SHOWN)
    context = _summary(view) | {
        "score_figures": _score_figures(view),
        "figures": [
            svg_figure(_CAPTIONS[kind], plots.AUDIT_PLOTS[kind], view, view.explainers, view.n)
            for kind in kinds[:_FIGURES_SHOWN]
        ],
        "worst": [(instance, why, _instance_figures(instance)) for instance, why in worst],
        "correlations": tables.correlations(view),
        "instances": tables.instances(view),
        "page_rows": _PAGE_ROWS,
    }
    return templates().get_template("page.html").render(context)


def _summary(view: View) -> dict[str, Any]:
    is_comparison = len(view.explainers) > 1
    return {
        "view": view,
        "scope": findings.scope(view),
        "headline": findings.headline(view),
        "meaning": findings.meaning(view),
        "ranking": findings.ranking(view) if is_comparison else [],
        "comparison": tables.comparison(view) if is_comparison else None,
        "explainers": {
            explainer: {
                "answers": findings.answers(view, explainer),
                "checks": tables.checks(view.judge.checks(explainer)),
                "causes": findings.causes(view, explainer),
                "steps": findings.next_steps(view, explainer),
            }
            for explainer in view.explainers
        },
        "score_figures": [],
        "cautions": findings.cautions(view),
        "shift_tests": tables.shift_tests(view, view.summary.dropna(subset="data_shift_mean")),
    }


def _score_figures(view: View) -> list[SvgFigure]:
    """Draw one explainer's scores together, or several explainers in a figure for each score."""
    if "scores" not in plots.audit_kinds(view):
        return []
    if len(view.explainers) == 1:
        return [svg_figure(_CAPTIONS["scores"], plots.scores, view, view.explainers, view.n)]
    checks = [check for explainer in view.explainers for check in view.judge.checks(explainer)]
    return [
        svg_figure(f"Each explainer's {score}.", plots.intervals, score, by_explainer)
        for score in CHECKS
        if (by_explainer := {check.explainer: check for check in checks if check.name == score})
    ]


@cache
def templates() -> Environment:
    """Return the templates of all pages, which escape whatever they are given."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(name=name, number=number, counted=count)
    return environment


def _instance_figures(instance: InstanceRecord) -> list[SvgFigure]:
    return [
        svg_figure(_CAPTIONS[kind], plots.INSTANCE_PLOTS[kind], instance)
        for kind in plots.instance_kinds(instance)
    ]


def svg_figure(caption: str, draw: Callable[..., None], *arguments: object) -> SvgFigure:
    """Draw a plot as SVG, the same for any user's matplotlib settings and on any day."""
    from matplotlib import style
    from matplotlib.figure import Figure

    settings = {
        "svg.fonttype": "none",  # The browser draws the text, and has fonts for every script.
        "svg.hashsalt": "fast_mmd",
        "axes.titlesize": 11,
    }
    image = io.BytesIO()
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(_FIGURE_INCHES, layout="constrained")
        draw(styled_axes(figure.subplots()), *arguments)
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(image, format="svg", dpi=200, metadata=metadata)
    encoded = base64.b64encode(image.getvalue()).decode()
    return SvgFigure(f"data:image/svg+xml;base64,{encoded}", caption)
