"""A table as a `Dataset`."""

import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from prosar_eval.data.dataset import Dataset, Floats, Integers
from prosar_eval.data.labels import canonical_labels, step_labels
from prosar_eval.data.limits import all_missing
from prosar_eval.data.messages import counted, listed, option, quoted
from prosar_eval.data.tables import spelling
from prosar_eval.data.tables.cells import Table
from prosar_eval.data.tables.grid import Grid, Timeline, regular_grid
from prosar_eval.data.tables.roles import channel_columns, find_roles, is_quantity, series_codes
from prosar_eval.data.tables.series_rows import read_series_rows, rows_are_series
from prosar_eval.data.tables.stamps import parse_stamps


def table_dataset(table: Table, *, file_name: str = "") -> Dataset:
    """Read a table in either layout. The file's name can only show it to be in the UCR format."""
    roles = find_roles(table)
    if rows_are_series(table, roles, file_name):
        return read_series_rows(table, roles, file_name)
    series, ids = series_codes(table, roles.id)
    if roles.label and roles.time and is_quantity(table, roles.label, series):
        roles = replace(roles, label=None)
    stamps = parse_stamps(table, roles.time, series) if roles.time else None
    channels = channel_columns(table, roles, series)
    others = [name for name in table.names if name not in channels] if table.named else []
    numeric = [name for name in others if table.is_sound(name)]
    cells = np.column_stack([table.numbers(name) for name in channels + numeric])
    if not table.named and not table.options.columns:
        table.note(
            f"every unnamed column of numbers is a channel; take one out with {option('time')}, "
            "--id or --label"
        )
    if ids:
        table.note(f"{len(ids):,} series, told apart by {listed(roles.id)}")
    if stamps is None:
        if table.options.frequency:
            raise ValueError(
                f"{option('frequency')} needs time stamps; name them with {option('time')}"
            )
        table.note("no time column: the rows are taken as even steps, in the order given")
        rows: Integers = np.argsort(series, kind="stable")
        position = pd.Series(series[rows]).groupby(series[rows]).cumcount().to_numpy()
        cells, grid = cells[rows], None
    else:
        rows, cells, grid = place_in_time(table, stamps, series, cells, len(channels))
        position = grid.position
        steps = f", at the frequency {grid.frequency}" if grid.frequency else ""
        table.note(f"time from {listed(roles.time)}{steps}")
    values = spread(cells[:, : len(channels)], series[rows], position)
    extra = spread(cells[:, len(channels) :], series[rows], position)
    spare = dict(zip(numeric, np.moveaxis(extra, 2, 0), strict=True))
    for name in others:
        if table.is_text(name) and name not in numeric and name not in roles.time:
            spare[name] = np.full(values.shape[:2], "", dtype=object)
            spare[name][series[rows], position] = canonical_labels(table[name], object)[rows]
    dataset = Dataset(
        values,
        spare=spare,
        columns=tuple(channels) if table.named else None,
        ids=ids,
        times=grid.times if grid else None,
        frequency=grid.frequency if grid else None,
    )
    if roles.label:
        dataset = _labelled(dataset, table, roles.label, rows, series[rows], position)
    return replace(dataset, notes=tuple(table.notes))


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
    line = Timeline(stamps[rows], series[rows], lambda row: table.where(rows[row]))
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
        else f"if they belong to different series, set {option('id')}"
    )
    raise ValueError(
        f"{table.where(rows[first])} and {table.where(rows[first + 1])} share the time {stamp} but "
        f"differ; {cause}; else keep the mean, first or last with {option('duplicates')}"
    )


def _labelled(
    dataset: Dataset, table: Table, name: str, rows: Integers, series: Integers, position: Integers
) -> Dataset:
    labels = canonical_labels(table[name])[rows]
    given = labels != ""
    if not given.any():
        table.note(f"left out {quoted(name)}: it holds no labels")
        return dataset
    whole = np.full(len(dataset), "", dtype=labels.dtype)
    whole[series[given]] = labels[given]
    plain = spelling.plain_name(name)
    # One stream marked 0 throughout, or only at its events, is labelled by step all the same.
    stream = len(dataset) == 1 and not dataset.ids
    differs = given & (whole[series] != labels)
    if differs.any() and not stream:
        row = int(differs.argmax())
        pair = [str(labels[row]), str(whole[series[row]])]
        if (
            len({unicodedata.normalize("NFKC", label).rstrip(".").casefold() for label in pair})
            == 1
        ):
            raise ValueError(
                f"{table.where(rows[row])}: one series has the labels {listed(pair)}; "
                "spell them alike"
            )
        table.note(
            f"the label changes within a series, as on {table.where(rows[row])}: {listed(pair)}"
        )
    if not differs.any() and plain not in spelling.ANOMALY_NAMES:
        dataset = replace(dataset, labels=whole)
        if not stream:
            table.note(f"column {quoted(name)} labels each series")
            return dataset
    steps = np.full(dataset.values.shape[:2], "", dtype=labels.dtype)
    steps[series, position] = labels
    table.note(f"column {quoted(name)} labels each step and is no channel; see {option('label')}")
    return replace(dataset, step_labels=step_labels(steps))
