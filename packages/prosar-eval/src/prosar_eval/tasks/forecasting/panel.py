"""Standardised series laid out for cutting windows, and the steps that forecasts start from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from prosar_eval.data import Dataset
from prosar_eval.tasks.arrays import Array, Scaling, any_value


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
    """Series on the standardised scale.

    Attributes
    ----------
    values : (series, channels, time), float32, NaN where missing
    lengths : (series,)
    days : (series, time + horizon), the local time in days; None without dates
    """

    values: Array
    lengths: Array
    days: Array | None

    @classmethod
    def of(cls, dataset: Dataset, scaling: Scaling, horizon: int) -> Self:
        values = np.ascontiguousarray(scaling.apply(dataset.values).transpose(0, 2, 1))
        if dataset.times is None or not dataset.has_dates:
            return cls(values, dataset.lengths, None)
        days = np.zeros((len(dataset), values.shape[2] + horizon))
        for series, times in enumerate(dataset.times):
            days[series, : len(times) + horizon] = np.concatenate(
                [_days(times), _days(dataset.future_times(series, horizon))]
            )
        return cls(values, dataset.lengths, days)

    def take(self, series: Array) -> Self:
        days = None if self.days is None else self.days[series]
        return type(self)(self.values[series], self.lengths[series], days)

    @property
    def channels(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def filled(self) -> Array:
        return carry_forward(self.values)

    @cached_property
    def _observed(self) -> Array:
        return any_value(self.values, 1)

    def before(self, stop: Array) -> Array:
        """Marks the rows before each series' `stop`: (series, time)."""
        marked: Array = np.arange(self.values.shape[2]) < stop[:, None]
        return marked

    def origins(self, start: Array | int, stop: Array, horizon: int = 1) -> Origins:
        """The observed steps from `start` on that have `horizon` more rows before `stop`."""
        steps = np.arange(self.values.shape[2])
        inside = (steps >= np.reshape(start, (-1, 1))) & self.before(stop - horizon)
        series, time = np.nonzero(inside & self._observed)
        return Origins(series, time, stop[series] - 1 - time)

    def future(self, origins: Origins, horizon: int) -> Array:
        """The true next values, (origins, channels, horizon); NaN where missing or out of room."""
        truth = cut(self.values, origins.series, origins.time + 1, horizon)
        if (origins.room < horizon).any():
            np.copyto(truth, np.nan, where=np.arange(horizon) >= origins.room[:, None, None])
        return truth


def _days(times: pd.Index) -> Array:
    local = pd.DatetimeIndex(times).tz_localize(None)
    days: Array = local.to_numpy().astype("datetime64[ms]").astype(np.int64) / 86_400_000
    return days


def carry_forward(values: Array) -> Array:
    """Replace each NaN by the last value before it on the last axis, or else by 0."""
    present = np.isfinite(values)
    if present.all():
        return values
    latest = np.maximum.accumulate(present * np.arange(values.shape[-1], dtype=np.int32), axis=-1)
    carried: Array = np.nan_to_num(np.take_along_axis(values, latest, axis=-1))
    return carried


def cut(values: Array, series: Array, start: Array, length: int) -> Array:
    """Copy windows out of (series, channels, time) as (windows, channels, length).

    Steps before the first row or after the last repeat that row.
    """
    before, after = max(0, -start.min()), max(0, start.max() + length - values.shape[2])
    if before or after:
        used, series = np.unique(series, return_inverse=True)
        span = np.arange(start.min(), start.max() + length).clip(0, values.shape[2] - 1)
        values, start = values[used].take(span, axis=2), start - start.min()
    windows: Array = sliding_window_view(values, length, axis=2)[series, :, start]
    return windows
