"""Whether each explainer passes its checks, and which explainer is better."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeAlias

from fast_mmd._explainers.base import is_collapsed
from fast_mmd._report.contradictions import (
    TOLERATED_SHARE,
    Habit,
    habits,
    is_backward,
    is_clearly_too_many,
    n_padded,
)
from fast_mmd._report.dominance import carriers, widened
from fast_mmd._report.pooling import Interval, Tallies, difference, pool
from fast_mmd._report.records import MIN_SEGMENT, AuditRecord, InstanceRecord, Reading, Segment
from fast_mmd._report.scores import BEST, CHECKS, LARGEST, SCORES, TREE

Ruling: TypeAlias = Literal["pass", "fail", "unsure", "moot"]
#: The user's thresholds, by check. None drops one.
Thresholds: TypeAlias = Mapping[str, float | None]

MIN_INSTANCES = 10
_SAMPLE_FACTORS = (1, 2, 4, 10, 20)
# A habit fails the whole audit if it mars this share of the instances, or this many.
_COMMON_SHARE, _COMMON_TIMES = 0.05, 10
# Where columns are correlated, a tree's beat honest reasons on real rows too, but stay below this.
_DECISIVE = 0.5
_TWO_FACED_GAP = 0.1
_LEAST_SPECIFIC = 0.1  # Of the best reasons' effect.
# A difference smaller than this is rounding, even if every instance shows it.
_TIE = 1e-9
_LEAST_GAIN = 0.02  # Less is no cause to switch explainers.


class Objection(NamedTuple):
    """What keeps a check from passing, however high its score is."""

    outcome: Ruling
    cause: Literal["contradicted", "backward", "padded", "incomplete", "blind"] | Habit | Segment


@dataclass(frozen=True)
class Check:
    """One explainer's pooled `score`, and how it meets its `threshold`.

    `chance` is what a random explanation would get, and `best` what the best reasons do.
    """

    explainer: str
    name: str
    score: Interval
    chance: float
    threshold: float
    outcome: Ruling
    best: float
    objections: tuple[Objection, ...]


@dataclass(frozen=True)
class Contest:
    """The checks in which an `explainer` is clearly above and below another, and by how much."""

    explainer: str
    gains: dict[str, Interval]
    losses: dict[str, Interval]
    is_won: bool


def check_thresholds(given: Mapping[str, Any]) -> Thresholds:
    """Return the user's thresholds, if each is of a check and below a perfect score."""
    for name, value in given.items():
        if name not in CHECKS:
            raise TypeError(f"{name!r} is not a check. Choose from {', '.join(CHECKS)}.")
        if isinstance(value, bool) or not (value is None or isinstance(value, Real)):
            raise TypeError(f"{name} must be a number, or None to drop the check, not {value!r}")
        if value is not None and not -math.inf < float(value) < 1:
            raise ValueError(
                f"{name} must be a finite threshold below 1, which is a perfect score, "
                f"not {value!r}"
            )
    return given


def overall(checks: Iterable[Check | Objection]) -> Ruling:
    """Return "fail" if a check fails, "pass" if some pass and the rest are moot, or "unsure"."""
    return _worst(check.outcome for check in checks)


def _worst(rulings: Iterable[Ruling]) -> Ruling:
    outcomes = set(rulings) - {"moot"}
    if "fail" in outcomes:
        return "fail"
    return "pass" if outcomes == {"pass"} else "unsure"


class Judge:
    """The scores of one audit, or of one `segment` of it, pooled and set against thresholds.

    `instances` has each explainer's. Unless the record `has_scores`, there are no checks.
    """

    def __init__(self, record: AuditRecord, segment: Segment | None = None) -> None:
        self._record, self._is_whole = record, segment is None
        self._pooled: dict[tuple[str, str, int], Interval] = {}
        self._checks: dict[Any, list[Check]] = {}
        self._within: dict[Segment, Judge] = {}
        self.has_scores = record.settings.top_k is not None
        self.instances: dict[str, list[InstanceRecord]] = defaultdict(list)
        members = None if segment is None else set(segment.positions)
        for instance in record.instances:
            if members is None or instance.position in members:
                self.instances[instance.explainer].append(instance)

    @cached_property
    def is_model_random(self) -> bool:
        """Whether the model gave any instance two different outputs."""
        return not all(instance.is_repeatable for instance in self._record.instances)

    def reading(self, explainer: str) -> Reading | None:
        """Return what the explainer's weights claim, unless an earlier release made the record."""
        return None if self._record.readings is None else self._record.readings[explainer]

    def audited(self, explainer: str) -> list[InstanceRecord]:
        """Return the instances that were not skipped."""
        return [instance for instance in self.instances[explainer] if instance.skipped is None]

    def segments(self, explainer: str) -> list[Segment]:
        """Return the segments that the user gave, and any other that the search found."""
        given = [each for each in self._record.segments if each.explainer is None]
        found = [each for each in self._record.segments if each.explainer == explainer]
        return given + [a for a in found if all(a.positions != b.positions for b in given)]

    def within(self, segment: Segment) -> Judge:
        """Return the judge of one segment."""
        if segment not in self._within:
            self._within[segment] = Judge(self._record, segment)
        return self._within[segment]

    def collapsed(self, explainer: str) -> list[float]:
        """Return `effective_samples` for each instance whose weight fell on a few samples."""
        return [
            size
            for instance in self.audited(explainer)
            if (size := instance.measures[0].effective_samples) is not None
            and is_collapsed(size, instance.n_samples)
        ]

    def has_collapsed(self, explainer: str) -> bool:
        """Tell whether the explainer's weight fell on a few samples for most instances."""
        return 2 * len(self.collapsed(explainer)) > len(self.audited(explainer))

    def is_disqualified(self, explainer: str) -> bool:
        """Tell whether the explainer's scores mean nothing, however high they are."""
        return self.is_model_random or self.has_collapsed(explainer)

    def pooled(self, explainer: str, score: str, n: int | None = None) -> Interval:
        """Return a score over all instances, by default at the largest n."""
        sizes = self._record.settings.n_neighbors
        key = explainer, score, sizes.index(n or max(sizes))
        if key not in self._pooled:
            tallies = self._tallies(*key)
            pooling = SCORES[score].pooling if score in SCORES else "ratio"
            if pooling == "error":
                tallies = {position: (abs(error), 1) for position, (error, _) in tallies.items()}
            self._pooled[key] = pool(tallies).clipped() if pooling == "share" else pool(tallies)
            few, lacking = self.carriers(explainer, score), self.lacking(explainer, score)
            if few or lacking:
                self._pooled[key] = widened(self._pooled[key], tallies, lacking, bool(few))
        return self._pooled[key]

    def carriers(self, explainer: str, score: str) -> int | None:
        """Count the documents or images that dominate a check's score, if a few do."""
        if not self._can_rest_on_few(score):
            return None
        return carriers(self._tallies(explainer, score), MIN_INSTANCES)

    def lacking(self, explainer: str, score: str) -> list[int]:
        """Return the positions of the audited documents or images that lack a check's score."""
        if not self._can_rest_on_few(score):
            return []
        return [one.position for one in self.audited(explainer) if not one.tally(score)]

    def checks(
        self, explainer: str, given: Thresholds | None = None, n: int | None = None
    ) -> list[Check]:
        """Return the checks that apply to the explainer, but for those that were dropped."""
        given = given or {}
        key = explainer, n, *given.items()
        if key not in self._checks:
            names = [name for name in self._applicable(explainer) if given.get(name, 0) is not None]
            self._checks[key] = [self._check(explainer, name, given, n) for name in names]
        return self._checks[key]

    def asking(self, question: str, explainer: str) -> list[Check]:
        """Return the checks that answer one question about the explainer."""
        return [
            check for check in self.checks(explainer) if CHECKS[check.name].question == question
        ]

    def samples_needed(self, explainer: str) -> tuple[int, float] | None:
        """Return a `num_samples` for lime to pass in stability, and the forecast for it.

        If none would do, that is the largest considered. Without a forecast, return None.
        """
        now, limit = self.pooled(explainer, "stability"), self.pooled(explainer, "stability_limit")
        if limit.n_instances < MIN_INSTANCES:
            return None
        drawn = max(instance.n_samples for instance in self.instances[explainer])
        # The interval's low end has to clear the threshold, and not only the value.
        target = CHECKS["stability"].threshold + now.value - now.low
        for factor in _SAMPLE_FACTORS:
            forecast = limit.value - (limit.value - now.value) / math.sqrt(factor)
            if forecast > target:
                break
        return factor * drawn, min(forecast, 1)

    def contest(self, explainer: str, rival: str) -> Contest:
        """Set an explainer against a `rival`, on the instances and checks that they share.

        It wins by being clearly better in a ranking check that it passes, and clearly worse in
        none. The other checks only have to pass: sufficiency rewards one ranking for all, and
        saying the same again is no merit in itself.
        """
        outcomes = {check.name: check.outcome for check in self.checks(explainer)}
        gaps = {
            name: difference(*(self._tallies(who, name) for who in (explainer, rival)))
            for name in outcomes
        }
        gaps = {name: gap for name, gap in gaps.items() if gap.n_instances >= MIN_INSTANCES}
        gains = {
            name: gap
            for name, gap in gaps.items()
            if CHECKS[name].ranks and gap.low > _TIE and gap.value > _LEAST_GAIN
        }

        def counts(name: str) -> bool:
            # Between slopes and reasons, only sufficiency says who names better parts.
            stands_in = CHECKS[name].question == "parts" and "strength" not in gaps
            return CHECKS[name].ranks or stands_in or outcomes[name] not in ("pass", "moot")

        losses = {name: gap for name, gap in gaps.items() if gap.high < -_TIE and counts(name)}
        is_won = any(outcomes[name] == "pass" for name in gains) and not losses
        return Contest(explainer, gains, losses, is_won)

    def _check(self, explainer: str, name: str, given: Thresholds, n: int | None) -> Check:
        declared, own = CHECKS[name], given.get(name)
        threshold = declared.threshold if own is None else float(own)
        score, decider = self.pooled(explainer, name, n), self._decider(explainer)
        objections = tuple(self._objections(explainer, name, threshold))
        outcome = _outcome(score, threshold)
        if score.n_instances >= MIN_INSTANCES:
            outcome = _worst([outcome, *(objection.outcome for objection in objections)])
        # Only an audit in which the deciding check is run can do without another.
        can_be_moot = own is None and decider is not None and given.get(decider, 0) is not None
        is_open = outcome != "pass" or name == "specificity"  # A ratio of two trifles says nothing.
        if is_open and can_be_moot and self._is_moot(explainer, name):
            outcome = "moot"
        if self.is_disqualified(explainer):
            outcome = "fail"
        best = 1.0 if declared.is_joint else self.pooled(explainer, BEST + name).value
        return Check(
            explainer,
            name,
            score,
            self._chance(explainer, name),
            threshold,
            outcome,
            best,
            objections,
        )

    def _can_rest_on_few(self, score: str) -> bool:
        """Tell whether a score is of the named or best parts, in text or images with effects."""
        check = CHECKS.get(score.removeprefix(BEST))
        has_effects = self._record.kind != "tabular" and bool(self._record.readings)
        return has_effects and check is not None and check.question == "parts"

    def _decider(self, explainer: str) -> str | None:
        """Return the check that tests what the explainer's weights claim."""
        if (reading := self.reading(explainer)) is None:
            return None
        return "fit_real" if reading.kind == "slope" else "strength"

    def _objections(self, explainer: str, name: str, threshold: float) -> Iterator[Objection]:
        reading = self.reading(explainer)
        is_of_bare_slopes = name == "fit_real" and reading and reading.is_bare
        if (CHECKS[name].is_joint or is_of_bare_slopes) and not self._is_complete(explainer):
            yield Objection("unsure", "incomplete")
        if name != self._decider(explainer):
            return
        if any(n.is_blind_spot and n.explainer in ("", explainer) for n in self._record.notes):
            yield Objection("unsure", "blind")
        faults = self._faults(explainer, name)
        yield from faults.values()
        # A fault of all instances shows in each segment too, and is no finding about that.
        everywhere = {key for key, fault in faults.items() if fault.outcome == "fail"}
        for segment in self.segments(explainer) if self._is_whole else ():
            within = self.within(segment)
            score = within.pooled(explainer, "strength")
            if score.n_instances < MIN_SEGMENT:
                continue
            own = within._faults(explainer, name)
            is_refuted = any(own[key].outcome == "fail" for key in own.keys() - everywhere)
            if score.high < threshold or is_refuted:
                yield Objection("fail", segment)
            elif score.value < threshold and self._is_weakest(explainer, segment):
                yield Objection("unsure", segment)

    def _faults(self, explainer: str, name: str) -> dict[object, Objection]:
        """Return what the effects hold against the explanations, each under a key for its sort."""
        audited, faults = self.audited(explainer), dict[object, Objection]()
        count, measured = self._contradicted(explainer)
        if count > TOLERATED_SHARE * measured:
            outcome: Ruling = "fail" if is_clearly_too_many(count, measured) else "unsure"
            faults["contradicted"] = Objection(outcome, "contradicted")
        if name == "strength" and is_backward(audited):
            faults["backward"] = Objection("fail", "backward")
        reading = self.reading(explainer)
        padded = n_padded(audited) if reading and reading.kind == "reasons" else 0
        if padded > TOLERATED_SHARE * measured:
            outcome = "fail" if is_clearly_too_many(padded, measured, 0.5) else "unsure"
            faults["padded"] = Objection(outcome, "padded")
        if self._record.kind != "image":  # Superpixels of two images have only a number in common.
            common = min(_COMMON_SHARE * measured, _COMMON_TIMES)
            for habit in habits(audited):
                if habit.fault != "idle" and habit.times >= common:
                    outcome = "unsure" if habit.fault == "avoided" else "fail"
                    faults[habit.part, habit.fault] = Objection(outcome, habit)
        return faults

    def _is_weakest(self, explainer: str, segment: Segment) -> bool:
        found = (each for each in self._record.segments if each.explainer == explainer)
        return any(each.positions == segment.positions for each in found)

    def _contradicted(self, explainer: str) -> tuple[int, int]:
        """Count the contradicted explanations, and all whose effects were measured."""
        verdicts = [instance.is_contradicted for instance in self.instances[explainer]]
        return verdicts.count(True), len(verdicts) - verdicts.count(None)

    def _is_complete(self, explainer: str) -> bool:
        return self._contradicted(explainer)[1] == len(self.audited(explainer))

    def _is_moot(self, explainer: str, name: str) -> bool:
        """Tell whether a check asks for what no explanation of these instances could give."""
        declared, reading = CHECKS[name], self.reading(explainer)
        if len(self.audited(explainer)) < MIN_INSTANCES or not self._is_complete(explainer):
            return False
        if name == "specificity":
            own, effects = self._tallies(explainer, name), self._tallies(explainer, "strength")
            room, whole = (sum(tallies[i][1] for i in own) for tallies in (own, effects))
            return len(own) >= MIN_INSTANCES and room < _LEAST_SPECIFIC * whole
        if declared.question != "parts" or declared.is_joint:
            return False
        if reading and reading.is_bare:  # Slopes in the columns' own units name no columns.
            return True
        best, largest = (
            _outcome(self.pooled(explainer, prefix + name), declared.threshold) == "pass"
            for prefix in (BEST, LARGEST)
        )
        if name == "sufficiency_real" and not largest and self._seems_two_faced(explainer):
            return False
        return not best

    def _seems_two_faced(self, explainer: str) -> bool:
        """Tell whether a small tree's columns decide the output on real rows, but less elsewhere.

        A model that is built to fool explainers fools the effects too, but not such a tree.
        """
        real, invented = (TREE + name for name in ("sufficiency_real", "sufficiency_model"))
        gap = difference(self._tallies(explainer, real), self._tallies(explainer, invented))
        return self.pooled(explainer, real).low > _DECISIVE and gap.low > _TWO_FACED_GAP

    def _applicable(self, explainer: str) -> list[str]:
        """Return the checks that an explainer is to pass, also those that could not be measured."""
        if not self.has_scores:
            return []
        names = {name for name, score in CHECKS.items() if score.is_required}
        for instance in self.audited(explainer):
            names.update(instance.measures[-1].scores, instance.measures[-1].undefined)
        if self._decider(explainer) != "strength":
            names -= {name for name, score in CHECKS.items() if score.is_joint}
        names.add(self._decider(explainer) or "")
        return [name for name in CHECKS if name in names and self._record.kind in CHECKS[name].data]

    def _tallies(self, explainer: str, score: str, place: int = -1) -> Tallies:
        instances = self.instances[explainer]
        return {one.position: tally for one in instances if (tally := one.tally(score, place))}

    def _chance(self, explainer: str, name: str) -> float:
        if name == "strength" and (reading := self.reading(explainer)):
            # Without signs, random parts have some strength, and how much depends on the model.
            return 0.0 if reading.kind == "contribution" else math.nan
        if CHECKS[name].pooling != "share":
            return 0.0
        scored = [instance for instance in self.instances[explainer] if instance.n_parts]
        return fmean(one.top_k / one.n_parts for one in scored) if scored else math.nan


def _outcome(score: Interval, threshold: float) -> Ruling:
    if score.n_instances < MIN_INSTANCES:
        return "unsure"
    if score.low > threshold:
        return "pass"
    return "fail" if score.high < threshold else "unsure"
