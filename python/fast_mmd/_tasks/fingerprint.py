"""Summaries by which a checkpoint recognizes its data, explainers and model."""

from __future__ import annotations

import hashlib
import numbers
import re
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fast_mmd._domains import Matrix

_PROBE_LENGTH = 64


def fingerprint(value: object) -> str:
    """Return a hash of `value` that is the same in another process.

    Pickles are not, since they depend on the identity of objects and on random states. A function
    counts by its code and by the numbers and strings that it refers to.
    """
    text = "\0".join(_tokens(value, ()))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def probe(matrix: Matrix) -> tuple[float, ...]:
    """Return a few fixed random sums of a model's outputs, which every entry affects.

    Unlike a hash, they can be compared up to the rounding that threads and GPUs vary.
    """
    rng = np.random.RandomState(0)  # Its stream is the same in every NumPy.
    rows = matrix @ rng.uniform(1, 2, matrix.shape[1]) * rng.uniform(1, 2, matrix.shape[0])
    return tuple(np.bincount(np.arange(len(rows)) % _PROBE_LENGTH, rows).tolist())


def _tokens(value: Any, ancestors: tuple[int, ...]) -> Iterator[str]:
    if isinstance(value, (float, np.floating)):
        yield f"{value:.10g}"  # The last digits of a fitted statistic vary between machines.
    elif value is None or isinstance(value, (str, bytes, numbers.Number, np.generic, re.Pattern)):
        yield str(value)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biu":
        yield hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, (type, ModuleType)):
        yield value.__name__
    elif id(value) not in ancestors:
        yield "("
        for part in _parts(value):
            yield from _tokens(part, (*ancestors, id(value)))
        yield ")"


def _parts(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    if isinstance(value, (list, tuple, range)):
        return list(value)
    if isinstance(value, (set, frozenset)):
        return sorted(map(str, value))
    if isinstance(value, Mapping):
        return [part for key in sorted(value, key=str) for part in (key, value[key])]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        used = [cell.cell_contents for cell in value.__closure__ or ()]
        used += [value.__globals__.get(name) for name in value.__code__.co_names]
        constants = [item for item in used if isinstance(item, (str, numbers.Number))]
        return [value.__code__, value.__defaults__, constants]
    if hasattr(value, "get_params"):  # An estimator, whether or not it has been fitted since.
        return [type(value), value.get_params(deep=False)]
    # A random state has no attributes, and so does not count.
    return [type(value), getattr(value, "__name__", None), getattr(value, "__dict__", None)]
