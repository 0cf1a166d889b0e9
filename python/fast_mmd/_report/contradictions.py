"""Explanations that the measured effects contradict: how many, how, and in which parts."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

from fast_mmd._plain import Key
from fast_mmd._report.records import InstanceRecord, Reason

TOLERATED_SHARE = 0.25

_TAIL = 0.025
_MIN_REPEATS = 3
_ERRORS, _ERRORS_OF_SUPPORT = 3, 2
_RARELY_NAMED = 0.1  # Times named, for each time left out where it matters.
# Of tied parts, noise alone puts one this far above the weakest up to this share of the time.
_OUTWEIGHS, _SHARE_BY_NOISE = 1.2, 0.4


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
            first, last = named[0], named[: instance.top_k][-1]
            gap, error = abs(last.effect) - abs(first.effect), math.hypot(first.error, last.error)
            if abs(first.weight) != abs(last.weight) and abs(gap) > _ERRORS * error:
                last_wins.append(gap > 0)
    is_common = sum(last_wins) > TOLERATED_SHARE * len(instances)
    return is_common and is_clearly_too_many(sum(last_wins), len(last_wins), 0.5)


def n_padded(instances: Sequence[InstanceRecord]) -> int:
    """Count the lists with a reason that does not raise the output at all, however slight it is."""
    return sum(
        any(r.is_named and r.effect + _ERRORS_OF_SUPPORT * r.error <= 0 for r in one.reasons or ())
        for one in instances
    )


def contradicted(instances: Sequence[InstanceRecord]) -> list[InstanceRecord]:
    """Return the instances whose explanation is contradicted, the most misstated first."""

    def misstated(instance: InstanceRecord) -> float:
        return sum(abs(reason.effect) for reason in instance.reasons or () if reason.problem)

    return sorted((one for one in instances if one.is_contradicted), key=misstated, reverse=True)


def habits(instances: Sequence[InstanceRecord]) -> list[Habit]:
    """Return the parts that are "slighted", "reversed" or "idle" again and again, commonest first.

    An idle part is "unused" if it never has any effect at all. One that seems slighted, though not
    beyond the noise, is "avoided".
    """
    by_part: dict[Key, list[Reason]] = defaultdict(list)
    outweighs: dict[Key, list[bool]] = defaultdict(list)
    for instance in instances:
        reasons = instance.reasons or ()
        weakest = min((abs(reason.effect) for reason in reasons if reason.is_named), default=0)
        for reason in reasons:
            by_part[reason.part].append(reason)
            if reason.standing in ("strong", "notable") and not reason.is_named:
                outweighs[reason.part].append(abs(reason.effect) > _OUTWEIGHS * weakest)
    found = []
    for part, own in by_part.items():
        named = [reason for reason in own if reason.is_named]
        idle = "idle" if any(reason.effect or reason.error for reason in own) else "unused"
        # A part may be hidden only where it hurts.
        sides = ([reason for reason in own if sign * reason.effect > 0] for sign in (1, -1))
        slighted = next(filter(None, (_slighted(part, some) for some in (own, *sides))), None)
        found += [
            slighted or _avoided(part, outweighs[part], len(named)),
            _habit(part, "reversed", [reason.problem == "reversed" for reason in named]),
            _habit(part, idle, [reason.standing == "idle" for reason in named]),
        ]
    return sorted(filter(None, found), key=lambda habit: -habit.times)


def _slighted(part: Key, own: list[Reason]) -> Habit | None:
    """Find whether a strong part is often omitted or understated, or mostly passed over.

    The latter counts for a notable part too: one that is kept out of all explanations need not
    contradict any of them.
    """
    strong = [reason for reason in own if reason.standing == "strong"]
    notable = strong + [reason for reason in own if reason.standing == "notable"]
    # Another background can favor a part's rival much of the time, but hardly always.
    tolerated = 0.5 if any(reason.is_named for reason in own) else TOLERATED_SHARE
    for some in notable, strong:
        shows = [reason.is_passed_over or _is_slighted(reason) for reason in some]
        habit = _habit(part, "slighted", shows, tolerated)
        # Among a text's many words, noise alone passes some over a few times.
        if habit and habit.times > _MIN_REPEATS:
            return habit
    return _habit(part, "slighted", list(map(_is_slighted, strong)))


def _avoided(part: Key, outweighs: list[bool], n_named: int) -> Habit | None:
    """Find whether a part is hardly ever named, and mostly `outweighs` one that is instead.

    Among parts of similar effect, no single gap stands clear of the noise, but they add up.
    """
    if n_named > _RARELY_NAMED * len(outweighs):
        return None
    return _habit(part, "avoided", outweighs, _SHARE_BY_NOISE)


def _habit(
    part: Key, fault: str, shows: list[bool], tolerated: float = TOLERATED_SHARE
) -> Habit | None:
    is_habit = sum(shows) >= _MIN_REPEATS and is_clearly_too_many(sum(shows), len(shows), tolerated)
    return Habit(part, fault, sum(shows), len(shows)) if is_habit else None


def _is_slighted(reason: Reason) -> bool:
    return reason.problem in ("omitted", "understated")
