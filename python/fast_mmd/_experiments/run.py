"""What the user asked of one run of an experiment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fast_mmd._domains import Matrix
from fast_mmd._progress import Progress
from fast_mmd._tasks.checkpoint import Checkpoint

CHECKPOINT = "checkpoint.jsonl"


@dataclass(frozen=True)
class Run:
    """The options that all experiments share. None stands for the experiment's own default."""

    out: Path
    sizes: tuple[int, ...] | None = None
    limit: int | None = None
    seed: int = 0
    n_jobs: int | None = None
    progress: Progress = "auto"

    def checkpoint(
        self, settings: Mapping[str, object], outputs: Mapping[str, Matrix] | None = None
    ) -> Checkpoint:
        """Start a checkpoint in `out`, or take up one with the same settings and model outputs."""
        checkpoint = Checkpoint(self.out / CHECKPOINT, self.seed)
        checkpoint.start(settings, outputs or {})
        return checkpoint
