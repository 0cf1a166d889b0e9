"""One audit's figures, arranged for the findings, tables and plots that share them."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

import pandas as pd

from fast_mmd._explainers.base import is_collapsed
from fast_mmd._options import check_choice
from fast_mmd._report import frames
from fast_mmd._report.plain import Key
from fast_mmd._report.records import AuditRecord, InstanceRecord

_NOUNS = {"tabular": "row", "text": "document", "image": "image"}
#: The figures that say which instances are worst; the first that is defined counts.
RANKINGS = ("rmse_real", "shift_ratio", "data_shift")


class View:
    """An audit's record and its frames, each computed once.

    `n` is the neighborhood size that findings speak of: the largest, for which the record keeps
    the most detail. `noun` is what one instance is called.
    """

    def __init__(self, record: AuditRecord) -> None:
        self.record = record
        self.explainers = list(record.settings.explainers)
        self.n = max(record.settings.n_neighbors)
        self.noun = _NOUNS[record.kind]

    @cached_property
    def results(self) -> pd.DataFrame:
        return frames.results(self.record)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return frames.summary(self.results, self.record.settings.alpha)

    @cached_property
    def features(self) -> pd.DataFrame:
        return frames.features(self.record)

    @cached_property
    def correlations(self) -> pd.DataFrame:
        shifts = (*frames.TESTS, "shift_ratio")
        table = frames.correlations(self.results, frames.GROUP, shifts, ["rmse_real"])
        return table.drop(columns="fidelity")

    def choose(self, explainer: str | None) -> str:
        """Return the explainer that the user named, or else the first."""
        if explainer is None:
            return self.explainers[0]
        return check_choice("explainer", explainer, self.explainers)

    def select(self, frame: pd.DataFrame, explainer: str, n: int | None = None) -> pd.DataFrame:
        """Return the rows of one of the frames for one explainer and n."""
        return frame[(frame["explainer"] == explainer) & (frame["n_neighbors"] == (n or self.n))]

    def instances(self, explainer: str) -> list[InstanceRecord]:
        """Return one explainer's instances, in the order of its rows in `results`."""
        return [each for each in self.record.instances if each.explainer == explainer]

    def collapsed(self, explainer: str) -> list[float]:
        """Return `effective_samples` for each instance whose weight fell on a few samples."""
        return [
            size
            for instance in self.instances(explainer)
            for measures in instance.measures[:1]
            if (size := measures.effective_samples) is not None
            and is_collapsed(size, instance.n_samples)
        ]

    def find(self, instance: Hashable, explainer: str) -> InstanceRecord:
        """Return the first instance that has this label, or that prints as it does."""
        candidates = self.instances(explainer)
        found = [each for each in candidates if each.key == Key.of(instance)] or [
            each for each in candidates if str(instance) in (str(each.key), str(each.key.value))
        ]
        if not found:
            some = ", ".join(repr(each.key.value) for each in candidates[:5])
            raise ValueError(
                f"instance {instance!r} is not in this report. Pass a value of the column "
                f"'instance' in to_frame(), such as {some}"
            )
        return found[0]

    def worst(self, explainer: str, limit: int) -> tuple[str, list[tuple[InstanceRecord, float]]]:
        """Return the figure that ranks instances, and those with the largest, with their value."""
        rows = self.select(self.results, explainer).reset_index(drop=True)
        figure = next((each for each in RANKINGS if rows[each].notna().any()), RANKINGS[0])
        values = rows[figure][rows[figure] > 0].nlargest(limit)
        instances = self.instances(explainer)
        return figure, [
            (instances[i], value) for i, value in zip(values.index, values, strict=True)
        ]
