"""Both tables' distributions of a column."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fast_mmd._comparison.record import ColumnChange
from fast_mmd._style import BLUE, ORANGE, literal, styled_axes
from fast_mmd._wording import column, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PLOTS = 12

_PLOTS_ACROSS = 3
_PLOT_INCHES = 4.3, 3.7
_LONG_LABEL = 30


def draw_column(ax: Axes, change: ColumnChange) -> None:
    """Draw each table's share of rows in each category or range of values.

    The ranges hold about a tenth of the pooled rows each, so that no outlier squeezes the others.
    """
    labels, before, after = zip(*change.bars, strict=True)
    places = np.arange(len(labels))
    ax.barh(places - 0.2, before, 0.4, color=BLUE, label="reference")
    ax.barh(places + 0.2, after, 0.4, color=ORANGE, label="current")
    is_long = max(map(len, labels)) > _LONG_LABEL
    texts = [literal(label.replace(" to ", " to\n") if is_long else label) for label in labels]
    ax.set_yticks(places, texts, fontsize="x-small" if is_long else "small")
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel="Share of rows", ylim=(len(labels) - 0.4, -0.6))
    ax.set_title(f"{literal(column(change.name, 22))} (effect {number(change.effect, 2)})", pad=22)
    ax.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        columnspacing=1,
    )


def draw_columns(changes: Sequence[ColumnChange]) -> Figure:
    """Draw each column in a panel of a new figure."""
    import matplotlib.pyplot as plt

    across = min(len(changes), _PLOTS_ACROSS)
    down = math.ceil(len(changes) / across)
    size = across * _PLOT_INCHES[0], down * _PLOT_INCHES[1]
    figure = plt.figure(figsize=size, layout="constrained")
    for place, change in enumerate(changes, 1):
        draw_column(styled_axes(figure.add_subplot(down, across, place)), change)
    return figure
