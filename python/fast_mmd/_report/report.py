"""The public face of an audit's results."""

from __future__ import annotations

from functools import cached_property

import pandas as pd

from . import frames
from .records import AuditRecord


class AuditReport:
    """What an audit found."""

    def __init__(self, record: AuditRecord) -> None:
        self._record = record

    @cached_property
    def _results(self) -> pd.DataFrame:
        return frames.results(self._record)

    def to_frame(self) -> pd.DataFrame:
        """Return every figure, in one row for each explainer, instance and n."""
        return self._results.copy()

    def summary(self) -> pd.DataFrame:
        """Return one row for each explainer and n."""
        return frames.summary(self._results, self._record.settings.alpha)

    def features(self) -> pd.DataFrame:
        """Return the shift in each column of a table, the largest first."""
        return frames.features(self._record)

    def correlations(self) -> pd.DataFrame:
        """Return Spearman's correlation of each shift with the error on real neighbors."""
        return frames.correlations(self._results)
