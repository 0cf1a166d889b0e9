"""One explanation under judgment: the parts that it names, and their measured effects."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from fast_mmd._audit.neighborhood import Neighborhood
from fast_mmd._audit.outcome import Claims
from fast_mmd._audit.plan import Plan
from fast_mmd._audit.reasons.claims import Trial, rounded
from fast_mmd._audit.reasons.effects import Cells, Effects
from fast_mmd._audit.reasons.slopes import read_as_slopes
from fast_mmd._audit.target import NOT_FINITE, Tally, Target
from fast_mmd._domains.base import Parts
from fast_mmd._explainers.base import Explainer, Explanation, is_reason

_SCORE_STREAM = 2**32  # Apart from the streams of the tests, which are keyed by their n.


def weights_of(explanation: Explanation, n_columns: int) -> np.ndarray:
    """Return a weight for every part. Only an explanation of a table does not know how many."""
    weights = np.zeros(n_columns if explanation.parts is None else explanation.parts.count)
    for term in explanation.terms:
        weights[term.feature] = term.weight
    return weights


class Case:
    """An explanation, whose `top` parts are the `top_k` with the largest absolute `weights`.

    Of those, the ones with more than a negligible weight are `named`. `estimate` has the effects
    of all parts, and `best` are the best reasons. Explanations of one instance share what they have
    `measured`. Scoring gathers `notes`, whether the model `is_repeatable`, and further `tallies`.
    """

    def __init__(
        self,
        plan: Plan,
        explainer: Explainer,
        neighborhood: Neighborhood,
        target: Target,
        seed: int,
        is_rerun: bool,
        measured: dict[Hashable, Effects],
    ) -> None:
        self.plan, self.explainer, self.target, self.is_rerun = plan, explainer, target, is_rerun
        self.neighborhood, self.explanation = neighborhood, neighborhood.explanation
        self.rng = np.random.default_rng([seed, _SCORE_STREAM])
        own = self.explanation.parts
        parts = own if plan.table is None else plan.table.sufficiency.cells(target)
        assert parts is not None
        self.parts: Parts | Cells = parts
        self.n_parts = parts.count
        self.top_k = max(1, min(plan.top_k, self.n_parts // 2))
        self.weights = weights_of(self.explanation, self.n_parts)
        self._ties = self.rng.random(self.n_parts)
        sizes = np.abs(self.weights)
        self.top, self.named = self.pick(sizes, self._ties)

        key = None if own is None else own.identity
        if key not in measured:
            measured[key] = Effects(target, parts, self.top_k, seed)
        self.effects = measured[key]
        claimed, is_list = self.named, self.explanation.kind == "reasons"
        if is_list:  # Whoever gets the list reads all of it, so none of it may be wrong.
            claimed = np.lexsort((self._ties, -sizes))[: np.count_nonzero(sizes)]
        self.estimate, self.best = self.effects.confirm(claimed, is_list)
        self._trial = Trial(sizes, claimed, self.best, self.estimate, is_list)
        self.top_of_best = self.top_of(np.isin(np.arange(self.n_parts), self.best))
        self.tallies: dict[str, Tally] = {}
        self.notes: list[str] = []
        self.is_repeatable = True

    def pick(
        self, sizes: np.ndarray, ties: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the top parts by absolute weight, and those of them that count as named."""
        ties = self.rng.random(len(sizes)) if ties is None else ties
        top = np.lexsort((ties, -sizes))[: self.top_k]
        return top, top[is_reason(sizes)[top]]

    def top_of(self, sizes: np.ndarray) -> np.ndarray:
        """Return the top parts by other sizes, with ties broken as for the explanation's own."""
        return self.pick(sizes.astype(float), self._ties)[0]

    def keep(self, name: str, tally: Tally) -> None:
        """Keep a figure to set a score against, unless it could not be taken."""
        if not isinstance(tally, str) and self.n_parts > 1:
            self.tallies[name] = tally

    def claims(self) -> Claims | str:
        """Hold the weights against the effects, or say why that cannot be done."""
        explanation, parts, target = self.explanation, self.parts, self.target
        with np.errstate(over="ignore", invalid="ignore"):
            effects = self.estimate.effects
            if not np.isfinite(np.array([effects, self.estimate.errors]) * target.unit).all():
                return NOT_FINITE
        blind, slopes = [], None
        if isinstance(parts, Cells):
            names = parts.schema.names
            if explanation.fitted is None and explanation.kind in (None, "slope"):
                slopes = read_as_slopes(
                    self.plan, target, self.weights, self.neighborhood, parts, self.top_k
                )
        else:
            names = list(parts.names)
            blind = [effects[self.top_of(guess)] for guess in parts.guesses(self.plan.frequencies)]
        units = np.full(self.n_parts, target.unit)
        is_turned = explanation.is_class_assumed and target.column == 0
        return Claims(
            explanation.kind,
            self._trial.claims(self.weights, names, units),
            self.top_k,
            target.column,
            predicted=int(self.neighborhood.recorder.own_outputs.argmax()),
            has_negative=bool((self.weights > 0 if is_turned else self.weights < 0).any()),
            is_class_assumed=explanation.is_class_assumed,
            effects=() if blind else tuple(map(rounded, effects.tolist())),
            blind=tuple(tuple(map(rounded, guess.tolist())) for guess in blind),
            slopes=slopes,
        )
