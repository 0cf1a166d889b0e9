"""The look that all figures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which readers with any common color blindness can tell apart.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
GRAY = "#666666"
SERIES = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GRAY)


def styled_axes(ax: Axes | None = None, *, chosen_by: str = "kind") -> Axes:
    """Return `ax`, or the axes of a new pyplot figure, in the shared style.

    A string in place of `ax` was most likely meant for the argument `chosen_by`.
    """
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(layout="constrained")
    elif not hasattr(ax, "spines"):
        advice = f": to choose a plot, pass {chosen_by}={ax!r}" if isinstance(ax, str) else ""
        raise TypeError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}{advice}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: object) -> str:
    """Escape a user's text, so that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def draw_terms(ax: Axes, terms: Sequence[tuple[str, float]]) -> None:
    """Draw an explanation's names and weights as horizontal bars, the first on top."""
    places, weights = range(len(terms))[::-1], [weight for _, weight in terms]
    ax.barh(places, weights, color=[BLUE if weight >= 0 else ORANGE for weight in weights])
    ax.set_yticks(places, [literal(name) for name, _ in terms])
    ax.axvline(0, color=GRAY, linewidth=0.8)
