"""The file of weights that `--attributions` names."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd

from fast_mmd._files.formats import read_source
from fast_mmd._files.names import find_name, named_among
from fast_mmd._files.options import TableOptions
from fast_mmd._files.tables import typed_frames
from fast_mmd._wording import count, listing, quoted


def read_attributions(
    path: Path, options: TableOptions, rows: pd.DataFrame, left_out: list[str]
) -> pd.DataFrame:
    """Return a weight for each cell of `rows`. The file may also have the columns `left_out`.

    `options` are the data's, of which those about how text is written apply here too.
    """
    options = TableOptions(
        separator=options.separator, decimal=options.decimal, encoding=options.encoding
    )
    source = read_source(path, options)
    names: list[Hashable] = list(source.columns)
    if source.has_header:
        own = [find_name(names, str(name), f"{path}: the model's column") for name in rows]
        if unknown := [name for name in names if name not in [*own, *named_among(names, left_out)]]:
            raise ValueError(
                f"{path} has weights for {listing(unknown)}, which the model does not read. Remove "
                "them or, for columns that were encoded, sum the weights of each original column."
            )
        names = own
    (weights,) = typed_frames([source], names, [], options)
    if weights.shape != rows.shape:
        raise ValueError(
            f"{path} has {count(len(weights), 'row')} of {count(len(names), 'weight')}, but "
            f"--attributions needs one row for each of the data's {len(rows):,}, with a weight "
            f"for each of the model's {count(rows.shape[1], 'column')}"
        )
    numbers = weights[names].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if not np.isfinite(numbers).all():
        row, column = np.argwhere(~np.isfinite(numbers))[0]
        raise ValueError(
            f"{path}: row {weights.index[row]}, column {quoted(names[column])}: the weight is not "
            "a finite number. Give 0 to a column that has no weight."
        )
    return pd.DataFrame(numbers, rows.index, rows.columns)
