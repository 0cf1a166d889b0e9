"""What an audit's figures mean, and what to do about it, in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from fast_mmd._report.frames import beats_constant
from fast_mmd._report.records import Impossible, ImpossibleValues
from fast_mmd._report.view import View
from fast_mmd._wording import (
    column,
    column_option,
    count,
    name,
    number,
    percent,
    series,
)

# Rough bands for the wording. The figures themselves are always given.
_CLOSE_SHIFT_RATIO = 0.25
_STRAYING_DISTANCE_RATIO = 1.2
_HUDDLING_DISTANCE_RATIO = 0.8
_MOSTLY_FAITHFUL = 0.8
_NOTABLE_SHARE = 0.01
_NOTABLE_EXCESS = 1.5
_MAX_NAMED = 3

_SAMPLES = "The samples that the explainer learns from"
_PARTS_ADVICE = (
    "Read an explanation as the effect of hiding parts of its own {noun}, not as a rule for "
    "similar ones."
)


@dataclass(frozen=True)
class Finding:
    """A conclusion in one sentence, the evidence for it, what to do, and `code` to paste."""

    headline: str
    evidence: str = ""
    advice: str = ""
    tone: Literal["bad", "mixed", "good", "plain"] = "plain"
    code: tuple[str, ...] = ()


_NOTHING_AUDITED = Finding("No instance could be audited.", tone="bad")


def scope(view: View) -> str:
    """Say what was audited."""
    first, *others = view.explainers
    who = count(len(view.explainers), "explainer") if others else name(first)
    return (
        f"Audit of {who} on {count(len(view.instances(first)), view.noun)}, each against its "
        f"{view.n:,} nearest of {count(view.record.n_reference, f'real {view.noun}')}"
    )


def about_explainer(view: View, explainer: str) -> list[Finding]:
    """Say whether an explainer's explanations hold on real data, and why not."""
    if view.select(view.results, explainer)["skipped"].notna().all():
        return [_NOTHING_AUDITED]
    return [
        *_fidelity(view, explainer),
        *_worst(view, explainer),
        *_shift(view, explainer),
        *impossible_samples(view, explainer),
    ]


def comparison(view: View) -> list[Finding]:
    """Say which of several explainers does best, and whether that is good enough."""
    medians = view.summary[view.summary["n_neighbors"] == view.n].set_index("explainer")
    first, found = view.explainers[0], []

    def against_first(figure: str, best: str) -> str:
        values = medians[figure].map(number)
        if best == first:
            return values[best]
        return f"{values[best]}, against {values[first]} for {name(first)}"

    if not medians["instances"].any():
        return [_NOTHING_AUDITED]
    if medians["rmse_constant"].max() == 0:
        found.append(
            Finding(
                f"The model is flat around most of these {view.noun}s, so no explainer can beat "
                "a constant there.",
                advice=f"Compare them on {view.noun}s whose neighbors get differing outputs.",
            )
        )
    elif medians["rmse_real"].notna().any():
        best = str(medians["rmse_real"].idxmin())
        constant = medians["rmse_constant"][best]
        useful = medians["rmse_real"][best] < constant
        found.append(
            Finding(
                f"{name(best)} predicts the model best on real neighbors.",
                f"Its typical error is {against_first('rmse_real', best)}. A constant, the "
                f"model's output for the {view.noun} itself, errs by {number(constant)}.",
                "Confirm the ranking with another seed before you switch."
                if useful
                else "No explainer typically beats that constant, so rely on none of them here.",
                "good" if useful else "bad",
            )
        )
    if medians["shift_ratio"].notna().any():
        best = str(medians["shift_ratio"].idxmin())
        found.append(
            Finding(
                f"The samples of {name(best)} are most like real neighbors.",
                f"Its shift ratio is {against_first('shift_ratio', best)}. Real neighbors would "
                f"score 0, and random {view.noun}s 1.",
                tone="good" if medians["shift_ratio"][best] < _CLOSE_SHIFT_RATIO else "mixed",
            )
        )
    return found


def _fidelity(view: View, explainer: str) -> Iterator[Finding]:
    rows = view.select(view.results, explainer).dropna(subset=["rmse_real", "rmse_constant"])
    if rows.empty:
        yield Finding(
            f"How well the explanations fit real {view.noun}s could not be measured.",
            advice="Judge them by their samples.",
        )
        return
    better = int(beats_constant(rows).sum())
    flat = int((rows["rmse_constant"] == 0).sum())
    real, constant, own = (
        number(rows[figure].median()) for figure in ("rmse_real", "rmse_constant", "rmse_samples")
    )
    whose = f"Over all {len(rows):,}, the" if len(rows) > 1 else "The"
    evidence = (
        f"{whose} typical error there is {real} (on the explainer's own samples, {own}). "
        f"That of the constant, which just repeats the output for the {view.noun} explained, is "
        f"{constant}."
    )
    if flat:
        evidence += f" Around {count(flat, view.noun)} the model is flat, so nothing beats that."
    share = better / len(rows)
    advice = ""
    if flat == len(rows):
        advice = f"Audit {view.noun}s whose neighbors get differing outputs."
    elif share < 1:
        advice = f"Do not rely on {'those that lose to it' if better else 'them'}."
        if view.record.kind == "tabular" and len(view.explainers) == 1:
            compare = "--compare" if view.record.settings.command else "compare_explainers()"
            advice += f" Look for a better explainer with {compare}."
    yield Finding(
        f"{better:,} of {count(len(rows), 'explanation')} beat a constant on real neighbors.",
        evidence,
        advice,
        "good" if share >= _MOSTLY_FAITHFUL else "mixed" if share >= 0.5 else "bad",
    )


def _worst(view: View, explainer: str) -> Iterator[Finding]:
    figure, worst = view.worst(explainer, _MAX_NAMED)
    if len(worst) > 1:
        what = "error" if figure == "rmse_real" else figure.replace("_", " ")
        named = series(f"{name(each.key)} ({number(value, 2)})" for each, value in worst)
        yield Finding(f"The worst instances by {what} are {named}.")


def _shift(view: View, explainer: str) -> Iterator[Finding]:
    rows = view.select(view.results, explainer)
    if rows["shift_ratio"].isna().all():
        if rows["distance_ratio"].notna().any():
            times = number(rows["distance_ratio"].median(), 2)
            yield Finding(
                f"{_SAMPLES} lie {times} times as far from the {view.noun} as real neighbors."
            )
        return
    ratio, distance = rows["shift_ratio"].median(), rows["distance_ratio"].median()
    evidence = (
        f"Their shift ratio is {number(ratio, 2)}, where real neighbors score 0 and random "
        f"{view.noun}s 1."
    )
    weighted = rows["weighted_shift_ratio"].median()
    if abs(weighted - ratio) > _CLOSE_SHIFT_RATIO * max(ratio, 1):
        evidence += f" With the explainer's weights it is {number(weighted, 2)}."
    if ratio < _CLOSE_SHIFT_RATIO:
        yield Finding(f"{_SAMPLES} resemble real neighbors.", evidence, tone="good")
        return
    if distance > _STRAYING_DISTANCE_RATIO:
        evidence += f" They stray {number(distance, 2)} times as far from the {view.noun}."
    elif distance < _HUDDLING_DISTANCE_RATIO:
        evidence += f" They huddle around the {view.noun}, at {percent(distance)} of the distance."
    columns = view.select(view.features, explainer)["column"].head(_MAX_NAMED)
    if len(columns) > 1:
        evidence += f" They differ most in {series(map(column, columns))}."
    likeness = "unlike" if ratio >= 1 else "only partly like"
    advice = "" if view.record.kind == "tabular" else _PARTS_ADVICE.format(noun=view.noun)
    yield Finding(
        f"{_SAMPLES} are {likeness} real neighbors.",
        evidence,
        advice,
        "bad" if ratio >= 1 else "mixed",
    )


def impossible_samples(view: View, explainer: str) -> Iterator[Finding]:
    """Name the values and pairs of categories that an explainer samples and real rows lack."""
    for found in view.record.impossible:
        if found.explainer != explainer:
            continue
        who = "The explainer" if len(view.explainers) == 1 else name(explainer)
        values = [each for each in found.values if each.share >= _NOTABLE_SHARE]
        if few_valued := [each for each in values if each.few_valued]:
            yield _few_valued(who, few_valued, view.record.settings.command)
        others = [each for each in values if not each.few_valued]
        if others and _exceeds(found.value_share, found.real_value_share):
            yield Finding(
                f"{who} samples values outside the real range in {_columns(others)}.",
                f"{_example(others[0])} In all, {percent(found.value_share)} have such a "
                f"value, against {percent(found.real_value_share)} of real rows (leave-one-out).",
                "Check that the model is meant to handle such values.",
                "mixed",
            )
        if found.pairs and _exceeds(found.pair_share, found.real_pair_share):
            yield _pairs(who, found)


def _exceeds(share: float, real_share: float) -> bool:
    """Tell whether samples are impossible clearly more often than real rows seem to be."""
    return share >= _NOTABLE_EXCESS * real_share + _NOTABLE_SHARE


def _few_valued(who: str, values: list[ImpossibleValues], command: bool) -> Finding:
    columns = [each.column.value for each in values]
    return Finding(
        f"{who} samples impossible values in {_columns(values)}.",
        " ".join(map(_example, values[:2])),
        f"Declare {'them' if len(values) > 1 else 'it'} categorical: in lime's "
        "categorical_features, and here with",
        "bad",
        (column_option("categorical", "--categorical", columns, command),),
    )


def _pairs(who: str, found: Impossible) -> Finding:
    pair = found.pairs[0]
    example = " with ".join(
        f"{column(key.value)} = {name(value)}"
        for key, value in zip(pair.columns, pair.example, strict=True)
    )
    return Finding(
        f"{who} samples impossible pairs of categories, such as {example}.",
        f"{percent(found.pair_share)} of samples have a pair that no real row has, against "
        f"{percent(found.real_pair_share)} of real rows (leave-one-out).",
        "Prefer an explainer that samples from real neighbors, as LocalExplainer does.",
        "bad",
    )


def _columns(values: list[ImpossibleValues]) -> str:
    return series(
        (column(each.column.value) for each in values[:_MAX_NAMED]), len(values) - _MAX_NAMED
    )


def _example(values: ImpossibleValues) -> str:
    example = name(values.example) if isinstance(values.example, str) else number(values.example)
    where = (
        "a category that no real row has"
        if values.low is None
        else f"outside {number(values.low)} to {number(values.high)}"
    )
    return (
        f"In {percent(values.share)} of samples, {column(values.column.value)} is {where}, "
        f"such as {example}."
    )
