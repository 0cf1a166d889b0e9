"""Numeric columns that the model reads as codes.

lime draws 0.99999999999 rather than 1 from a bin that holds only ones. To a model that looks its
numbers up, that is another category or none, and the explanation is noise. No range is left, so
only the model can show this.
"""

from __future__ import annotations

import numpy as np

from fast_mmd._audit.neighborhood import Reference
from fast_mmd._audit.tabular import TableDiagnostics
from fast_mmd._domains import Model
from fast_mmd._domains.model import MODEL_FAILED
from fast_mmd._wording import column, column_option, series

_PROBED_ROWS = 50
_NUDGE = 1e-9
# An output jumps if it moves by this share of the outputs' range.
_JUMP = 1e-3
# More rows than this must jump, since a threshold such as age >= 30 also moves a few.
_JUMPING_SHARE = 0.2


def hidden_codes(
    model: Model, reference: Reference, table: TableDiagnostics, command: bool
) -> str | None:
    """Return a warning if lime's fractions would mislead the model.

    If the model fails on them, its error is raised now, with the cure added.
    """
    probe = _Probe(model, reference, table, command)
    columns = probe.find()
    return (
        f"The model's output jumps between whole numbers. {probe.cure(columns)}"
        if columns
        else None
    )


class _Probe:
    """Asks the model about real rows whose whole numbers are lowered by a hair."""

    def __init__(
        self, model: Model, reference: Reference, table: TableDiagnostics, command: bool
    ) -> None:
        self._table, self._command = table, command
        n_evaluated = len(reference.outputs)
        chosen = np.linspace(0, n_evaluated - 1, min(n_evaluated, _PROBED_ROWS), dtype=int)
        positions = reference.evaluated[chosen]
        self._codes = table.domain.schema.encode(table.domain.take(reference.rows, positions))
        self._model = model.holding(reference.held, positions)
        self._outputs = reference.outputs[chosen]
        self._jump = _JUMP * np.ptp(reference.outputs, axis=0).max()

    def find(self) -> list[int]:
        """Return the positions of the columns that matter. Most models take only one call."""
        whole = [j for j in self._table.domain.schema.numeric if _is_whole(self._table.codes[:, j])]
        try:
            # A model whose output moves although nothing was lowered is random, not coded.
            if not (whole and self._jumps(whole)) or self._jumps([]):
                return []
        except Exception as error:  # The user's model may raise anything.
            if not self._fails([]) and (failing := [j for j in whole if self._fails([j])]):
                # This names the very columns, so it replaces the guess that the error has gained.
                notes = getattr(error, "__notes__", [])
                error.__notes__ = [note for note in notes if not note.startswith(MODEL_FAILED)]
                error.add_note(f"{MODEL_FAILED} fractions. {self.cure(failing)}")
            raise
        return [j for j in whole if self._jumps([j])]

    def cure(self, columns: list[int]) -> str:
        """Say how to keep lime's fractions out of these columns."""
        names = [self._table.domain.schema.names[j] for j in columns]
        return (
            f"lime samples values such as 0.99999 in {series(map(column, names))}. If these are "
            "codes, declare them with "
            f"{column_option('categorical', '--categorical', names, self._command)}."
        )

    def _jumps(self, columns: list[int]) -> bool:
        codes = self._codes.copy()
        values = codes[:, columns]
        lowered = values - np.maximum(_NUDGE, np.spacing(np.abs(values)))
        codes[:, columns] = np.maximum(lowered, self._table.codes[:, columns].min(axis=0))
        outputs = self._model.outputs(self._table.domain.schema.decode(codes))
        steady = np.isclose(outputs, self._outputs, rtol=1e-6, atol=self._jump).all(axis=1)
        return bool(np.mean(~steady) > _JUMPING_SHARE)

    def _fails(self, columns: list[int]) -> bool:
        try:
            self._jumps(columns)
        except Exception:
            return True
        return False


def _is_whole(values: np.ndarray) -> bool:
    # The first value alone rules out most columns of fractions.
    return bool(values[0] % 1 == 0 and (values == np.trunc(values)).all() and np.ptp(values) > 0)
