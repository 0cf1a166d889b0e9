"""What an explainer's weights are taken to claim, and their strength and specificity if so.

Both need all instances. Bare values show their kind only as a whole, and specificity sets each
instance's reasons against those of the others.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fast_mmd._audit.outcome import Claim, Claims, Outcome
from fast_mmd._audit.target import Tally
from fast_mmd._explainers.base import Kind
from fast_mmd._plain import Key
from fast_mmd._report.pooling import Interval, pool
from fast_mmd._report.records import InstanceRecord, Reading, Reason
from fast_mmd._report.scores import SCORES

_CLEARLY_SLOPES = 0.5
_MIN_OF_EACH_CLASS = 3
_NO_PEER = "no other instance has its class"


@dataclass(frozen=True)
class _Weighed:
    """Claims under one reading: the named parts' `signs`, and each part's effect as it counts."""

    claims: Claims
    is_signed: bool
    factor: int

    def counted(self, effect: Any) -> Any:
        return effect if self.is_signed else abs(effect)

    @property
    def named(self) -> dict[int, float]:
        chosen = [c for c in self.claims.parts if c.reason.is_named][: self.claims.top_k]
        return {c.position: self._sign(self.factor * c.reason.weight) for c in chosen}

    @property
    def best(self) -> dict[int, float]:
        return {c.position: self._sign(c.effect) for c in self.claims.parts if c.reason.is_best}

    @property
    def strength(self) -> tuple[float, float]:
        effects = {claim.position: self.counted(claim.effect) for claim in self.claims.parts}
        gain, total = (
            sum(sign * effects[j] for j, sign in signs.items()) for signs in (self.named, self.best)
        )
        return float(gain), float(total)

    def _sign(self, value: float) -> float:
        return float(np.sign(value)) if self.is_signed else 1.0


def read(
    outcomes: Sequence[Outcome], classes: Sequence[Any]
) -> tuple[Reading, list[InstanceRecord]]:
    """Return how one explainer's weights are read, and its records with what follows from that.

    `classes` are the model's, by output column.
    """
    measured = {i: outcome.claims for i, outcome in enumerate(outcomes) if outcome.claims}
    reading = _choose(list(measured.values()), classes)
    records = [outcome.record for outcome in outcomes]
    if reading.kind == "slope":
        for i, claims in measured.items():
            records[i] = _as_slopes(records[i], claims, reading.in_log_odds)
        return reading, records
    weighed = {i: _weigh(claims, reading) for i, claims in measured.items()}
    specificity = _specificity(weighed)
    for i, own in weighed.items():
        tallies = {"strength": own.strength, "specificity": specificity[i]}
        record = _with_scores(records[i], [tallies] * len(records[i].measures))
        records[i] = replace(
            record,
            terms=tuple(
                (name, own.factor * w if own.is_signed else abs(w)) for name, w in record.terms
            ),
            reasons=_reasons(own.claims.parts, own.factor, own.is_signed),
        )
    return reading, records


def _choose(all_claims: list[Claims], classes: Sequence[Any]) -> Reading:
    """Take the declared kind. Read bare values in the plainest way, unless another clearly fits."""
    # An empty list looks like one of reasons, whatever the explainer's other lists hold.
    telling = [claims for claims in all_claims if any(c.reason.is_named for c in claims.parts)]
    declared: Kind | None = next((each.kind for each in telling or all_claims if each.kind), None)
    has_negative = any(claims.has_negative for claims in all_claims)
    is_assumed = any(claims.is_class_assumed for claims in all_claims)
    assumed = tuple(map(Key.of, classes)) if is_assumed else ()
    kind = declared or ("contribution" if has_negative or not all_claims else "importance")
    reading = Reading(
        kind,
        is_inferred=declared is None and bool(all_claims),
        classes=() if kind == "importance" else assumed,
        is_for_own_class=kind == "contribution" and _are_for_own_class(all_claims),
    )
    if declared not in (None, "slope") or not any(claims.slopes for claims in all_claims):
        return reading
    plain, linked = (_pooled_fit(all_claims, in_log_odds) for in_log_odds in (False, True))
    in_log_odds = linked.value > max(plain.value, 0)
    if declared or (
        (linked if in_log_odds else plain).low > _CLEARLY_SLOPES and not _hold(all_claims, reading)
    ):
        return Reading("slope", reading.is_inferred, assumed, in_log_odds=in_log_odds, is_bare=True)
    return reading


def _are_for_own_class(all_claims: list[Claims]) -> bool:
    """Tell whether values of two classes are for each instance's own, and not all for the second.

    Values with every sign reversed are right for the first class too, but wrong for the second.
    """
    by_class: dict[int, list[float]] = defaultdict(list)
    for claims in all_claims:
        gain, total = _Weighed(claims, True, -1 if claims.column == 0 else 1).strength
        if claims.is_class_assumed and total:
            by_class[claims.column].append(gain / total)
    return len(by_class) == 2 and all(
        len(own) >= _MIN_OF_EACH_CLASS and np.mean(own) > SCORES["strength"].threshold
        for own in by_class.values()
    )


def _hold(all_claims: list[Claims], reading: Reading) -> bool:
    """Tell whether the weights are strong and specific under this reading."""
    weighed = {i: _weigh(claims, reading) for i, claims in enumerate(all_claims)}
    strengths = {i: own.strength for i, own in weighed.items()}
    scores: dict[str, dict] = {"strength": strengths, "specificity": _specificity(weighed)}
    return all(_pooled(own).low > SCORES[name].threshold for name, own in scores.items())


def _pooled(tallies: dict[int, Any]) -> Interval:
    return pool({i: tally for i, tally in tallies.items() if not isinstance(tally, str)})


def _pooled_fit(all_claims: list[Claims], in_log_odds: bool) -> Interval:
    slopes = (claims.slopes for claims in all_claims if claims.slopes)
    return _pooled({i: own.fits(in_log_odds)[-1] for i, own in enumerate(slopes)})


def _weigh(claims: Claims, reading: Reading) -> _Weighed:
    is_undone = reading.is_for_own_class and claims.is_class_assumed and claims.column == 0
    return _Weighed(claims, reading.kind != "importance", -1 if is_undone else 1)


def _specificity(weighed: dict[int, _Weighed]) -> dict[int, Tally]:
    if any(own.claims.blind for own in weighed.values()):
        return _beyond_blind_guesses(weighed)
    peers: dict[tuple[int, int], list[int]] = defaultdict(list)
    for i, own in weighed.items():
        # Also by the predicted class, or one ranking for each class would seem specific.
        peers[own.claims.column, own.claims.predicted].append(i)
    tallies: dict[int, Tally] = {}
    for group in peers.values():
        if len(group) == 1:
            tallies[group[0]] = _NO_PEER
            continue
        effects = np.array([weighed[i].counted(np.array(weighed[i].claims.effects)) for i in group])
        gains, totals = (
            _own_less_others([getattr(weighed[i], which) for i in group], effects)
            for which in ("named", "best")
        )
        tallies |= dict(zip(group, zip(gains, totals, strict=True), strict=True))
    return tallies


def _own_less_others(reasons: list[dict[int, float]], effects: np.ndarray) -> list[float]:
    """Return how much better each instance's reasons fit its `effects` than the others' do."""
    signs = np.zeros(effects.shape)
    for row, own in zip(signs, reasons, strict=True):
        row[list(own)] = list(own.values())
    others = (signs.sum(axis=0) - signs) / (len(signs) - 1)
    return ((signs - others) * effects).sum(axis=1).tolist()


def _beyond_blind_guesses(weighed: dict[int, _Weighed]) -> dict[int, Tally]:
    """Set the named and the best parts against the blind guess that is best over all instances."""
    guesses = np.array(
        [[sum(map(own.counted, guess)) for guess in own.claims.blind] for own in weighed.values()]
    )
    guesses = np.hstack([guesses, -guesses])  # A guess may as well claim the other direction.
    blind = guesses[:, guesses.sum(axis=0).argmax()].tolist()
    return {
        i: (own.strength[0] - guess, own.strength[1] - guess)
        for (i, own), guess in zip(weighed.items(), blind, strict=True)
    }


def _as_slopes(record: InstanceRecord, claims: Claims, in_log_odds: bool) -> InstanceRecord:
    if claims.slopes is None:  # It has a surrogate, whose fit is known already.
        reasons = (replace(claim.reason, problem=None) for claim in claims.parts)
        return replace(record, reasons=tuple(reasons))
    record = _with_scores(record, [{"fit_real": fit} for fit in claims.slopes.fits(in_log_odds)])
    return replace(record, reasons=_reasons(claims.slopes.parts, 1, is_signed=True))


def _reasons(claims: Sequence[Claim], factor: int, is_signed: bool) -> tuple[Reason, ...]:
    reasons = []
    for claim in claims:
        reason = claim.reason
        weight = factor * reason.weight if is_signed else abs(reason.weight)
        is_reversed = is_signed and reason.is_named and np.sign(weight) * claim.direction < 0
        problem = "understated" if is_signed and claim.is_too_small else reason.problem
        problem = "reversed" if is_reversed else problem
        reasons.append(replace(reason, weight=weight + 0.0, problem=problem))
    return tuple(reasons)


def _with_scores(record: InstanceRecord, by_size: Sequence[dict[str, Any]]) -> InstanceRecord:
    pairs = zip(record.measures, by_size, strict=True)
    return replace(record, measures=tuple(measures.scored(own) for measures, own in pairs))
