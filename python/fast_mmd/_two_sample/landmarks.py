"""The test in linear time: fetch a few rows, sum all rows over them, and permute the sums."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import numpy as np

from fast_mmd import _core
from fast_mmd._two_sample import cautions
from fast_mmd._two_sample.arrays import take_rows
from fast_mmd._two_sample.sources import Sources, split_progress

if TYPE_CHECKING:
    from fast_mmd._core import _OnProgress, _Rows, _Sums
    from fast_mmd._two_sample.groups import Labels
    from fast_mmd._two_sample.settings import MMDSettings

FEWEST_LANDMARKS = 256
_MOST_LANDMARKS = 2048
# Most sparse columns are rare and say little. On text, more landmarks than this gained no power.
_MOST_SPARSE_LANDMARKS = 1024
# Below this share of the kernel's variance, the user is warned that power may be lost.
_LOW_SHARE = 0.3
# The sketch looks for rare rows in a pool of about this many values, within these numbers of rows.
_POOL_VALUES = 2048 * 768
_POOL_ROWS = (1024, 8192)
_SPARSE_POOL_ROWS = 4096
_FAR_LANDMARKS = 32


class LandmarkRun:
    """One pass over both samples, from which either test follows."""

    def __init__(
        self,
        sources: Sources,
        labels: Labels | None,
        settings: MMDSettings,
        on_progress: _OnProgress,
    ) -> None:
        self._sources, self._labels, self._settings = sources, labels, settings
        self._n_landmarks, n_drawn = _counts(sources, settings)
        self._positions = _core.sampled_rows(sources.n_rows, n_drawn, settings.seed)
        self._pool = sources.take(self._positions)
        # The bar follows the stages' times: a permutation costs about as much as four rows.
        times = sources.n_rows, 4.0 * settings.n_permutations
        self._on_pass, self._on_permuting = split_progress(on_progress, times)

    def rows_at_hand(self) -> tuple[_Rows, _Rows]:
        """Return the pool's rows of x and of y."""
        return self._sources.by_sample(self._pool, self._positions)

    def summed(self) -> tuple[_core.LandmarkTest, tuple[_Sums, _Sums]]:
        """Make the pass, and return the engine's test with its sums of x and of y."""
        return self._pass(self._labels, self._n_landmarks, self._settings)

    def single(self) -> _core._Fields:
        test, sums = self._screened()
        return test.single(sums, self._on_permuting)

    def adaptive(self) -> _core._Fields:
        test, sums = self._screened()
        return test.adaptive(sums, self._on_permuting)

    def _pass(
        self, labels: Labels | None, n_landmarks: int, settings: MMDSettings
    ) -> tuple[_core.LandmarkTest, tuple[_Sums, _Sums]]:
        test = _core.LandmarkTest(self._pool, self._sources.sizes, labels, n_landmarks, settings)
        landmarks = take_rows(self._pool, np.array(test.landmarks()))
        cells = _core.cells_of_groups(labels, settings.seed)
        sums = self._sources.sums(test.plan(), landmarks, cells, settings.n_threads, self._on_pass)
        return test, sums

    def _screened(self) -> tuple[_core.LandmarkTest, tuple[_Sums, _Sums]]:
        """Do as `summed` does, and warn if the landmarks capture little."""
        test, sums = self.summed()
        share, part = max(test.captured_shares(sums)), test.plan()["parts"][-1]
        has_subspace = part["subspace"] is not None
        if len(part["kept"]) == 1 and not has_subspace and share == 1:
            # Every kernel value is 1. A tiny bandwidth tells whether the rows are truly identical.
            finest = self._settings._replace(
                length=sys.float_info.min, factors=[1.0], method="landmarks"
            )
            probe, its_sums = self._pass(None, 1, finest)
            share = probe.captured_shares(its_sums)[0]
        if share < _LOW_SHARE:
            _warn_of_share(share, self._settings.method, self._n_landmarks, has_subspace)
        return test, sums


def _counts(sources: Sources, settings: MMDSettings) -> tuple[int, int]:
    """Return how many uniform landmarks there are, and how many rows to draw them among."""
    most = _MOST_SPARSE_LANDMARKS if sources.is_sparse else _MOST_LANDMARKS
    default = min(max(2 * sources.n_columns, FEWEST_LANDMARKS), most)
    n_landmarks = min(settings.n_landmarks or default, sources.n_rows)
    if settings.method != "sketch":
        return n_landmarks, n_landmarks
    affordable = int(np.clip(_POOL_VALUES // sources.n_columns, *_POOL_ROWS))
    n_pooled = _SPARSE_POOL_ROWS if sources.is_sparse else affordable
    return n_landmarks, max(n_landmarks + _FAR_LANDMARKS, n_pooled)


def _warn_of_share(share: float, method: str, n_landmarks: int, has_subspace: bool) -> None:
    subject = "the sketch" if method == "sketch" else f"n_landmarks={n_landmarks}"
    advice = "Give" if has_subspace else "Raise n_landmarks, give"
    cautions.warn(
        f"{subject} captures only about {share:.0%} of the kernel's variance. The p-value is "
        f"valid, but the test may miss a difference and understate MMD². {advice} a bandwidth "
        "near the usual distance between rows, or use method='binned'."
    )
