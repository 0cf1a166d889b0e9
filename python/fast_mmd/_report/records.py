"""Everything that an audit found, as frozen dataclasses of plain values.

`AuditRecord` is the top level. The audit writes one and the report only reads it. Saved reports
and checkpoints hold these, so a new field needs a default. A figure that is undefined is None,
never NaN.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from fast_mmd._explainers.base import Kind
from fast_mmd._plain import Count, Finite, Key, Share
from fast_mmd._report.scores import SCORES, DataKind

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
COLUMNS = (*KEY_COLUMNS, *FIGURE_COLUMNS, "skipped", *SCORES, "contradicted")
MIN_SEGMENT = 5

Problem: TypeAlias = Literal["reversed", "omitted", "understated"]
Standing: TypeAlias = Literal["idle", "notable", "strong"]


@dataclass(frozen=True)
class Measures:
    """The figures of one explanation at one neighborhood size.

    `undefined` maps the name of each figure that is None to the reason, a clause such as
    "real images share no superpixels with the instance".

    `scores` has a gain and a total for each score, which is their ratio. A score that does not
    apply to the explainer or the data is neither there nor in `undefined`.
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
    scores: dict[str, tuple[Finite, Finite]] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"scores": {}} | state)  # The first release's pickles lack them.

    def scored(self, tallies: Mapping[str, tuple[float, float] | str]) -> Measures:
        """Return these measures with more scores, or with the reasons why they are undefined."""
        undefined = {name: why for name, why in tallies.items() if isinstance(why, str)}
        scores = {name: tally for name, tally in tallies.items() if not isinstance(tally, str)}
        return replace(self, undefined=self.undefined | undefined, scores=self.scores | scores)

    def value_of(self, score: str) -> float | None:
        """Return one of `scores`, unless it is missing or its total is not above 0."""
        gain, total = self.scores.get(score, (0, 0))
        if total <= 0:
            return None
        return min(max(gain, 0), 1) if SCORES[score].pooling == "share" else gain / total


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
class Reason:
    """A part that an explanation names, or one of the best reasons, with its measured `effect`.

    `error` is the effect's standard error. For slopes without a surrogate, both are of the measured
    slope. A `problem` contradicts the explanation.

    Its `standing` is "idle" if it clearly has next to no effect. A best reason is "notable"
    with over a fifth of the strongest effect, and "strong" with over half. It `is_passed_over` if a
    clearly weaker part, or none, is named instead, or if it is far down the ranking.
    """

    part: Key
    weight: Finite
    effect: Finite
    error: Finite
    is_named: bool
    is_best: bool
    problem: Problem | None = None
    standing: Standing | None = None
    is_passed_over: bool = False


@dataclass(frozen=True)
class InstanceRecord:
    """One explainer's explanation of one instance.

    `position` is the instance's place in the input, which is unique where `key` need not be.
    `label.value` is None for a regressor. `terms` are the explanation's (name, weight) pairs,
    largest first, and `rule` is a tree surrogate's rule. `measures` has one entry for each n.
    If `skipped` gives a reason, there are no measures, terms or projection.

    The scores are about the `top_k` of its `n_parts` columns, words or superpixels; both are 0 if
    it was audited before there were scores. Unless it `is_repeatable`, the model gave it another
    output when asked again. `reasons` is None unless the effects of its parts were measured.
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
    top_k: Count = 0
    n_parts: Count = 0
    is_repeatable: bool = True
    reasons: tuple[Reason, ...] | None = None

    @property
    def is_contradicted(self) -> bool | None:
        """Whether the effects contradict the explanation, if they were measured."""
        return None if self.reasons is None else any(reason.problem for reason in self.reasons)

    def tally(self, score: str, place: int = -1) -> tuple[float, float] | None:
        """Return the gain and total of a score, by default at the largest n."""
        return self.measures[place].scores.get(score) if self.measures else None


@dataclass(frozen=True)
class Reading:
    """What one explainer's weights were taken to claim, and whether that `is_inferred` from them.

    A lone set of values was taken for the second of two `classes`, unless it `is_for_own_class` of
    each instance. Slopes may be `in_log_odds`. If it `is_bare`, they came without a surrogate.
    """

    kind: Kind
    is_inferred: bool = False
    classes: tuple[Key, ...] = ()
    is_for_own_class: bool = False
    in_log_odds: bool = False
    is_bare: bool = False


@dataclass(frozen=True)
class Segment:
    """The instances at some `positions`. One from a search has an `explainer` and a `pvalue`."""

    label: Key
    description: str
    positions: tuple[Count, ...]
    explainer: str | None = None
    pvalue: Share | None = None


@dataclass(frozen=True)
class Mark:
    """A word or a superpixel as the page shows it, at the `shapes` that `Parts.shapes` gives."""

    name: str
    weight: Finite
    is_named: bool
    is_best: bool
    shapes: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Evidence:
    """The written cells and the outputs of the instance at `position`, then of its nearest rows.

    A document is one cell, and so is an image, as a JPEG in Base64. `marks` are by explainer.
    """

    position: Count
    rows: tuple[tuple[str, ...], ...]
    outputs: tuple[Finite, ...]
    marks: dict[str, tuple[Mark, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class ColumnShift:
    """How one column of a table differs between samples and neighbors: means over instances.

    `shift` runs from 0 (same distribution) to 1 (no overlap): the Kolmogorov-Smirnov distance for
    numbers and the total variation distance for categories. `random_shift` is the same figure for
    random reference rows in place of the samples. The two distances are the mean gap to the
    instance: in standard deviations for numbers, and the share that differs for categories.
    Where samples and neighbors are alike, hardly any column's `shift` reaches its `chance_shift`.
    """

    explainer: str
    n_neighbors: Count
    column: Key
    categorical: bool
    shift: Share
    random_shift: Share
    sample_distance: Finite
    neighbor_distance: Finite
    chance_shift: Finite | None = None


@dataclass(frozen=True)
class ImpossibleValues:
    """A column in which `share` of the samples lie outside the reference's range.

    `example` is such a value, and `low` and `high` are the range, or None for a categorical
    column. If `few_valued`, the column is numeric with only `n_distinct` real values, and
    declaring it categorical is the cure. `real_share` is the leave-one-out rate of real rows.
    """

    column: Key
    share: Share
    example: Finite | str
    low: Finite | None
    high: Finite | None
    n_distinct: Count
    few_valued: bool
    real_share: Share | None = None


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
class ImpossibleGroup:
    """One-hot `columns`, of which `share` of the samples have several set.

    If the group `is_complete`, every real row has one set, and samples with none count too.
    """

    columns: tuple[Key, ...]
    share: Share
    is_complete: bool


@dataclass(frozen=True)
class Impossible:
    """The impossible samples of one explainer on a table, over all instances at the largest n.

    `value_share` of the samples have an impossible value, `pair_share` an impossible pair, and
    `share` either or a broken one of the `groups`.
    The `real_` shares are the leave-one-out rates among the reference's own rows,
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
    groups: tuple[ImpossibleGroup, ...] = ()


@dataclass(frozen=True)
class MissingNumbers:
    """How many cells of a numeric column were missing, and so were embedded as its median."""

    column: Key
    in_reference: Count
    in_instances: Count


@dataclass(frozen=True)
class Note:
    """A fault of an explainer, as whole sentences, and on how many instances it showed.

    `explainer` is empty if the note is about the model or the data. If it `is_blind_spot`, the
    scores cannot settle the verdict, which is at best "unsure".
    """

    explainer: str
    text: str
    n_instances: Count
    is_blind_spot: bool = False


@dataclass(frozen=True)
class Settings:
    """What it takes to repeat an audit. Objects are described in words, never stored.

    `seed` is the one that was used, also if none was given. `label.value` is None where each
    instance's predicted class was explained. `explainers` maps names to descriptions, in order.
    If the audit was run as a `command`, its advice names flags rather than arguments.
    `families` has the kind of each explainer, and `recipes` the code that builds some of them.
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
    top_k: Count | None = None
    ignore: tuple[Key, ...] = ()
    families: dict[str, str] | None = None
    recipes: dict[str, str] | None = None


@dataclass(frozen=True)
class Origin:
    """A short name of the `model`, the `date`, and fingerprints of the `data` and its `outputs`."""

    model: str
    date: str
    data: str
    outputs: str


@dataclass(frozen=True)
class AuditRecord:
    """A whole audit.

    `instances` holds every instance for the first explainer, then for the second, and so on.
    `n_reference` counts the rows that neighbors were drawn from. If `n_building` is not None, the
    user's reference was split, and that many other rows built the explainers. `columns`,
    `impossible` and `missing` are empty unless `kind` is "tabular", as are `identifiers`, the
    columns that only name their rows, and `column_names`, the explainer's names for an array's.

    `readings` is None if a release made the record that did not measure effects. Only an audit that
    was asked for `evidence` has any, under its `evidence_columns`.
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
    identifiers: tuple[Key, ...] = ()
    column_names: dict[str, str] | None = None
    origin: Origin | None = None
    readings: dict[str, Reading] | None = None
    segments: tuple[Segment, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    evidence_columns: tuple[Key, ...] = ()

    def __post_init__(self) -> None:
        if self.readings is not None and self.readings.keys() != self.settings.explainers.keys():
            raise ValueError("the readings are not those of the explainers that the settings list")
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
                    **{name: measures.value_of(name) for name in SCORES},
                    "contradicted": instance.is_contradicted,
                }
