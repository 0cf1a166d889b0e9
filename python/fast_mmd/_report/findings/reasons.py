"""How the weights were read, and where the measured effects contradict them, in words."""

from __future__ import annotations

from collections.abc import Iterator

from fast_mmd._pages.parts import MAX_NAMED, TONES, Finding
from fast_mmd._report.contradictions import habits
from fast_mmd._report.records import InstanceRecord, Reading, Reason, Segment
from fast_mmd._report.view import View
from fast_mmd._wording import count, fixed, flag, name, number, series

_CLAIMS = {
    "contribution": "contributions, with their signs",
    "importance": "importances, which claim no direction",
    "reasons": "reasons that each raise the output",
    "slope": "slopes",
}
_HABITS = {
    "slighted": "They leave out or play down {part} in {count} of the {chances} where it matters.",
    "avoided": "They hardly ever name {part}, though it outweighs a named one in {count} of the "
    "{chances} that leave it out where it matters.",
    "reversed": "They give {part} the wrong direction in {count} of the {chances} that name it.",
    "idle": "They name {part} with next to no effect in {count} of the {chances} that name it.",
    "unused": "They name {part} without any effect in {count} of the {chances} that name it.",
}
_CLEARLY_REVERSED = -0.5


def reading(view: View, explainer: str) -> str:
    """Say what the explainer's weights were taken to claim."""
    if (taken := view.judge.reading(explainer)) is None or not view.is_audited(explainer):
        return ""
    claim = _CLAIMS[taken.kind] + (" of the log-odds" if taken.in_log_odds else "")
    text = f"The weights are read as {claim}"
    if taken.is_inferred and taken.kind == "slope":
        text += ", since they fail as reasons but follow the model among real neighbors"
    label = view.record.settings.label
    if taken.classes and not taken.is_for_own_class:
        first, second = map(name, taken.classes)
        text += f", for class {second}. Class {first} gets their opposite"
    elif view.record.task == "classification" and view.family(explainer) == "attributions":
        whose = f"each {view.noun}'s own class" if label.value is None else f"class {name(label)}"
        text += f", for {whose}"
    return text + "."


def faults(view: View, explainer: str) -> list[Finding]:
    """Name the segments, parts and class in which the explainer's reasons go wrong."""
    taken = view.judge.reading(explainer)
    if taken is None or view.judge.is_disqualified(explainer):
        return []
    if view.judge.pooled(explainer, "strength").value < _CLEARLY_REVERSED:
        return [_reversed(view, explainer, taken)]
    return [*_segments(view, explainer), *_habits(view, explainer)]


def sentence(view: View, instance: InstanceRecord) -> str:
    """Say how the effects contradict one explanation, or nothing if they do not."""
    if view.judge.is_model_random:
        return ""
    wrong = [reason for reason in instance.reasons or () if reason.problem]
    taken = view.judge.reading(instance.explainer)
    is_slope = taken is not None and taken.kind == "slope"
    return " ".join(_fault(view, reason, is_slope) for reason in wrong[:MAX_NAMED])


def _fault(view: View, reason: Reason, is_slope: bool) -> str:
    part, size = view.part_name(reason.part), number(abs(reason.effect), 2)
    real, claimed = ("raises", "lowers") if reason.effect > 0 else ("lowers", "raises")
    effect = f"{real} the output by {size}{' for a rise of 1' if is_slope else ''}"
    if reason.problem == "omitted":
        return f"It leaves out {part}, which {effect}."
    if reason.problem == "understated":
        return f"It plays down {part}, which {effect}, beside a much weaker reason."
    return f"It says that {part} {claimed} the output, but it {effect.replace('the output', 'it')}."


def _reversed(view: View, explainer: str, taken: Reading) -> Finding:
    advice, code = "Check which class and which output they are for.", []
    if taken.classes:
        label = taken.classes[0]
        advice = f"If they are for class {name(label)}, say so with"
        code = [
            flag("--attributions-label", name(label))
            if view.record.settings.command
            else f"fast_mmd.Attributions(values, label={label.value!r})"
        ]
    return Finding("The signs are the reverse of the model's.", "", advice, "bad", tuple(code))


def _segments(view: View, explainer: str) -> Iterator[Finding]:
    objections = {
        objection.cause: objection.outcome
        for check in view.judge.checks(explainer)
        for objection in check.objections
        if isinstance(objection.cause, Segment)
    }
    shown = [
        each for each in view.judge.segments(explainer) if each in objections or each.explainer
    ]
    whole = view.judge.pooled(explainer, "strength")
    for segment in shown[:MAX_NAMED]:
        within = view.judge.within(segment)
        score = within.pooled(explainer, "strength")
        n_wrong = sum(bool(one.is_contradicted) for one in within.instances[explainer])
        chance = (
            ""
            if segment.pvalue is None
            else f" (p = {number(segment.pvalue, 2)} over the whole search)"
        )
        yield Finding(
            f"The reasons are weak where {segment.description}.",
            f"In those {count(score.n_instances, view.noun)}, strength is {fixed(score.value)}, "
            f"against {fixed(whole.value)} in all{chance}, and {n_wrong:,} are contradicted.",
            tone=TONES[objections.get(segment, "unsure")],
        )
    if rest := shown[MAX_NAMED:]:
        yield Finding(
            f"So they are where {series((s.description for s in rest[:5]), len(rest) - 5)}.",
            tone="bad",
        )


def _habits(view: View, explainer: str) -> Iterator[Finding]:
    if view.record.kind == "image":
        return
    found = habits(view.judge.audited(explainer))
    # Each sort of fault gets a turn, so that a proxy is named beside the part that it hides.
    earlier = {h: [other.fault for other in found[:i]].count(h.fault) for i, h in enumerate(found)}
    for habit in sorted(found, key=earlier.__getitem__)[:MAX_NAMED]:
        words = {"count": f"{habit.times:,}", "chances": count(habit.chances, view.noun)}
        yield Finding(
            _HABITS[habit.fault].format(part=view.part_name(habit.part), **words), tone="bad"
        )
