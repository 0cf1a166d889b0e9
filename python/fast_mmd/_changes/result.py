"""The public face of a search for changes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pandas as pd

from fast_mmd._atomic import PathLike, write_text
from fast_mmd._changes import findings, plots
from fast_mmd._changes.record import ChangesRecord
from fast_mmd._style import styled_axes
from fast_mmd._wording import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class TableChanges:
    """What `find_changes` found.

    Printing it gives the findings in plain words, and a notebook shows them as HTML. It keeps a
    figure for each period of each change, but no rows.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from fast_mmd import find_changes
    >>> log = pd.DataFrame({"batch": np.arange(3000) // 100, "plan": "basic"})
    >>> log.loc[2000::10, "plan"] = "trial"
    >>> found = find_changes(log, time="batch", random_state=0)
    >>> found.changes()[["start", "change"]]
       start                               change
    0     20  new category trial in 10% of values
    >>> figure = found.plot()
    """

    def __init__(self, record: ChangesRecord) -> None:
        self._record = record

    def __getstate__(self) -> dict[str, Any]:
        return asdict(self._record)  # Plain dicts, so that pickles name no private class.

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._record = msgspec.convert(state, ChangesRecord)

    def __repr__(self) -> str:
        return findings.summary(self._record).text()

    def _repr_html_(self) -> str:
        return findings.summary(self._record).html()

    @property
    def pvalue(self) -> float:
        """One p-value for a change anywhere in the log. Above `alpha`, it is only rough."""
        return self._record.pvalue

    @property
    def differs(self) -> bool:
        """Whether `pvalue` is at most the `alpha` of the search."""
        return self._record.differs

    def changes(self) -> pd.DataFrame:
        """Return a row for each change and column, in the order of their starts.

        Returns
        -------
        DataFrame
            `start` is the start of the first period that differs, or its batch label. `column` is
            a name, a tuple of two for a relation, or None for the whole rows. `effect` is that of
            `compare_tables`, between the periods since the column's last change and those until
            its next. `pvalue` is adjusted for everything else that was tested, and `change` puts
            the difference in words.
        """
        record, changes = self._record, self._record.changes
        starts = pd.Series(record.starts).take([it.start for it in changes]).reset_index(drop=True)
        if record.zone is not None:
            # Of an hour that the clocks repeat, this is the first.
            is_first = np.ones(len(starts), bool)
            starts = starts.dt.tz_localize(record.zone, is_first, nonexistent="shift_forward")
        return pd.DataFrame(
            {
                "start": starts,
                "column": pd.Series([it.column for it in changes], dtype=object),
                "effect": pd.Series([it.effect for it in changes], dtype=float),
                "pvalue": pd.Series([it.pvalue for it in changes], dtype=float),
                "change": pd.Series([findings.sentence(record, it) for it in changes], dtype=str),
            }
        )

    def plot(self, ax: Axes | None = None, *, column: Hashable | None = None) -> Figure:
        """Plot each changed column over time, up to twelve, with the start of each change.

        If nothing changed, this plots the whole rows.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw one column, by default the first that changed. Without it, a new figure.
        column : hashable, optional
            Plot only this column.

        Returns
        -------
        matplotlib Figure
        """
        changes = self._record.changes
        if column is not None and not (changes := [it for it in changes if column in it.names]):
            names = list(dict.fromkeys(name for it in self._record.changes for name in it.names))
            raise ValueError(f"column must be one that changed ({listing(names)}), not {column!r}")
        groups = plots.panels(changes) or [[]]
        if ax is None:
            return plots.draw_all(self._record, groups)
        plots.draw(styled_axes(ax, chosen_by="column"), self._record, groups[0])
        return ax.figure.figure  # `ax.figure` may be a subfigure, whose `figure` is the whole.

    def to_html(self, path: PathLike) -> None:
        """Write one self-contained page, with the findings, the plots and the method.

        Parameters
        ----------
        path : str or path
            The file to write. One that exists is replaced in a single step.
        """
        write_text(findings.render_page(self._record), path)
