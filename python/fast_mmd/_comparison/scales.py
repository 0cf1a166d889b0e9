"""The values of an ordered column as numbers that can be trusted to tie, and in writing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from fast_mmd._containers import EXACT_INTEGERS, is_missing
from fast_mmd._domains.columns import Column, as_objects
from fast_mmd._wording import number

Kind: TypeAlias = Literal["number", "date", "duration", "time", "category"]

#: Integers mark a missing cell with their least value, as NumPy's dates do.
LEAST, GREATEST = -(2**63), 2**63 - 1
#: Dates, durations and times of day are counted in microseconds.
TIME_UNITS = {"days": 86_400 * 10**6, "h": 3600 * 10**6, "min": 60 * 10**6, "s": 10**6}
#: As a step, this stands for the first of each month.
MONTH = 30 * TIME_UNITS["days"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal"], "number"),
    **dict.fromkeys(["date", "datetime", "datetime64", "period"], "date"),
    **dict.fromkeys(["timedelta", "timedelta64"], "duration"),
    "time": "time",
}
_TRUSTED = 2.0**-43  # About 13 digits, which survive being written to a file and read again.
_LARGEST_TYPICAL = 1e4  # So that a placeholder such as 1e37 cannot make all else look like 0.
_YEARS = 1700, 2200
_WHOLE_UNITS = dict(zip(TIME_UNITS.values(), ["days", "hours", "minutes", "seconds"], strict=True))


def kind_of(cells: pd.Series) -> Kind | None:
    """Return what a column holds, or None if all of it is missing and its dtype says nothing."""
    if isinstance(dtype := cells.dtype, np.dtype) and dtype.kind in "iuf" and len(cells):
        is_empty = np.isnan(cells.array[0]) and cells.isna().all()
        return None if is_empty else "number"
    if not len(cells) or (is_missing(cells.iloc[0]) and cells.isna().all()):
        return None
    present = cells.dropna() if cells.dtype == object else cells
    content = pd.api.types.infer_dtype(present)
    if content in ("mixed", "unknown-array"):  # Arrow's dates, or NumPy's numbers among Python's.
        content = pd.api.types.infer_dtype(as_objects(cells.dropna()))
    return _KINDS.get(content, "category")


@dataclass(frozen=True)
class Scale:
    """How both tables' cells become int64 or float64, the `dtype`.

    Floats are first rounded to the `precision` of the coarser table, and what is no larger than
    `residue` becomes 0. `typical` is their usual size, or 0 if all are whole. If `is_rounded`, a
    table loses digits that way. If `is_widened`, none does, but one stores its float32 as float64.
    """

    kind: Kind
    dtype: type
    precision: type = np.float64
    residue: float = 0.0
    typical: float = 0.0
    zoned: bool = False
    are_years: bool = False
    is_rounded: bool = False
    is_widened: bool = False

    @classmethod
    def fit(cls, kind: Kind, samples: Sequence[pd.Series]) -> Scale | None:
        """Describe a sample of each table. Return None for integers too long for int64."""
        present = [cells.dropna() for cells in samples if kind_of(cells)]
        if kind != "number":
            return cls(kind, np.int64, zoned=_microseconds(present[0].head(1))[1] == {True})
        floats = [cells.to_numpy(float) for cells in present]
        if max(np.abs(own).max() for own in floats) >= EXACT_INTEGERS:
            objects = np.concatenate(list(map(as_objects, present))).tolist()
            if all(isinstance(x, (int, np.integer, Decimal)) and x == int(x) for x in objects):
                fits = min(objects) > LEAST and max(objects) <= GREATEST
                return cls(kind, np.int64) if fits else None
        precisions, pooled = list(map(_precision, present, floats)), np.concatenate(floats)
        precision = min(precisions, key=lambda own: np.finfo(own).bits)
        whole = pooled[pooled == np.rint(pooled)]  # A mean may fill the gaps among years.
        are_years = 2 * len(whole) >= len(pooled) and _YEARS[0] <= np.median(whole) < _YEARS[1]
        scale = cls(kind, np.float64, precision, are_years=bool(are_years))
        sizes = np.unique(np.abs(pooled))
        sizes = sizes[(sizes > 0) & (sizes < np.inf)]
        if (sizes == np.rint(sizes)).all():
            return scale
        typical = min(float(sizes[len(sizes) // 2]), _LARGEST_TYPICAL)
        # What a subtraction leaves of two equal amounts is tiny beside them, and has few bits.
        bound = typical * (_TRUSTED if precision is np.float64 else 2.0**-23)
        residues = sizes[(sizes <= bound) | ((sizes < 1e-9) & _fits_in_bits(sizes, 16))]
        residue = max(bound, residues.max()) if residues.size else 0.0
        if len(set(precisions)) > 1:
            scale = replace(scale, is_rounded=True)
        elif any(_stored_type(cells) is not precision for cells in present):
            scale = replace(scale, is_widened=True)
        return replace(scale, residue=float(residue), typical=typical)

    def values(self, cells: pd.Series, table: str) -> np.ndarray:
        """Convert some cells of a table."""
        found = kind_of(cells)
        if found is None:
            return np.full(len(cells), LEAST if self.dtype is np.int64 else np.nan)
        if found != self.kind:
            Column.fit(cells, table, categorical=False)  # This names a stray word among numbers.
            raise ValueError(
                f"column {cells.name!r} of {table} holds {self.kind}s in most rows, but not in all "
                f"from row {cells.index[0]!r} on: give it one type, or leave it out"
            )
        if self.kind != "number":
            ticks, zoned = _microseconds(cells)
            if zoned != {self.zoned}:
                raise ValueError(
                    f"column {cells.name!r} has times with a time zone and times without, which "
                    "cannot be put in one order: give all of them a zone or none, or leave it out"
                )
            return ticks
        if self.dtype is np.int64:
            return _integers(cells)
        cells = cells.where(cells.notna()) if cells.dtype == object else cells
        is_plain = isinstance(cells.dtype, np.dtype)
        floats = cells.to_numpy() if is_plain else cells.to_numpy(float, na_value=np.nan)
        return self.snapped(np.require(floats, float, ["C", "A"]))

    def snapped(self, values: np.ndarray) -> np.ndarray:
        """Round floats to the precision that both tables have."""
        if self.precision is not np.float64:
            with np.errstate(over="ignore"):
                values = values.astype(self.precision).astype(float)
        return np.where(np.abs(values) <= self.residue, 0.0, values) if self.residue else values

    def present(self, values: np.ndarray) -> np.ndarray:
        """Return the values that are not missing."""
        is_present = values != LEAST if self.dtype is np.int64 else values == values
        return values if is_present.all() else values[is_present]

    def slack(self, values: Any) -> Any:
        """Return how far from each value another may lie and still be the same."""
        if not self.typical:
            return 0
        return np.where(np.isfinite(values), _TRUSTED * (np.abs(values) + self.typical), 0)[()]

    def are_multiples(self, values: np.ndarray, step: Any) -> np.ndarray:
        """Mark the values that are whole multiples of `step`."""
        if self.kind == "date" and step == MONTH:
            return values.view("M8[us]").astype("M8[M]") == values.view("M8[us]")
        if values.dtype.kind == "i":
            return values % step == 0
        with np.errstate(all="ignore"):
            nearest = self.snapped(np.rint(values / step) * step)
            return abs(values - nearest) <= self.slack(values)

    def multiples_of(self, step: Any) -> str:
        """Name the multiples of `step`."""
        if self.kind != "number":
            return "firsts of the month" if step == MONTH else f"whole {_WHOLE_UNITS[step]}"
        return "whole numbers" if step == 1 else f"multiples of {step:,.12g}"

    def spellings(self, value: Any) -> Iterator[tuple[str, Any]]:
        """Write a value ever more precisely. With each text comes the value that it stands for."""
        if self.kind == "number":
            yield from self._numbers(value)
        elif self.kind == "duration":
            sizes = [pair for pair in TIME_UNITS.items() if abs(value) >= pair[1]]
            unit, size = sizes[0] if sizes else ("s", TIME_UNITS["s"])
            for text, amount in replace(self, dtype=np.float64)._numbers(int(value) / size):
                yield f"{text} {unit}", round(amount * size)
        else:
            steps = (TIME_UNITS["days"], 0), (60 * 10**6, 5), (10**6, 8), (1000, 12), (1, 15)
            for step, n_characters in steps[self.kind == "time" :]:
                ticks = int(value) // step * step
                date, time = str(np.datetime64(ticks, "us")).split("T")
                time = time[:n_characters]
                yield time if self.kind == "time" else f"{date} {time}".strip(), ticks

    def exactly(self, value: Any) -> str:
        """Write a value so that it stands for no other."""
        slack = self.slack(value) if self.precision is np.float64 else 0
        for place, (text, meant) in enumerate(self.spellings(value)):
            # Beyond ten digits, only chance would bring a rounding within the slack.
            if meant == value or (place < 8 and abs(meant - value) <= slack):
                is_loose = self.is_rounded and value % 1 != 0
                return f"{text} (as {self.precision.__name__})" if is_loose else text
        return str(value)

    def apart(self, values: Sequence[Any]) -> list[str]:
        """Write values with the least precision that tells them apart."""
        for row in zip(*map(self.spellings, values), strict=False):
            texts = [text for text, _ in row]
            if len(set(texts)) == len(set(values)):
                break
        return texts

    def _numbers(self, value: Any) -> Iterator[tuple[str, Any]]:
        if self.dtype is np.int64:
            yield f"{int(value):,}", int(value)
            return
        for digits in range(3, 18):
            text = number(value, digits)
            if 10**digits <= abs(value) < 1e16 and value % 1 == 0:
                text = f"{value:,.0f}"
            meant = float(text.replace(",", ""))
            is_year = self.are_years and abs(meant) < 10_000
            meant = meant if self.is_widened else self.snapped(np.array([meant]))[0]
            yield text.replace(",", "") if is_year else text, meant


def _precision(cells: pd.Series, values: np.ndarray) -> type:
    """Return the type of floats that a table's values were once stored as."""
    if (stored := _stored_type(cells)) is not np.float64:
        return stored
    values = values[np.isfinite(values)]
    fractions = values[values != np.rint(values)]
    was_widened = _fits_in_bits(values, 24).all() and not _fits_in_bits(fractions, 20).all()
    return np.float32 if was_widened else np.float64


def _stored_type(cells: pd.Series) -> type:
    # An empty slice gives the NumPy dtype behind a nullable, sparse or Arrow one.
    if cells.dtype.kind == "f" and (stored := cells.iloc[:0].to_numpy().dtype).itemsize < 8:
        return stored.type
    return np.float64


def _fits_in_bits(values: np.ndarray, n_bits: int) -> np.ndarray:
    scaled = np.frexp(values)[0] * 2.0**n_bits
    return scaled == np.rint(scaled)


def _integers(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind == "i":
        return np.require(cells.to_numpy(np.int64, na_value=LEAST), np.int64, ["C", "A"])
    codes, distinct = pd.factorize(cells)
    clipped = [int(min(max(x, LEAST + 1), GREATEST)) for x in distinct.tolist()]
    return np.array([*clipped, LEAST])[codes]


def _microseconds(cells: pd.Series) -> tuple[np.ndarray, set[bool]]:
    """Convert dates, durations or times of day, and say if they have a zone. Zones become UTC."""
    if is_zoned := isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = cells.dt.tz_convert(None)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "mM":
        return cells.to_numpy().astype(f"{cells.dtype.kind}8[us]").view(np.int64), {is_zoned}
    codes, distinct = pd.factorize(cells)
    zoned = {getattr(value, "tzinfo", None) is not None for value in distinct}
    return np.array([*map(_cell_microseconds, distinct), LEAST])[codes], zoned


def _cell_microseconds(value: Any) -> int:
    if isinstance(value, pd.Period):
        value = value.start_time
    if hasattr(value, "hour") and not hasattr(value, "year"):
        return 10**6 * (3600 * value.hour + 60 * value.minute + value.second) + value.microsecond
    is_duration = isinstance(value, np.timedelta64) or hasattr(value, "total_seconds")
    stamp = pd.Timedelta(value) if is_duration else pd.Timestamp(value)
    return int(stamp.as_unit("us").asm8.view(np.int64))
