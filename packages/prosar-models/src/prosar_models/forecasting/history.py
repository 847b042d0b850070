"""The series to forecast, with each row's place in the calendar and what its peers did."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from prosar_models.forecasting.jit import Array, kernel
from prosar_models.forecasting.seasons import YEAR_SLOTS, recur, trailing_mean

_LAST_DAYS = 4  # the days of a month that are counted from its end, so that February has them
_PEER_RATE = 0.4  # the latest cycle's weight in the peers' season
_LARGEST_RATIO = 5.0  # one series' spike must not pass for the peers' season


class Queries(NamedTuple):
    """Forecasts to make. A series' origins lie together, in the order of time.

    `target`, `series` and `origin` are (origins,), and `leads` is (origins, leads). An origin is
    the last row that its forecasts may see.
    """

    target: Array
    series: Array
    origin: Array
    leads: Array

    def part(self, rows: Array | slice) -> Queries:
        return Queries(*(np.ascontiguousarray(field[rows]) for field in self))


@dataclass(frozen=True)
class KnownInputs:
    """Inputs whose future is given, for a `horizon` of rows after any origin.

    `lines` is (inputs, rows), standardised. `mean` and `spread` are (targets, series), the scale
    of each target, which stays the same from one file to the next.
    """

    lines: Array
    mean: Array
    spread: Array
    horizon: int

    @cached_property
    def totals(self) -> Array:
        """(rows + 1, inputs), the sums of the rows before each."""
        return np.pad(self.lines.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0))).T

    def scale_of(self, queries: Queries) -> tuple[Array, Array]:
        place = queries.target, queries.series
        return self.mean[place][:, None], self.spread[place][:, None]


@dataclass(frozen=True)
class History:
    """Series laid end to end, each followed by the blank rows that are to be forecast.

    Attributes
    ----------
    values : (targets, rows), float64, NaN where missing
    starts : (series + 1,), each series' first row, and then the number of rows
    periods : the short and the long season in rows; equal if there is one, and 1 if none
    slots : (2, rows), the day of the month and the date in the year; -1 unless a row is a day
    peers : (targets, rows), all series' mean seasonal factor on that date, from earlier cycles
    peer_count : the series behind `peers`; 1 if they share no dates
    known : the inputs whose future is given, if there are any
    days : (rows,), the local time in days since 1970; None unless rows are at most a day apart
    """

    values: Array
    starts: Array
    periods: tuple[int, int]
    slots: Array
    peers: Array
    peer_count: int
    known: KnownInputs | None
    days: Array | None

    @cached_property
    def _latest_observed(self) -> Array:
        rows = np.arange(self.values.shape[1], dtype=np.int32)
        return np.maximum.accumulate(rows * ~np.isnan(self.values), axis=1)

    def from_last_values(self, queries: Queries) -> Queries:
        """The same forecasts, with each origin in a gap moved back to the last value before it."""
        first = self.starts[queries.series]
        latest = self._latest_observed[queries.target, first + queries.origin] - first
        gap = queries.origin - latest.clip(0)
        return queries._replace(origin=queries.origin - gap, leads=queries.leads + gap[:, None])

    @classmethod
    def from_rows(
        cls, values: Array, starts: Array, days: Array | None, periods: tuple[int, ...]
    ) -> Self:
        """`days` is (rows,), each row's local time in days since 1970, or None without dates."""
        values = np.ascontiguousarray(values, dtype=np.float64)
        starts = starts.astype(np.int64)
        short, long = int(periods[0]), int(periods[-1])
        slots = np.full((2, values.shape[1]), -1, dtype=np.int16)
        peers, peer_count = np.ones(values.shape), 1
        if days is not None:
            dates, date_of_row = np.unique(days, return_inverse=True)
            step = np.median(np.diff(dates))
            days = days if step <= 1 else None
            if step == 1:
                slots = np.ascontiguousarray(calendar_slots(dates)[:, date_of_row])
            if len(starts) > 2 and long > 1 and _share_dates(date_of_row, starts):
                peer_count = len(starts) - 1
                for target, line in enumerate(values):
                    peers[target] = _peer_season(line, starts, date_of_row, long)[date_of_row]
        return cls(values, starts, (short, long), slots, peers, peer_count, None, days)


def calendar_slots(days: Array) -> Array:
    """Each date's day of the month and date in the year: (2, dates)."""
    dates = np.floor(days).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    day = (dates - months).astype(np.int16)
    days_left = (months + np.timedelta64(1, "M") - dates).astype(np.int16)
    in_month = np.where(days_left <= _LAST_DAYS, 31 - days_left, day)
    in_year = months.astype(np.int64) % 12 * (YEAR_SLOTS // 12) + day
    return np.stack([in_month, in_year]).astype(np.int16)


def _share_dates(date_of_row: Array, starts: Array) -> bool:
    """Whether every series runs through consecutive dates of one common grid."""
    steps = np.delete(np.diff(date_of_row), starts[1:-1] - 1)
    return bool((steps == 1).all())


@kernel
def _peer_season(values: Array, starts: Array, date_of_row: Array, period: int) -> Array:
    """For each date, the series' mean ratio to their trailing mean, averaged over past cycles."""
    dates = date_of_row.max() + 1
    sums, counts = np.zeros(dates), np.zeros(dates)
    for series in range(len(starts) - 1):
        first = starts[series]
        own = values[first : starts[series + 1]]
        level = trailing_mean(own, period)
        for t in range(len(own)):
            if own[t] >= 0 and level[t] > 0:
                sums[date_of_row[first + t]] += min(own[t] / level[t], _LARGEST_RATIO)
                counts[date_of_row[first + t]] += 1
    previous = np.arange(dates) - period
    return 1 + recur(sums / counts - 1, previous, _PEER_RATE)
