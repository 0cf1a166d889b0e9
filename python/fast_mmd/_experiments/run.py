"""What the user asked of one run of an experiment."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .._progress import Progress


@dataclass(frozen=True)
class Run:
    """The options that all experiments share. None stands for the experiment's own default."""

    out: Path
    sizes: tuple[int, ...] | None = None
    limit: int | None = None
    seed: int = 0
    n_jobs: int | None = None
    progress: Progress = "auto"
