"""What only an audit of a table can find: the columns at fault, and impossible samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._audit.neighborhood import Neighborhood
from fast_mmd._audit.tabular.column_shift import average_columns, compare_columns
from fast_mmd._audit.tabular.impossible import Support
from fast_mmd._domains import TabularDomain
from fast_mmd._report.records import (
    ColumnFigures,
    ColumnShift,
    ImpossibleCounts,
    Key,
    MissingNumbers,
    Outcome,
)


class TableDiagnostics:
    """The reference's `rows`, encoded once, and the figures that are taken against them."""

    def __init__(self, domain: TabularDomain, rows: pd.DataFrame, sizes: tuple[int, ...]) -> None:
        self.domain = domain
        self.codes = domain.filled_codes(rows)
        self._n_missing = rows.isna().sum().tolist()
        self._sizes = sizes
        self._support = Support(domain, self.codes)

    def inspect(
        self, neighborhood: Neighborhood, random_positions: np.ndarray
    ) -> tuple[list[float], tuple[ColumnFigures, ...], ImpossibleCounts]:
        """Return the impossible share and the column figures at each n, and what is impossible."""
        rows = neighborhood.recorder.samples.iloc[: len(neighborhood.samples)]
        codes = self.domain.filled_codes(rows)
        impossible, counts = self._support.check(rows.iloc[1:], codes[1:])
        neighbors, random_rows = self.codes[neighborhood.positions], self.codes[random_positions]
        columns = tuple(
            compare_columns(self.domain, codes[0], codes[1 : n + 1], neighbors[:n], random_rows)
            for n in self._sizes
        )
        return [float(impossible[:n].mean()) for n in self._sizes], columns, counts

    def summarize(
        self, outcomes: Mapping[str, Sequence[Outcome]], instances: pd.DataFrame
    ) -> dict[str, Any]:
        """Return the fields of an `AuditRecord` that only tables have, given all `outcomes`."""
        columns: list[ColumnShift] = []
        counts = {}
        for name, all_outcomes in outcomes.items():
            if audited := [outcome for outcome in all_outcomes if outcome.columns]:
                counts[name] = [outcome.impossible for outcome in audited if outcome.impossible]
                for i, n in enumerate(self._sizes):
                    figures = [outcome.columns[i] for outcome in audited]
                    columns += average_columns(self.domain, name, n, figures)
        schema, in_instances = self.domain.schema, instances.isna().sum().tolist()
        return {
            "columns": tuple(columns),
            "impossible": tuple(self._support.summarize(counts, max(self._sizes))),
            "missing": tuple(
                MissingNumbers(Key.of(schema.names[j]), self._n_missing[j], in_instances[j])
                for j in schema.numeric
                if self._n_missing[j] or in_instances[j]
            ),
        }
