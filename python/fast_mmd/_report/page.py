"""The report as HTML: a self-contained page, or a fragment for a notebook."""

from __future__ import annotations

from typing import Any

from fast_mmd._pages.html import SvgFigure, render, svg_figure
from fast_mmd._pages.parts import Table
from fast_mmd._report import findings, plots, tables
from fast_mmd._report.records import Evidence, InstanceRecord, Reason
from fast_mmd._report.scores import CHECKS
from fast_mmd._report.view import View
from fast_mmd._wording import number

_WORST_SHOWN = 3
_FIGURES_SHOWN = 3
_PAGE_ROWS = 25
_CAPTIONS = {
    "fidelity": "Each explanation's error in predicting the model on real neighbors, against the "
    "error of a constant.",
    "shift": "How much each instance's samples differ from its real neighbors, as a multiple of "
    "how much random real data does.",
    "columns": "The columns in which samples differ most from real neighbors.",
    "tests": "How much each instance's samples differ from its real neighbors, in the inputs and "
    "in the model's outputs.",
    "scores": "Each score pooled over instances. To pass, its whole interval must be above the "
    "threshold, and no cause below may speak against it.",
    "samples": "The instance, its real neighbors and the explainer's samples.",
    "fit": "A faithful explanation would put every point on the diagonal.",
    "terms": "What the explanation says.",
    "reasons": "The named parts and the best reasons. The whiskers are two standard errors.",
}


def render_fragment(view: View) -> str:
    """Return the findings and the summary tables, without figures or scripts."""
    return render("fragment.html", _summary(view))


def render_page(view: View) -> str:
    """Return the whole page."""
    # Beside the scores, the constant is a second yardstick that an empty explanation can meet.
    left_out = ("scores", "fidelity") if view.judge.has_scores else ()
    kinds = [kind for kind in plots.audit_kinds(view) if kind not in left_out]
    contradicted = view.contradicted(view.explainers[0])
    shown = contradicted[:_WORST_SHOWN] or view.judge.audited(view.explainers[0])[:1]
    instances, places = tables.instances(view)
    checked = {check.name for who in view.explainers for check in view.judge.checks(who)}
    context = _summary(view) | {
        "score_figures": _score_figures(view),
        "figures": [
            svg_figure(_CAPTIONS[kind], plots.AUDIT_PLOTS[kind], view, view.explainers, view.n)
            for kind in kinds[:_FIGURES_SHOWN]
        ],
        "n_contradicted": len(contradicted),
        "shown": [
            (one, findings.sentence(view, one), _instance_figures(view, one)) for one in shown
        ],
        "correlations": tables.correlations(view),
        "instances": instances,
        "details": _details(view, instances, places),
        "scores": [CHECKS[name] for name in CHECKS if name in checked],
        "page_rows": _PAGE_ROWS,
    }
    return render("page.html", context)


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
                "reading": findings.reading(view, explainer) if is_comparison else "",
                "segments": tables.segments(view, explainer),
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


def _instance_figures(view: View, instance: InstanceRecord) -> list[SvgFigure]:
    kinds = sorted(plots.instance_kinds(instance), key=lambda kind: kind != "reasons")
    if not (instance.projection and instance.projection.samples.x):
        kinds = [kind for kind in kinds if kind != "samples"]
    if view.record.kind == "image" and view.record.evidence:  # The picture says it better.
        kinds = [kind for kind in kinds if kind != "terms"]
    return [
        svg_figure(_CAPTIONS[kind], plots.INSTANCE_PLOTS[kind], view, instance)
        for kind in kinds[:_FIGURES_SHOWN]
    ]


def _details(view: View, table: Table, places: list[int]) -> dict[str, Any]:
    """Return what the page's script needs to list the instances, and to open any of them."""

    def line(reason: Reason) -> list[Any]:
        role = reason.problem or ("named" if reason.is_named else "")
        weight = float(f"{reason.weight:.3g}")
        return [view.part_name(reason.part), weight, reason.effect, reason.error, role]

    record = view.record
    return {
        "rows": [[*row, place] for row, place in zip(table.rows, places, strict=True)],
        "labels": table.labels,
        "pageRows": _PAGE_ROWS,
        "part": view.part,
        "instances": [
            [
                one.position,
                findings.sentence(view, one),
                list(map(line, one.reasons or ())),
                one.explainer,
            ]
            for one in record.instances
        ],
        "columns": [view.column(key, 80) for key in record.evidence_columns],
        "evidence": {
            e.position: [e.rows, list(map(number, e.outputs)), _marks(e)] for e in record.evidence
        },
    }


def _marks(evidence: Evidence) -> list[Any]:
    return [
        [who, [[m.name, float(f"{m.weight:.3g}"), m.is_named, m.is_best, m.shapes] for m in marks]]
        for who, marks in evidence.marks.items()
    ]
