"""The verdict in words: are the named parts right, do the weights hold, and is it stable?"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from fast_mmd._pages.parts import MAX_NAMED, TONES, Finding
from fast_mmd._report.contradictions import Habit
from fast_mmd._report.findings.reasons import reading
from fast_mmd._report.frames import beats_constant
from fast_mmd._report.records import Segment
from fast_mmd._report.scores import CHECKS
from fast_mmd._report.verdict import MIN_INSTANCES, Check, Objection, Ruling, overall
from fast_mmd._report.view import View
from fast_mmd._wording import count, name, number, percent, series

_ANSWERS = {"pass": "Yes.", "fail": "No.", "unsure": "Unsure."}
_REASONS = {
    "pass": "The {judged} can be reported{exceptions}.",
    "fail": "Do not report these {reasons}.",
    "unsure": "These {reasons} are not shown to be fit to report.",
    None: "These are slopes, and no reasons.",
}
_WEIGHTS = {
    "pass": "The weights can be read as effects on similar cases.",
    "fail": "Do not read the weights as effects on similar cases.",
    "unsure": "The weights are not shown to hold on similar cases.",
    None: "The weights are not checked on similar cases.",
}
_EARLIER = {"pass": "pass", "fail": "do not pass", "unsure": "are not shown to pass"}
_DEGREES = {"pass": "clearly", "fail": "little or no", "unsure": "perhaps no"}


def scope(view: View) -> str:
    """Say what was audited."""
    first, *others = view.explainers
    who = count(len(view.explainers), "explainer") if others else name(first)
    return (
        f"Audit of {who} on {count(len(view.instances(first)), view.noun)}, each against its "
        f"{view.n:,} nearest of {count(view.record.n_reference, f'real {view.noun}')}"
    )


def headline(view: View) -> Finding:
    """Give the verdict on the whole audit, by the default thresholds."""
    if not any(map(view.is_audited, view.explainers)):
        return Finding("No instance could be audited.", tone="bad")
    if not view.judge.has_scores:
        return Finding("There is no verdict: an earlier release made this report, without scores.")
    outcome = overall(check for who in view.explainers for check in view.judge.checks(who))
    if view.record.readings is None:
        return Finding(
            f"These explanations {_EARLIER[outcome]} the checks of an earlier release.",
            "Strength and specificity were not run, so wrong signs or another instance's reasons "
            "would go unseen.",
            tone="bad" if outcome == "fail" else "mixed",
        )
    if len(view.explainers) > 1:
        return _headline_of_several(view, outcome)
    (explainer,) = view.explainers
    (reasons, weights), kind = _uses(view, explainer), view.record.readings[explainer].kind
    what = f"important {view.part}" if kind == "importance" else "reason"
    top_k, n_wrong = _top_k(view, explainer), len(view.contradicted(explainer))
    # Weights past the top ones were not judged. All of a list was.
    top = f"top {top_k} {what}s" if top_k > 1 else f"top {what}"
    text = _REASONS[reasons].format(
        reasons=f"{what}s",
        judged="reasons" if kind == "reasons" else top,
        exceptions=f", except for {count(n_wrong, view.noun)}" if n_wrong else "",
    )
    if kind in ("contribution", "slope"):
        text += f" {_WEIGHTS[weights]}"
    tone = TONES["unsure" if reasons == "pass" != outcome else outcome]
    return Finding(text, reading(view, explainer), tone=tone)


def _top_k(view: View, explainer: str) -> int:
    return max(instance.top_k for instance in view.instances(explainer))


def _uses(view: View, explainer: str) -> tuple[Ruling | None, Ruling | None]:
    """Rule on reporting the reasons, and on reading the weights as effects. None if not claimed."""
    taken, checks = view.judge.reading(explainer), view.judge.checks(explainer)
    if taken is not None and taken.kind == "slope":
        return None, overall(checks)
    reasons = overall(check for check in checks if CHECKS[check.name].question != "weights")
    if not (weights := view.judge.asking("weights", explainer)):
        return reasons, None
    # Weights on the wrong parts can follow the model, by way of correlated ones.
    return reasons, overall(checks if reasons == "fail" else weights)


def _headline_of_several(view: View, outcome: Ruling) -> Finding:
    uses = {explainer: _uses(view, explainer) for explainer in view.explainers}
    reasons, weights = ([name(e) for e in uses if uses[e][use] == "pass"] for use in (0, 1))

    def who(names: list[str]) -> str:
        if len(names) in (0, len(uses)):
            return "all" if names else "none"
        return series(names) if len(names) <= MAX_NAMED else str(len(names))

    text = f"Of {len(uses)} explainers, the reasons of {who(reasons)} can be reported."
    if any(own is not None for _, own in uses.values()):
        text += f" The weights of {who(weights)} can be read as effects on similar cases."
    return Finding(
        text, tone=TONES["unsure" if outcome != "pass" and (reasons or weights) else outcome]
    )


def meaning(view: View) -> str:
    """Say how to read the scores."""
    if not view.judge.has_scores:
        return ""
    checks = (check for explainer in view.explainers for check in view.judge.checks(explainer))
    moot = " A moot check asks for what a right explanation need not give here."
    text = "A score of 1 is perfect, and a pass need not be good enough for your use."
    return text + (moot if any(check.outcome == "moot" for check in checks) else "")


def answers(view: View, explainer: str) -> list[Finding]:
    """Answer the three questions for one explainer, or say why they have no answer."""
    if not view.is_audited(explainer):
        return []
    if not view.judge.has_scores:
        return _without_scores(view, explainer)
    if view.judge.is_model_random:
        why = "No explanation of it can be checked, whatever the scores."
        return [Finding("The model answers the same input differently twice.", why, tone="bad")]
    if view.judge.has_collapsed(explainer):
        why = "Its surrogates are fitted to almost nothing, whatever the scores."
        return [Finding("The explainer's kernel has collapsed on a few samples.", why, tone="bad")]
    return [
        *_named_parts(view, explainer),
        _weights(view, explainer),
        _repeatability(view, explainer, view.judge.asking("repeat", explainer)),
    ]


def _named_parts(view: View, explainer: str) -> Iterator[Finding]:
    checks = [check for check in view.judge.asking("parts", explainer) if check.outcome != "moot"]
    taken = view.judge.reading(explainer)
    if not checks or (taken and taken.is_bare):
        return
    # A surrogate's slopes have no strength, so fit_real carries the objections to their parts.
    doubts = [
        each for check in view.judge.asking("weights", explainer) for each in check.objections
    ]
    if all(math.isnan(check.score.value) for check in checks):
        is_measured = any(check.score.n_instances for check in checks)
        why = f"No choice of {view.part}s changes the output." if is_measured else "Not measured."
    elif all(check.score.n_instances < MIN_INSTANCES for check in checks):
        why = f"That takes at least {MIN_INSTANCES} {view.noun}s."
    else:
        top_k = _top_k(view, explainer)
        words = view.words | {"top": f"The top {top_k} have" if top_k > 1 else "The top one has"}
        # Beside strength and specificity, the others are worth words only where they fall short.
        main = [c for c in checks if CHECKS[c.name].is_joint and not math.isnan(c.score.value)]
        is_decided = main or doubts
        others = [c for c in checks if not CHECKS[c.name].is_joint]
        others = [c for c in others if c.outcome != "pass" or not is_decided]
        why = " ".join(
            CHECKS[c.name].evidence.format(
                degree=_DEGREES[c.outcome], score=percent(c.score.value), **words
            )
            for c in main + others
        )
        why += _contradicted(view, explainer) if is_decided else ""
    yield _answer(f"Are the named {view.part}s right?", [*checks, *doubts], why.strip())


def _contradicted(view: View, explainer: str) -> str:
    n_measured = sum(instance.reasons is not None for instance in view.instances(explainer))
    n_wrong = len(view.contradicted(explainer))
    wrong = number(n_wrong) if n_wrong else "none"
    text = f" The effects contradict {wrong} of {count(n_measured, 'explanation')}"
    causes = [each.cause for check in view.judge.checks(explainer) for each in check.objections]
    if not set(causes) - {"incomplete"}:
        return f"{text}."
    if "contradicted" in causes:
        return f"{text}, which is too many."
    text += ", and" if n_wrong else ", but"
    if "backward" in causes:
        return f"{text} the last reason mostly outweighs the first."
    if "padded" in causes:
        return f"{text} many list a reason that does not raise the output at all."
    if any(isinstance(cause, Segment) for cause in causes):
        return f"{text} they are weak in a segment."
    if any(isinstance(cause, Habit) for cause in causes):
        return f"{text} they get the same {view.part} wrong again and again."
    return f"{text} a doubt remains: see below."


def _weights(view: View, explainer: str) -> Finding:
    checks = view.judge.asking("weights", explainer)
    question = "Do the weights hold on real neighbors?"
    if not checks:
        reasons = {
            "tabular": "There is no surrogate.",
            "text": "Real documents differ mostly in words that have no weight.",
            "image": "Real images share no superpixels with the instance.",
        }
        return Finding(f"{question} Not checked.", reasons[view.record.kind])
    value = checks[0].score.value
    if not checks[0].score.n_instances:
        evidence = "Not measured."
    elif math.isinf(value) or math.isnan(value):
        evidence = f"The model is flat among the neighbors of these {view.noun}s."
    elif value > 0:
        evidence = f"They account for {percent(value)} of how the model's output varies there."
    else:
        evidence = "In this audit they follow the model there no better than no weights at all."
    if (taken := view.judge.reading(explainer)) and taken.is_bare:
        evidence += _contradicted(view, explainer)
    return _answer(question, checks, evidence)


def _repeatability(view: View, explainer: str, checks: list[Check]) -> Finding:
    question = "Would it say the same again?"
    if not checks:
        is_given = view.family(explainer) == "attributions"
        why = "They were computed elsewhere." if is_given else "It draws nothing at random."
        return Finding(f"{question} Not checked.", why)
    check = checks[0]
    if not check.score.n_instances:
        return _answer(question, checks, "Not measured.")
    evidence = (
        f"Two runs share {percent(check.score.value)} of the named {view.part}s, and "
        f"{percent(check.chance)} by chance."
    )
    if check.outcome == "pass" and (needed := view.judge.samples_needed(explainer)):
        evidence += f" num_samples={needed[0]} is enough."
    return _answer(question, checks, evidence)


def _answer(question: str, checks: Sequence[Check | Objection], evidence: str) -> Finding:
    outcome = overall(checks)
    return Finding(f"{question} {_ANSWERS[outcome]}", evidence, tone=TONES[outcome])


def _without_scores(view: View, explainer: str) -> list[Finding]:
    rows = view.select(view.results, explainer).dropna(subset=["rmse_real", "rmse_constant"])
    if rows.empty:
        return []
    real, own, constant = (
        number(rows[figure].median()) for figure in ("rmse_real", "rmse_samples", "rmse_constant")
    )
    n_better = int(beats_constant(rows).sum())
    return [
        Finding(
            f"{n_better:,} of {count(len(rows), 'explanation')} beat a constant on real neighbors.",
            f"The typical error there is {real} (on the explainer's own samples, {own}), and the "
            f"constant's is {constant}. An empty explanation can beat a constant too.",
        )
    ]
