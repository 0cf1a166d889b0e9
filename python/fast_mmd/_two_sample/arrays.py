"""Samples as the arrays that the engine reads, which itself checks sizes and looks for NaN."""

from __future__ import annotations

import math
import numbers
from collections import Counter
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fast_mmd import _containers as containers

if TYPE_CHECKING:
    from fast_mmd._core import _Csr, _Floats, _Rows


def as_samples(**samples: Any) -> list[_Rows]:
    """Convert samples, keyed by argument name, to rows with the same columns and storage."""
    views = zip(samples, as_views(**samples), strict=True)
    matrices = [as_csr(v) if isinstance(v, tuple) else as_matrix(name, v) for name, v in views]
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return matrices
    return [to_csr(matrix) if isinstance(matrix, np.ndarray) else matrix for matrix in matrices]


def as_views(**samples: Any) -> list[Any]:
    """Give samples the same columns, as arrays of real numbers or the parts of CSR matrices.

    Arrays and CSR matrices keep their types and layout, so they are not copied.
    """
    views = []
    first_frame: tuple[str, list[Any]] | None = None
    for name, sample in samples.items():
        if (columns := containers.column_names(sample)) is None:
            views.append(as_view(name, sample))
        else:
            first_frame = first_frame or (name, columns)
            order = _column_order(name, columns, *first_frame)
            views.append(_from_frame(name, containers.load(sample), columns, order))
    return views


def as_view(name: str, sample: Any, first_row: int = 0) -> Any:
    """Do the same for rows without names, which errors count from `first_row`."""
    if type(sample) is not np.ndarray and containers.is_sparse(sample := containers.load(sample)):
        return _from_sparse(name, sample)
    return _as_real(name, sample, first_row)


def count_rows(rows: _Rows) -> int:
    return len(rows[0]) - 1 if isinstance(rows, tuple) else len(rows)


def stored_values(rows: _Rows) -> _Floats:
    return rows[2] if isinstance(rows, tuple) else rows.ravel()


def as_matrix(name: str, values: Any) -> Any:
    """Convert dense values to a C-ordered float64 matrix, with further axes flattened per row."""
    return _as_floats(_flattened(_as_real(name, values)))


def _as_real(name: str, values: Any, first_row: int = 0) -> Any:
    if type(values) is np.ndarray and values.ndim and values.dtype.kind in "biuf":
        return values
    if containers.is_sparse(values):
        raise TypeError(f"{name} must be dense; pass {name}.toarray()")
    try:
        array = containers.as_array(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"{name} is not an array of numbers with rows of equal length, in main memory: {error}"
        ) from error
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array with one row per observation, not {values!r:.60}")
    if masked := containers.first_masked(array):
        refuse_missing(name, "a masked value", first_row + masked[0], masked[1])
    if array.dtype.kind in "biuf":
        return np.asarray(array)
    # One word in a list turns its numbers into text too, which would hide the culprit.
    array = _flattened(np.asarray(values, object) if array.dtype.kind in "USc" else array)
    return _from_objects(name, array, range(array.shape[1]))


def _flattened(array: Any) -> Any:
    return array if array.ndim == 2 else array.reshape(len(array), math.prod(array.shape[1:]))


def as_vector(name: str, values: Any) -> _Floats:
    """Convert a flat sequence of numbers."""
    matrix = as_matrix(name, values)
    if matrix.shape[1] != 1:
        raise ValueError(f"{name} must be one-dimensional, but has {matrix.shape[1]} columns")
    return matrix[:, 0]


def _as_floats(array: Any) -> _Floats:
    array = np.ascontiguousarray(array, dtype=np.float64)
    return array if array.flags.aligned else array.copy()


def _from_objects(name: str, matrix: Any, columns: Any) -> _Floats:
    """Convert cell by cell, so that the first one that is not a real number can be named."""
    floats = np.empty(matrix.shape)
    for (row, position), cell in np.ndenumerate(matrix):
        column = columns[position]
        if cell is None or type(cell).__name__ == "NAType":
            refuse_missing(name, "a missing value", row, column)
        is_real = isinstance(cell, (numbers.Real, np.bool_, Decimal))
        if not is_real or isinstance(cell, np.timedelta64):
            cell = cell.item() if isinstance(cell, (np.str_, np.complexfloating)) else cell
            kind = "text" if isinstance(cell, (str, bytes)) else f"a {type(cell).__name__} value"
            raise TypeError(
                f"{name} has {kind} at row {row}, column {column!r}: {cell!r:.60}; "
                "encode it as real numbers or drop the column"
            )
        try:
            floats[row, position] = cell
        except OverflowError:
            floats[row, position] = math.inf
    return floats


def refuse_missing(name: str, what: str, row: int, column: object) -> NoReturn:
    raise ValueError(
        f"{name} has {what} at row {row}, column {column!r}; drop or impute such values"
    )


def _column_order(name: str, columns: list[Any], first_name: str, wanted: list[Any]) -> list[int]:
    """The positions among `columns` of the first frame's."""
    if columns == wanted:
        return list(range(len(columns)))
    for owner, names, others in ((name, columns, set(wanted)), (first_name, wanted, set(columns))):
        if extra := [column for column in names if column not in others]:
            raise ValueError(
                f"{first_name} and {name} have different columns: only {owner} has "
                f"{', '.join(map(repr, extra[:5]))}{', ...' if extra[5:] else ''}; select the same "
                "columns in both, or pass arrays to match them by position"
            )
        if repeated := [column for column, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"{owner} has several columns named {repeated[0]!r}, so {first_name} and {name} "
                "cannot be matched by name; rename them"
            )
    positions = {column: position for position, column in enumerate(columns)}
    return [positions[column] for column in wanted]


def _from_frame(name: str, frame: Any, columns: list[Any], order: list[int]) -> Any:
    dtypes = list(getattr(frame, "dtypes", ()))
    if dtypes and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return _from_sparse(name, frame.sparse.to_coo().tocsr()[:, order])
    if (matrix := containers.numeric_matrix(frame)) is None:
        matrix = np.empty((len(frame), len(columns)), order="F")
        for j, cells in enumerate(map(containers.as_array, containers.columns_of(frame))):
            if cells.ndim != 1:
                raise TypeError(f"{name} has nested values in column {columns[j]!r}; unnest them")
            if cells.dtype.kind not in "biuf":
                cells = _from_objects(name, cells[:, None], [columns[j]])[:, 0]
            matrix[:, j] = cells
    matrix = _as_floats(matrix if order == sorted(order) else matrix[:, order])
    if not np.isfinite(matrix).all():
        row, position = np.argwhere(~np.isfinite(matrix))[0]
        what = "a missing value (NaN)" if np.isnan(matrix[row, position]) else "infinity"
        refuse_missing(name, what, row, columns[order[position]])
    return matrix


def _from_sparse(name: str, matrix: Any) -> Any:
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} has {matrix.dtype} values; convert them to real numbers")
    if matrix.ndim != 2:
        matrix = matrix.tocoo().reshape((matrix.shape[0], math.prod(matrix.shape[1:])))
    matrix = matrix.tocsr()
    starts, n_stored = matrix.indptr, matrix.indptr[-1]
    fits = starts[0] == 0 and n_stored <= min(len(matrix.indices), len(matrix.data))
    if not fits or (starts[1:] < starts[:-1]).any():
        raise ValueError(
            f"{name} is a damaged sparse matrix: its indices do not fit its shape; rebuild it"
        )
    return starts, matrix.indices[:n_stored], matrix.data[:n_stored], matrix.shape[1]


def as_csr(parts: Any) -> _Csr:
    """Convert `(indptr, indices, data, n_columns)` to the engine's types."""
    starts, columns, values, n_columns = parts
    starts, columns = (np.require(part, np.int64, ["C", "A"]) for part in (starts, columns))
    return starts, columns, _as_floats(values), n_columns


def take_rows(rows: Any, positions: Any) -> _Rows:
    """Return some rows of a matrix, or of `(indptr, indices, data, n_columns)`."""
    if not isinstance(rows, tuple):
        return rows[positions]
    starts, columns, values, n_columns = rows
    lengths = starts[positions + 1] - starts[positions]
    new_starts = np.concatenate([[0], lengths.cumsum()])
    stored = np.arange(new_starts[-1]) + np.repeat(starts[positions] - new_starts[:-1], lengths)
    return as_csr((new_starts, columns[stored], values[stored], n_columns))


def to_csr(matrix: _Floats) -> _Csr:
    """Keep a dense matrix's values that are not 0."""
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return starts.astype(np.int64), columns.astype(np.int64), matrix[rows, columns], matrix.shape[1]
