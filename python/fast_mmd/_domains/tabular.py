"""Tables with numeric and categorical columns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from fast_mmd._containers import load
from fast_mmd._containers.frames import as_frame
from fast_mmd._domains.base import Matrix, Positions, digest
from fast_mmd._domains.columns import UNKNOWN, Column, category_name
from fast_mmd._domains.forms import Form
from fast_mmd._domains.schema import Categorical, TableSchema
from fast_mmd._wording import listing

#: The height of a one-hot entry, so that two categories lie one standard deviation apart.
ONE_HOT = 2**-0.5

_BATCH_ROWS = 10_000
_MAX_DENSE_CATEGORIES = 512


@dataclass(frozen=True, eq=False)
class TabularDomain:
    """A table's schema and its numeric columns' statistics. Rows are conformed DataFrames.

    The three arrays have an entry for each column of `schema.numeric`.
    """

    schema: TableSchema
    median: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    kind: Literal["tabular"] = "tabular"

    @classmethod
    def fit(
        cls,
        data: Any,
        name: str,
        categorical: Categorical = None,
        form: Form | None = None,
        ignore: Categorical = None,
    ) -> tuple[TabularDomain, pd.DataFrame]:
        """Return the domain of the table `data`, which errors call `name`, and its rows.

        `form` is that of the user's table, if `data` has been converted from it already.
        """
        frame = as_frame(data := load(data), name)
        schema = TableSchema.fit(frame, name, categorical, form or Form.of(data), ignore)
        return cls._of(schema, schema.conform(frame, name))

    @classmethod
    def _of(cls, schema: TableSchema, rows: pd.DataFrame) -> tuple[TabularDomain, pd.DataFrame]:
        numbers = rows.iloc[:, schema.numeric].to_numpy(float)
        missing = np.isnan(numbers)
        # In units of a power of two near each column's largest value, which is exact, squares
        # neither overflow nor vanish.
        largest = np.fmax.reduce(np.abs(numbers), axis=0, initial=0)
        unit = np.ldexp(1.0, np.frexp(largest)[1] - 1)
        numbers = numbers / unit
        numbers[:, missing.all(axis=0)] = 0
        median = np.nanmedian(numbers, axis=0)
        np.copyto(numbers, median, where=missing)
        # The standard deviation of equal values can be rounding noise rather than 0.
        scale = numbers.std(axis=0) * unit
        scale[(np.ptp(numbers, axis=0) == 0) | (scale == 0)] = 1
        return cls(schema, median * unit, numbers.mean(axis=0) * unit, scale), rows

    def refit(self, rows: pd.DataFrame) -> tuple[TabularDomain, pd.DataFrame]:
        """Return what `fit` gives for other conformed rows."""
        columns = tuple(
            column if column.categories is None else Column.fit(cells, "data", categorical=True)
            for column, (_, cells) in zip(self.schema.columns, rows.items(), strict=True)
        )
        schema = replace(self.schema, columns=columns)
        return self._of(schema, schema.conform(rows, "data"))

    @property
    def categorical(self) -> list[Hashable]:
        return [self.schema.names[j] for j in self.schema.categories]

    def collect(self, data: Any, name: str) -> pd.DataFrame:
        return self.schema.conform(data, name)

    def take(self, rows: pd.DataFrame, positions: Positions) -> pd.DataFrame:
        taken = rows.take(np.asarray(positions, dtype=np.intp))
        taken.index = pd.RangeIndex(len(taken))  # `reset_index` would copy it again.
        return taken

    def batches(self, rows: pd.DataFrame, size: int | None = None) -> Iterator[pd.DataFrame]:
        size = min(size or _BATCH_ROWS, _BATCH_ROWS)
        for start in range(0, len(rows), size):
            yield rows.iloc[start : start + size].reset_index(drop=True)

    def held(self, data: Any, name: str) -> pd.DataFrame | None:
        return self.schema.held(data, name)

    def describe(self, sent: Any) -> str:
        kind = f"{sent.dtype} array" if isinstance(sent, np.ndarray) else type(sent).__name__
        text = f"a {kind} of shape {sent.shape}."
        if isinstance(sent, np.ndarray) and self.schema.categories:
            text += " One array holds all columns, so cast the codes of categories in the model."
        elif whole := [
            column.name
            for column in self.schema.columns
            if column.categories is None and column.dtype.kind in "iu"
        ]:
            text += (
                f" The integers of {listing(whole)} are sent as floats, since samples have "
                "fractions. Declare those that are codes categorical, to keep their type."
            )
        return text

    def present(self, batch: pd.DataFrame) -> Any:
        return self.schema.present(batch)

    def digests(self, batch: pd.DataFrame) -> np.ndarray:
        schema, codes = self.schema.encode_all(batch)
        # NaN and zero each have several bit patterns, which must all hash alike.
        cells = np.where(np.isnan(codes), np.nan, codes + 0.0).view(np.uint64)
        for j, categories in schema.categories.items():
            column = codes[:, j].astype(int).tolist()
            names = {code: category_name(categories[code]) for code in set(column)}
            hashes = {code: digest(name.encode(errors="replace")) for code, name in names.items()}
            cells[:, j] = [hashes[code] for code in column]
        # This is `digest` of each row, without making a NumPy scalar of each.
        joined = b"".join([sha256(row).digest()[:8] for row in cells])
        return np.frombuffer(joined, "<u8").astype(np.uint64)

    def default_embedding(self, reference: Any) -> tuple[Callable[[pd.DataFrame], Matrix], str]:
        return self.embed, "standardized numbers and one-hot categories"

    def including(self, rows: pd.DataFrame) -> TabularDomain:
        """Return this domain with any new categories in `rows` coded after the old ones."""
        return replace(self, schema=self.schema.including(rows))

    def filled_codes(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the encoded rows, with its column's median for each missing number."""
        return self.filled(self.schema.encode(rows))

    def filled(self, codes: np.ndarray) -> np.ndarray:
        """Return encoded rows with its column's median for each missing number.

        If none is missing, that is `codes` itself and not a copy.
        """
        missing = np.isnan(codes)
        if not missing.any():
            return codes
        medians = np.zeros(codes.shape[1])
        medians[self.schema.numeric] = self.median
        return np.where(missing, medians, codes)

    def embed(self, rows: pd.DataFrame) -> Matrix:
        """Return the standardized numeric columns, then each categorical one as a one-hot block.

        A category that the schema lacks is all zeros. With many categories the result is sparse.
        """
        return self.embed_codes(self.filled_codes(rows))

    def embed_codes(self, codes: np.ndarray) -> Matrix:
        """Return the embedding of rows that `filled_codes` has encoded."""
        numbers = self.standardize(codes)
        if not self.schema.categories:
            return numbers
        one_hot = self.one_hot(codes) * ONE_HOT
        if one_hot.shape[1] <= _MAX_DENSE_CATEGORIES:
            return np.hstack([numbers, one_hot.toarray()])
        return sparse.hstack([sparse.csr_array(numbers), one_hot], format="csr")

    def standardize(self, codes: np.ndarray) -> np.ndarray:
        """Return the numeric columns of `codes` in standard deviations from their means."""
        return (codes[:, self.schema.numeric] - self.mean) / self.scale

    def slots(self, codes: np.ndarray) -> np.ndarray:
        """Return each categorical cell's place among the categories of all columns, or UNKNOWN."""
        cells = codes[:, list(self.schema.categories)].astype(np.int32)
        return np.where(cells == UNKNOWN, UNKNOWN, cells + self._block_starts[:-1])

    def one_hot(self, codes: np.ndarray) -> Matrix:
        """Return a sparse matrix with a 1 in the slot of each known category."""
        slots = self.slots(codes)
        known = slots != UNKNOWN
        row_starts = np.append(0, known.sum(axis=1).cumsum()).astype(np.int32)
        return sparse.csr_array(
            (np.ones(known.sum()), slots[known], row_starts),
            shape=(len(codes), self._block_starts[-1]),
        )

    @cached_property
    def embedded_columns(self) -> np.ndarray:
        """For each column of the embedding, the position of the table's column behind it."""
        one_hot = [j for j, categories in self.schema.categories.items() for _ in categories]
        return np.array(self.schema.numeric + one_hot)

    @cached_property
    def _block_starts(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.schema.categories.values())], dtype=np.int32)
