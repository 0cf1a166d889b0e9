"""Explanations that the measured effects contradict: how many, how, and in which parts."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

from fast_mmd._plain import Key
from fast_mmd._report.records import InstanceRecord

TOLERATED_SHARE = 0.25

_TAIL = 0.025
_MIN_REPEATS = 3
_ERRORS = 3


class Habit(NamedTuple):
    """A `fault` that one `part` has so many `times`, of its `chances` to have it."""

    part: Key
    fault: str
    times: int
    chances: int


def is_clearly_too_many(count: int, chances: int, tolerated: float = TOLERATED_SHARE) -> bool:
    """Tell whether a binomial test puts the share of faults above the tolerated one."""
    return count > 0 and float(special.bdtrc(count - 1, chances, tolerated)) < _TAIL


def is_backward(instances: Sequence[InstanceRecord]) -> bool:
    """Tell whether the last named part outweighs the first clearly more often than the reverse.

    Parts with similar effects contradict no single explanation, whatever their order.
    """
    last_wins = []
    for instance in instances:
        if named := [reason for reason in instance.reasons or () if reason.is_named]:
            first, last = named[0], named[-1]
            gap, error = abs(last.effect) - abs(first.effect), math.hypot(first.error, last.error)
            if abs(first.weight) != abs(last.weight) and abs(gap) > _ERRORS * error:
                last_wins.append(gap > 0)
    is_common = sum(last_wins) > TOLERATED_SHARE * len(instances)
    return is_common and is_clearly_too_many(sum(last_wins), len(last_wins), 0.5)


def contradicted(instances: Sequence[InstanceRecord]) -> list[InstanceRecord]:
    """Return the instances whose explanation is contradicted, the most misstated first."""

    def misstated(instance: InstanceRecord) -> float:
        return sum(abs(reason.effect) for reason in instance.reasons or () if reason.problem)

    return sorted((one for one in instances if one.is_contradicted), key=misstated, reverse=True)


def habits(instances: Sequence[InstanceRecord]) -> list[Habit]:
    """Return the parts that are "slighted", "reversed" or "idle" again and again, commonest first.

    A strong part is slighted where it is omitted or understated. If it is mostly passed over, that
    counts too: a column that is kept out of all explanations need not contradict many of them. An
    idle part is "unused" if it never has any effect at all.
    """
    reasons = [reason for instance in instances for reason in instance.reasons or ()]
    used = {reason.part for reason in reasons if reason.effect or reason.error}
    faults: Counter[tuple[Key, str]] = Counter()
    chances: Counter[tuple[Key, str]] = Counter()
    skips: Counter[tuple[Key, str]] = Counter()
    for reason in reasons:
        part, is_slighted = reason.part, reason.problem in ("omitted", "understated")
        if reason.is_named:
            idle = "idle" if part in used else "unused"
            chances.update([(part, "reversed"), (part, idle)])
            faults[part, "reversed"] += reason.problem == "reversed"
            faults[part, idle] += reason.standing == "idle"
        if is_slighted or reason.standing in ("strong", "passed over"):
            chances[part, "slighted"] += 1
            faults[part, "slighted"] += is_slighted
            skips[part, "slighted"] += is_slighted or reason.standing == "passed over"
    for key, count in skips.items():
        if is_clearly_too_many(count, chances[key], 0.5):
            faults[key] = count
    return [
        Habit(*key, count, chances[key])
        for key, count in faults.most_common()
        if count >= _MIN_REPEATS and is_clearly_too_many(count, chances[key])
    ]
