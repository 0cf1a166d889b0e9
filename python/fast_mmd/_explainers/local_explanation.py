"""The result of `LocalExplainer.explain`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fast_mmd._domains import TableSchema
from fast_mmd._explainers.base import Explanation
from fast_mmd._style import draw_terms, literal, styled_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class LocalExplanation:
    """A surrogate that imitates a model near one instance, from `LocalExplainer.explain`.

    Attributes
    ----------
    label : object
        The class that was explained, or None for a regressor.
    score : float
        The surrogate's weighted R² on its own samples. Higher is better.
    rule : str or None
        For a tree, the conditions of the leaf that holds the instance. Thresholds are rounded,
        but never past a sample.

    Examples
    --------
    >>> import pandas as pd
    >>> from fast_mmd import LocalExplainer
    >>> people = pd.DataFrame({"age": range(20, 80), "plan": ["basic", "full"] * 30})
    >>> explainer = LocalExplainer(people, surrogate="tree", random_state=0)
    >>> explanation = explainer.explain(lambda rows: rows["age"] > 64, people.iloc[47])
    >>> explanation.rule
    'age > 64'
    >>> explanation.predict(people.iloc[[43, 47]])
    array([0., 1.])
    """

    def __init__(self, explanation: Explanation, schema: TableSchema, label: Any) -> None:
        self._explanation = explanation
        self._schema = schema
        self._label = label

    @property
    def label(self) -> Any:
        """The class that was explained, or None for a regressor."""
        return self._label

    @property
    def score(self) -> float:
        """The surrogate's weighted R² on its own samples."""
        assert self._explanation.score is not None
        return self._explanation.score

    @property
    def rule(self) -> str | None:
        """For a tree, the conditions of the leaf that holds the instance."""
        return self._explanation.rule

    def as_list(self) -> list[tuple[str, float]]:
        """Return the terms and their weights, largest first.

        Every weight is a change in the model's output, so weights can be compared.

        Returns
        -------
        list of (str, float)
            For a ridge, ``"age (per +4.3)"`` weighs a rise of 4.3 in the column's own units,
            which is its standard deviation in the samples, and ``"plan = full"`` weighs the
            instance's category against the others there. For a tree, each condition of `rule`
            weighs what it adds to the samples' mean output. For the additive surrogate,
            ``"age = 67"`` weighs the instance's value against the column's values in the data.
        """
        return [(term.name, term.weight) for term in self._explanation.terms]

    def predict(self, rows: Any) -> np.ndarray:
        """Return the surrogate's estimate of the model's output for the explained label.

        Parameters
        ----------
        rows : DataFrame or array
            Rows with the columns of the explainer's data.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        assert self._explanation.predict is not None
        return self._explanation.predict(self._schema.conform(rows, "rows"))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the terms as horizontal bars.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax = styled_axes(ax)
        draw_terms(ax, self.as_list())
        target = "" if self._label is None else f" for class {literal(self._label)}"
        ax.set_xlabel(f"Change in the model's output{target}")
        return ax

    def __repr__(self) -> str:
        target = "" if self._label is None else f" of class {self._label!r}"
        lines = [f"  {weight:+10.4g}  {name}" for name, weight in self.as_list()]
        return "\n".join([f"LocalExplanation{target}, score {self.score:.3f}", *lines])
