"""What the newsgroups and ImageNet experiments print."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fast_mmd._experiments import shift_tables
from fast_mmd._experiments.published import PublishedRow
from fast_mmd._experiments.recipe import ALPHA, CONTROLS, SHIFTS
from fast_mmd._experiments.text import fixed, table
from fast_mmd._wording import UNDEFINED, count, percent, wrap

_PRINTED_FIDELITIES = {"score": "R²", "rmse_real": "error"}


def describe(
    introduction: str, results: pd.DataFrame, published: Mapping[int, PublishedRow]
) -> str:
    """Return the tables, with the published figures beside ours."""
    blocks = [
        wrap(introduction),
        *_skipped(results),
        _data_shift(results, published),
        *_too_small(results, published),
        _label_shift(results),
        _controls(results),
        *_correlations(results),
    ]
    return "\n\n".join(blocks)


def _skipped(results: pd.DataFrame) -> list[str]:
    reasons = results.drop_duplicates("instance")["skipped"].value_counts()
    return [wrap(f"Skipped {count(k, 'instance')}: {reason}.") for reason, k in reasons.items()]


def _data_shift(results: pd.DataFrame, published: Mapping[int, PublishedRow]) -> str:
    ours: list[Any] = list(shift_tables.summarize(results, "data_shift").itertuples())
    return table(
        f"Data shift (alpha = {ALPHA}; MMD is on the paper's scale, n/2 × MMD², as mean ± sd)",
        [{"n": row.n, **_cells(row), **_cells(published.get(row.n), "published ")} for row in ours],
    )


def _label_shift(results: pd.DataFrame) -> str:
    ours = shift_tables.summarize(results, "label_shift").itertuples()
    return table(
        "Label shift (the paper's figures for it were not available)",
        [{"n": row.n, **_cells(row)} for row in ours],
    )


def _cells(row: Any, prefix: str = "") -> dict[str, str]:
    rejected = mmd = UNDEFINED
    if row is not None:
        rejected = f"{row.rejected}/{row.tests}"
        mmd = fixed(row.mean) + ("" if math.isnan(row.sd) else f" ± {fixed(row.sd)}")
    return {f"{prefix}rejected": rejected, f"{prefix}MMD": mmd}


def _too_small(results: pd.DataFrame, published: Mapping[int, PublishedRow]) -> list[str]:
    notes = []
    for n in map(int, results["n"].unique()):
        splits = math.comb(2 * n, n)
        if splits < 2 / ALPHA:
            notes.append(
                f"No valid permutation test can reject at n = {n}: there are only {splits} ways to "
                f"split {2 * n} rows, and the observed split ties with its mirror image, so p is "
                f"at least 1/{splits // 2}."
            )
            if n in published:
                notes.append("The published rejections most plausibly come from uncounted ties.")
    return [wrap(" ".join(notes))] if notes else []


def _controls(results: pd.DataFrame) -> str:
    rows = []
    for prefix, name in [
        ("", "LIME's samples"),
        *((f"{c}_", text) for c, text in CONTROLS.items()),
    ]:
        data, label = (shift_tables.summarize(results, prefix + shift) for shift in SHIFTS)
        rates = (found["rejected"] / found["tests"] for found in (data, label))
        cells = {
            f"n={n}": "/".join(percent(rate).rstrip("%") for rate in pair)
            for n, *pair in zip(data["n"], *rates, strict=True)
        }
        rows.append({"against the n neighbors": name, **cells})
    return table(
        "Controls: percent rejected, for data/label shift. Only the halves share a distribution; "
        "the other rows show what else the test rejects.",
        rows,
    )


def _correlations(results: pd.DataFrame) -> list[str]:
    found = shift_tables.correlations(results)
    found = found[found["fidelity"].isin(_PRINTED_FIDELITIES) & (found["instances"] > 0)]
    if found["spearman"].isna().all():
        return [wrap("Too few instances differ to correlate shift with fidelity.")]
    rows: dict[Any, dict[str, object]] = {}
    for n, shift, fidelity, _, spearman, _ in found.itertuples(index=False):
        heading = f"{shift.replace('_', ' ')}, {_PRINTED_FIDELITIES[fidelity]}"
        rows.setdefault(n, {"n": n})[heading] = fixed(spearman)
    error = " and with the surrogate's error on the real neighbors"
    title = "Spearman's correlation of shift with lime's own R²"
    return [table(title + error * ("rmse_real" in set(found["fidelity"])), list(rows.values()))]
