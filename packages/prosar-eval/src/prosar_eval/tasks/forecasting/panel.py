"""Series laid end to end, and the steps that forecasts start from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from prosar_eval.tasks.arrays import Array, any_value


@dataclass(frozen=True)
class Origins:
    """Steps to forecast from. `room` counts the later rows that each may use as targets."""

    series: Array
    time: Array
    room: Array

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.series[rows], self.time[rows], self.room[rows])


@dataclass(frozen=True)
class Panel:
    """Each series takes its own rows and `horizon` more, so that no cost follows the longest.

    Attributes
    ----------
    values : (targets, rows), NaN where missing
    others : (columns, rows), those of which only the past is known
    known : (inputs, rows), those whose future is given
    days : (rows,), the local time in days; None without dates
    lengths : (series,)
    periods : the seasons' lengths in rows, shortest first; (1,) if there is none
    """

    values: Array
    others: Array
    known: Array
    days: Array | None
    lengths: Array
    horizon: int
    periods: tuple[int, ...]

    @property
    def channels(self) -> int:
        return len(self.values)

    @cached_property
    def first(self) -> Array:
        """Each series' first row."""
        first: Array = np.cumsum(self.lengths + self.horizon) - self.lengths - self.horizon
        return first

    @property
    def starts(self) -> Array:
        """Each series' first row, and then the number of rows."""
        return np.append(self.first, self.values.shape[1])

    @cached_property
    def series(self) -> Array:
        """Each row's series."""
        return np.arange(len(self.lengths), dtype=np.int32).repeat(self.lengths + self.horizon)

    @cached_property
    def time(self) -> Array:
        """Each row's place in its series."""
        return (np.arange(len(self.series)) - self.first[self.series]).astype(np.int32)

    @cached_property
    def filled(self) -> Array:
        return self.carry_forward(self.values)

    def take(self, series: Array) -> Self:
        """Some of the series, in their present order."""
        if len(series) == len(self.lengths):
            return self
        rows = np.flatnonzero(np.isin(self.series, series))
        values, others, known = (part[:, rows] for part in (self.values, self.others, self.known))
        days = None if self.days is None else self.days[rows]
        lengths = self.lengths[series]
        return type(self)(values, others, known, days, lengths, self.horizon, self.periods)

    def with_columns(self, **columns: Array) -> Self:
        """The same rows with other `values`, `others` or `known`. The row indices are shared."""
        panel = replace(self, **columns)  # type: ignore[arg-type]
        vars(panel).update(first=self.first, series=self.series, time=self.time)
        return panel

    def before(self, stop: Array) -> Array:
        """Marks the rows before each series' `stop`."""
        marked: Array = self.time < stop[self.series]
        return marked

    def rows(self, origins: Origins) -> Array:
        rows: Array = self.first[origins.series] + origins.time
        return rows

    def runs(self, lines: Array, start: Array | int, stop: Array) -> list[Array]:
        """The rows `start` to `stop` of each series, from (channels, rows)."""
        return [lines[:, a:b] for a, b in zip(self.first + start, self.first + stop, strict=True)]

    def origins(self, start: Array | int, stop: Array, horizon: int = 1) -> Origins:
        """The observed steps from `start` on that have `horizon` more rows before `stop`."""
        inside = self.before(stop - horizon) & ~self.before(start + np.zeros_like(stop))
        rows = np.flatnonzero(inside & any_value(self.values, 0))
        series, time = self.series[rows], self.time[rows]
        return Origins(series, time, stop[series] - 1 - time)

    def future(self, origins: Origins, horizon: int) -> Array:
        """The true next values, (origins, channels, horizon); NaN where missing or out of room."""
        truth = self.cut(self.values, origins, 1, horizon)
        if (origins.room < horizon).any():
            np.copyto(truth, np.nan, where=np.arange(horizon) >= origins.room[:, None, None])
        return truth

    def cut(self, lines: Array, origins: Origins, offset: int, length: int) -> Array:
        """Copy windows that start `offset` after the origins: (origins, channels, length).

        Steps before a series' start repeat its first season, or else its first row.
        """
        start, first = self.rows(origins) + offset, self.first[origins.series]
        if length > lines.shape[1]:
            lines = np.pad(lines, ((0, 0), (0, length)))
        windows: Array = sliding_window_view(lines, length, axis=1).swapaxes(0, 1)[start.clip(0)]
        if len(early := np.flatnonzero(start < first)):
            periods = np.array([1, *self.periods])
            period = periods[periods.searchsorted(origins.time[early, None] + 1, "right") - 1]
            time = (start - first)[early, None] + np.arange(length)
            rows = first[early, None] + np.where(time < 0, time % period, time)
            windows[early] = lines.take(rows, axis=1).swapaxes(0, 1)
        return windows

    def lag(self, lines: Array, steps: int) -> Array:
        """(channels, rows) as it was `steps` earlier; NaN before a series' first row."""
        return np.where(self.time >= steps, np.roll(lines, steps, axis=-1), np.nan)

    def latest(self, present: Array) -> Array:
        """For each row, the last marked one of its series so far, or else the first."""
        rows = np.arange(len(self.time), dtype=np.int32)
        return np.maximum.accumulate((present | (self.time == 0)) * rows, axis=-1)

    def carry_forward(self, lines: Array) -> Array:
        """Replace each NaN by the last value before it in its series, or else by 0."""
        carried: Array = np.take_along_axis(lines, self.latest(~np.isnan(lines)), axis=-1)
        return np.nan_to_num(carried, copy=False)

    def trailing_mean(self, lines: Array, span: int) -> Array:
        """The mean of the observed values among each row and those just before it, or NaN."""
        seen = ~np.isnan(lines)
        with np.errstate(invalid="ignore"):
            return self.trailing_sum(np.where(seen, lines, 0), span) / self.trailing_sum(seen, span)

    def trailing_sum(self, lines: Array, span: int) -> Array:
        sums = np.zeros((len(lines), lines.shape[1] + 1))
        np.cumsum(lines, axis=1, dtype=np.float64, out=sums[:, 1:])
        start = np.arange(len(self.time)) - np.minimum(self.time, span - 1)
        inside: Array = (sums[:, 1:] - sums.take(start, axis=1)).astype(np.float32)
        return inside

    def series_sums(self, marks: Array) -> Array:
        """How many rows of each series are marked: (channels, series)."""
        return np.asarray(np.add.reduceat(marks, self.first, axis=1, dtype=np.int64))

    def series_means(self, lines: Array, stop: Array) -> Array:
        """The mean of each series' observed values before `stop`, or NaN: (channels, series)."""
        seen = ~np.isnan(lines) & self.before(stop)
        sums, counts = (
            np.add.reduceat(part, self.first, axis=1, dtype=np.float64)
            for part in (np.where(seen, lines, 0), seen)
        )
        with np.errstate(invalid="ignore"):
            means: Array = sums / counts
        return means

    def naive_errors(self, stop: Array) -> Array:
        """MASE's denominator before `stop`, (channels, series): the mean absolute change over a
        season, or over a step in a series shorter than that. NaN where nothing changes."""
        seasonal, plain = (
            self.series_means(np.abs(self.values - self.lag(self.values, period)), stop)
            for period in (self.periods[0], 1)
        )
        errors = np.where(seasonal > 0, seasonal, plain)
        return np.where(errors > 0, errors, np.nan)


def typical_length(stop: Array) -> int:
    """The length of the series that the median row belongs to."""
    ordered = np.sort(stop)
    return int(ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)])
