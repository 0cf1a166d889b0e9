"""The report's tables, as the strings that both the text and the page show."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fast_mmd._report import frames
from fast_mmd._report.view import RANKINGS, View
from fast_mmd._wording import UNDEFINED, aligned, name, number, percent, text_table


@dataclass(frozen=True)
class Table:
    """Rows of strings under headings. `labels` counts the leading columns that are not figures."""

    headings: list[str]
    rows: list[list[str]]
    labels: int = 0

    def __str__(self) -> str:
        return text_table([self.headings, *self.rows], self.labels)


def comparison(view: View) -> Table:
    """Return each explainer's medians at the n that the findings speak of."""
    return _table(
        view.summary[view.summary["n_neighbors"] == view.n],
        [("explainer", "explainer", _short)],
        [
            ("beats constant", "beats_constant", percent),
            ("real error", "rmse_real", aligned),
            ("shift ratio", "shift_ratio", _ratio),
            ("weighted", "weighted_shift_ratio", _ratio),
            ("impossible", "impossible_share", percent),
        ],
    )


def shift_tests(view: View, summary: pd.DataFrame) -> Table:
    """Return the paper's table for these rows of the summary."""
    figures: list[_Column] = [("n", "n_neighbors", "{:,}".format)]
    spreads = {}
    for test in frames.TESTS:
        spreads[test] = [
            number(mean, 2) if pd.isna(sd) else f"{number(mean, 2)} ± {number(sd, 2)}"
            for mean, sd in zip(summary[f"{test}_mean"], summary[f"{test}_sd"], strict=True)
        ]
        figures += [
            (f"{test.replace('_', ' ')} MMD²", test, str),
            ("rejected", f"{test}_rejected", percent),
        ]
    return _table(summary.assign(**spreads), _explainer_column(view), figures)


def correlations(view: View) -> Table:
    """Return the rank correlations of shift with the error on real neighbors."""
    return _table(
        view.correlations.dropna(),
        [*_explainer_column(view), ("shift", "shift", lambda shift: shift.replace("_", " "))],
        [
            ("n", "n_neighbors", "{:,}".format),
            ("correlation", "spearman", _ratio),
            ("p", "pvalue", lambda pvalue: number(pvalue, 2)),
        ],
    )


def instances(view: View) -> Table:
    """Return every result, the largest error on real neighbors first."""
    results = view.results.sort_values(list(RANKINGS), ascending=False)
    sizes = [("n", "n_neighbors", str)] if len(view.record.settings.n_neighbors) > 1 else []
    return _table(
        results.assign(beats=frames.beats_constant(results).map({1: "yes", 0: "no"})),
        [
            ("instance", "instance", lambda key: name(key, 80)),
            *_explainer_column(view),
            ("label", "label", _optional),
            ("beats constant", "beats", _optional),
            ("skipped", "skipped", _optional),
        ],
        [
            *sizes,
            ("real error", "rmse_real", aligned),
            ("constant's error", "rmse_constant", aligned),
            ("sample error", "rmse_samples", aligned),
            ("shift ratio", "shift_ratio", aligned),
            ("weighted", "weighted_shift_ratio", aligned),
            ("distance ratio", "distance_ratio", aligned),
            ("impossible", "impossible_share", percent),
            ("own R²", "score", aligned),
            ("data shift p", "data_shift_pvalue", number),
            ("label shift p", "label_shift_pvalue", number),
        ],
    )


# A heading, the frame's column, and how to write its values.
_Column = tuple[str, str, Callable[[Any], str]]


def _table(frame: pd.DataFrame, labels: list[_Column], figures: list[_Column]) -> Table:
    """Write the columns that have any value in `frame`."""
    labels, figures = (
        [column for column in columns if frame[column[1]].notna().any()]
        for columns in (labels, figures)
    )
    cells = [map(write, frame[column]) for _, column, write in labels + figures]
    return Table(
        [heading for heading, _, _ in labels + figures],
        [list(row) for row in zip(*cells, strict=True)],
        len(labels),
    )


def _explainer_column(view: View) -> list[_Column]:
    return [("explainer", "explainer", _short)] if len(view.explainers) > 1 else []


def _short(explainer: str) -> str:
    return name(explainer, 17)


def _ratio(value: float) -> str:
    return f"{round(value, 2) + 0.0:.2f}" if abs(value) < 100 else number(value)


def _optional(value: Any) -> str:
    return UNDEFINED if pd.isna(value) else name(value, 80)
