"""Columns of numbers that measure nothing, and only restate a row's time or its series."""

from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from prosar_eval.data.blocks import Floats, Integers
from prosar_eval.data.dataset import calendar
from prosar_eval.data.tables import spelling
from prosar_eval.data.tables.cells import Table

_FEWEST_ROWS = 20  # in fewer, a measurement may rise evenly by chance
_SAMPLED_ROWS = 20_000
# How much a clock in nanoseconds, microseconds and so on, up to years, rises in one second.
_CLOCK_RATES = (1e9, 1e6, 1e3, 1, 1e-3, 1 / 60, 1 / 3600, 1 / 86_400, 1 / 31_557_600)
_FITTED_ROWS = 2000
_MOST_SEASONS = 4
_EVEN_SHARE = 0.7  # of a calendar field's changes; a weekday falls back at every fifth or seventh


def counts_time(
    table: Table, names: list[str], series: Integers, stamps: pd.Index | None
) -> list[str]:
    """The columns that only count the rows, or tell the time again in another unit."""
    series = series[:_SAMPLED_ROWS]
    cells = np.column_stack([table.numbers(name)[: len(series)] for name in names])
    time = np.arange(len(series)) if stamps is None else (stamps - stamps[0])[: len(series)]
    time = np.asarray(time.total_seconds() if isinstance(time, pd.TimedeltaIndex) else time)
    order = np.lexsort((time, series))
    same = np.diff(series[order]) == 0
    if same.sum() < _FEWEST_ROWS - 1:
        return []
    rises, passed = np.diff(cells[order], axis=0)[same], np.diff(time[order])[same]
    found = np.zeros(len(names), dtype=bool)
    for steps in (rises, np.diff(cells, axis=0)):  # rows may be lost, and a logger restarted
        found |= (steps == 1).mean(axis=0) > np.where((steps > 0).all(axis=0), 0.9, 0.99)
    found &= (cells % 1 == 0).all(axis=0)
    rising = np.flatnonzero((rises >= 0).all(axis=0))
    for rate in _CLOCK_RATES if stamps is not None else ():
        drift = np.abs((rises[:, rising] / rate - passed[:, None]).cumsum(axis=0)).max(axis=0)
        found[rising] |= drift < max(np.median(passed) / 2, passed.sum() / 2000)
    return [name for name, is_clock in zip(names, found, strict=True) if is_clock]


def names_series(table: Table, name: str, series: Integers) -> bool:
    """Whether a column has one value a series, which is a code or is named like an address."""
    named = spelling.plain_name(name).split("_")[-1] in spelling.IDENTITY_WORDS
    if not named and not (series.any() and table.is_discrete(name)):
        return False
    values = pd.Series(table.numbers(name))
    return (named or values.nunique() > 1) and bool((values.groupby(series).nunique() <= 1).all())


def tells_calendar(
    table: Table, names: list[str], series: Integers, stamps: pd.Index | None
) -> list[str]:
    """The columns such as hour, weekday or holiday: by their names, or by matching the dates."""
    found = {name for name in names if _is_named_calendar(name, table.numbers(name))}
    if names and isinstance(stamps, pd.DatetimeIndex):
        rows = np.flatnonzero(series == np.bincount(series).argmax())
        rows = rows[stamps[rows].argsort()][:_FITTED_ROWS]
        cells = np.column_stack([table.numbers(name)[rows] for name in names])
        found.update(compress(names, _follow_dates(cells, stamps[rows])))
    return [name for name in names if name in found]


def _follow_dates(cells: Floats, dates: pd.DatetimeIndex) -> NDArray[np.bool_]:
    """Which columns are an exact linear function of the dates' fields, as 20240131 or 930 is."""
    years = np.asarray(dates.year)[:, None]
    decimal_year = (np.abs(cells - years - 0.5) <= 0.5).all(axis=0)
    if len(dates) < _FEWEST_ROWS:
        return np.asarray(decimal_year)
    sunday = dates.day_of_week == 6  # with which some weeks start
    fields = np.column_stack([calendar(dates), years, dates.second, sunday, np.ones(len(dates))])
    cells = cells - cells[0]
    misfit = np.abs(cells - fields @ (np.linalg.pinv(fields) @ cells)).max(axis=0)
    gaps = np.diff(np.sort(cells, axis=0), axis=0)
    exact = misfit < np.where(gaps > 0, gaps, np.inf).min(axis=0) / 1000
    # A price that changes at the new year fits too, and so does a balance that falls steadily.
    varied = (gaps > 0).sum(axis=0) >= _MOST_SEASONS
    ramp = np.isclose(np.diff(cells, 2, axis=0), 0).all(axis=0)
    return np.asarray(decimal_year | (exact & varied & ~ramp))


def _is_named_calendar(name: str, values: Floats) -> bool:
    words = set(spelling.plain_name(name).split("_"))
    named = words & spelling.CALENDAR_WORDS and words <= spelling.CALENDAR_NAME_WORDS
    return bool(named and (words & {"sin", "cos"} or _is_flag_or_cycle(values)))


def _is_flag_or_cycle(values: Floats) -> bool:
    """Tells "day" the date from "day" the meter, which stands beside "night"."""
    values = values[~np.isnan(values)]
    if len(np.unique(values)) <= _MOST_SEASONS:
        return True
    changes = pd.Series(np.diff(values))
    return bool(changes[changes != 0].value_counts(normalize=True).max() > _EVEN_SHARE)
