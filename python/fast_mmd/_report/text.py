"""The report as one screen of a terminal."""

from __future__ import annotations

from dataclasses import replace

from fast_mmd._report import findings, tables
from fast_mmd._report.cautions import cautions
from fast_mmd._report.view import View
from fast_mmd._wording import count, wrap

_MAX_CAUTIONS = 4
_MAX_TEST_ROWS = 8


def render(view: View) -> str:
    """Return the findings, the warnings and the paper's table."""
    first, *others = view.explainers
    if others:
        causes = (replace(each, evidence="") for each in findings.impossible_samples(view, first))
        found = [*findings.comparison(view), *causes]
    else:
        found = findings.about_explainer(view, first)
    blocks = [
        wrap(findings.scope(view)),
        _section("Findings", list(map(_finding, found))),
        str(tables.comparison(view)) if others else "",
        _section("Warnings", [wrap(each, "- ") for each in _capped(cautions(view))]),
        _shift_tests(view),
    ]
    return "\n\n".join(filter(None, blocks))


def _section(title: str, items: list[str]) -> str:
    return "\n".join([title, *items]) if items else ""


def _finding(finding: findings.Finding) -> str:
    prose = " ".join(filter(None, (finding.headline, finding.evidence, finding.advice)))
    return "\n    ".join([wrap(prose, "- "), *finding.code])


def _capped(items: list[str]) -> list[str]:
    if len(items) <= _MAX_CAUTIONS + 1:
        return items
    rest = count(len(items) - _MAX_CAUTIONS, "more warning")
    return [*items[:_MAX_CAUTIONS], f"The HTML report has {rest}."]


def _shift_tests(view: View) -> str:
    summary = view.summary
    if not summary["instances"].any():
        return ""
    if len(summary) > _MAX_TEST_ROWS and len(view.explainers) > 1:
        summary = summary[summary["n_neighbors"] == view.n]
    alpha = view.record.settings.alpha
    title = f"The paper's tests (mean ± sd; alpha = {alpha:g}), which reject almost any sampler"
    return f"{title}\n{tables.shift_tests(view, summary)}"
