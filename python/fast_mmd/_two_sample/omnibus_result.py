"""What `omnibus_test` returns, and how it is put into words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fast_mmd._two_sample.cautions import ALPHA
from fast_mmd._wording import quoted, series, wrap

if TYPE_CHECKING:
    from fast_mmd._core import _Fields

# What each view sees, from the most specific claim to the least.
_KINDS = {
    "location": "a broad one, such as a shift of the mean",
    "ranks": "a shift in the values of several columns",
    "radius": "in how far rows lie from the center: their scale or their tails",
    "columns": "in the values of single columns",
    "pairs": "in how two columns go together",
    "patches": "in one region, where one sample has a cluster of rows or a gap",
    "density": "in how crowded the rows are",
    "covariance": "in the covariance of the columns",
    "spread": "in how strongly the columns are correlated",
    "fine structure": "on a small scale, such as small clusters or their shape",
    "whitened": "in shape, or in a direction of low variance",
    "neighbors": "in local shape: a row's nearest rows tend to be of its own sample",
}
# A specific view is named before a vaguer one that is less than this many times as clear.
_LEAD = 2
# A cluster gives the view "covariance" at least this share of the score that it gives "location".
_STRETCH = 0.8
# With this score, a column does not stand out from the others by chance.
_BEYOND_CHANCE = 10


@dataclass(frozen=True)
class OmnibusResult:
    """The outcome of `omnibus_test`. Printed, it says what was seen. It can be pickled.

    Attributes
    ----------
    pvalue : float
        The share of splits, the observed one included, in which the views together show as much.
    views : dict of str to float
        Each view's p-value, adjusted for all of them, from the smallest up. None is below
        `pvalue`. A view in which the splits do not differ is left out.
    view : str or None
        The view that best describes the difference, if any has a p-value of at most 0.05. A large
        difference shows in many views, so this is a hint at its kind and not a test of it.
    columns : tuple
        Any few columns, up to three, that differ far more than the rest. If `view` is "pairs",
        the two whose relation does. They are names for frames, and else positions.
    n_permutations : int
        The number of random splits or, if `exact`, of all.
    exact : bool
        Whether every possible split was evaluated.

    Examples
    --------
    >>> import numpy as np
    >>> from fast_mmd import omnibus_test
    >>> x, y = np.random.default_rng(0).normal(size=(2, 300, 10))
    >>> result = omnibus_test(x, 1.2 * y, random_state=0)
    >>> result.view, result.views["radius"]
    ('radius', 0.001)
    """

    pvalue: float
    views: dict[str, float]
    view: str | None
    columns: tuple[Any, ...]
    n_permutations: int
    exact: bool

    def __hash__(self) -> int:
        return hash((self.pvalue, self.view))

    def __str__(self) -> str:
        splits = "all {:,} splits" if self.exact else "{:,} permutations"
        figures = f"p = {self.pvalue:.3g}, {splits.format(self.n_permutations)}"
        if self.pvalue <= ALPHA:
            return wrap(f"The samples differ ({figures}). {self._kind()}")
        caveat = "That does not prove the samples alike."
        if (self.n_permutations + (not self.exact)) * ALPHA < 1 + self.exact:
            caveat = "So few splits can hardly show one."
        return wrap(f"No difference was found at the 5% level ({figures}). {caveat}")

    def _kind(self) -> str:
        if self.view is None:
            return "No single view shows it: their evidence adds up."
        words = [f"The clearest difference is {_KINDS[self.view]} (view: {self.view})."]
        names = [str(name) if isinstance(name, int) else quoted(name) for name in self.columns]
        if len(names) == 1:
            words.append(f"Column {names[0]} stands out.")
        elif names:
            words.append(f"Columns {series(names)} stand out.")
        elif self.view in ("columns", "pairs"):
            words.append(f"No one {self.view.removesuffix('s')} clearly stands out.")
        if others := [name for name, p in self.views.items() if p <= ALPHA and name != self.view]:
            words.append(f"It also shows in: {', '.join(others)}.")
        return " ".join(words)


def make_result(fields: _Fields, names: list[Any] | None) -> OmnibusResult:
    """Choose the view and the columns to name. `names` are those of a frame's columns."""
    views = sorted(fields["views"], key=lambda view: (view["pvalue"], -view["score"]))
    scores = {view["name"]: view["score"] for view in views}
    shown = [view["name"] for view in views if view["pvalue"] <= ALPHA]
    hints = fields["hints"]
    # In a slight shift of all columns, one often leads by chance, but their sum is then clearer.
    is_chance = scores.get("columns", 0) < min(scores.get("ranks", 0), _BEYOND_CHANCE)
    columns = hints["columns"] if "columns" in shown and not is_chance else []
    view = _best_view(scores, shown, names_columns=bool(columns), moves_whole=hints["moves_whole"])
    if view != "columns" and scores.get("columns", 0) < _BEYOND_CHANCE:
        columns = []
    positions = hints["pair"] if view == "pairs" else columns
    return OmnibusResult(
        pvalue=fields["pvalue"],
        views={view["name"]: view["pvalue"] for view in views},
        view=view,
        columns=tuple(names[at] if names else at for at in positions),
        n_permutations=fields["n_permutations"],
        exact=fields["exact"],
    )


def _best_view(
    scores: dict[str, float], shown: list[str], *, names_columns: bool, moves_whole: bool
) -> str | None:
    """Return the most specific of the `shown` views that are nearly as clear as the clearest."""
    if not shown:
        return None
    top = max(scores[name] for name in shown)
    clear = [name for name in _KINDS if name in shown and _LEAD * scores[name] >= top]
    if names_columns and "columns" in clear:
        return "columns"
    # A cluster off the center moves the mean, but unlike a shift it stretches the rows as clearly.
    moves = _LEAD**2 * scores.get("ranks", 0) >= top
    stretch = max(scores.get("covariance", 0), scores.get("pairs", 0))
    stretches = stretch >= _STRETCH * scores.get("location", 0) and not moves_whole
    if "patches" in shown and moves and stretches:
        return "patches"
    if "ranks" not in clear and clear[0] == "location":
        # The median kernel sees more than shifts, so only the ranks can confirm one.
        clear.append(clear.pop(0))
    return clear[0]
