"""The periods of a log: from its times or its batch labels to a cell for each row."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._changes.record import SearchSettings
from fast_mmd._comparison.blocks import BlockTable, Reader
from fast_mmd._comparison.record import plain
from fast_mmd._comparison.scales import Scale, kind_of
from fast_mmd._comparison.splits import LabelDeal, count_labels
from fast_mmd._domains.columns import as_objects, category_name
from fast_mmd._options import MAX_PERMUTATIONS, smallest_pvalue
from fast_mmd._wording import count, name, quoted

_USUAL_PERIODS, _MAX_PERIODS = 500, 2000
_COARSER, _FINER = ("D", "W", "M", "Q", "Y"), ("6h", "h", "10min", "min", "10s", "s")
_ISO_DATE = re.compile(r"\s*\d{4}-\d\d(?!\d)")
_HAS_OFFSET = r"\d:\d\d(?:\.\d+)?\s*(?:Z|[+-]\d\d(?::?\d\d)?)\s*$"
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Periods:
    """The periods that have rows, in order: their `starts`, as values and as `labels`."""

    deal: LabelDeal
    starts: list[Any]
    labels: list[str]
    frequency: str | None
    zone: Any


@dataclass(frozen=True)
class _Calendar:
    """Turns times into the starts of their periods, on the local clock. It can be pickled."""

    scale: Scale | None  # None for text.
    zone: Any
    frequency: str = "D"

    def __call__(self, cells: pd.Series) -> pd.DatetimeIndex:
        if self.scale is None:
            codes, texts = pd.factorize(cells)
            times = _parsed(pd.Series(as_objects(pd.Series(texts)), name=cells.name))
            times = pd.DatetimeIndex(np.append(times, np.datetime64("NaT", "us"))[codes])
        else:
            times = pd.DatetimeIndex(self.scale.values(cells, "table").view("M8[us]"))
        if self.zone is not None:
            times = times.tz_localize("UTC").tz_convert(self.zone).tz_localize(None)
        if re.fullmatch(r"\d*(D|h|min|s)", self.frequency):
            return times.floor(self.frequency)
        periods = times.to_period(self.frequency)
        codes, distinct = pd.factorize(periods, use_na_sentinel=False)
        # pandas starts a period of "2W" in every week, and not in every second one.
        starts = [it if it is pd.NaT else _first_of_multiple(it) for it in distinct]
        return pd.DatetimeIndex(starts).as_unit("us")[codes]


def find_periods(
    table: BlockTable,
    time: Hashable,
    sample: pd.Series,
    settings: SearchSettings,
    level: float,
    reader: Reader,
) -> Periods:
    """Count the rows of each period. `sample` shows what the column `time` holds.

    There must be enough periods for a p-value as small as `level`.
    """
    needed = next(
        2 * half
        for half in itertools.count(1)
        if smallest_pvalue(half, half, MAX_PERMUTATIONS) <= level
    )
    calendar = _calendar(sample.dropna(), settings, needed)
    counts, n_missing = count_labels(table, time, reader, calendar)
    if n_missing:
        raise ValueError(
            f"column {time!r} gives the time, but is missing in {count(n_missing, 'row')}: fill "
            "those in, or leave the rows out"
        )
    counts = counts.iloc[_order(counts.index, sample)]
    cells = np.arange(len(counts))
    if calendar is None and len(counts) > _USUAL_PERIODS:
        cells //= -(-len(counts) // _USUAL_PERIODS)
    starts = counts.index[np.flatnonzero(np.diff(cells, prepend=-1))].tolist()
    _check_count(len(starts), needed, calendar, time, settings)
    sizes = np.bincount(cells, counts).astype(int)
    deal = LabelDeal(sizes, time, [pd.Series(cells, counts.index)], calendar)
    if calendar is None:
        labels = [name(category_name(start)) for start in starts]
        return Periods(deal, list(map(plain, starts)), labels, None, None)
    labels = pd.DatetimeIndex(starts).astype(str).tolist()
    return Periods(deal, list(map(plain, starts)), labels, calendar.frequency, calendar.zone)


def _calendar(sample: pd.Series, settings: SearchSettings, needed: int) -> _Calendar | None:
    """Return the calendar of a column of times, or None if it holds batch labels."""
    distinct = pd.Series(sample.unique(), name=sample.name)
    if isinstance(sample.dtype, pd.CategoricalDtype):
        distinct = distinct.astype(object)
    if kind_of(distinct) == "date":
        first = distinct.iloc[0]
        calendar = _Calendar(Scale.fit("date", [distinct]), getattr(first, "tzinfo", None))
    elif any(isinstance(it, str) and _ISO_DATE.match(it) for it in distinct.head(100)):
        has_offsets = distinct.astype(str).str.contains(_HAS_OFFSET).any()
        calendar = _Calendar(None, "UTC" if has_offsets else None)
    elif settings.period is None or distinct.empty:
        return None
    else:
        raise ValueError(
            f"{settings.option('period')} needs dates, but column {sample.name!r} holds labels "
            f"such as {quoted(distinct.iloc[0])}: convert them, or leave it out"
        )
    if settings.period is not None:
        return replace(calendar, frequency=_frequency(settings))

    def n_periods(frequency: str) -> int:
        return replace(calendar, frequency=frequency)(distinct).nunique()

    frequency = next((it for it in _COARSER if n_periods(it) <= _USUAL_PERIODS), "Y")
    if frequency == "D" and n_periods("D") < needed:
        frequency = next((it for it in _FINER if needed <= n_periods(it) <= _USUAL_PERIODS), "D")
    return replace(calendar, frequency=frequency)


def _frequency(settings: SearchSettings) -> str:
    """Return the frequency as periods spell it, whether it was given as "M", "ME" or "MS"."""
    text = str(getattr(settings.period, "freqstr", settings.period))
    text = re.sub(r"^(\d*[MQY])[ES]\b", r"\1", re.sub(r"^(\d*)H$", r"\1h", text))
    try:
        if re.fullmatch(r"(?:[1-9]\d*)?(?:[DWMQY]|[WQY]-[A-Z]{3}|h|min|s)", text):
            pd.Period("2024-01-01", text)  # This refuses an unknown weekday or month.
            return text
    except ValueError:
        pass
    raise ValueError(
        f"{settings.option('period')} must be a pandas frequency such as 'h', '6h', 'D', 'W' or "
        f"'M', not {settings.period!r}"
    )


def _first_of_multiple(period: Any) -> pd.Timestamp:
    single = period.asfreq(period.freq.base, "start")
    return (single - single.ordinal % period.freq.n).start_time


def _parsed(texts: pd.Series) -> pd.DatetimeIndex:
    times = pd.to_datetime(
        texts.astype(str).str.strip(), format="ISO8601", utc=True, errors="coerce"
    )
    if times.isna().any():
        raise ValueError(
            f"column {texts.name!r} gives the time, but {quoted(texts[times.isna()].iloc[0])} is "
            "no date in ISO 8601: correct it, or convert the column with pandas.to_datetime"
        )
    return pd.DatetimeIndex(times).tz_localize(None).as_unit("us")


def _order(labels: pd.Index, sample: pd.Series) -> np.ndarray:
    """Return the positions of the labels in time, or refuse labels that show no order."""
    if isinstance(sample.dtype, pd.CategoricalDtype) and sample.dtype.ordered:
        places = sample.dtype.categories.get_indexer(labels)
        if (places >= 0).all():
            return places.argsort()
    if len(labels) < 2 or kind_of(labels.to_series()) != "category":
        return labels.argsort()
    texts = list(map(str, labels))
    shapes = pd.Series([_DIGITS.sub("0", text) for text in texts])
    numbers = [_DIGITS.findall(text) for text in texts]
    # With a year after other numbers, as in "Q1 2024", sorting would mix up the years.
    is_late = [len(own) > 1 and len(own[0]) != 4 and 4 in map(len, own[1:]) for own in numbers]
    if (
        is_odd := (shapes != shapes.mode()[0]) | np.array(is_late) | ~shapes.str.contains("0")
    ).any():
        raise ValueError(
            f"column {labels.name!r} gives the time, but {quoted(texts[is_odd.argmax()])} is "
            "neither a date in ISO 8601 nor a label whose order shows: convert the column to "
            "dates, to numbers or to an ordered categorical"
        )
    return np.array(sorted(range(len(texts)), key=lambda it: (*map(int, numbers[it]), texts[it])))


def _check_count(
    n_periods: int, needed: int, calendar: _Calendar | None, time: Any, settings: SearchSettings
) -> None:
    period, alpha = settings.option("period"), settings.option("alpha")
    found = f"column {time!r} gives {count(n_periods, 'period')}"
    found += f" of {calendar.frequency!r}" if calendar else ""
    if n_periods > _MAX_PERIODS:
        raise ValueError(f"{found}, and the limit is {_MAX_PERIODS:,}: choose a longer {period}")
    if n_periods < needed:
        other = "compare_tables" if settings.source is None else "fast-mmd compare"
        ways = ["give a longer log", *([f"a shorter {period}"] if calendar else [])]
        ways += [f"a larger {alpha}"] if n_periods >= 4 else []
        raise ValueError(
            f"{found}, but finding a change at {alpha} = {settings.alpha:.3g} takes at least "
            f"{needed}: {' or '.join(ways)}. To set one batch against others, use {other}."
        )
