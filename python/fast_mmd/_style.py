"""The look that all figures and printed results share."""

from __future__ import annotations

import textwrap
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

_TERMINAL_WIDTH = 80


def styled_axes(ax: Axes | None = None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure, in the shared style."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(layout="constrained")
    elif not hasattr(ax, "spines"):
        advice = f": to choose a plot, pass kind={ax!r}" if isinstance(ax, str) else ""
        raise TypeError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}{advice}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: object) -> str:
    """Escape a user's text, so that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def printable(text: object) -> str:
    """Spell out the control characters in a user's text, so that a terminal cannot obey them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def wrap(text: str, bullet: str = "") -> str:
    """Fit a paragraph to the terminal, without breaking the names and options in it."""
    return textwrap.fill(
        text,
        _TERMINAL_WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )
