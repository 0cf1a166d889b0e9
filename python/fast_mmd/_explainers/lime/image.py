"""lime on images."""

from __future__ import annotations

from collections.abc import Mapping
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from fast_mmd._explainers.base import Explanation, Recorder
from fast_mmd._explainers.lime.capture import LimeAdapter, LimeRun

_UNPERTURBED_SEGMENT = (
    "The segments are not numbered 0, 1, 2, ..., as lime assumes, so it never hides the last one "
    "and gives a weight to one that does not exist. For scikit-image's slic, pass start_label=0."
)
_NO_COMMON_SEGMENTS = "real images share no superpixels with the instance"


class ImageLime(LimeAdapter):
    """A `LimeImageExplainer`, by default with lime's own settings."""

    _default_samples = 1000

    def __init__(self, explainer: Any, explain_kwargs: Mapping[str, Any]) -> None:
        if explainer is None:
            from lime.lime_image import LimeImageExplainer  # Slow: it imports scikit-image.

            explainer = LimeImageExplainer(random_state=0)
        super().__init__(explainer, explain_kwargs)

    def capture(
        self, recorder: Recorder, instance: np.ndarray, seed: int
    ) -> tuple[LimeRun, Explanation]:
        explainer = self._reseeded(seed)
        _hide_progress_bar(explainer)
        run = self._run(explainer, instance[0], recorder, recorder)
        segments = np.unique(run.explanation.segments)
        numbered_from_zero = np.array_equal(segments, np.arange(len(segments)))
        return run, run.summarize(
            [f"segment {feature}" for feature in run.features],
            None,
            unpredictable=_NO_COMMON_SEGMENTS,
            notes=() if numbered_from_zero else (_UNPERTURBED_SEGMENT,),
        )


def _hide_progress_bar(explainer: Any) -> None:
    """Give this one explainer a `data_labels` to which `tqdm` is plain iteration.

    lime has no switch for its bar, and patching its module would reach other threads.
    """
    method = type(explainer).data_labels
    names = {**method.__globals__, "tqdm": lambda rows, **_: rows}
    quiet = FunctionType(method.__code__, names, None, method.__defaults__, method.__closure__)
    explainer.data_labels = MethodType(quiet, explainer)
