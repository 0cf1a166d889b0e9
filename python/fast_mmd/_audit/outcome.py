"""What a checkpoint keeps of each explanation. A field added after a release needs a default."""

from __future__ import annotations

from dataclasses import dataclass

from fast_mmd._explainers.base import Kind, Sum
from fast_mmd._plain import Count, Finite, Share
from fast_mmd._report.records import InstanceRecord, Reason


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
    `groups` counts the samples that break each one-hot group, of `n_samples` in all.
    """

    n_either: Count
    n_values: Count
    n_pairs: Count
    values: tuple[tuple[Count, Count, Finite | str], ...]
    pairs: tuple[tuple[Count, Count, Count, Count, Count, Count], ...]
    groups: tuple[Count, ...] = ()
    n_samples: Count | None = None


@dataclass(frozen=True)
class Claim:
    """A named or best part at `position`, before it is known what its weight claims.

    `effect` is in standard deviations of the output. `direction` is its sign if that is beyond
    doubt, and else 0. If its weight `is_too_small` beside another's, that counts against any
    reading in which weights have sizes.
    """

    reason: Reason
    position: Count
    effect: Finite
    direction: int
    is_too_small: bool


@dataclass(frozen=True)
class Slopes:
    """The weights' `fit_real` at each n as slopes of the output, and as those of its log-odds.

    `rescaled` has the same two at the largest n, each for three times the weights and for a third.
    """

    plain: tuple[tuple[Finite, Finite] | str, ...]
    linked: tuple[tuple[Finite, Finite] | str, ...]
    rescaled: tuple[tuple[tuple[Finite, Finite] | str, ...], ...]
    parts: tuple[Claim, ...]

    def fits(self, in_log_odds: bool) -> tuple[tuple[float, float] | str, ...]:
        return self.linked if in_log_odds else self.plain


@dataclass(frozen=True)
class Claims:
    """All that any reading of an explanation needs. `kind` is None for bare values.

    Only the first `top_k` named `parts` are scored, though a list may name more. It explains the
    output `column`, where the model `predicted` another or the same. For specificity, a table has
    the `effects` of all columns, and a text or an image those of the parts that each `blind` guess
    names.
    """

    kind: Kind | None
    parts: tuple[Claim, ...]
    top_k: Count
    column: Count
    predicted: Count
    has_negative: bool
    is_class_assumed: bool
    effects: tuple[Finite, ...] = ()
    blind: tuple[tuple[Finite, ...], ...] = ()
    slopes: Slopes | None = None


@dataclass(frozen=True)
class Place:
    """Where the word or superpixel at `position` lies, as `Parts.shapes` gives it."""

    position: Count
    shapes: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Outcome:
    """An explanation's record, and its part in what is concluded from all instances.

    `nearest` has the place in the reference and the output of a few neighbors.
    """

    record: InstanceRecord
    notes: tuple[str, ...] = ()
    columns: tuple[ColumnFigures, ...] = ()
    impossible: ImpossibleCounts | None = None
    claims: Claims | None = None
    nearest: tuple[tuple[Count, Finite], ...] = ()
    sum: Sum | None = None
    places: tuple[Place, ...] = ()
