"""A table as a `Dataset`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from prosar_eval.data.blocks import Integers
from prosar_eval.data.dataset import Dataset
from prosar_eval.data.labels import canonical_labels, step_labels
from prosar_eval.data.messages import listed, option, quoted
from prosar_eval.data.tables import spelling
from prosar_eval.data.tables.cells import Table
from prosar_eval.data.tables.placing import place_in_time, spread
from prosar_eval.data.tables.roles import (
    channel_columns,
    find_roles,
    id_table,
    is_quantity,
    series_codes,
)
from prosar_eval.data.tables.series_rows import read_series_rows, rows_are_series
from prosar_eval.data.tables.stamps import parse_stamps


def table_dataset(table: Table, *, file_name: str = "") -> Dataset:
    """Read a table in either layout. The file's name can only show it to be in the UCR format."""
    roles = find_roles(table)
    if rows_are_series(table, roles, file_name):
        return read_series_rows(table, roles, file_name)
    series, ids = series_codes(table, roles.id)
    if roles.label and is_quantity(table, roles.label, series):
        roles = replace(roles, label=None)
    stamps = parse_stamps(table, roles.time, series) if roles.time else None
    if ids and stamps is not None:
        _refuse_split_series(table, ids, series, stamps)
    channels, context = channel_columns(table, roles, series, stamps)
    clocks = [name for name in roles.time if spelling.plain_name(name) in spelling.TIME_NAMES]
    used = {*channels, *roles.id, *clocks} if table.named and not table.options.columns else None
    others = [name for name in table.names if used and name not in used]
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
            spare[name][series[rows], position] = _texts(table[name])[rows]
    dataset = Dataset(
        values,
        spare=spare,
        columns=tuple(channels) if table.named else None,
        context=tuple(context),
        ids=ids,
        id_columns=id_table(table, roles.id, ids, np.unique(series, return_index=True)[1])
        if ids
        else None,
        time_name=roles.time[0] if len(roles.time) == 1 and table.named else None,
        times=grid.times if grid else None,
        frequency=grid.frequency if grid else None,
    )
    if roles.label:
        dataset = _labelled(dataset, table, roles.label, rows, series[rows], position)
    return replace(dataset, notes=tuple(table.notes))


def _refuse_split_series(
    table: Table, ids: tuple[str, ...], series: Integers, stamps: pd.Index
) -> None:
    """Ids such as "north" and "NORTH" may be one series, unless some such ids share a time."""
    group = pd.factorize(np.array([spelling.plain_text(name) for name in ids], object))[0]
    rows = np.flatnonzero((np.bincount(group)[group] > 1)[series])
    if not len(rows):
        return
    seen = pd.DataFrame({"group": group[series[rows]], "time": stamps[rows], "id": series[rows]})
    if not seen.drop_duplicates().duplicated(["group", "time"]).any():
        alike = [ids[code] for code in np.flatnonzero(group == group[series[rows[0]]])]
        raise ValueError(
            f"{table.where(rows[0])}: the ids {listed(alike)} may be one series; "
            "spell them alike, or more differently"
        )


def _texts(column: pd.Series) -> NDArray[Any]:
    if column.iloc[:2000].nunique() > 1000:  # remarks, which are not worth tidying one by one
        return column.to_numpy(object, na_value="")
    return canonical_labels(column, object)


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
        if len(set(map(spelling.plain_text, pair))) == 1:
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
