"""One BLAS thread while a task runs.

BLAS rounds differently with other thread counts, so results would otherwise depend on `n_jobs`.
lime's matrices are too small to gain from more.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS until the last thread that entered has left, since the limit is process-wide."""
    with _lock:
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if (limit := _limits.pop()) is not None:
                limit.restore_original_limits()


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so do it once."""
    return ThreadpoolController()
