"""Tasks on the cluster behind `joblib.parallel_config(backend="dask")`.

This uses the backend's client directly, for two reasons. Data that joblib scatters is lost with
the worker that holds it, whereas a plugin reaches every worker once, restarted ones included. And
joblib waits forever for a task that Dask has given up on.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import cloudpickle
from distributed import WorkerPlugin, as_completed, get_worker

_TASKS_PER_THREAD = 3

_unpickling = threading.Lock()


class _Work(WorkerPlugin):
    """Holds a run's pickled function and shared data on a worker."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self._work: Any = None

    def unpickled(self) -> Any:
        # Not in `setup`, where it would block the worker's event loop and hide any error.
        with _unpickling:
            if self._work is None:
                self._work, self._pickled = cloudpickle.loads(self._pickled), b""
        return self._work


def run_on_cluster(backend: Any, pickled: bytes, tasks: Iterable[Any]) -> Iterator[Any]:
    """Yield `work(task, 1)` for each task as it finishes, where `pickled` holds `work`."""
    client = backend.client
    backend.effective_n_jobs(-1)  # Waits a while for a first worker, then raises.
    name = f"fast-mmd-{secrets.token_hex(8)}"
    client.register_plugin(_Work(pickled), name=name)
    unsent = iter(tasks)
    running: set[Any] = set()
    finishing = as_completed(loop=client.loop)

    def top_up() -> None:
        # Counted each time, since a cluster can grow.
        room = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values())) - len(running)
        for task in islice(unsent, max(0, room)):
            future = client.submit(fast_mmd_task, name, _Sealed(task), **options)
            running.add(future)
            finishing.add(future)

    options = {**backend.submit_kwargs, "pure": False}
    try:
        top_up()
        for future in finishing:
            running.discard(future)
            yield future.result()
            top_up()
    finally:
        with suppress(OSError):  # The scheduler may be gone, which is then the error to show.
            if client.status == "running":
                client.cancel(list(running))
                client.unregister_worker_plugin(name)


class _Sealed:
    """Keeps Dask from searching a task's tuples and lists for its own keys and calls."""

    def __init__(self, task: Any) -> None:
        self.task = task


def fast_mmd_task(name: str, sealed: _Sealed) -> Any:
    """Run one task on a worker, on the one thread that Dask has set aside for it."""
    work: Any = get_worker().plugins[name]
    return work.unpickled()(sealed.task, 1)
