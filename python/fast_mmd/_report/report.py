"""The public face of an audit's results."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from fast_mmd._atomic import PathLike, write_text
from fast_mmd._options import check_choice
from fast_mmd._report import frames, page, plots, storage, text
from fast_mmd._report.records import AuditRecord
from fast_mmd._report.verdict import Check, check_thresholds, overall
from fast_mmd._report.view import View
from fast_mmd._style import styled_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class AuditReport:
    """What an audit found.

    The audit functions and `AuditReport.load` make one. Printing it gives the verdict in plain
    words, and a notebook shows them as HTML. It keeps figures, a few plot coordinates and the
    explanations' terms, but none of the audited rows, documents or images, unless the audit was
    asked for `evidence`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from fast_mmd import audit_tabular
    >>> x, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = LogisticRegression(max_iter=500).fit(x[::2], y[::2])
    >>> report = audit_tabular(model, x[1::2], x.loc[[50, 100]], n_neighbors=15, random_state=0)
    >>> report.to_frame()[["explainer", "instance", "n_neighbors", "label"]]
      explainer  instance  n_neighbors  label
    0      lime        50           15      1
    1      lime       100           15      2
    >>> print(str(report).splitlines()[0])
    Audit of lime on 2 rows, each against its 15 nearest of 75 real rows
    >>> ax = report.plot_instance(50)
    """

    def __init__(self, record: AuditRecord) -> None:
        self._record = record
        self._view = View(record)

    def __getstate__(self) -> dict[str, Any]:
        return {"saved": storage.to_document(self._record)}  # So that it names no private class.

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release pickled the record itself. Its fields that came later are filled in.
        saved = state["saved"] if "saved" in state else storage.to_document(state["_record"])
        self._record = storage.from_document(saved, "the pickled report")
        self._view = View(self._record)

    def __repr__(self) -> str:
        return text.render(self._view)

    def _repr_html_(self) -> str:
        return page.render_fragment(self._view)

    def verdict(self, **thresholds: float | None) -> pd.DataFrame:
        """Set each explainer's scores against thresholds.

        The checks are the scores that an explainer has, at the largest n, but not `fit_real` on
        text. `to_frame` says what each asks.

        Parameters
        ----------
        **thresholds : float or None
            By the name of a check: `sufficiency_model`, `sufficiency_real`, `deletion`, `fit_real`
            and `specificity`, which default to 0.1, `strength`, which defaults to 0.5, and
            `stability`, which defaults to 0.8. None drops a check. One that you give is never moot.

        Returns
        -------
        DataFrame
            One row for each `explainer` and `check`, with the pooled `value`, its 95% interval
            from `low` to `high`, the `threshold`, and what the `best` reasons score. `outcome` is
            "pass" if the interval lies above the threshold, "fail" if below, and else "unsure", as
            it is with fewer than ten instances. It is "moot" where the best reasons would not pass
            either. `strength` also fails if many explanations are contradicted, if one part is
            misstated again and again, or if it fails in a segment. Every check fails if the
            explainer's kernel has collapsed, or if the model answers the same input differently
            twice. A report without scores has no rows.
        """
        return frames.verdict(self._checks(thresholds))

    def passed(self, **thresholds: float | None) -> bool:
        """Tell whether every check of every explainer is a "pass", or else "moot".

        Parameters
        ----------
        **thresholds : float or None
            As for `verdict`.

        Returns
        -------
        bool
            False also if a check is "unsure", or if there is no check to run.
        """
        return overall(self._checks(thresholds)) == "pass"

    def _checks(self, given: dict[str, Any]) -> list[Check]:
        view, thresholds = self._view, check_thresholds(given)
        return [check for name in view.explainers for check in view.judge.checks(name, thresholds)]

    def segments(self, **thresholds: float | None) -> pd.DataFrame:
        """Give the verdict for each segment of `by`, and for any weak one that the audit found.

        It searches the labels, the outputs and a table's columns for a segment with a clearly lower
        `strength`, and shows it if a permutation test over the whole search has p ≤ 0.05.

        Parameters
        ----------
        **thresholds : float or None
            As for `verdict`.

        Returns
        -------
        DataFrame
            The columns of `verdict`, with the `segment` and its number of audited `instances`. A
            segment is one of your labels, or a condition such as "age <= 35".
        """
        view = self._view
        return frames.segments(view.judge, view.explainers, check_thresholds(thresholds))

    def reasons(self) -> pd.DataFrame:
        """Set each explanation's weights beside what its parts really do to the output.

        Returns
        -------
        DataFrame
            One row for each `explainer`, `instance` and `part` that is `named`, or is one of the
            best reasons: the `top_k` with the largest effects.

            - `weight`: the explanation's, for the instance's label. A listed reason has 1.
            - `effect`, `effect_error`: the change in the model's output from adding the part, and
              its standard error. For slopes without a surrogate, they are of the measured slope.
            - `problem`: "reversed", "omitted" or "understated" where the effects clearly
              contradict the explanation, and else missing.
        """
        return frames.reasons(self._record)

    def to_frame(self) -> pd.DataFrame:
        """Return every figure of the audit.

        Returns
        -------
        DataFrame
            One row for each `explainer`, `instance` and `n_neighbors`, with the class explained
            as `label`. A figure that is undefined is NaN, and the printed report says why.

            - `rmse_real`, `rmse_samples`: the surrogate's error against the model, on the real
              neighbors and on the samples.
            - `rmse_constant`: the error on the neighbors of answering the instance's own output.
            - `shift_ratio`, `weighted_shift_ratio`: MMD² between samples and neighbors, as a
              multiple of that between random reference rows and neighbors.
            - `distance_ratio`: the samples' median distance from the instance, as a multiple of
              the neighbors'.
            - `impossible_share`: the share of samples with a value or a pair of categories that
              the reference rules out.
            - `data_shift`, `label_shift` and their `_pvalue`: the MMD test of samples against
              neighbors, in the embedding and in the model's output.
            - `effective_samples`, `score`: how many samples carry weight, and the explainer's R².
            - `skipped`: why the instance could not be audited, or else missing.

            The scores follow. 1 is perfect, and but for `stability` an empty explanation gets 0.
            One instance's are noisy, so judge by `summary` or `verdict`.

            - `sufficiency_model`: whether the `top_k` columns decide the model's output.
            - `sufficiency_real`: whether real rows that share them get the same output.
            - `deletion`: whether the `top_k` words or superpixels matter more than others.
            - `fit_real`: whether the surrogate follows the model among the real neighbors.
            - `stability`: the share of the `top_k` that a run with another seed would name too.
            - `error_at_instance`: the surrogate's output for the instance less the model's.
            - `strength`: the named parts' effects, in their claimed directions, as a share of the
              best reasons'.
            - `specificity`: whether they fit the instance better than other instances' reasons or,
              for text and images, than blind guesses.
            - `contradicted`: whether `reasons` shows a problem.
        """
        return self._view.results.copy()

    def summary(self) -> pd.DataFrame:
        """Summarize the figures over instances.

        Returns
        -------
        DataFrame
            One row for each `explainer` and `n_neighbors`. `instances` and `skipped` count those
            audited and not. `beats_constant` is the share with `rmse_real` below `rmse_constant`.
            For `data_shift` and `label_shift`, `_rejected` is the share of p-values at most alpha,
            and `_mean` and `_sd` describe MMD². The scores are pooled, each with a 95% bootstrap
            interval over instances from `_low` to `_high`; `error_at_instance` is the mean of its
            absolute values. The other columns named as in `to_frame` are medians.
        """
        return self._view.summary.copy()

    def features(self) -> pd.DataFrame:
        """Show which columns of a table cause the shift.

        Returns
        -------
        DataFrame
            One row for each `explainer`, `n_neighbors` and `column`, the largest shift first; for
            text and images, no rows. Figures are means over instances.

            - `shift`: from 0, where samples and neighbors have the same distribution, to 1. It is
              the Kolmogorov-Smirnov distance, or if `categorical` the total variation distance.
            - `random_shift`: the same for random reference rows in place of the samples.
            - `sample_distance`, `neighbor_distance`: the gap to the instance, in standard
              deviations or as the share of categories that differ.
            - `impossible_share`: the share of samples outside the column's real range, at the
              largest n.
            - `chance_shift`: a `shift` that chance gives any column at most 5% of the time. The
              report blames only columns above it.
        """
        return self._view.features.copy()

    def correlations(self) -> pd.DataFrame:
        """Ask whether instances with more shift have less faithful explanations.

        Returns
        -------
        DataFrame
            One row for each `explainer`, `n_neighbors` and `shift` (`data_shift`, `label_shift`
            or `shift_ratio`). `spearman` is its rank correlation with `rmse_real` over that many
            `instances`, so a positive value means yes, and `pvalue` is two-sided (exact up to
            eight instances). Both are NaN for fewer than three, or a figure that does not vary.
        """
        return self._view.correlations.copy()

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: Literal["fidelity", "shift", "columns", "tests", "scores"] | None = None,
        explainer: str | None = None,
        n_neighbors: int | None = None,
    ) -> Axes:
        """Plot the audit over all instances.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.
        kind : {"fidelity", "shift", "columns", "tests", "scores"}, optional
            The error on real neighbors beside a constant's, the shift ratios, the most shifted
            columns of a table, the paper's two statistics, or the scores with their intervals. By
            default, the first of these that the audit has figures for.
        explainer : str, optional
            Show only this explainer. By default the first two kinds compare all explainers, and
            the others show the first.
        n_neighbors : int, optional
            One of the audit's neighborhood sizes. By default, the largest.

        Returns
        -------
        matplotlib Axes
        """
        view, sizes = self._view, self._record.settings.n_neighbors
        chosen = _choose_kind(kind, plots.AUDIT_PLOTS, plots.audit_kinds(view), "this audit")
        explainers = view.explainers if explainer is None else [view.choose(explainer)]
        if n_neighbors is not None and n_neighbors not in sizes:
            raise ValueError(f"n_neighbors must be one of {list(sizes)}, not {n_neighbors!r}")
        ax = styled_axes(ax)
        plots.AUDIT_PLOTS[chosen](ax, view, explainers, n_neighbors or view.n)
        return ax

    def plot_instance(
        self,
        instance: Hashable,
        ax: Axes | None = None,
        *,
        kind: Literal["samples", "fit", "terms", "reasons"] | None = None,
        explainer: str | None = None,
    ) -> Axes:
        """Plot one explanation, at the largest neighborhood size.

        Parameters
        ----------
        instance : hashable
            A value of the column `instance` in `to_frame`. If several have it, the first is drawn.
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.
        kind : {"samples", "fit", "terms", "reasons"}, optional
            The samples and real neighbors in two dimensions (the default), the explanation's
            predictions against the model's, the explanation itself, or its weights beside the
            measured effects.
        explainer : str, optional
            Whose explanation. By default, the first explainer's.

        Returns
        -------
        matplotlib Axes
        """
        record = self._view.find(instance, self._view.choose(explainer))
        subject = f"instance {instance!r}"
        if record.skipped is not None:
            raise ValueError(f"{subject} was skipped: {record.skipped}")
        chosen = _choose_kind(kind, plots.INSTANCE_PLOTS, plots.instance_kinds(record), subject)
        ax = styled_axes(ax)
        plots.INSTANCE_PLOTS[chosen](ax, self._view, record)
        return ax

    def to_html(self, path: PathLike) -> None:
        """Write one self-contained page for a reviewer, which needs no network.

        It has the verdict, figures, a sortable table in which any instance can be opened, the
        method, and the settings and versions needed to repeat the audit.

        Parameters
        ----------
        path : str or path
            The file to write. One that exists is replaced in a single step.
        """
        write_text(page.render_page(self._view), path)

    def save(self, path: PathLike) -> None:
        """Write the report as versioned JSON, which `AuditReport.load` reads.

        Parameters
        ----------
        path : str or path
            The file to write. One that exists is replaced in a single step.
        """
        storage.save(self._record, path)

    @classmethod
    def load(cls, path: PathLike) -> AuditReport:
        """Read a saved report. Nothing in the file is run, and the model is not needed.

        Parameters
        ----------
        path : str or path
            A file that `save` or `fast-mmd audit` wrote.

        Returns
        -------
        AuditReport

        Raises
        ------
        ValueError
            If the file is damaged, is not a report, or has a newer format than this release reads.
        """
        return cls(storage.load(path))


def _choose_kind(
    kind: str | None, known: Collection[str], possible: list[str], subject: str
) -> str:
    if kind is not None:
        check_choice("kind", kind, known)
    if not possible:
        raise ValueError(f"{subject} has no figures to plot. Print the report to see why.")
    if kind is not None and kind not in possible:
        raise ValueError(f"{subject} has no figures for kind={kind!r}. Choose from {possible}.")
    return kind or possible[0]
