"""The comparison of explainers as a table, as text and as a figure."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fast_mmd._experiments.shift.recipe import ALPHA
from fast_mmd._report import frames
from fast_mmd._style import BLUE, GRAY, ORANGE, literal, styled_axes
from fast_mmd._wording import fixed, name, number, percent, series, titled_table, wrap

_BASELINE = "lime"
_DEFAULT_REMEDY = "swap+ridge"
_KEY = ["data", "n_neighbors", "explainer"]
_MEDIANS = ["shift_ratio", "weighted_shift_ratio", "rmse_real", "rmse_constant", "rmse_samples"]
_SHARES = ["beats_constant", "data_shift_rejected", "label_shift_rejected"]


def summarize(results: pd.DataFrame) -> pd.DataFrame:
    """Return, for each table, n and explainer, the median over seeds of each seed's median.

    Shares are means instead. `beats_lime` is the share of seeds with a lower `rmse_real`.
    """
    seeds = _by_seed(results)
    baseline = seeds["rmse_real"].where(seeds["explainer"] == _BASELINE)
    trials = [seeds[key] for key in ("data", "repeat", "n_neighbors")]
    seeds["beats_lime"] = seeds["rmse_real"] < baseline.groupby(trials).transform("max")
    aggregates = dict.fromkeys(_MEDIANS, "median") | dict.fromkeys(["beats_lime", *_SHARES], "mean")
    return seeds.groupby(_KEY, sort=False).agg(aggregates).reset_index()


def _by_seed(results: pd.DataFrame) -> pd.DataFrame:
    trials = results.groupby(["data", "repeat"], sort=False)
    summaries = {key: frames.summary(trial, ALPHA) for key, trial in trials}
    return (
        pd.concat(summaries, names=["data", "repeat"])
        .reset_index(["data", "repeat"])
        .reset_index(drop=True)
    )


def describe(summary: pd.DataFrame, attribution: pd.DataFrame, repeats: int) -> str:
    """Return a table and a verdict for each data set, and then the true columns found."""
    blocks = [
        wrap(
            f"Medians over {repeats} seeds, each with a new split and a new forest. A shift ratio "
            "near 0 means that the samples resemble real neighbors, and 1 that they are as unlike "
            "them as random rows; 'weighted' uses the explainer's weights. The error is the RMSE "
            "on real neighbors, and the constant just repeats the instance's own prediction. An "
            "explainer beats lime in a share of the seeds, and the constant in a share of the rows."
        )
    ]
    for (data, n), rows in summary.groupby(["data", "n_neighbors"], sort=False):
        lines = [_line(row) for row in rows.itertuples()]
        blocks.append(f"{titled_table(f'{name(data)}, n = {n}', lines)}\n{wrap(_verdict(rows))}")
    if not attribution.empty:
        blocks.append(_attribution(attribution))
    return "\n\n".join(blocks)


def _line(row: Any) -> dict[str, str]:
    return {
        "explainer": row.explainer,
        "shift ratio": fixed(row.shift_ratio),
        "weighted": fixed(row.weighted_shift_ratio),
        "error": number(row.rmse_real),
        "beats lime": percent(math.nan if row.explainer == _BASELINE else row.beats_lime),
        "beats constant": percent(row.beats_constant),
    }


def _verdict(rows: pd.DataFrame) -> str:
    errors = rows.set_index("explainer")["rmse_real"]
    constant = rows["rmse_constant"].median()
    verdict = f"The constant's error is {number(constant)}"
    if constant < errors.min():
        verdict += ", which beats every explainer."
    elif constant < errors[[_BASELINE, _DEFAULT_REMEDY]].min():
        verdict += f", which beats both {_BASELINE} and {_DEFAULT_REMEDY}."
    else:
        verdict += "."
    no_help = errors.index[errors >= errors[_BASELINE]].drop(_BASELINE)
    return verdict + (f" No better than lime: {series(no_help)}." if len(no_help) else "")


def _attribution(attribution: pd.DataFrame) -> str:
    rows = []
    for explainer, own in attribution.groupby("explainer", sort=False):
        means = own.groupby("model", sort=False)[["found", "weight_share"]].mean()
        cells = {
            str(m): f"{percent(found)} / {percent(share)}" for m, found, share in means.itertuples()
        }
        rows.append({"explainer": explainer, **cells, "blank": percent(own["blank"].mean())})
    return titled_table(
        "Models that read only k random columns, over all tables: the share of those columns among "
        "the k largest terms / their share of the weight. A blank explanation has no weight at "
        "all, and scores 0.",
        rows,
    )


def draw(results: pd.DataFrame) -> Figure:
    """Draw each seed's median shift and error, in a row for each table at its largest n."""
    largest = results.groupby("data")["n_neighbors"].transform("max")
    tables = _by_seed(results[results["n_neighbors"] == largest]).groupby("data", sort=False)
    figure = Figure(figsize=(9, 0.6 + 2.1 * len(tables)), layout="constrained")
    grid = figure.subplots(len(tables), 2, sharey=True, squeeze=False)
    for (shift, error), (data, seeds) in zip(grid, tables, strict=True):
        shift.set_title(f"{literal(name(data))}, n = {seeds['n_neighbors'].iloc[0]}", loc="left")
        _draw_seeds(shift, seeds, "weighted_shift_ratio", 1)
        _draw_seeds(error, seeds, "rmse_real", seeds["rmse_constant"].median())
        error.set_xlim(left=0)
    grid[0, 0].invert_yaxis()
    grid[-1, 0].set_xlabel("Weighted shift ratio (dashed: random rows)")
    grid[-1, 1].set_xlabel("Error on real neighbors (dashed: the constant)")
    figure.suptitle("Lower is better. Each dot is a seed, and the bar is their median.")
    return figure


def _draw_seeds(ax: Axes, seeds: pd.DataFrame, column: str, yardstick: float) -> None:
    ax = styled_axes(ax)
    ax.locator_params(axis="x", nbins=6)
    ax.axvline(yardstick, color=GRAY, linestyle="--", linewidth=1)
    explainers = seeds.groupby("explainer", sort=False)[column]
    for place, (explainer, values) in enumerate(explainers):
        color = BLUE if "+" in str(explainer) else ORANGE
        ax.scatter(values, np.full(len(values), place), s=16, color=color, alpha=0.5, linewidths=0)
        ax.scatter(values.dropna().median(), place, s=110, color="black", marker="|")
    ax.set_yticks(range(len(explainers)), list(map(str, seeds["explainer"].unique())))
