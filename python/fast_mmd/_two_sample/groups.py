"""The labels of dependent rows, numbered for the engine."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NAMES = ("x_groups", "y_groups")


class Labels(NamedTuple):
    """Each row's group. Groups are numbered from 0, alike in both samples."""

    x: NDArray[np.uint32]
    y: NDArray[np.uint32]

    def group_sizes(self) -> NDArray[np.int64]:
        """Return two rows of counts: each group's rows in x, and its rows in y."""
        n_groups = 1 + int(max(self.x.max(), self.y.max()))
        return np.array([np.bincount(numbers, minlength=n_groups) for numbers in self])

    def counts(self) -> tuple[int, int, int]:
        """Return the numbers of groups that only x has, that only y has, and that both have."""
        in_x, in_y = self.group_sizes() > 0
        return int((in_x & ~in_y).sum()), int((in_y & ~in_x).sum()), int((in_x & in_y).sum())


def number_labels(x_groups: Any, y_groups: Any, sizes: tuple[int, int]) -> Labels | None:
    """Check the labels of samples with these sizes, and number them. Without any, return None."""
    if x_groups is None and y_groups is None:
        return None
    if x_groups is None or y_groups is None:
        raise ValueError(
            "x_groups and y_groups must be given together, since groups are exchanged between the "
            "samples; a row that stands alone needs a label that no other row has"
        )
    x, y = map(_as_labels, _NAMES, (x_groups, y_groups), sizes)
    if min(sizes) < 2:
        return None  # The engine refuses such a sample by name.
    kinds = _kind(x), _kind(y)
    if kinds[0] != kinds[1] and "objects" not in kinds:
        raise TypeError(
            f"x_groups holds {kinds[0]} but y_groups holds {kinds[1]}, so no label could be "
            "matched between the samples; convert them to one type"
        )
    if x.dtype.kind == y.dtype.kind and x.dtype.kind in "biufmM":
        numbers = np.unique(np.concatenate([x, y]), return_inverse=True)[1]
    else:
        known: dict[object, int] = {}
        # As Python's objects, NumPy's finest times would be integers, which equal no other time.
        x, y = (a.astype("M8[us]") if a.dtype.kind == "M" else a for a in (x, y))
        try:
            numbers = np.array([known.setdefault(k, len(known)) for k in x.tolist() + y.tolist()])
        except TypeError as error:
            raise TypeError(
                f"x_groups and y_groups need labels such as numbers, text or tuples: {error}"
            ) from None
    return Labels(*np.split(numbers.astype(np.uint32), [len(x)]))


def _as_labels(name: str, values: Any, n_rows: int) -> Any:
    if isinstance(values, (list, tuple)):
        # NumPy would make a second axis of tuples, and text of the NaN among words.
        labels = np.fromiter(values, object, len(values))
    else:
        labels = np.asarray(values)
    if labels.ndim == 0:
        raise TypeError(
            f"{name} must hold one label per row, not be {values!r:.60}; pass the column itself"
        )
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} has shape {labels.shape} but {name[0]} has {n_rows:,} rows; "
            "give one label per row"
        )
    labels = labels.ravel()
    if labels.dtype == object:
        is_missing = np.fromiter(map(_is_missing, labels), bool, n_rows)
    else:
        is_missing = labels != labels
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        is_missing |= np.ma.getmaskarray(values).ravel()
    if is_missing.any():
        raise ValueError(
            f"{name} has a missing label at row {is_missing.argmax()}; give every row one, and a "
            "new one to a row that stands alone"
        )
    return labels


def _is_missing(label: Any) -> bool:
    # Only NaN and NaT differ from themselves, and pandas' NA cannot be compared at all.
    if label is None or type(label).__name__ == "NAType":
        return True
    return not isinstance(label, np.ndarray) and bool(label != label)


def _kind(labels: Any) -> str:
    """What the labels are, as far as it decides whether two of them can be equal."""
    kind = labels.dtype.kind
    if kind == "O":
        kinds = {np.dtype(type_).kind for type_ in set(map(type, labels))}
        kind = "i" if kinds <= set("biuf") else kinds.pop() if len(kinds) == 1 else "O"
    names = {"U": "text", "T": "text", "S": "bytes", "M": "dates", "m": "durations"}
    return "numbers" if kind in "biuf" else names.get(kind, "objects")
