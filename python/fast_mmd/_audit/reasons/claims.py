"""One explanation's weights, held against the measured effects.

An explanation is contradicted only where every reasonable definition of importance would agree.
So a fault must show in all settings, stand clear of the noise, and be large.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fast_mmd._audit.outcome import Claim
from fast_mmd._audit.reasons.effects import Estimate
from fast_mmd._plain import Key
from fast_mmd._report.records import Problem, Reason, Standing

_ERRORS, _ERRORS_OF_SUPPORT = 3, 2
# Of the strongest effect.
_IDLE_SHARE, _REVERSED_SHARE, _NOTABLE_SHARE, _STRONG_SHARE = 0.05, 0.1, 0.2, 0.5
_REVERSED_SIZE, _OMITTED_SIZE = 0.05, 0.1  # In standard deviations of the output.
_OUTWEIGHED = 2  # How many times one effect must be another's to rule out the opposite order.
_MISWEIGHED = 4  # By what factor the ratio of two effects must exceed that of their weights.
_DIGITS = 4


@dataclass(frozen=True, eq=False)
class Trial:
    """The parts that an explanation has `named`, the heaviest first, and the `best` reasons.

    `sizes` are the absolute weights, in one unit for all parts. In a list of reasons, each
    `is_toward` the label, and only their order has a meaning.
    """

    sizes: np.ndarray
    named: np.ndarray
    best: np.ndarray
    estimate: Estimate
    is_toward: bool = False

    def claims(
        self, weights: np.ndarray, names: Sequence[Hashable], units: np.ndarray
    ) -> tuple[Claim, ...]:
        """Return a claim for each named part, and then for the other best reasons.

        `units` turn each part's effect into the figure that a report shows beside its weight.
        """
        effects, errors, directions = self._effects, self._errors, self._clear_directions()
        claims = []
        for j in dict.fromkeys([*self.named.tolist(), *self.best.tolist()]):
            reason = Reason(
                Key.of(names[j]),
                float(weights[j]),
                rounded(effects[j] * units[j]),
                rounded(errors[j] * units[j]),
                is_named=j in self.named,
                is_best=j in self.best,
                problem=self._slight(j),
                standing=self._standing(j),
                is_passed_over=self._is_passed_over(j),
            )
            is_small = self._is_too_small(j)
            claims.append(Claim(reason, j, rounded(effects[j]), int(directions[j]), is_small))
        return tuple(claims)

    @cached_property
    def _effects(self) -> np.ndarray:
        return self.estimate.effects

    @cached_property
    def _errors(self) -> np.ndarray:
        return self.estimate.errors

    @cached_property
    def _strongest(self) -> float:
        return np.abs(self._effects[self.best]).max(initial=0)

    @property
    def _has_room(self) -> bool:
        """Weights that leave a place empty claim that no more matters. A short list does not."""
        return not len(self.named) or (len(self.named) < len(self.best) and not self.is_toward)

    def _clear_directions(self) -> np.ndarray:
        """Return the sign of each effect that leaves no room for the opposite one, and else 0."""
        by_setting, errors_by_setting, _ = self.estimate
        signs, sizes = np.sign(self._effects), np.abs(self._effects)
        is_opposed = -signs * by_setting > _ERRORS_OF_SUPPORT * errors_by_setting
        strongest = sizes[self.named].max(initial=self._strongest)
        # A list has no small weight to excuse a reason that slightly lowers the output.
        share = _IDLE_SHARE if self.is_toward else _REVERSED_SHARE
        least = np.maximum(_ERRORS * self._errors, max(share * strongest, _REVERSED_SIZE))
        return np.where((sizes > least) & ~is_opposed.any(axis=0), signs, 0)

    def _standing(self, part: int) -> Standing | None:
        size = abs(self._effects[part])
        if size + _ERRORS * self._errors[part] < _IDLE_SHARE * self._strongest:
            return "idle"
        if part in self.best and size > _STRONG_SHARE * self._strongest:
            return "strong"
        is_notable = size > max(_NOTABLE_SHARE * self._strongest, _OMITTED_SIZE)
        return "notable" if part in self.best and is_notable else None

    def _is_passed_over(self, part: int) -> bool:
        """Tell whether a part is unnamed, though weaker ones or none at all come before it."""
        if part in self.named:
            return False
        effects, errors, named = np.abs(self._effects), self._errors, self.named
        noise = np.hypot(errors[part], errors[named])
        if self._has_room or (effects[part] - effects[named] > _ERRORS_OF_SUPPORT * noise).any():
            return True
        # The named parts may be about as strong. Then it must not lie far down, among weak ones.
        sizes = self.sizes
        if np.sum(sizes > sizes[part]) < 2 * len(named) or 2 * sizes[part] > sizes[named].min():
            return False
        peers = np.setdiff1d(np.flatnonzero(sizes <= sizes[part]), part)
        return not len(peers) or bool(effects[part] > _OUTWEIGHED * np.median(effects[peers]))

    def _slight(self, part: int) -> Problem | None:
        """Tell whether a strong part is left out, or ranked below one that it clearly outweighs."""
        named = self.named
        if not self._must_stand_out(part):
            return None
        if part in named:
            above = named[self.sizes[named] > self.sizes[part]]
            return "understated" if self._exceeds(part, above, _OUTWEIGHED).any() else None
        is_omitted = (
            (self._has_room and self._is_certain(part))
            or (len(named) and self._exceeds(part, named, 1).all())
            or self._exceeds(part, named, _OUTWEIGHED).any()
        )
        return "omitted" if is_omitted else None

    def _is_too_small(self, part: int) -> bool:
        """Tell whether a strong part weighs little more than one that has next to no effect."""
        if self.is_toward or part not in self.named or not self._must_stand_out(part):
            return False
        ratios = self.sizes[part] / self.sizes[self.named]
        # Much lighter weights are too rough to divide by: another background would change them.
        is_near = (ratios >= 1) & (ratios <= _MISWEIGHED)
        return bool(self._exceeds(part, self.named[is_near], _MISWEIGHED * ratios[is_near]).any())

    def _must_stand_out(self, part: int) -> bool:
        """Tell whether a part is strong, and so large that to slight it contradicts the weights."""
        least = max(_STRONG_SHARE * self._strongest, _OMITTED_SIZE)
        return bool(self._counted(self._effects[part]) > least)

    def _is_certain(self, part: int) -> bool:
        """Tell whether a part's effect is clearly not 0, and has one sign in all settings."""
        effect, by_setting = self._effects[part], self.estimate.by_setting[:, part]
        return bool(abs(effect) > _ERRORS * self._errors[part] and (effect * by_setting >= 0).all())

    def _exceeds(self, part: int, others: np.ndarray, factor: float | np.ndarray) -> np.ndarray:
        """Mark the `others` whose effect, times `factor`, is clearly and always below a part's."""
        effects, errors, by_setting = self._effects, self._errors, self.estimate.by_setting
        gaps = self._counted(effects[part]) - factor * self._counted(effects[others])
        is_clear = gaps > _ERRORS * np.hypot(errors[part], factor * errors[others])
        own = np.sign(effects[part]) * by_setting[:, [part]]
        return is_clear & (own >= factor * self._counted(by_setting[:, others])).all(axis=0)

    def _counted(self, effects: np.ndarray) -> np.ndarray:
        return effects.clip(0) if self.is_toward else np.abs(effects)


def rounded(value: float) -> float:
    """Drop digits that are far below the noise, which keeps checkpoints and reports small."""
    return float(f"{value:.{_DIGITS}g}")
