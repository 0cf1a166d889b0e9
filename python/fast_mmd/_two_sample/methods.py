"""Starting a test by any method, and choosing the method for "auto"."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fast_mmd import _core
from fast_mmd._containers import column_names
from fast_mmd._two_sample import cautions
from fast_mmd._two_sample.arrays import as_samples, count_rows, to_csr
from fast_mmd._two_sample.duration import warn_if_long
from fast_mmd._two_sample.groups import Labels, number_labels
from fast_mmd._two_sample.landmarks import FEWEST_LANDMARKS, LandmarkRun
from fast_mmd._two_sample.settings import LINEAR_METHODS, NARROW_COLUMNS
from fast_mmd._two_sample.sources import Sources

if TYPE_CHECKING:
    from fast_mmd._core import _OnProgress, _Rows
    from fast_mmd._two_sample.settings import MMDSettings

# "auto" keeps the exact statistic while that takes under about half a second on one core. Seeded
# results follow from these limits, so they must not depend on the machine or the threads.
_MOST_FULL_ROWS = 2000
_MOST_BINNED_WORK = 10**10  # Rows² × (columns + `_KERNEL_COLUMNS`)
_KERNEL_COLUMNS = 25  # The kernel's value costs as much as this many columns of the distance.
_SPARSE_COLUMNS = 100  # A sparse row counts as at most this wide.


def start(
    x: Any,
    y: Any,
    groups: tuple[Any, Any],
    settings: MMDSettings,
    on_progress: _OnProgress,
) -> tuple[ExactRun | LandmarkRun, MMDSettings]:
    """Take in the samples, and return the test and the settings with the method that it uses."""
    names = column_names(x, y)
    if settings.method in ("full", "binned"):
        samples = as_samples(x=x, y=y)
    else:
        sources = Sources(x, y)
        if settings.method == "auto":
            settings = settings._replace(method=_choose_method(sources, settings.kernel))
            if settings.method == "sketch" and sources.n_columns <= NARROW_COLUMNS:
                # In narrow rows, the weak landmarks that the sketch would drop see correlations.
                settings = settings._replace(n_landmarks=FEWEST_LANDMARKS)
        if settings.method in LINEAR_METHODS:
            run = LandmarkRun(sources, _labels(groups, *sources.sizes), settings, on_progress)
            if names is not None:
                cautions.screen_columns(names, *run.rows_at_hand())
            return run, settings
        samples = [source.take(np.arange(source.n_rows)) for source in (sources.x, sources.y)]
        if sources.is_sparse:
            samples = [rows if isinstance(rows, tuple) else to_csr(rows) for rows in samples]
    labels = _labels(groups, *map(count_rows, samples))
    cautions.screen_columns(names, *samples)
    return ExactRun((samples[0], samples[1]), labels, settings, on_progress), settings


def _choose_method(sources: Sources, kernel: str) -> str:
    n_rows, n_columns = sources.n_rows, sources.n_columns
    if sources.is_sparse:
        n_columns = min(n_columns, _SPARSE_COLUMNS)
    if n_rows <= _MOST_FULL_ROWS:
        return "full"
    is_quick = n_rows**2 * (n_columns + _KERNEL_COLUMNS) <= _MOST_BINNED_WORK
    return "binned" if is_quick or kernel == "energy" else "sketch"


def _labels(groups: tuple[Any, Any], m: int, n: int) -> Labels | None:
    labels = number_labels(*groups, (m, n))
    cautions.screen_groups(labels)
    return labels


class ExactRun:
    """Either test with the exact statistic: "full" or "binned"."""

    def __init__(
        self,
        samples: tuple[_Rows, _Rows],
        labels: Labels | None,
        settings: MMDSettings,
        on_progress: _OnProgress,
    ) -> None:
        warn_if_long(*samples, settings)
        self._arguments = samples, labels, settings, on_progress

    def rows_at_hand(self) -> tuple[_Rows, _Rows]:
        return self._arguments[0]

    def single(self) -> _core._Fields:
        samples, labels, *_ = self._arguments
        fields = _core.mmd_test(*self._arguments)
        bandwidth, kernel_sum = fields["bandwidth"], fields["effect"]["kernel_sum"]
        if bandwidth is not None and kernel_sum is not None:
            cautions.screen_kernel_sum(kernel_sum, bandwidth, sum(map(count_rows, samples)), labels)
        return fields

    def adaptive(self) -> _core._Fields:
        _, _, settings, _ = self._arguments
        fields = _core.adaptive_mmd_test(*self._arguments)
        if (fields["statistic"], fields["pvalue"]) == (0, 1):
            cautions.screen_factors(settings.factors)
        return fields
