"""Numeric columns that the model reads as codes.

lime draws 0.99999999999 rather than 1 from a bin that holds only ones. To a model that looks its
numbers up, that is another category or none, and the explanation is noise. No range is left, so
only the model can show this.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fast_mmd._audit.instance import Plan, Table
from fast_mmd._explainers.lime_tabular import TabularLime
from fast_mmd._report.records import Note
from fast_mmd._wording import column, flag, series

_PROBED_ROWS = 50
_NUDGE = 1e-9
# A jump is this share of the outputs' range, and a threshold such as age >= 30 moves fewer rows.
_JUMP = 1e-3
_JUMPING_SHARE = 0.2


def hidden_codes(plan: Plan, n_instances: int) -> Iterator[Note]:
    """Yield a note for each lime explainer whose fractions would mislead the model.

    If the model fails on them, its error is raised now, with the cure added.
    """
    limes = [name for name, each in plan.explainers.items() if isinstance(each, TabularLime)]
    if limes and plan.table is not None and (columns := _Probe(plan, plan.table).find()):
        text = f"The model's output jumps between whole numbers. {_cure(plan.table, columns)}"
        yield from (Note(name, text, n_instances) for name in limes)


class _Probe:
    """Asks the model about real rows whose whole numbers are lowered by a hair."""

    def __init__(self, plan: Plan, table: Table) -> None:
        self._model, self._table = plan.model, table
        positions = np.linspace(
            0, len(table.codes) - 1, min(len(table.codes), _PROBED_ROWS), dtype=int
        )
        self._codes = table.domain.schema.encode(table.domain.take(plan.rows, positions))
        self._outputs = plan.reference.outputs[positions]
        self._jump = _JUMP * np.ptp(plan.reference.outputs, axis=0).max()

    def find(self) -> list[int]:
        """Return the positions of the columns that matter. Most models take only one call."""
        whole = [j for j in self._table.domain.schema.numeric if _is_whole(self._table.codes[:, j])]
        try:
            # A model that jumps with nothing lowered is random.
            if not (whole and self._jumps(whole)) or self._jumps([]):
                return []
        except Exception as error:  # The user's model may raise anything.
            if not self._fails([]) and (failing := [j for j in whole if self._fails([j])]):
                error.add_note(f"The model fails on fractions. {_cure(self._table, failing)}")
            raise
        return [j for j in whole if self._jumps([j])]

    def _jumps(self, columns: list[int]) -> bool:
        codes = self._codes.copy()
        values = codes[:, columns]
        lowered = values - np.maximum(_NUDGE, np.spacing(np.abs(values)))
        codes[:, columns] = np.maximum(lowered, self._table.codes[:, columns].min(axis=0))
        outputs, _ = self._model.evaluate(self._table.domain.schema.decode(codes))
        steady = np.isclose(outputs, self._outputs, rtol=1e-6, atol=self._jump).all(axis=1)
        return bool(np.mean(~steady) > _JUMPING_SHARE)

    def _fails(self, columns: list[int]) -> bool:
        try:
            self._jumps(columns)
        except Exception:
            return True
        return False


def _is_whole(values: np.ndarray) -> bool:
    return bool((values == np.trunc(values)).all() and values.min() < values.max())


def _cure(table: Table, columns: list[int]) -> str:
    names = [table.domain.schema.names[j] for j in columns]
    flags = " ".join(flag("--categorical", name) for name in names)
    return (
        f"lime samples values such as 0.99999 in {series(map(column, names))}. If these are "
        f"codes, declare them with categorical={names!r} or {flags}."
    )
