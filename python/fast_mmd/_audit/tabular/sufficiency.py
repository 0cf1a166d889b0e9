"""Whether the columns that an explanation names decide the output, in model and data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from fast_mmd._audit.neighborhood import Reference
from fast_mmd._audit.reasons.effects import Cells
from fast_mmd._audit.target import Tally, Target, improvement
from fast_mmd._domains import TabularDomain

_MAX_SEARCHED_ROWS = 5_000
_HYBRID_ROWS = 100
_RANDOM_SETS = 50
_MIN_MATCHES, _MAX_MATCHES = 3, 20
_REPEATS = 5
_MAX_GAP = 1e100  # Larger gaps would overflow when squared and summed.
_TIE_BREAKER = 1e-9
_TREE_DEPTH, _TREE_LEAF, _TREE_ROWS = 3, 5, 1_000
_MAX_FLOAT32 = 1e30


class Sufficiency:
    """Up to 5,000 random rows of the reference, on which both scores and the effects are taken."""

    def __init__(
        self, domain: TabularDomain, reference: Reference, rng: np.random.Generator
    ) -> None:
        n_evaluated = len(reference.outputs)
        chosen = rng.choice(n_evaluated, min(n_evaluated, _MAX_SEARCHED_ROWS), replace=False)
        positions = reference.evaluated[chosen]
        rows = domain.take(reference.rows, positions)
        self._domain = domain
        self._codes = domain.schema.encode(rows)
        self._columns = np.ascontiguousarray(self._scaled(domain.filled_codes(rows)).T)
        self._outputs = reference.outputs[chosen]
        self._digests = reference.digests[positions]
        self._orders: dict[int, np.ndarray] = {}
        self._trees: dict[int, np.ndarray] = {}

    def cells(self, target: Target) -> Cells:
        """Return the instance's columns, to be filled from these rows where they are left out."""
        if target.column not in self._orders:
            self._orders[target.column] = self._outputs[:, target.column].argsort(kind="stable")
        schema, (instance,) = self._domain.schema.encode_all(target.instance)
        return Cells(schema, instance, self._codes, self._orders[target.column])

    def tree_importances(self, target: Target) -> np.ndarray:
        """Return how much each column helps a small tree to predict the output on real rows."""
        if target.column not in self._trees:
            outputs = self._outputs[:_TREE_ROWS, target.column]
            tree = DecisionTreeRegressor(
                max_depth=_TREE_DEPTH, min_samples_leaf=_TREE_LEAF, random_state=0
            )
            rows = self._columns.T[:_TREE_ROWS].clip(-_MAX_FLOAT32, _MAX_FLOAT32)
            tree.fit(rows, (outputs - outputs[0]) / target.unit)
            self._trees[target.column] = tree.feature_importances_
        return self._trees[target.column]

    def in_model(
        self, target: Target, cells: Cells, choices: Sequence[np.ndarray], rng: np.random.Generator
    ) -> tuple[list[Tally], bool, float]:
        """Write each of the `choices` of the instance's columns into random rows, for the model.

        Two more questions share that call. So this also returns whether the model gave the
        instance the same output again, and its output once missing numbers are filled in.
        """
        instance, (n_rows, n_columns) = cells.instance, self._codes.shape
        rows = self._codes[rng.choice(n_rows, _HYBRID_ROWS, replace=n_rows < _HYBRID_ROWS)]
        by_chance = rng.random(rows.shape).argsort(axis=1) < len(choices[0])
        marks = [np.isin(np.arange(n_columns), choice) for choice in choices]
        distinct = {mark.tobytes(): mark for mark in marks}
        hybrids = [np.where(kept, instance, rows) for kept in (*distinct.values(), by_chance)]
        own = [self._domain.filled(instance[None]), np.tile(instance, (_REPEATS, 1))]
        outputs = target.ask(cells.schema.decode(np.vstack([*hybrids, *own])))
        with np.errstate(over="ignore"):
            squares = np.square(target.changes(outputs[: -_REPEATS - 1]))
            *errors, baseline = squares.reshape(len(hybrids), -1).mean(axis=1)
        by_mark = dict(zip(distinct, errors, strict=True))
        tallies = [improvement(by_mark[mark.tobytes()], baseline) for mark in marks]
        return tallies, target.is_repeated_by(outputs[-_REPEATS:]), float(outputs[-_REPEATS - 1])

    def in_real_rows(
        self,
        target: Target,
        cells: Cells,
        choices: Sequence[np.ndarray],
        digest: np.uint64,
        rng: np.random.Generator,
    ) -> list[Tally]:
        """Compare the outputs of the real rows that are nearest in each choice of columns."""
        n_columns, n_rows = self._columns.shape
        twin = np.flatnonzero(self._digests == digest)[:1]
        n_matches = min(np.clip(n_rows // 10, _MIN_MATCHES, _MAX_MATCHES), n_rows - len(twin))
        random_sets = rng.random((_RANDOM_SETS, n_columns)).argsort(axis=1)[:, : len(choices[0])]
        used, sets = np.unique(np.vstack([*choices, random_sets]), return_inverse=True)
        (instance,) = self._scaled(self._domain.filled(cells.instance[None].copy()))
        gaps = np.abs(self._columns[used] - instance[used, None])
        # Any two codes of categories are at least 1 apart, and count as exactly that.
        is_categorical = np.isin(used, list(self._domain.schema.categories))
        gaps = np.square(np.minimum(gaps, np.where(is_categorical, 1, _MAX_GAP)[:, None]))
        members = np.zeros((len(choices) + _RANDOM_SETS, len(used)))
        np.put_along_axis(members, sets.reshape(len(members), -1), 1, axis=1)
        distances = members @ gaps + _TIE_BREAKER * rng.random(n_rows)
        distances[:, twin] = np.inf
        matches = _smallest(distances, n_matches)
        with np.errstate(over="ignore"):
            errors = np.square(target.changes(self._outputs[matches, target.column])).mean(axis=1)
        return [
            improvement(error, errors[-_RANDOM_SETS:].mean()) for error in errors[: len(choices)]
        ]

    def _scaled(self, codes: np.ndarray) -> np.ndarray:
        codes[:, self._domain.schema.numeric] = self._domain.standardize(codes)
        return codes


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the `count` smallest values of each row, faster than a partition."""
    # Each of `count` stretches holds a value at or below this limit, and few others are.
    starts = np.arange(count) * values.shape[1] // count
    limits = np.minimum.reduceat(values, starts, axis=1).max(axis=1, keepdims=True)
    rows, positions = np.divmod(np.flatnonzero(values <= limits), values.shape[1])
    order = np.lexsort((values[rows, positions], rows))
    firsts = np.searchsorted(rows, np.arange(len(values)))
    return positions[order[firsts[:, None] + np.arange(count)]]
