"""The options of a test, checked once and handed to the engine as one object."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from fast_mmd._options import check_choice, check_count, check_positive, check_threads, draw_seed
from fast_mmd._two_sample.arrays import as_vector

if TYPE_CHECKING:
    from fast_mmd._options import RandomState

Method: TypeAlias = Literal["full", "binned", "landmarks", "sketch", "auto"]
METHODS = ("full", "binned", "landmarks", "sketch", "auto")
LINEAR_METHODS = ("landmarks", "sketch")
Kernel: TypeAlias = Literal["gaussian", "laplace", "energy"]
KERNELS = ("gaussian", "laplace", "energy")

NARROW_COLUMNS = 32  # The sketch splits wider rows along their principal axes.

_DEFAULT_FACTORS = tuple(2.0**power for power in range(-6, 2))


class MMDSettings(NamedTuple):
    """The engine reads these by name."""

    length: float | None  # None stands for the median distance.
    factors: list[float]
    kernel: str
    biased: bool
    method: str
    n_landmarks: int | None
    n_permutations: int
    seed: int
    n_threads: int | None


def make_settings(
    length: float | None,
    factors: list[float],
    *,
    kernel: str = "gaussian",
    has_groups: bool = False,
    estimator: object = "unbiased",
    method: object = "full",
    n_landmarks: object = None,
    n_permutations: object,
    random_state: RandomState,
    n_threads: object,
) -> MMDSettings:
    """Check a test's options, and draw its seed."""
    method = check_choice("method", method, METHODS)
    if n_landmarks is not None:
        n_landmarks = min(check_count("n_landmarks", n_landmarks), sys.maxsize)
        if method not in LINEAR_METHODS:
            raise ValueError(
                f"n_landmarks has no effect with method={method!r}; "
                "pass method='landmarks' or 'sketch', or leave it out"
            )
    if kernel == "energy" and method in LINEAR_METHODS:
        raise ValueError(
            "the energy kernel cannot be projected on landmarks; choose the method 'binned' or "
            "the kernel 'laplace'"
        )
    if has_groups and is_biased(estimator):
        raise ValueError(
            "x_groups and y_groups leave out the pairs within a group, so they need "
            "estimator='unbiased'"
        )
    return MMDSettings(
        length=length,
        factors=factors,
        kernel=kernel,
        biased=is_biased(estimator),
        method=method,
        n_landmarks=n_landmarks,
        n_permutations=min(check_count("n_permutations", n_permutations), sys.maxsize),
        n_threads=check_threads(n_threads),
        seed=draw_seed(random_state),
    )


def kernel_rule(
    kernel: object, bandwidth: object, factor: object
) -> tuple[str, float | None, float]:
    """Return the kernel's name, its length or None for the median, and the length's factor."""
    kernel = check_choice("kernel", kernel, KERNELS)
    factor = check_positive("bandwidth_factor", factor)
    length = None if isinstance(bandwidth, str) else check_positive("bandwidth", bandwidth)
    if length is None and bandwidth != "median":
        raise ValueError(f"bandwidth must be 'median' or a positive number, not {bandwidth!r}")
    if kernel == "energy" and (length, factor) != (None, 1):
        name = "bandwidth_factor" if length is None else "bandwidth"
        raise ValueError(f"{name} has no effect with kernel='energy'; leave it out")
    return kernel, length, factor


def check_factors(factors: object) -> list[float]:
    name = "bandwidth_factors"
    values = _DEFAULT_FACTORS if factors is None else as_vector(name, factors).tolist()
    if not values:
        raise ValueError(f"{name} is empty; give at least one factor, or None for the default")
    return [check_positive(f"{name}[{index}]", value) for index, value in enumerate(values)]


def is_biased(estimator: object) -> bool:
    return check_choice("estimator", estimator, ("unbiased", "biased")) == "biased"
