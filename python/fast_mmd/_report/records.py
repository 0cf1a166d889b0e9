"""Everything that an audit found, as frozen dataclasses of plain values.

`AuditRecord` is the top level. The audit writes one and the report only reads it. `to_plain` and
`from_plain` convert any record to and from values that `json` can write in strict mode, for saved
reports and checkpoints alike. A figure that is undefined is None, never NaN.
"""

from __future__ import annotations

import datetime
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
import numpy as np
import pandas as pd

Finite: TypeAlias = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Share: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
DataKind: TypeAlias = Literal["tabular", "text", "image"]

KEY_COLUMNS = ("explainer", "instance", "n_neighbors", "label")
FIGURE_COLUMNS = (
    "data_shift",
    "data_shift_pvalue",
    "label_shift",
    "label_shift_pvalue",
    "shift_ratio",
    "weighted_shift_ratio",
    "distance_ratio",
    "effective_samples",
    "score",
    "rmse_samples",
    "rmse_real",
    "rmse_constant",
    "impossible_share",
)
COLUMNS = (*KEY_COLUMNS, *FIGURE_COLUMNS, "skipped")

_Record = TypeVar("_Record")


def to_plain(record: object) -> Any:
    """Return `record` as dicts, sequences, strings and numbers."""
    return msgspec.to_builtins(record)


def from_plain(kind: type[_Record], plain: object) -> _Record:
    """Rebuild a record of type `kind`, or raise a ValueError that says where `plain` is wrong."""
    try:
        return msgspec.convert(plain, kind)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(str(error)) from None


@dataclass(frozen=True)
class Key:
    """An index label, a column name or a class, in a form that keeps its type through JSON.

    Make one with `Key.of(value)` and read it with `.value`. A value of a type that is not listed
    in `_KEY_READERS` is kept as its text.
    """

    content: bool | int | Finite | str | tuple[Key, ...] | None
    type: str = "plain"

    def __post_init__(self) -> None:
        try:
            hash(self.value)
        except (LookupError, TypeError, ValueError, OverflowError):
            raise ValueError(f"{self.content!r} is not a key of type {self.type!r}") from None

    @classmethod
    def of(cls, value: object) -> Key:
        """Return the key that stands for `value`."""
        if value is None or value is pd.NA or value is pd.NaT:
            return cls(None)
        if isinstance(value, tuple):
            return cls(tuple(map(cls.of, value)))
        if isinstance(value, (datetime.datetime, np.datetime64)):
            moment = pd.Timestamp(value)
            zone = getattr(moment.tz, "key", None) or getattr(moment.tz, "zone", None)
            return cls.of((moment.isoformat(), zone))._as("timestamp")
        if isinstance(value, datetime.date):
            return cls(value.isoformat(), "date")
        if isinstance(value, (datetime.timedelta, np.timedelta64)):
            return cls(str(pd.Timedelta(value)), "timedelta")
        if isinstance(value, pd.Period):
            return cls.of((str(value), value.freqstr))._as("period")
        if isinstance(value, pd.Interval):
            return cls.of((value.left, value.right, value.closed))._as("interval")
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return cls(None) if math.isnan(value) else cls(str(value), "float")
        for plain_type in (bool, int, float):
            if isinstance(value, plain_type):
                return cls(plain_type(value))
        return cls(str(value))

    @property
    def value(self) -> Any:
        """The label itself."""
        if isinstance(self.content, tuple):
            return _KEY_READERS[self.type](tuple(part.value for part in self.content))
        return _KEY_READERS[self.type](self.content)

    def __str__(self) -> str:
        if self.type == "plain" and isinstance(self.content, tuple):
            parts = (repr(k.value) if isinstance(k.value, str) else str(k) for k in self.content)
            return f"({', '.join(parts)})"
        return str(self.value)

    def _as(self, key_type: str) -> Key:
        return Key(self.content, key_type)


def _read_timestamp(content: tuple[str, str | None]) -> pd.Timestamp:
    text, zone = content
    return pd.Timestamp(text) if zone is None else pd.Timestamp(text).tz_convert(zone)


_KEY_READERS: dict[str, Callable[[Any], object]] = {
    "plain": lambda content: content,
    "float": float,
    "timestamp": _read_timestamp,
    "date": datetime.date.fromisoformat,
    "timedelta": pd.Timedelta,
    "period": lambda content: pd.Period(*content),
    "interval": lambda content: pd.Interval(*content),
}


@dataclass(frozen=True)
class Measures:
    """The figures of one explanation at one neighborhood size.

    `undefined` maps the name of each figure that is None to the reason, a clause such as
    "real images share no superpixels with the instance".
    """

    n_neighbors: Count
    data_shift: Finite | None = None
    data_shift_pvalue: Share | None = None
    label_shift: Finite | None = None
    label_shift_pvalue: Share | None = None
    shift_ratio: Finite | None = None
    weighted_shift_ratio: Finite | None = None
    distance_ratio: Finite | None = None
    effective_samples: Finite | None = None
    score: Finite | None = None
    rmse_samples: Finite | None = None
    rmse_real: Finite | None = None
    rmse_constant: Finite | None = None
    impossible_share: Share | None = None
    undefined: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Points:
    """Rows as a plot shows them: two coordinates, the model's output and the surrogate's.

    `surrogate` is None where the explanation cannot predict these rows.
    """

    x: tuple[Finite, ...]
    y: tuple[Finite, ...]
    output: tuple[Finite, ...]
    surrogate: tuple[Finite, ...] | None

    def __post_init__(self) -> None:
        columns = (self.x, self.y, self.output, self.surrogate)
        if len({len(column) for column in columns if column is not None}) > 1:
            raise ValueError("the coordinates and outputs differ in length")


@dataclass(frozen=True)
class Projection:
    """Some of an instance's neighbors and samples, at the largest n, in two dimensions.

    The axes are the first two principal components of these points in the embedding, with the
    instance at the origin. `variance_shown` is the share of their variance that the axes hold.
    The more instances an audit has, the fewer points each keeps.
    """

    instance: Points
    neighbors: Points
    samples: Points
    variance_shown: Share


@dataclass(frozen=True)
class InstanceRecord:
    """One explainer's explanation of one instance.

    `position` is the instance's place in the input, which is unique where `key` need not be.
    `label.value` is None for a regressor. `terms` are the explanation's (name, weight) pairs,
    largest first, and `rule` is a tree surrogate's rule. `measures` has one entry for each n.
    If `skipped` gives a reason, there are no measures, terms or projection.
    """

    explainer: str
    position: Count
    key: Key
    label: Key
    skipped: str | None = None
    prediction: Finite | None = None
    n_samples: Count = 0
    terms: tuple[tuple[str, Finite], ...] = ()
    rule: str | None = None
    measures: tuple[Measures, ...] = ()
    projection: Projection | None = None


@dataclass(frozen=True)
class ColumnShift:
    """How one column of a table differs between samples and neighbors: means over instances.

    `shift` runs from 0 (same distribution) to 1 (no overlap): the Kolmogorov-Smirnov distance for
    numbers and the total variation distance for categories. `random_shift` is the same figure for
    random reference rows in place of the samples. The two distances are the mean gap to the
    instance: in standard deviations for numbers, and the share that differs for categories.
    """

    explainer: str
    n_neighbors: Count
    column: Key
    categorical: bool
    shift: Share
    random_shift: Share
    sample_distance: Finite
    neighbor_distance: Finite


@dataclass(frozen=True)
class ImpossibleValues:
    """A column in which `share` of the samples lie outside the reference's range.

    `example` is such a value, and `low` and `high` are the range, or None for a categorical
    column. If `few_valued`, the column is numeric with only `n_distinct` real values, and
    declaring it categorical is the cure.
    """

    column: Key
    share: Share
    example: Finite | str
    low: Finite | None
    high: Finite | None
    n_distinct: Count
    few_valued: bool


@dataclass(frozen=True)
class ImpossiblePairs:
    """Two columns in which `share` of the samples pair categories that the reference never pairs.

    `example` is a frequent such pair. `real_share` is the leave-one-out rate: the share of
    reference rows whose own pair occurs in no other row.
    """

    columns: tuple[Key, Key]
    share: Share
    example: tuple[str, str]
    real_share: Share


@dataclass(frozen=True)
class Impossible:
    """The impossible samples of one explainer on a table, over all instances at the largest n.

    `value_share` of the samples have an impossible value, `pair_share` an impossible pair, and
    `share` either. The `real_` shares are the leave-one-out rates among the reference's own rows,
    which is what a perfect sampler would score. `values` and `pairs` are sorted, commonest first.
    """

    explainer: str
    share: Share
    value_share: Share
    pair_share: Share
    real_share: Share
    real_value_share: Share
    real_pair_share: Share
    values: tuple[ImpossibleValues, ...]
    pairs: tuple[ImpossiblePairs, ...]


@dataclass(frozen=True)
class MissingNumbers:
    """How many cells of a numeric column were missing, and so were embedded as its median."""

    column: Key
    in_reference: Count
    in_instances: Count


@dataclass(frozen=True)
class Note:
    """A fault of an explainer, as whole sentences, and on how many instances it showed."""

    explainer: str
    text: str
    n_instances: Count


@dataclass(frozen=True)
class Settings:
    """What it takes to repeat an audit. Objects are described in words, never stored.

    `seed` is the one that was used, also if none was given. `label.value` is None where each
    instance's predicted class was explained. `explainers` maps names to descriptions, in order.
    If the audit was run as a `command`, its advice names flags rather than arguments.
    """

    model: str
    explainers: dict[str, str]
    n_neighbors: Annotated[tuple[Count, ...], msgspec.Meta(min_length=1)]
    label: Key
    embedding: str
    metric: str
    categorical: tuple[Key, ...]
    explain_kwargs: dict[str, str]
    alpha: Share
    n_permutations: Count
    seed: Count
    command: bool = False


@dataclass(frozen=True)
class AuditRecord:
    """A whole audit.

    `instances` holds every instance for the first explainer, then for the second, and so on.
    `n_reference` counts the rows that neighbors were drawn from. If `n_building` is not None, the
    user's reference was split, and that many other rows built the explainers. `columns`,
    `impossible` and `missing` are empty unless `kind` is "tabular".
    """

    kind: DataKind
    task: Literal["classification", "regression"]
    n_reference: Count
    settings: Settings
    versions: dict[str, str]
    instances: Annotated[tuple[InstanceRecord, ...], msgspec.Meta(min_length=1)]
    n_building: Count | None = None
    columns: tuple[ColumnShift, ...] = ()
    impossible: tuple[Impossible, ...] = ()
    missing: tuple[MissingNumbers, ...] = ()
    notes: tuple[Note, ...] = ()

    def __post_init__(self) -> None:
        for instance in self.instances:
            if instance.explainer not in self.settings.explainers:
                raise ValueError(f"the settings do not list explainer {instance.explainer!r}")
            sizes = tuple(measures.n_neighbors for measures in instance.measures)
            if sizes != (self.settings.n_neighbors if instance.skipped is None else ()):
                raise ValueError(f"instance {instance.key} lacks figures that the settings list")

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield a dict of `COLUMNS` for each explainer, instance and n, skipped ones included."""
        blank = [Measures(n) for n in self.settings.n_neighbors]
        for instance in self.instances:
            key, label = instance.key.value, instance.label.value
            for measures in instance.measures or blank:
                yield {
                    "explainer": instance.explainer,
                    "instance": key,
                    "n_neighbors": measures.n_neighbors,
                    "label": label,
                    **{name: getattr(measures, name) for name in FIGURE_COLUMNS},
                    "skipped": instance.skipped,
                }


@dataclass(frozen=True)
class ColumnFigures:
    """The figures of `ColumnShift` for one instance and n, with an entry for each column."""

    shift: tuple[Share, ...]
    random_shift: tuple[Share, ...]
    sample_distance: tuple[Finite, ...]
    neighbor_distance: tuple[Finite, ...]


@dataclass(frozen=True)
class ImpossibleCounts:
    """How many of one instance's samples are impossible, and why.

    `values` holds (column, count, example). `pairs` holds (column, column, count, code, code,
    count of those codes) for the 100 worst pairs of columns, so that wide tables stay small.
    """

    n_either: Count
    n_values: Count
    n_pairs: Count
    values: tuple[tuple[Count, Count, Finite | str], ...]
    pairs: tuple[tuple[Count, Count, Count, Count, Count, Count], ...]


@dataclass(frozen=True)
class Outcome:
    """What a checkpoint keeps of an explanation: its record, and its part in the totals."""

    record: InstanceRecord
    notes: tuple[str, ...] = ()
    columns: tuple[ColumnFigures, ...] = ()
    impossible: ImpossibleCounts | None = None
