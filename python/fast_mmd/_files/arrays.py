"""Files that store typed columns: Parquet and NumPy."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import pandas as pd

from fast_mmd._extras import import_extra
from fast_mmd._files.containers import check_unpacked_size, choose_part, reading
from fast_mmd._files.options import MAX_BINARY_BYTES, MAX_STORED_CELLS, check_shape, check_size

_NUMPY = "a NumPy array of numbers; pickled objects are never loaded"


def read_parquet(path: Path) -> pd.DataFrame:
    """Return the file's columns, without an index that pandas stored beside them."""
    parquet = import_extra("pyarrow.parquet", "files", "Reading a Parquet file")
    with path.open("rb") as file, reading("Parquet"):
        check_size(path.stat().st_size, MAX_BINARY_BYTES)
        table = parquet.ParquetFile(file)
        check_shape(table.metadata.num_rows, table.metadata.num_columns, MAX_STORED_CELLS)
        # Arrow aborts the process if a memory cap keeps it from starting a thread.
        return table.read(use_threads=False).to_pandas(use_threads=False).rename(columns=str)


def read_numpy(path: Path, name: str | None) -> pd.DataFrame:
    """Return an array's rows, flattened. Columns are numbered from 1, unless it has fields."""
    array = _load_zipped(path, name) if path.suffix.lower() == ".npz" else _load(path)
    if array.ndim == 0:
        raise ValueError("it holds a single value, not rows")
    width = math.prod(array.shape[1:])
    check_shape(len(array), width, MAX_STORED_CELLS)
    with reading(_NUMPY):
        array = np.array(array, dtype=array.dtype.newbyteorder("="))
        if array.dtype.names:
            return pd.DataFrame(array)
        return pd.DataFrame(array.reshape(len(array), width), columns=range(1, width + 1))


def _load(path: Path) -> np.ndarray:
    check_size(path.stat().st_size, MAX_BINARY_BYTES)
    with path.open("rb") as file, reading(_NUMPY):
        return np.lib.format.read_array(file, allow_pickle=False)


def _load_zipped(path: Path, name: str | None) -> np.ndarray:
    with path.open("rb") as file:
        with reading(_NUMPY):
            check_unpacked_size(file)
            arrays = np.load(file, allow_pickle=False)
        with arrays:
            name = choose_part(arrays.files, name, "array")
            with reading(_NUMPY):
                return np.asarray(arrays[name])
