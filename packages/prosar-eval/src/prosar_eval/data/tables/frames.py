"""DataFrames as tables."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from prosar_eval.data.limits import check_size, check_width
from prosar_eval.data.options import ReadOptions
from prosar_eval.data.tables.cells import TEXT, Table, column_names, tidy_text


def frame_table(frame: pd.DataFrame, options: ReadOptions) -> Table:
    """A DataFrame as a table, in which its index is further columns."""
    check_size(*frame.shape)
    check_width(frame.shape[1], options)
    if frame.empty:
        raise ValueError(f"the table is empty: {frame.shape[0]} rows, {frame.shape[1]} columns")
    named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    labels = ("_".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns)
    names = column_names([label.strip() for label in labels], named=named)
    columns = {name: column for name, (_, column) in zip(names, frame.items(), strict=True)}
    levels = {name: level for name, level in _levels(frame.index).items() if name not in columns}
    typed = {name: _typed(column).array for name, column in (columns | levels).items()}
    return Table(pd.DataFrame(typed, copy=False), options, [], named=named, levels=tuple(levels))


def _levels(index: pd.Index) -> dict[str, pd.Series]:
    """The index's levels by name; none for bare row numbers."""
    if index.name is None and types.is_integer_dtype(index):
        return {}
    unnamed = [f"level_{level}" for level in range(index.nlevels - 1)] + ["index"]
    return {
        unnamed[level] if name is None else str(name): pd.Series(index.get_level_values(level))
        for level, name in enumerate(index.names)
    }


def _typed(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.Series(pd.PeriodIndex(column).to_timestamp())
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column))
    if column.dtype.kind in "biufcmM":
        return column
    if types.infer_dtype(column) == "bytes":  # text from an older database, or truly binary
        column = column.str.decode("utf-8", errors="backslashreplace")
    return pd.Series(pd.array(tidy_text(pa.array(column.astype(TEXT))), dtype=TEXT))
