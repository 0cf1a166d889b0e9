"""What ranks cannot show of a column with many values: the hour of a date, and round numbers.

Another time zone or a rounding moves each value by far less than a band. So a trait is tested as a
column of its own. It is chosen on the pooled sample, blind to the rows' tables.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fast_mmd._comparison.scales import LEAST, MONTH, TIME_UNITS, Kind, Scale

_DAY, _HOUR = TIME_UNITS["days"], TIME_UNITS["h"]
_N_DECIMALS = 8
_NOTABLE_DEVIATIONS = 4


@dataclass(frozen=True, eq=False)
class Trait:
    """Of the column at the place `owner`: being a multiple of `step` or, without one, the hour."""

    name: Hashable
    owner: int
    scale: Scale
    step: float | None = None
    kind: Kind = "category"

    @classmethod
    def find(cls, name: Hashable, owner: int, scale: Scale, values: np.ndarray) -> Trait | None:
        """Return the trait that a pooled sample of a column's values suggests, if any."""
        if scale.typical and scale.precision is np.float64:
            # A price that has passed through float32 is still in cents.
            scale = replace(scale, precision=np.float32)
        values = np.unique(scale.snapped(scale.present(values)))
        if scale.kind == "date" and np.ptp(values) > 2 * _DAY and np.ptp(values % _DAY // _HOUR):
            return cls(name, owner, scale)
        step = _favored_step(scale, values[np.isfinite(values)])
        return None if step is None else cls(name, owner, scale, step)

    @property
    def n_levels(self) -> int:
        return 24 if self.step is None else 2

    def encode(self, cells: pd.Series, table: str) -> tuple[np.ndarray, np.uint64]:
        """Return each cell's level. No bits tell cells apart, since the owner's do."""
        values = self.scale.values(cells, table)
        if self.step is None:
            levels = (values % _DAY // _HOUR).astype(np.uint16)
        else:
            levels = (~self.scale.are_multiples(values, self.step)).astype(np.uint16)
        levels[(values == LEAST) if values.dtype.kind == "i" else np.isnan(values)] = self.n_levels
        return levels, np.uint64(0)

    def most_changed(self, shares: np.ndarray) -> tuple[str, slice]:
        """Name and return the levels to tell, given the shares of all before and after."""
        if self.step is not None:
            return self.scale.multiples_of(self.step), slice(0, 1)
        gains = np.r_[0, (shares[1] - shares[0]).cumsum()]
        first, end = sorted([int(gains.argmin()), int(gains.argmax())])
        zone = " UTC" if self.scale.zoned else ""
        return f"times between {first:02}:00 and {end:02}:00{zone}", slice(first, end)


def _favored_step(scale: Scale, values: np.ndarray) -> float | None:
    """Return the step whose multiples are in greatest excess among distinct, sorted values."""
    if scale.kind != "number":
        steps = np.array([MONTH] * (scale.kind == "date") + list(TIME_UNITS.values()) + [1000])
    elif scale.dtype is np.float64 and len(values) > 3:
        low, high = values[[len(values) // 4, -len(values) // 4]]
        steps = 10.0 ** (np.floor(np.log10(high / 2 - low / 2)) - np.arange(_N_DECIMALS))
        # Near the floats' own precision, any value is a multiple.
        steps = steps[steps > 10 * np.finfo(scale.precision).eps * max(abs(low), abs(high))]
    else:
        return None
    counts = np.array([np.count_nonzero(scale.are_multiples(values, it)) for it in steps], int)
    expected = counts[1:] * (steps[1:] / steps[:-1])
    # A step that all values are multiples of tells nothing.
    excess = np.minimum(counts[:-1] - expected, len(values) - counts[:-1])
    excess[excess < _NOTABLE_DEVIATIONS * (np.sqrt(expected) + 1)] = 0
    return steps[np.argmax(excess > 0.95 * excess.max())].item() if excess.any() else None
