"""What a pipeline's last step sees of a table, and which column is behind each of its features."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fast_mmd._containers import is_from, is_sparse
from fast_mmd._containers.frames import as_frame, has_names, is_nullable
from fast_mmd._domains import Batch, TableSchema
from fast_mmd._domains.estimators import estimator_of, library_of, own_columns
from fast_mmd._domains.model import model_failures

#: The owner of a feature that follows from none of the explained columns.
NO_OWNER = -1

_PROBED_ROWS, _PROBED_NUMBERS, _PROBED_CATEGORIES = 3, 16, 1_000
_COLUMNS_PER_PROBE = 20


class MixedColumnsError(ValueError):
    """A feature follows from several columns, so its weight belongs to none of them."""


class Encoding:
    """The `steps` of any pipelines within `model`, and the `last` estimator that they feed.

    Real `rows`, with the ignored cells `held`, serve to try the steps out. `path` and `code` are
    the Python expressions for `last` and for its input, given `model` and `data`.
    """

    def __init__(self, model: Any, schema: TableSchema, rows: Batch, held: Batch = None) -> None:
        self.schema, self._rows = schema, rows
        self._held = None if held is None else held[:1]
        self.own_columns = own_columns(model, schema.given_names) if schema.form.has_names else None
        self.steps: list[Any] = []
        last = estimator_of(model)
        self.path, self.code = "model" if last is model else "model.__self__", "data"
        self.transforms_target = False
        while True:
            if is_from(last, "sklearn.pipeline", "Pipeline"):
                self.steps += [step for _, step in last.steps[:-1] if hasattr(step, "transform")]
                if len(last) > 1:
                    self.code = f"{self.path}[:-1].transform({self.code})"
                last, self.path = last[-1], f"{self.path}[-1]"
            elif is_from(last, "sklearn.compose", "TransformedTargetRegressor"):
                last, self.path = last.regressor_, f"{self.path}.regressor_"
                self.transforms_target = True
            elif hasattr(last, "best_estimator_"):
                last, self.path = last.best_estimator_, f"{self.path}.best_estimator_"
            else:
                break
        self.last = last

    def transform(self, rows: pd.DataFrame, held: Batch) -> Any:
        """Return conformed rows exactly as the last step gets them."""
        features = self.schema.present(rows, held, self.own_columns)
        with model_failures(lambda: "rows of the table, to see how it encodes them."):
            for step in self.steps:
                features = step.transform(features)
        return features

    def features(self, rows: pd.DataFrame, held: Batch) -> Any:
        """Return the last step's input in a form that shap reads."""
        features = self.transform(rows, held)
        if is_sparse(features) and library_of(self.last) == "xgboost":
            # To XGBoost, what a sparse matrix leaves out is missing rather than 0.
            entries, features = features.tocoo(), np.full(features.shape, np.nan)
            features[entries.row, entries.col] = entries.data
        return readable(features)

    @cached_property
    def width(self) -> int:
        """How many features the last step has."""
        return self.features(self._rows[:1], self._held).shape[1]

    @cached_property
    def names(self) -> list[str]:
        """The names of those features, if the steps know them."""
        with suppress(Exception):  # A step may lack the method, or refuse these names.
            names = self.steps[0].get_feature_names_out()
            for step in self.steps[1:]:
                names = step.get_feature_names_out(names)
            return list(names)
        return []

    def owners_of(self, names: list[Any]) -> np.ndarray:
        """Return the position of each of the table's columns `names` among the explained ones."""
        places = {name: j for j, name in enumerate(self.schema.names)}
        return np.array([places.get(name, NO_OWNER) for name in names], dtype=int)

    @cached_property
    def owners(self) -> np.ndarray:
        """For each feature, the position of the explained column that it follows from."""
        if not self.steps:
            return self.owners_of(self.own_columns or self.schema.given_names)
        owners = self._probe(self._rows)
        if self.names:  # The rows may lack a category that the encoder knows.
            unseen = np.flatnonzero(owners == NO_OWNER)
            owners[unseen] = self.owners_of([self._named_after(self.names[i]) for i in unseen])
        return owners

    def owners_with(self, instances: pd.DataFrame, values: np.ndarray) -> np.ndarray:
        """Return `owners`, completed from `instances` if one of their `values` would be lost."""
        is_lost = self.owners == NO_OWNER
        if not (self.steps and values[:, is_lost].any()):
            return self.owners
        rows = pd.concat([instances, self._rows[:_PROBED_NUMBERS]], ignore_index=True)
        return np.where(is_lost, self._probe(rows), self.owners)

    def _probe(self, rows: pd.DataFrame) -> np.ndarray:
        """Vary one column at a time in a few of `rows`, and see which features move."""
        schema, codes = self.schema.encode_all(rows)
        starts = codes[np.linspace(0, len(codes) - 1, _PROBED_ROWS, dtype=int)]
        blocks = []
        for j, cells in enumerate(codes.T):
            values = np.unique(cells)
            size = min(
                len(values), _PROBED_CATEGORIES if j in schema.categories else _PROBED_NUMBERS
            )
            block = np.repeat(starts, size, axis=0)
            spread = values[np.linspace(0, len(values) - 1, size, dtype=int)]
            block[:, j] = np.tile(spread, _PROBED_ROWS)
            blocks.append(block)
        moves = []
        for first in range(0, len(blocks), _COLUMNS_PER_PROBE):
            group = blocks[first : first + _COLUMNS_PER_PROBE]
            features = as_numbers(self.features(schema.decode(np.vstack(group)), self._held))
            for own in np.split(features, np.cumsum([len(block) for block in group[:-1]])):
                own = own.reshape(_PROBED_ROWS, -1, own.shape[1])
                is_still = np.isclose(own, own[:, :1], rtol=1e-9, atol=0, equal_nan=True)
                moves.append(~is_still.all(axis=(0, 1)))
        n_owners = np.sum(moves, axis=0)
        if (n_owners > 1).any():
            raise MixedColumnsError(
                "the pipeline mixes columns, as PCA does, so weights of its last step belong to no "
                "one column: explain the whole pipeline, for example with shap.KernelExplainer"
            )
        return np.where(n_owners, np.argmax(moves, axis=0), NO_OWNER)

    def _named_after(self, feature: str) -> Any:
        """Return the column with the longest name that fits one such as "encoder__plan_full"."""
        spelled = {
            name if isinstance(name, str) else f"x{name}": name for name in self.schema.given_names
        }
        fitting = [it for it in spelled if re.search(f"(^|__){re.escape(it)}(_|$)", feature)]
        return spelled[max(fitting, key=len)] if fitting else None


def sum_by_owner(values: np.ndarray, owners: np.ndarray, n_columns: int) -> np.ndarray:
    """Sum `values`, by row, feature and perhaps output, over the features of each column."""
    # Adding to -0.0 changes no bit of a value, and a checkpoint knows weights by their bits.
    sums = np.full((len(values), n_columns, *values.shape[2:]), -0.0)
    is_owned = owners != NO_OWNER
    np.add.at(sums.swapaxes(0, 1), owners[is_owned], values[:, is_owned].swapaxes(0, 1))
    return sums


def readable(rows: Any) -> Any:
    """Return rows as shap reads them: a dense array, or a pandas frame with NumPy's numbers."""
    if not has_names(rows):
        return rows.toarray() if is_sparse(rows) else rows
    frame = rows if isinstance(rows, pd.DataFrame) else as_frame(rows, "the model's input")
    nullable = [name for name, t in frame.dtypes.items() if is_nullable(t) and t.kind in "biuf"]
    return frame.astype(dict.fromkeys(nullable, float)) if nullable else frame


def as_numbers(table: Any) -> np.ndarray:
    """Return any table as floats, with codes in place of a column that holds no numbers."""

    def numbers(cells: pd.Series) -> np.ndarray:
        try:
            return cells.astype(object).where(cells.notna(), np.nan).to_numpy(float)
        except (TypeError, ValueError):
            return pd.factorize(cells)[0].astype(float)

    table = readable(table)
    try:
        return np.asarray(table, dtype=float)
    except (TypeError, ValueError):
        return np.column_stack([numbers(cells) for _, cells in pd.DataFrame(table).items()])
