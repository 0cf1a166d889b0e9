"""The user's weights or lists of reasons, matched to the rows and columns of a table."""

from __future__ import annotations

import sys
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from fast_mmd._containers import as_array, column_names, is_from, is_missing, is_sparse
from fast_mmd._containers.frames import as_frame, has_names
from fast_mmd._domains import Batch, TableSchema
from fast_mmd._domains.estimators import library_of
from fast_mmd._explainers.encoding import (
    Encoding,
    MixedColumnsError,
    readable,
    sum_by_owner,
)
from fast_mmd._explainers.layouts import CLASSES_FIRST, Layout, layouts
from fast_mmd._explainers.own_data import OwnData
from fast_mmd._wording import listing

#: Listed reasons weigh 1, less this for each place down the list, which keeps their order.
RANK_STEP = 1e-6


class Weights(NamedTuple):
    """`values` by row, column and perhaps output, any `totals` that they add up to, and `notes`."""

    values: np.ndarray
    totals: np.ndarray | None = None
    notes: tuple[str, ...] = ()


class _Order(NamedTuple):
    """What the weights' positions may stand for: the columns `names`, or with None the features."""

    names: list[Any] | None
    description: str


_ENCODED = _Order(None, "as the features of the pipeline's last step")
_FITTED = "in the order that the model was fitted on"
_MISLABELED = (
    "The SHAP values are not in the order of their own feature_names, so shap's plots of them name "
    "the wrong columns. The audit read them {}."
)
_BY_POSITION = (
    "The weights were matched to the columns by position alone. They were read {}, but could also "
    "be read {}. To be sure, give a shap.Explanation, or a frame with the names of the columns or "
    "of the features."
)
_OTHER_DATA = (
    "The SHAP values' own copy of the data does not fit the instances' columns in this order. They "
    "were read {}: check that they are for these rows and columns."
)


@dataclass(frozen=True, eq=False)
class WeightReader:
    """Reads the weights of conformed `rows`, whose columns the user gave in `order`.

    `held` are the rows' ignored cells, and `name` is what errors call the weights.
    """

    encoding: Encoding
    rows: pd.DataFrame
    held: Batch
    name: str
    order: list[Any]

    def read(self, given: Any, *, is_model_first: bool = True) -> Weights:
        """Read a `shap.Explanation`, a frame or an array, and note any doubt about its columns.

        Names decide, unless an explanation's own data shows otherwise. Bare positions follow the
        model's own columns if it `is_model_first`, and else `order`.
        """
        orders = self._orders(is_model_first)
        if is_from(given, "shap", "Explanation"):
            read = self._read_explanation(given, orders)
        else:
            given = as_frame(given, self.name) if has_names(given) else given
            names = column_names(given) or []
            # Text says nothing about the columns of an array.
            is_matched = self._schema.form.has_names or not any(isinstance(n, str) for n in names)
            if is_matched and names != list(range(len(names))):
                orders = [self._named(names) or self._refuse_names(names)]
            readings = self._readings(self._as_floats(given), orders)
            if isinstance(given, list) and np.ndim(given[0]) == 2:  # One array for each class
                readings.sort(key=lambda reading: CLASSES_FIRST not in reading[1].description)
            order, layout = readings[0]
            values = self._by_column(order, layout)
            totals = None if layout.bias is None else _totals(layout.values, layout.bias)
            read = Weights(values, totals, self._doubts(values, readings))
        if not np.isfinite(read.values).all():
            row, column = np.argwhere(~np.isfinite(read.values))[0, :2]
            raise ValueError(
                f"{self.name} must be finite, but row {row} has NaN or infinity for column "
                f"{self._schema.names[column]!r}: give 0 to a column that has no weight"
            )
        return read

    def _read_explanation(self, given: Any, orders: list[_Order]) -> Weights:
        names = [] if given.feature_names is None else list(given.feature_names)
        # shap calls the columns of an array "Feature 0" and so on.
        is_named = self._schema.form.has_names and names[:1] not in ([], ["Feature 0"])
        named = self._named(names) if is_named else None
        orders = [named] if named else orders
        data = OwnData.of(given, self._schema, self.rows)
        shown = self._catboosts_order(given, named) or (data and self._shown_by(data, orders))
        if is_named and not named and shown is not _ENCODED:
            self._refuse_names(names)
        readings = self._readings(self._as_floats(given.values), [shown] if shown else orders)
        order, layout = readings[0]
        values = self._by_column(order, layout)
        notes = self._doubts(
            values, [it for it in readings if it[1].description == layout.description]
        )
        if shown and named and len(names) == layout.values.shape[1]:
            if not np.array_equal(values, self._by_column(named, layout)):
                notes += (_MISLABELED.format(order.description),)
        elif data and not shown and self._fits(data, order) and data.contradicts(order.names or []):
            notes += (_OTHER_DATA.format(order.description),)
        base = np.nan if given.base_values is None else given.base_values
        return Weights(values, _totals(layout.values, base), notes)

    @property
    def _schema(self) -> TableSchema:
        return self.encoding.schema

    def _as_floats(self, given: Any) -> np.ndarray:
        if isinstance(given, list) and any(map(is_sparse, given)):
            given = list(map(readable, given))
        try:
            cells = as_array(given.toarray() if is_sparse(given) else given, float)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{self.name} must be numbers, one for each column ({error})") from None
        return np.atleast_1d(np.ma.filled(cells, np.nan))

    def _named(self, names: list[Any]) -> _Order | None:
        if set(self._schema.names) <= set(names) <= set(self._schema.given_names):
            return _Order(names, "by their names")
        return _ENCODED if self.encoding.steps and names == self.encoding.names else None

    def _refuse_names(self, names: list[Any]) -> NoReturn:
        if unknown := [column for column in names if column not in self._schema.given_names]:
            raise ValueError(
                f"{self.name} must be for the columns of reference, which lacks "
                f"{listing(unknown)}. Drop a bias column. For columns that were encoded, sum the "
                "weights of each original column, or give the pipeline as model and name them as "
                "its get_feature_names_out() does."
            )
        lacking = [column for column in self._schema.names if column not in names]
        raise ValueError(f"{self.name} must have a weight for {listing(lacking)} too, if only 0")

    def _orders(self, is_model_first: bool) -> list[_Order]:
        """Return all that bare positions may stand for, the likeliest first."""
        schema, own = self._schema, self.encoding.own_columns
        orders = [_Order(schema.given_names, "in the order of reference")]
        if set(schema.names) <= set(self.order) <= set(schema.given_names):
            orders.insert(0, _Order(self.order, "in the order of the instances"))
        orders.append(_Order(schema.names, "without the ignored columns"))
        if own:
            fitted = _Order(own, _FITTED)
            orders.insert(0 if is_model_first else len(orders), fitted)
        return [*orders, _ENCODED] if self.encoding.steps else orders

    def _readings(self, array: np.ndarray, orders: list[_Order]) -> list[tuple[_Order, Layout]]:
        """Return the likeliest way to read `array`, and any others that are as likely."""
        n_rows, encoding, last = len(self.rows), self.encoding, self.encoding.last
        n_classes = len(getattr(last, "classes_", ()))
        readings = []
        for order in orders:
            width = encoding.width if order.names is None else len(order.names)
            found = list(layouts(array, n_rows, width))
            if n_rows == 1 and not found:  # One row may lack its axis.
                found = list(layouts(array[None], 1, width))
            # In a pipeline, only the last step can have given a bias.
            may_have_bias = order.names is None or not encoding.steps
            readings += [(order, it) for it in found if it.bias is None or may_have_bias]
        if not readings:
            raise ValueError(
                f"{self.name} must have the shape ({n_rows}, {len(self._schema.names)}), with a "
                f"row for each instance and a weight for each column, not {array.shape}. Any axis "
                "of classes goes last. For columns that were encoded, give the pipeline as model, "
                "or sum the weights of each original column."
            )

        def oddness(layout: Layout) -> tuple[bool, int]:
            is_odd = n_classes > 0 and layout.n_outputs not in (1, n_classes)
            if layout.bias is None:
                return is_odd, 1
            if layout.bias.any() and np.ptp(layout.values, axis=0).any():
                return is_odd, 0  # Only this column is the same for all rows.
            return is_odd, 1 if layout.bias.any() and library_of(last) else 2

        least = min(oddness(layout) for _, layout in readings)
        return [reading for reading in readings if oddness(reading[1]) == least]

    def _by_column(self, order: _Order, layout: Layout) -> np.ndarray:
        if order.names is None:
            owners = self.encoding.owners_with(self.rows, layout.values)
        else:
            owners = self.encoding.owners_of(order.names)
        return sum_by_owner(layout.values, owners, len(self._schema.names))

    def _doubts(self, values: np.ndarray, readings: list[tuple[_Order, Layout]]) -> tuple[str, ...]:
        """Return a note if another reading gives other weights than the first one's `values`."""
        ways = [order.description + layout.description for order, layout in readings]
        for way, reading in zip(ways[1:], readings[1:], strict=True):
            with suppress(MixedColumnsError):
                if np.array_equal(self._by_column(*reading), values, equal_nan=True):
                    continue
            return (_BY_POSITION.format(ways[0], way),)
        return ()

    def _fits(self, data: OwnData, order: _Order) -> bool:
        names = order.names or []
        return len(names) == data.width and set(self._schema.names) <= set(names)

    def _shown_by(self, data: OwnData, orders: list[_Order]) -> _Order | None:
        """Return the order that an explanation's own data shows, if it shows one."""
        fitting = [(order, order.names or []) for order in orders if self._fits(data, order)]
        for order, names in fitting:
            data.check_row_order(names)
            if data.equals(self._schema.present(self.rows, self.held, names)):
                return order
        if self.encoding.steps and data.equals(self.encoding.features(self.rows, self.held)):
            return _ENCODED
        for order, names in fitting:
            if data.confirms(names):
                return order
        own = data.reordered(fitting[0][1]) if fitting else None
        return None if own is None else _Order(own, "in the order of their own data")

    def _catboosts_order(self, explanation: Any, named: _Order | None) -> _Order | None:
        """Return CatBoost's order for its own values, which keep it whatever frame it was given."""
        encoding, own = self.encoding, self.encoding.own_columns
        if library_of(encoding.last) != "catboost" or encoding.steps or not named:
            return None
        if own in (None, named.names):
            return None
        rows = encoding.features(self.rows[:3], None if self.held is None else self.held[:3])
        first = sys.modules["shap"].TreeExplainer(encoding.last)(rows).values
        theirs = np.asarray(explanation.values)[: len(first)]
        is_same = first.shape == theirs.shape and np.allclose(first, theirs)
        return _Order(own, _FITTED) if is_same else None


def _totals(values: np.ndarray, base: Any) -> np.ndarray:
    """Return what each row's values add up to for each output, or NaN if `base` does not fit."""
    totals, base = values.sum(axis=1).reshape(len(values), -1), np.asarray(base, dtype=float)
    if base.size not in (1, totals.shape[1], totals.size):
        base = np.array(np.nan)
    return totals + base.reshape(-1, min(base.size, totals.shape[1]))


def in_order_of(given: Any, labels: pd.Index) -> Any:
    """Match the rows of a frame of attributions to the instances that have these index `labels`."""
    own, positions = given.index, pd.RangeIndex(len(given))
    if len(own) != len(labels) or own.equals(labels):
        return given
    if own.is_unique and set(own) == set(labels):
        if own.equals(positions):
            raise ValueError(
                "the rows of attributions are numbered 0, 1, 2, ..., and instances has those "
                "labels in another order: give attributions.loc[instances.index] to match them by "
                "label, or attributions.set_axis(instances.index) to match them by position"
            )
        return given.loc[labels]
    if not (own.equals(positions) or labels.equals(positions)):
        raise ValueError(
            "attributions has other index labels than instances: give "
            "attributions.set_axis(instances.index) if its rows are theirs, in order"
        )
    return given


def are_names(rows: Any) -> bool:
    """Tell whether the first of the user's rows that has anything in it lists names."""
    if is_sparse(rows) or is_from(rows, "shap", "Explanation"):
        return False
    if getattr(rows, "dtype", object) in (float, np.float32):
        return False
    first = next((cell for cells in _listed(rows) for cell in cells), None)
    return isinstance(first, str)


def _listed(rows: Any) -> Iterator[Collection[Any]]:
    """Yield each row's cells, without the blanks that pad a short list in a table."""
    if column_names(rows):
        rows = as_frame(rows, "attributions").to_numpy(object)
    for row in rows:
        cells = row if isinstance(row, Iterable) and not isinstance(row, str) else [row]
        kept = [
            cell for cell in cells if not (is_missing(cell) or (isinstance(cell, str) and not cell))
        ]
        yield set(kept) if isinstance(row, (set, frozenset)) else kept


def read_reasons(given: Any, schema: TableSchema, n_rows: int, name: str) -> np.ndarray:
    """Return a weight of 1 for each listed column, less a trifle that keeps the list's order."""
    if is_from(given, "shap", "Explanation") or not isinstance(given, Iterable):
        raise TypeError(f"{name} of kind 'reasons' must list column names for each instance")
    lists = list(_listed(given))
    if len(lists) != n_rows:
        raise ValueError(
            f"{name} must have a list of reasons for each of {n_rows:,} instance(s), "
            f"not {len(lists):,} lists"
        )
    weights = np.zeros((n_rows, len(schema.names)))
    places = {column: j for j, column in enumerate(schema.names)}
    for row, names in enumerate(lists):
        for rank, reason in reversed(list(enumerate(names))):
            if not isinstance(reason, Hashable) or reason not in places:
                raise ValueError(
                    f"{name} must list columns that the audit varies ({listing(schema.names)}), "
                    f"but row {row} has {reason!r}: map each reason to its column's name"
                )
            weights[row, places[reason]] = 1 if isinstance(names, set) else 1 - RANK_STEP * rank
    return weights
