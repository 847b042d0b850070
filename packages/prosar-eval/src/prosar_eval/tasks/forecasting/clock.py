"""The grid that forecasts are made on: local time, without the hours that never have a value.

Seasons are then a fixed number of rows, across clock changes, nights and weekends.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from prosar_eval.data import Dataset
from prosar_eval.tasks.arrays import Array, any_value, subsample

YEAR = 365.2425
_DAY = 86_400_000  # milliseconds
_HOUR = _DAY // 24
_WEEK = 7 * _DAY
_CHANCE = 0.01  # an hour is closed if random gaps would leave one so empty less often than this
# Without dates, the season is searched for in a sample that is enough to show any clear one.
_LONGEST_PERIOD = 1000
_SEARCHED_ROWS = 20_000
_SEARCHED_SERIES = 200


@dataclass(frozen=True)
class Clock:
    """How time stamps become rows.

    Attributes
    ----------
    step : in milliseconds, if it divides a day and so has the same phases each week; else 0
    opened : (steps in a week,), which phases have rows; empty if all do
    spare : the rows that a clock change can add to a horizon
    periods : see `Panel`
    """

    step: int
    opened: Array
    spare: int
    periods: tuple[int, ...]

    @classmethod
    def from_dataset(cls, dataset: Dataset, targets: int, ends: Array) -> Self:
        """Measure the first `targets` channels of `dataset`, in the rows before `ends`."""
        dataset = replace(dataset, values=dataset.values[..., :targets], columns=None)
        if ends.max() < dataset.values.shape[1]:
            dataset = dataset.rows(0, int(ends.max()))
        longest, everything = int(dataset.lengths.argmax()), np.empty(0, dtype=bool)
        if dataset.times is None or not dataset.has_dates:
            return cls(0, everything, 0, (_correlated_lag(dataset),))
        gaps = np.diff(_local(dataset.times[longest]))
        step = int(np.median(gaps))
        fixed = _DAY // 1440 <= step <= _DAY and _DAY % step == 0 and np.mean(gaps == step) > 0.9
        zoned = getattr(dataset.times[0], "tz", None) is not None
        if not fixed or (zoned and _HOUR < step < _DAY):
            week = round(_WEEK / gaps.mean())  # five, for business days
            periods = [round(YEAR * _DAY / step)] if step > _DAY else [_DAY // max(step, 1), week]
            return cls(0, everything, 0, _usable(periods, dataset))
        opened = _open_phases(dataset, step)
        daily = {int(count) for count in opened.reshape(7, -1).sum(axis=1) if count}
        week = int(opened.sum())
        periods = [week, 52 * week] if step == _DAY else [*(daily if len(daily) == 1 else ()), week]
        spare = -(-_HOUR // step) if zoned and step < _DAY else 0
        return cls(step, everything if opened.all() else opened, spare, _usable(periods, dataset))

    def place(self, times: pd.Index, rows: int) -> tuple[Array, Array | None]:
        """The row of each time stamp (-1 if closed), and the days of `rows` more than they fill.

        `times` must hold those later rows too, unless the clock has a `step`.
        """
        if not isinstance(times, pd.DatetimeIndex):
            return np.arange(len(times)), None
        local = _local(times)
        if not self.step:
            return np.arange(len(times)), local / _DAY
        opened = self.opened if len(self.opened) else np.ones(1, dtype=bool)
        weeks, phase = np.divmod(local // self.step, len(opened))
        rank = weeks * opened.sum() + np.cumsum(opened)[phase] - opened[phase]
        weeks, order = np.divmod(np.arange(rank.min(), rank.max() + 1 + rows), opened.sum())
        slots = weeks * len(opened) + np.flatnonzero(opened)[order]
        days = (slots * self.step + local[0] % self.step) / _DAY
        return np.where(opened[phase], rank - rank.min(), -1), days

    def following(self, times: pd.Index, horizon: int) -> Array:
        """The places of the first `horizon` open steps among `times`."""
        return np.flatnonzero(self.place(times, 0)[0] >= 0)[:horizon]

    def span(self, horizon: int) -> int:
        """Enough time stamps to hold `horizon` open ones."""
        if not len(self.opened):
            return horizon
        return int(len(self.opened) * (2 + horizon // self.opened.sum()))


def same_times(dataset: Dataset, ends: Array) -> dict[object, list[int]]:
    """Group the series that have the same time stamps and the same `ends`."""
    groups: dict[object, list[int]] = {}
    for series, (length, end) in enumerate(
        zip(dataset.lengths.tolist(), ends.tolist(), strict=True)
    ):
        start = dataset.times[series][0] if dataset.times and length else None
        groups.setdefault((start, length, end), []).append(series)
    return groups


def _local(times: pd.Index) -> Array:
    """Milliseconds on the wall clock since 1970."""
    stamps = pd.DatetimeIndex(times).tz_localize(None).to_numpy()
    local: Array = stamps.astype("datetime64[ms]").astype(np.int64)
    return local


def _open_phases(dataset: Dataset, step: int) -> Array:
    """Close the phases of the day or week that are empty too often for that to be chance."""
    assert dataset.times is not None
    phases = _WEEK // step
    passed, seen = np.zeros((2, phases))
    for group in same_times(dataset, dataset.lengths).values():
        phase = _local(dataset.times[group[0]]) // step % phases
        present = any_value(dataset.values[group, : len(phase)], 2).sum(axis=0)
        passed += len(group) * np.bincount(phase, minlength=phases)
        seen += np.bincount(phase, present, minlength=phases)
    # Series share outages, so only the weeks that pass count as evidence.
    weeks = np.floor(passed * dataset.lengths.max() / dataset.lengths.sum() + 1e-9)
    missing = 1 - seen.sum() / (passed[seen > 0].sum() + 1)
    opened = np.ones(phases, dtype=bool)
    for days in (1, 7):
        trials, found = (np.tile(x.reshape(days, -1).sum(axis=0), days) for x in (weeks, seen))
        opened &= (found > 0) | (trials < 2) | (missing**trials * phases / days > _CHANCE)
    return opened


def _usable(periods: list[int], dataset: Dataset) -> tuple[int, ...]:
    """The calendar's seasons that the data has been through, or else one that it shows."""
    found = sorted({period for period in periods if 1 < period < 0.9 * dataset.lengths.max()})
    return tuple(found) or (1 if 1 in periods else _correlated_lag(dataset),)


def _correlated_lag(dataset: Dataset) -> int:
    """The first clear peak in the autocorrelation of the series' changes, or 1."""
    lags = min(_LONGEST_PERIOD, int(dataset.lengths.max()) // 3)
    total, count = np.zeros(3 * lags // 2 + 2), 0
    for series in subsample(len(dataset), _SEARCHED_SERIES):
        lines = dataset.values[series, : dataset.lengths[series]][-_SEARCHED_ROWS:, :24].T
        changes = np.nan_to_num(np.diff(lines.astype(np.float64)))
        if changes.shape[1] > 1:
            changes -= changes.mean(axis=1, keepdims=True)
            size = changes.shape[1] + len(total)
            products = np.fft.irfft(np.abs(np.fft.rfft(changes, size)) ** 2, size)[:, : len(total)]
            total += changes.shape[1] * (products / (products[:, :1] + 1e-300)).sum(axis=0)
            count += changes.size
    correlation, lag = total / max(count, 1), np.arange(2, lags + 1)
    least, at_lag = max(0.1, 3.5 / np.sqrt(max(count, 1))), correlation[lag]
    is_peak = (at_lag > correlation[lag - 1]) & (at_lag >= correlation[lag + 1])
    # A season's peak is followed by a trough half a cycle later. Noise alone makes none.
    is_peak &= at_lag - correlation[3 * lag // 2] > least
    peaks = np.where(is_peak, at_lag, 0)
    if peaks.max(initial=0) < least:
        return 1
    return 2 + int(np.argmax(peaks > 0.8 * peaks.max()))
