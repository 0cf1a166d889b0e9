from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "VERSION",
    "adaptive_mmd_test",
    "instruction_set",
    "median_bandwidth",
    "mmd2",
    "mmd_test",
    "mmd_test_precomputed",
    "witness",
]

_Floats: TypeAlias = NDArray[np.float64]
_Rows: TypeAlias = _Floats | tuple[NDArray[np.int64], NDArray[np.int64], _Floats, int]
_Bandwidth: TypeAlias = tuple[float | None, float]
_TestFields: TypeAlias = tuple[float, float, _Floats, float | None, bool]

VERSION: str

def instruction_set() -> str: ...
def median_bandwidth(x: _Rows, y: _Rows | None, n_threads: int | None) -> float: ...
def mmd2(
    samples: tuple[_Rows, _Rows],
    weights: tuple[_Floats | None, _Floats | None],
    bandwidth: _Bandwidth,
    biased: bool,
    n_threads: int | None,
) -> float: ...
def witness(
    samples: tuple[_Rows, _Rows], at: _Rows, bandwidth: _Bandwidth, n_threads: int | None
) -> _Floats: ...
def mmd_test(
    samples: tuple[_Rows, _Rows],
    bandwidth: _Bandwidth,
    biased: bool,
    permutations: tuple[int, int],
    n_threads: int | None,
    on_progress: Callable[[float], object],
) -> _TestFields: ...
def mmd_test_precomputed(
    kernel: _Rows,
    n_x: int,
    biased: bool,
    permutations: tuple[int, int],
    n_threads: int | None,
    on_progress: Callable[[float], object],
) -> _TestFields: ...
def adaptive_mmd_test(
    samples: tuple[_Rows, _Rows],
    factors: Sequence[float],
    permutations: tuple[int, int],
    n_threads: int | None,
    on_progress: Callable[[float], object],
) -> tuple[float, float, _Floats, _Floats, _Floats]: ...
