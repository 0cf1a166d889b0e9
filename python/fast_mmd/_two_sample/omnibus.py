"""The test with nothing to tune: it fetches the rows that the engine's steps ask for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fast_mmd import _core
from fast_mmd._containers import column_names
from fast_mmd._progress import ProgressBar
from fast_mmd._two_sample import artifacts, cautions
from fast_mmd._two_sample.groups import number_labels
from fast_mmd._two_sample.landmarks import LandmarkRun
from fast_mmd._two_sample.omnibus_result import OmnibusResult, make_result
from fast_mmd._two_sample.rounding import find_spellings, respell
from fast_mmd._two_sample.settings import NARROW_COLUMNS, make_settings
from fast_mmd._two_sample.sources import Sources, split_progress

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fast_mmd._options import RandomState
    from fast_mmd._progress import Progress
    from fast_mmd._two_sample.settings import MMDSettings

# Wide rows lie too far apart for a few landmarks to see anything at the smaller bandwidths.
_FACTORS = [1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]
_WIDE_FACTORS = _FACTORS[:3]
# For the progress bar: the last step takes about as long as a pass over this many rows.
_LAST_STEP_ROWS = 500_000
# A p-value above this is worth one more pass, to see whether one sample copies the other.
_SUSPICIOUSLY_ALIKE = 0.8


def omnibus_test(
    x: Any,
    y: Any,
    *,
    x_groups: ArrayLike | None = None,
    y_groups: ArrayLike | None = None,
    n_permutations: int = 999,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: Progress = "auto",
) -> OmnibusResult:
    """Test whether two samples differ in any way, with nothing to tune.

    It looks at the samples in twelve ways, or *views*: through kernels of seven bandwidths, nearest
    neighbors, single columns, pairs of columns, and more. All views share their random splits, and
    are combined into one p-value that is valid at any sample size. Time is linear in the rows, and
    arrays, memory maps and Dask arrays are read in blocks.

    Parameters
    ----------
    x, y, x_groups, y_groups, n_permutations, random_state, n_threads, progress
        As in `mmd_test`. The views of columns and pairs ignore units. The others use distances, so
        they see more if columns in different units are standardized. Tied values that differ by
        under a millionth, as 0.1 does in float32 and in float64, count as equal.

    Returns
    -------
    OmnibusResult
        Printed, it says what kind of difference was seen.

    Raises
    ------
    ValueError, TypeError
        For missing, infinite or non-numeric values, differing columns or too few rows.
    MemoryError
        If the memory for the work cannot be had.

    Warns
    -----
    UserWarning
        If the groups are too few or unlike in size, if one sample seems to copy the other, or if a
        difference may come from a sample's copies of its own rows.

    Examples
    --------
    One column of 100 is twice as spread out:

    >>> import numpy as np
    >>> from fast_mmd import mmd_test, omnibus_test
    >>> x, y = np.random.default_rng(0).normal(size=(2, 200, 100))
    >>> y[:, 7] *= 2
    >>> mmd_test(x, y, random_state=0).pvalue > 0.05
    True
    >>> result = omnibus_test(x, y, random_state=0)
    >>> result.pvalue, result.view, result.columns
    (0.001, 'columns', (7,))
    """
    settings = make_settings(
        None, [], n_permutations=n_permutations, random_state=random_state, n_threads=n_threads
    )
    with ProgressBar(progress, 1.0, "Omnibus test") as bar:
        sources = Sources(x, y)
        labels = number_labels(x_groups, y_groups, sources.sizes)
        cautions.screen_groups(labels)
        test = _core.OmnibusTest(sources.sizes, labels, settings)
        positions = test.sampled_rows()
        sampled = sources.take(positions)
        sources.spellings = find_spellings(sampled)
        sampled = respell(sampled, sources.spellings)

        needs_sketch = len(positions) < sources.n_rows
        times = needs_sketch * sources.n_rows, sources.n_rows / 3, _LAST_STEP_ROWS
        on_sketch, on_columns, on_last_step = split_progress(bar.move_to, times)
        sketch = None
        if needs_sketch:
            factors = _WIDE_FACTORS if sources.n_columns > NARROW_COLUMNS else _FACTORS
            kernels = settings._replace(method="sketch", factors=factors)
            sketch = LandmarkRun(sources, labels, kernels, on_sketch).summed()
        scores, cells = test.fit(sampled), _core.cells_of_groups(labels, settings.seed)
        sums = sources.sums(scores, None, cells, settings.n_threads, on_columns)
        fields = test.conclude(sampled, (scores, sums), sketch, on_last_step)
        if labels is None and fields["pvalue"] > _SUSPICIOUSLY_ALIKE:
            _screen_likeness(sources, settings)
        if labels is None and fields["pvalue"] <= cautions.ALPHA:
            artifacts.screen_repeats(*sources.by_sample(sampled, positions))
    return make_result(fields, column_names(x, y))


def _screen_likeness(sources: Sources, settings: MMDSettings) -> None:
    settings = settings._replace(method="sketch", factors=[1])
    test, sums = LandmarkRun(sources, None, settings, lambda _: None).summed()
    if test.single(sums, lambda _: None)["is_too_alike"]:
        cautions.warn_too_alike()
