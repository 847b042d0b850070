"""Rows sorted, merged where they share a step, and put in their places."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from prosar_eval.data.blocks import Floats, Integers
from prosar_eval.data.limits import all_missing
from prosar_eval.data.messages import counted, option
from prosar_eval.data.tables.cells import Table
from prosar_eval.data.tables.grid import Grid, Timeline, regular_grid


def place_in_time(
    table: Table, stamps: pd.Index, series: Integers, cells: Floats, channels: int
) -> tuple[Integers, Floats, Grid]:
    """One row for each filled step of a regular grid: its number, its values, and the grid.

    Rows with one time stamp must agree in their first `channels` cells.
    """
    key = stamps.asi8 if isinstance(stamps, pd.DatetimeIndex) else stamps.to_numpy()
    rows = np.lexsort((key, series))
    if ((np.diff(rows) < 0) & (np.diff(series[rows]) == 0)).any():
        table.note("the rows were not in time order and have been sorted")
    cells = cells[rows]
    repeat = _repeats(series[rows], key[rows])
    if repeat.any():
        how = _duplicate_rule(table, stamps, rows, cells[:, :channels], repeat)
        rows, cells = rows[~repeat], _merged(cells, repeat, how)
    line = Timeline(stamps[rows], series[rows], rows, table.where)
    grid = regular_grid(line, table.options.frequency, table.notes)
    repeat = _repeats(line.series, grid.position)
    if repeat.any():
        table.note(f"averaged {len(rows):,} rows into {counted(int((~repeat).sum()), 'step')}")
        rows, cells = rows[~repeat], _merged(cells, repeat, "mean")
        grid = replace(grid, position=grid.position[~repeat])
    if empty := sum(map(len, grid.times)) - len(rows):
        table.note(f"gaps in time: {counted(empty, 'step')} without a row, left as missing")
    return rows, cells, grid


def spread(cells: Floats, series: Integers, position: Integers) -> Floats:
    """Rows (rows, channels) at their places in a NaN array (series, time, channels)."""
    values = all_missing(int(series.max()) + 1, int(position.max()) + 1, cells.shape[1])
    values[series, position] = cells
    return values


def _repeats(series: Integers, key: NDArray[Any]) -> NDArray[np.bool_]:
    return np.append(False, (np.diff(series) == 0) & (np.diff(key) == 0))


def _merged(cells: Floats, repeat: NDArray[np.bool_], how: str) -> Floats:
    return pd.DataFrame(cells, copy=False).groupby(np.cumsum(~repeat)).agg(how).to_numpy()


def _duplicate_rule(
    table: Table, stamps: pd.Index, rows: Integers, cells: Floats, repeat: NDArray[np.bool_]
) -> str:
    count = counted(int(repeat.sum()), "row")
    if how := table.options.duplicates or (table.options.frequency and "mean"):
        table.note(f"{count} with a repeated time stamp: kept the {how} value")
        return how
    # Rows that fill each other's empty cells do not disagree.
    differ = (_merged(cells, repeat, "max") > _merged(cells, repeat, "min")).any(axis=1)
    if not differ.any():
        table.note(f"merged {count} that only repeated a time stamp and its values")
        return "first"
    first = np.flatnonzero(~repeat)[differ.argmax()]
    stamp = stamps[rows[first]]
    autumn = isinstance(stamp, pd.Timestamp) and stamp.tz is None and stamp.hour <= 3
    cause = (
        f"if the clocks went back, set {option('timezone')}"
        if autumn and repeat.mean() < 0.25
        else f"if they are different series, name all their keys, as in A,B, with {option('id')}"
    )
    raise ValueError(
        f"{table.where(rows[first])} and {table.where(rows[first + 1])} share the time {stamp} but "
        f"differ; {cause}; else keep the mean, first or last with {option('duplicates')}"
    )
