"""The public face of a comparison's results."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import msgspec
import pandas as pd

from fast_mmd._atomic import PathLike, write_text
from fast_mmd._comparison import findings, plots
from fast_mmd._comparison.record import ComparisonRecord
from fast_mmd._containers.frames import infer_types
from fast_mmd._options import check_count
from fast_mmd._style import styled_axes
from fast_mmd._wording import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class TableComparison:
    """What `compare_tables` found.

    Printing it gives the findings in plain words, and a notebook shows them as HTML. It keeps
    figures for each column and the 100 rows that `rows` can return, but not the tables.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from fast_mmd import compare_tables
    >>> rng = np.random.default_rng(0)
    >>> table = pd.DataFrame({"age": rng.integers(18, 80, 900), "plan": "basic"})
    >>> table.loc[850:, "plan"] = "trial"
    >>> comparison = compare_tables(table[:500], table[500:], random_state=0)
    >>> comparison.columns()[["column", "differs"]]
      column  differs
    0   plan     True
    1    age    False
    >>> comparison.rows(3)["plan"].tolist()
    ['trial', 'trial', 'trial']
    >>> figure = comparison.plot()
    """

    def __init__(self, record: ComparisonRecord) -> None:
        self._record = record

    def __getstate__(self) -> dict[str, Any]:
        return asdict(self._record)  # Plain dicts, so that pickles name no private class.

    def __setstate__(self, state: dict[str, Any]) -> None:
        for column in state["columns"]:  # In older pickles, only the words say this.
            column.setdefault("values_differ", not column["change"].startswith("missing"))
        self._record = msgspec.convert(state, ComparisonRecord)

    def __repr__(self) -> str:
        return findings.summary(self._record).text()

    def _repr_html_(self) -> str:
        return findings.summary(self._record).html()

    @property
    def pvalue(self) -> float:
        """One p-value for all columns, all pairs and the whole rows."""
        return self._record.pvalue

    @property
    def differs(self) -> bool:
        """Whether `pvalue` is at most the `alpha` of the comparison."""
        return self.pvalue <= self._record.settings.alpha

    @property
    def left_out(self) -> dict[Hashable, str]:
        """Why a column's values were not compared.

        The reason is "identifier", "only in reference" or "only in current".
        """
        return dict(self._record.left_out)

    def columns(self) -> pd.DataFrame:
        """Return a row for each column: first those that differ, each part by falling effect.

        Returns
        -------
        DataFrame
            `column` is its name. `effect`, from 0 to 1, is about the least share of all rows that
            would have to change to make it alike in both tables, beyond what chance gives. `pvalue`
            is adjusted for everything else that was tested, `differs` says whether it is at most
            `alpha`, and `change` puts the difference in words. An identifier is listed only if it
            has missing cells or a placeholder.
        """
        alpha = self._record.settings.alpha
        rows = [
            (each.name, each.effect, each.pvalue, each.pvalue <= alpha, each.change)
            for each in self._record.columns
        ]
        return pd.DataFrame(rows, columns=["column", "effect", "pvalue", "differs", "change"])

    def pairs(self) -> pd.DataFrame:
        """Return a row for each pair of columns whose relation was tested, the surest change first.

        A pair is not listed if the change in its columns can account for its own.

        Returns
        -------
        DataFrame
            The columns' names `first` and `second`, the adjusted `pvalue`, `differs`, and the
            `effect`, on the scale of the columns'. For two numbers it is half the change in their
            rank correlation.
        """
        rows = [(each.first, each.second, each.pvalue) for each in self._record.pairs]
        table = pd.DataFrame(rows, columns=["first", "second", "pvalue"]).astype({"pvalue": float})
        effects = pd.Series([each.effect for each in self._record.pairs], dtype=float)
        return table.assign(differs=table["pvalue"] <= self._record.settings.alpha, effect=effects)

    def rows(self, n: int = 10) -> pd.DataFrame:
        """Return the rows of the current table that are least like the reference.

        Rows like them are most in excess, in the columns and pairs that differ or, if none does,
        in all columns.

        Parameters
        ----------
        n : int, default 10
            How many rows, at most 100.

        Returns
        -------
        DataFrame
            The rows under their own index, or under their positions if the table had none.
        """
        kept = self._record.rows
        is_whole = len(kept.labels) == self._record.n_rows[1]
        n = check_count("n", n, maximum=None if is_whole else len(kept.labels))
        columns = [infer_types(pd.Series(cells[:n], dtype=object)) for cells in kept.cells]
        table = pd.concat(columns, axis=1)
        return table.set_axis(pd.Index(kept.names), axis=1).set_axis(pd.Index(kept.labels[:n]))

    def plot(self, ax: Axes | None = None, *, column: Hashable | None = None) -> Figure:
        """Plot both tables' distributions of each column that differs, up to twelve.

        If none differs, this plots the column with the largest effect.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw one column, by default the most changed. Without it, a new figure.
        column : hashable, optional
            Plot only this column, whether it differs or not.

        Returns
        -------
        matplotlib Figure
        """
        columns = self._record.columns
        if column is None:
            shown = self._record.changed_columns[: plots.MAX_PLOTS] or columns[:1]
        elif not (shown := [each for each in columns if each.name == column]):
            names = listing([each.name for each in columns])
            raise ValueError(f"column must be one of those compared ({names}), not {column!r}")
        if ax is None:
            return plots.draw_columns(shown)
        plots.draw_column(styled_axes(ax, chosen_by="column"), shown[0])
        return ax.figure.figure  # `ax.figure` may be a subfigure, whose `figure` is the whole.

    def to_html(self, path: PathLike) -> None:
        """Write one self-contained page, which needs no network.

        It has the findings, the plots, all columns, the method and the settings. It also shows the
        cells at fault in ten rows of the current table.

        Parameters
        ----------
        path : str or path
            The file to write. One that exists is replaced in a single step.
        """
        write_text(findings.render_page(self._record), path)
