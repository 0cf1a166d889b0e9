"""Sending tasks to the active joblib backend, with what they share pickled only once."""

from __future__ import annotations

import secrets
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

import cloudpickle
import joblib
import numpy as np
from joblib.parallel import get_active_backend

from fast_mmd._audit.threads import one_blas_thread

#: A position, an item and a seed.
Task: TypeAlias = tuple[int, Any, int]

# A worker process keeps the work of its current run, by that run's token.
_unpickled: dict[str, Callable[..., Any]] = {}


def check_jobs(n_jobs: object) -> None:
    """Refuse an `n_jobs` that joblib would refuse or misread only after the work has begun."""
    if n_jobs is None:
        return
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, (int, np.integer)):
        raise TypeError(f"n_jobs must be an integer or None, not {n_jobs!r}")
    if n_jobs == 0:
        raise ValueError("n_jobs must be a number of processes, or -1 for all cores, not 0")


def dispatch(
    function: Callable[..., Any], shared: object, tasks: Iterable[Task], n_jobs: int | None
) -> Generator[tuple[int, Any], None, None]:
    """Yield each task's position and result as soon as it finishes."""
    # Tasks on threads share this limit, so that one's end cannot lift it for the others.
    with one_blas_thread():
        yield from _on_backend(partial(_run, function, shared), tasks, n_jobs)


def _on_backend(
    work: Callable[..., Any], tasks: Iterable[Task], n_jobs: int | None
) -> Iterator[tuple[int, Any]]:
    backend, _ = get_active_backend()
    if type(backend).__name__ == "DaskDistributedBackend":
        from fast_mmd._audit.cluster import run_on_cluster

        yield from run_on_cluster(backend, _pickle(work), tasks)
        return

    n_workers = joblib.effective_n_jobs(n_jobs)
    if n_workers == 1:
        yield from (work(task, None) for task in tasks)
        return
    call: Any = work
    arguments: tuple[Any, ...] = ()
    if not getattr(backend, "uses_threads", False):
        # joblib writes a large array to shared memory once, and sends only its name after that.
        arguments = secrets.token_hex(), np.frombuffer(_pickle(work), dtype=np.uint8)
        call = _unpickle_and_run
    n_threads = max(1, joblib.cpu_count() // n_workers)
    parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    results = parallel(joblib.delayed(call)(*arguments, task, n_threads) for task in tasks)
    try:
        for result in results:  # noqa: UP028 (`yield from` would close it outside the filter)
            yield result
    finally:
        with warnings.catch_warnings():  # joblib's notice of canceled tasks would bury the cause.
            warnings.simplefilter("ignore", UserWarning)
            results.close()


def _run(
    function: Callable[..., Any], shared: object, task: Task, n_threads: int | None
) -> tuple[int, Any]:
    position, item, seed = task
    with one_blas_thread():
        return position, function(shared, item, seed, n_threads)


def _unpickle_and_run(token: str, pickled: np.ndarray, task: Task, n_threads: int) -> Any:
    work = _unpickled.get(token)
    if work is None:
        _unpickled.clear()
        work = _unpickled[token] = cloudpickle.loads(pickled.data)
    return work(task, n_threads)


def _pickle(work: object) -> bytes:
    try:
        return cloudpickle.dumps(work)
    except Exception as error:
        raise TypeError(
            f"the model, embed or explainer cannot be sent to other processes ({error}). "
            "Leave n_jobs at 1, or use threads: with joblib.parallel_config(backend='threading')"
        ) from error
