"""A column over time, with the starts of its changes."""

from __future__ import annotations

import itertools
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fast_mmd._changes.record import Change, ChangesRecord
from fast_mmd._style import BLUE, RED, literal, styled_axes
from fast_mmd._wording import column

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_PLOTS = 12
_PLOT_INCHES = 8, 2.3
_MAX_LABELED = 3
_LABEL_WIDTH = 24


def title(change: Change) -> str:
    return " and ".join(column(name, 22) for name in change.names) or "Whole rows"


def ranked(changes: Sequence[Change]) -> list[Change]:
    """Put each column's largest change first, then each pair's, and then their next ones."""
    turns: dict[Any, Iterator[int]] = defaultdict(itertools.count)
    by_effect = sorted(changes, key=lambda change: -(change.effect or 0))
    return sorted(by_effect, key=lambda it: (next(turns[*it.names]), len(it.names) != 1))


def panels(changes: Sequence[Change]) -> list[list[Change]]:
    """Group the largest changes by the curve that shows them."""
    groups: dict[Any, list[Change]] = {}
    for change in changes:
        groups.setdefault((*change.names, change.curve.label), []).append(change)
    largest = list(dict.fromkeys((*it.names, it.curve.label) for it in ranked(changes)))
    return [own for key, own in groups.items() if key in largest[:_MAX_PLOTS]]


def draw(ax: Axes, record: ChangesRecord, changes: Sequence[Change]) -> None:
    """Draw the curve that these changes share. Without any, draw that of the whole rows."""
    from matplotlib import dates, ticker

    curve, labels = changes[0].curve if changes else record.overall, record.labels
    times: Any = record.starts if record.frequency else range(len(labels))
    if curve.band:
        lower, upper = (np.array(own, float) for own in curve.band)
        ax.fill_between(times, lower, upper, color=BLUE, alpha=0.15, linewidth=0)
    ax.plot(times, np.array(curve.values, float), ".-", color=BLUE, markersize=3, linewidth=0.6)
    for number, change in enumerate(changes):
        ax.axvline(times[change.start], color=RED, linewidth=1.2)
        if change.end > change.start:
            ax.axvspan(times[change.start], times[change.end], color=RED, alpha=0.08, linewidth=0)
        if len(changes) <= _MAX_LABELED:
            side = -1 if change.start > len(labels) / 2 else 1
            ax.annotate(
                literal(labels[change.start]),
                (times[change.start], 1),
                (3 * side, -2 - 11 * number),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                va="top",
                color=RED,
                fontsize="small",
            )
    if record.frequency:
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
        ax.xaxis.set_major_formatter(
            lambda place, _: literal(labels[int(place)]) if 0 <= place < len(labels) else ""
        )
    if curve.is_share:
        ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    low, high = ax.get_ylim()
    ax.set(
        ylabel=literal(textwrap.fill(curve.label, _LABEL_WIDTH)),
        ylim=(low, high + 0.12 * (high - low)),
    )
    ax.set_title(literal(title(changes[0])) if changes else "Whole rows", loc="left")


def draw_all(record: ChangesRecord, groups: Sequence[Sequence[Change]]) -> Figure:
    """Draw each group of changes in a panel of a new figure."""
    import matplotlib.pyplot as plt

    size = _PLOT_INCHES[0], _PLOT_INCHES[1] * len(groups)
    figure, axes = plt.subplots(len(groups), figsize=size, layout="constrained", squeeze=False)
    for ax, changes in zip(axes[:, 0], groups, strict=True):
        draw(styled_axes(ax), record, changes)
    return figure
