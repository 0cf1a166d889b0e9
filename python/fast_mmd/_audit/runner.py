"""Running one function over many items: in parallel, with progress, and resumably.

The results do not depend on the backend, the number of jobs or any interruption::

    def study(shared, item, seed, n_threads) -> Result: ...  # At module level.

    checkpoint = Checkpoint(path_or_none, random_state)  # Its seed is known from here on.
    checkpoint.claim({"data": digests, "n": sizes}, {"model": reference.outputs})
    results = run_tasks(study, shared, items, result_type=Result, checkpoint=checkpoint)

`Result` is a frozen dataclass of plain values with no NaN, like those of `_report.records`.
Anything large belongs in `shared`, which travels to each worker once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from fast_mmd._audit.checkpoint import Checkpoint
from fast_mmd._audit.dispatch import dispatch
from fast_mmd._progress import Progress, ProgressBar

_Result = TypeVar("_Result")


def run_tasks(
    function: Callable[[Any, Any, int, int | None], _Result],
    shared: object,
    items: Sequence[Any],
    *,
    result_type: Any,
    checkpoint: Checkpoint,
    prepare: Callable[[Any], Any] = lambda item: item,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    description: str = "Auditing",
    unit: str = "instance",
) -> list[_Result]:
    """Return `function(shared, prepare(item), seed, n_threads)` for each item, in order.

    `prepare` runs in this process just before its item is sent, so it can read a local file.
    Only this process writes to `checkpoint`.
    """
    results = checkpoint.finished(result_type)
    pending = [position for position in range(len(items)) if position not in results]
    tasks = ((i, prepare(items[i]), task_seed(checkpoint.seed, i)) for i in pending)
    with ProgressBar(progress, len(pending), description, unit) as bar:
        if pending:
            with closing(dispatch(function, shared, tasks, n_jobs)) as finished:
                for position, result in finished:
                    checkpoint.add(position, result)
                    results[position] = result
                    bar.advance()
    return [results[position] for position in range(len(items))]


def task_seed(seed: int, position: int) -> int:
    """Return the seed of the task at `position`, independent of the others' and of `seed`."""
    sequence = np.random.SeedSequence(seed, spawn_key=(position,))
    return int(sequence.generate_state(1, np.uint64)[0])
