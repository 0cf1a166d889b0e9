from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from fast_mmd._two_sample.settings import MMDSettings

__all__ = [
    "KERNEL_UNIT",
    "VERSION",
    "LandmarkTest",
    "OmnibusTest",
    "adaptive_mmd_test",
    "block_sums",
    "cells_of_groups",
    "cells_of_rows",
    "find_bands",
    "instruction_set",
    "kernel_sums",
    "landmark_distances",
    "largest_deviances",
    "largest_gaps",
    "median_bandwidth",
    "mmd2",
    "mmd_test",
    "mmd_test_precomputed",
    "number_words",
    "product_sums",
    "related_pairs",
    "row_witness",
    "sampled_rows",
    "table_splits",
    "thread_count",
    "witness",
]

_Floats: TypeAlias = NDArray[np.float64]
_Csr: TypeAlias = tuple[NDArray[np.int64], NDArray[np.int64], _Floats, int]
_Rows: TypeAlias = _Floats | _Csr
_Kernel: TypeAlias = tuple[str, float | None, float]
_Numbers: TypeAlias = NDArray[np.uint32]
_Labels: TypeAlias = tuple[_Numbers, _Numbers] | None
# These have the fields of the engine's structs, by name: a result, and `Plan` or `ColumnScores`.
_Fields: TypeAlias = dict[str, Any]
_Plan: TypeAlias = dict[str, Any]
_Sums: TypeAlias = NDArray[np.uint64]
_OnProgress: TypeAlias = Callable[[float], object]

_Levels: TypeAlias = Sequence[NDArray[np.uint16]]
_Cells: TypeAlias = tuple[_Numbers, int]
_Space: TypeAlias = tuple[Sequence[tuple[int, NDArray[np.float32]]], NDArray[np.float32], _Levels]

KERNEL_UNIT: float
VERSION: str

def instruction_set() -> str: ...
def thread_count(n_threads: int | None) -> int: ...
def median_bandwidth(x: _Rows, y: _Rows | None, n_threads: int | None) -> float: ...
def mmd2(
    samples: tuple[_Rows, _Rows],
    weights: tuple[_Floats | None, _Floats | None],
    kernel: _Kernel,
    biased: bool,
    n_threads: int | None,
) -> float: ...
def witness(
    samples: tuple[_Rows, _Rows],
    at: _Rows,
    own_sample: int | None,
    kernel: _Kernel,
    n_threads: int | None,
) -> _Floats: ...
def mmd_test(
    samples: tuple[_Rows, _Rows], labels: _Labels, settings: MMDSettings, on_progress: _OnProgress
) -> _Fields: ...
def mmd_test_precomputed(
    kernel: _Rows, n_x: int, settings: MMDSettings, on_progress: _OnProgress
) -> _Fields: ...
def adaptive_mmd_test(
    samples: tuple[_Rows, _Rows], labels: _Labels, settings: MMDSettings, on_progress: _OnProgress
) -> _Fields: ...
def sampled_rows(n_rows: int, n_landmarks: int, seed: int) -> NDArray[np.int64]: ...
def cells_of_groups(labels: _Labels, seed: int) -> _Numbers | None: ...
def block_sums(
    summand: tuple[_Plan, _Rows] | _Plan,
    rows: _Rows | NDArray[np.float32],
    place: tuple[int, int, _Numbers | None],
    n_threads: int | None,
    on_progress: _OnProgress,
) -> _Sums: ...
def table_splits(
    units: tuple[int, int, int], are_groups: bool, n_permutations: int, seed: int
) -> _Fields: ...
def cells_of_rows(
    sizes: tuple[int, int], seed: int, sample: int, start: int, stop: int
) -> _Numbers: ...
def find_bands(column: tuple[NDArray[Any], NDArray[Any]]) -> NDArray[np.uint16]: ...
def number_words(
    offsets: NDArray[np.int64], text: NDArray[np.uint8], missing: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], list[int]] | None: ...
def largest_deviances(
    counts: _Floats, pooled: _Floats, stretches: Sequence[tuple[int, int, float]]
) -> tuple[_Floats, list[int]]: ...
def product_sums(
    levels: _Levels,
    cells: _Cells,
    features: Sequence[tuple[int, NDArray[np.int16]]],
    products: _Numbers,
) -> NDArray[np.int64]: ...
def related_pairs(
    levels: _Levels, features: Sequence[tuple[int, NDArray[np.int16]]], most: int
) -> list[list[int]]: ...
def kernel_sums(
    levels: _Levels, cells: _Cells, space: _Space, rate: float
) -> NDArray[np.int64]: ...
def row_witness(
    levels: _Levels, space: _Space, rate: float, weights: Sequence[float]
) -> NDArray[np.float32]: ...
def landmark_distances(space: _Space) -> NDArray[np.float32]: ...
def largest_gaps(
    residuals: _Floats,
    range_weight: float | None,
    numbers: tuple[int, int],
    seed: int,
    n_threads: int | None,
) -> _Floats: ...

@final
class LandmarkTest:
    def __new__(
        cls,
        pool: _Rows,
        sizes: tuple[int, int],
        labels: _Labels,
        n_landmarks: int,
        settings: MMDSettings,
    ) -> Self: ...
    def landmarks(self) -> list[int]: ...
    def plan(self) -> _Plan: ...
    def captured_shares(self, sums: tuple[_Sums, _Sums]) -> list[float]: ...
    def single(self, sums: tuple[_Sums, _Sums], on_progress: _OnProgress) -> _Fields: ...
    def adaptive(self, sums: tuple[_Sums, _Sums], on_progress: _OnProgress) -> _Fields: ...

@final
class OmnibusTest:
    def __new__(cls, sizes: tuple[int, int], labels: _Labels, settings: MMDSettings) -> Self: ...
    def sampled_rows(self) -> NDArray[np.int64]: ...
    def fit(self, sampled: _Rows) -> _Plan: ...
    def conclude(
        self,
        sampled: _Rows,
        columns: tuple[_Plan, tuple[_Sums, _Sums]],
        landmarks: tuple[LandmarkTest, tuple[_Sums, _Sums]] | None,
        on_progress: _OnProgress,
    ) -> _Fields: ...
