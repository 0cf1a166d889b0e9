"""The paper's tables, and ours beside them, from the results of every instance."""

from __future__ import annotations

from itertools import product

import pandas as pd

from fast_mmd._experiments.recipe import ALPHA, CONTROLS, SHIFTS, paper_scale
from fast_mmd._report.frames import spearman

_CORRELATED = ("score", "rmse_samples", "rmse_real")


def summarize(results: pd.DataFrame, test: str) -> pd.DataFrame:
    """Return the paper's table for the column `test`, with mean and sd on the paper's scale."""
    scaled = results[["n"]].assign(
        mmd=paper_scale(results[test], results["n"]), rejected=results[f"{test}_pvalue"] <= ALPHA
    )
    return scaled.groupby("n", as_index=False).agg(
        tests=("mmd", "count"),
        rejected=("rejected", "sum"),
        mean=("mmd", "mean"),
        sd=("mmd", "std"),
    )


def controls(results: pd.DataFrame) -> pd.DataFrame:
    """Return that table for each control and each kind of shift."""
    tables = {
        (control, shift): summarize(results, f"{control}_{shift}").set_index("n")
        for control, shift in product(CONTROLS, SHIFTS)
    }
    return pd.concat(tables, names=["control", "shift"]).reset_index()


def correlations(results: pd.DataFrame) -> pd.DataFrame:
    """Return Spearman's correlation of each shift with each measure of fidelity, for each n."""
    rows = []
    for (n, group), shift, fidelity in product(results.groupby("n"), SHIFTS, _CORRELATED):
        pairs = group[[shift, fidelity]].dropna()
        rows.append((n, shift, fidelity, len(pairs), *spearman(pairs)))
    return pd.DataFrame(rows, columns=["n", "shift", "fidelity", "instances", "spearman", "pvalue"])
