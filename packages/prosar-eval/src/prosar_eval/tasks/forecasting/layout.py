"""A dataset on a clock's grid: which rows are history, and which time stamps are forecast."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from prosar_eval.data import Dataset, without_absurd
from prosar_eval.data.absurd import absurd_notes, plausible_limits
from prosar_eval.data.messages import quoted
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.clock import Clock, same_times
from prosar_eval.tasks.forecasting.columns import Columns, value_ends
from prosar_eval.tasks.forecasting.panel import Panel

MAX_ROWS = 80_000
"""Of a longer series, only the latest rows are used."""


@dataclass(frozen=True)
class Layout:
    """A dataset as a `Panel`, still in its units.

    Attributes
    ----------
    panel : what is learned from: float64, without absurd readings
    readings : (targets, rows), every reading of the targets, which is what a backtest scores
    steps : (rows,), each row's step in the dataset, or -1 if it has none
    stamps, first_stamp : all time stamps, and (series,) where each series' begin among them
    leads : (series, horizon), how far after each series' end its `times` lie
    times : the stamps to forecast
    notes : name the absurd readings
    """

    panel: Panel
    readings: Array
    steps: Array
    stamps: pd.Index
    first_stamp: Array
    leads: Array
    times: tuple[pd.Index, ...]
    notes: tuple[str, ...]

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, ends: Array, clock: Clock, horizon: int, split: tuple[int, int]
    ) -> Self:
        """Lay out each series' rows before `ends`, and the known inputs for `horizon` more.

        `split` gives the channels at which the others and the known inputs begin.
        """
        groups = [*same_times(dataset, ends).values()]
        grids = [
            _Grid.from_series(dataset, group[0], ends[group[0]], clock, horizon) for group in groups
        ]
        grid_of = np.empty(len(dataset), dtype=int)
        for number, group in enumerate(groups):
            grid_of[group] = number
        reach, lengths = horizon + clock.spare, np.array([grid.length for grid in grids])[grid_of]
        starts = np.append(0, np.cumsum(lengths + reach))
        believed, notes = without_absurd(dataset.values), []
        if believed is not dataset.values:
            notes = absurd_notes(dataset.values, plausible_limits(dataset.values), dataset.columns)
        lines = np.full((dataset.values.shape[2], starts[-1]), np.nan)
        readings = lines[: split[0]] if believed is dataset.values else lines[: split[0]].copy()
        steps = np.full(starts[-1], -1, dtype=np.int32)
        days = None if grids[0].days is None else np.empty(starts[-1])
        for group, grid in zip(groups, grids, strict=True):
            series, first = np.array(group)[:, None], starts[group, None]
            used = np.flatnonzero(grid.rows[: dataset.lengths[group[0]]] >= 0)
            rows = first + grid.rows[used]
            lines[:, rows] = np.moveaxis(believed[series, used], 2, 0)
            readings[:, rows] = np.moveaxis(dataset.values[series, used, : split[0]], 2, 0)
            lines[: split[1], first + grid.length + np.arange(reach)] = np.nan
            steps[rows] = used
            if days is not None and grid.days is not None:
                days[first + np.arange(grid.length + reach)] = grid.days[: grid.length + reach]
        values, others, known = np.split(lines, split)
        sizes = np.array([len(grid.stamps) for grid in grids])
        return cls(
            panel=Panel(values, others, known, days, lengths, reach, clock.periods),
            readings=readings,
            steps=steps,
            stamps=grids[0].stamps.append([grid.stamps for grid in grids[1:]]),
            first_stamp=(sizes.cumsum() - sizes)[grid_of],
            leads=np.array([grid.leads for grid in grids])[grid_of],
            times=tuple(grids[number].ahead for number in grid_of),
            notes=tuple(notes),
        )

    def place(self, stop: Array) -> Array:
        """The panel's row for each series' step `stop` of the dataset, or the next that is open."""
        panel = self.panel
        earlier = (self.steps >= 0) & (self.steps < stop[panel.series])
        return np.asarray(np.maximum.reduceat((panel.time + 1) * earlier, panel.first))

    def stamps_at(self, rows: Array) -> pd.Index:
        """The time stamps of the panel's `rows`, each of which must have a step."""
        return self.stamps[self.first_stamp[self.panel.series[rows]] + self.steps[rows]]


@dataclass(frozen=True)
class _Grid:
    """The panel's `rows` for one run of time `stamps`, of which the last are `ahead`."""

    stamps: pd.Index
    rows: Array
    days: Array | None
    length: int
    leads: Array
    ahead: pd.Index

    @classmethod
    def from_series(
        cls, dataset: Dataset, series: int, end: int, clock: Clock, horizon: int
    ) -> Self:
        own = dataset.times[series] if dataset.times else pd.RangeIndex(dataset.lengths[series])
        stamps = own.append(dataset.future_times(series, clock.span(horizon)))
        later, reach = end + clock.following(stamps[end:], horizon), horizon + clock.spare
        stamps = stamps[: later[-1] + 1]
        rows, days = clock.place(stamps, reach)
        length = int(rows[:end].max(initial=-1)) + 1
        leads = (rows[later] - length + 1).clip(1, reach)
        return cls(stamps, rows, days, length, leads, stamps[later])


def forecast_ends(dataset: Dataset, columns: Columns, horizon: int) -> tuple[Dataset, Array]:
    """The rows that are used, and the first row to forecast in each series.

    Blank targets at the end are the rows to forecast if they come with known inputs or are just
    as many as the horizon. Otherwise they are an outage, and the forecast follows them.
    """
    if dataset.times and (dataset.lengths == dataset.values.shape[1]).all():
        dataset = dataset.rows(-MAX_ROWS, None) if dataset.lengths[0] > MAX_ROWS else dataset
    ends = value_ends(dataset.values[..., : len(columns.targets)]).max(axis=1)
    if not ends.any():
        raise ValueError("the data has no value of a target to forecast from")
    blank = columns.known or (dataset.lengths - ends == horizon).all()
    return dataset, np.where(ends > 0, ends, dataset.lengths) if blank else dataset.lengths


def missing_inputs(layout: Layout, columns: Columns, ids: tuple[str, ...] | None) -> str | None:
    """A message if a known input has no value for a step of the horizon."""
    panel = layout.panel
    rows = (panel.first + panel.lengths - 1)[:, None] + layout.leads
    for column, series, step in np.argwhere(np.isnan(panel.known[:, rows]))[:1]:
        name = next(
            (n for n in columns.required if columns.known[column].startswith(f"{n}=")), None
        )
        where = f" of series {quoted(ids[series])}" if ids else ""
        return (
            f"the known input {quoted(name or columns.known[column])} has no value for "
            f"{layout.times[series][step]}{where}, step {step + 1} of {rows.shape[1]}: give it in "
            "rows after the last target value, shorten the horizon, or name other known inputs"
        )
    return None
