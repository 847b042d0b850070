"""The regular grid that a table's time stamps lie on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from prosar_eval.data.blocks import Floats, Integers
from prosar_eval.data.dataset import number_index
from prosar_eval.data.limits import check_size
from prosar_eval.data.messages import option, quoted

_SECOND = 1e6  # dates are measured in microseconds
_DAY = 86_400 * _SECOND
_YEAR = 365.25 * _DAY
_EXACT = 1e-3
_MOST_JITTER = 0.4
_MOST_STEPS_A_ROW = 10
_FEWEST_SINGLE_STEPS = 0.4


@dataclass(frozen=True)
class Grid:
    """The step of each row within its series, and each series' index."""

    position: Integers
    times: tuple[pd.Index, ...]
    frequency: str | None


@dataclass(frozen=True)
class Timeline:
    """Distinct time stamps, sorted by series and then by time, and their `rows` in the table."""

    stamps: pd.Index
    series: Integers
    rows: Integers
    where: Callable[[int], str]

    @cached_property
    def dated(self) -> bool:
        return isinstance(self.stamps, pd.DatetimeIndex)

    @cached_property
    def firsts(self) -> Integers:
        return np.flatnonzero(np.diff(self.series, prepend=-1))

    @cached_property
    def lasts(self) -> Integers:
        return np.append(self.firsts[1:] - 1, len(self.series) - 1)

    @cached_property
    def followers(self) -> Integers:
        """The rows that follow another of their series."""
        return np.flatnonzero(np.diff(self.series) == 0) + 1

    @cached_property
    def elapsed(self) -> Floats:
        """Time since the start of each row's series."""
        spans = self.stamps - self.stamps[self.firsts[self.series]]
        return np.asarray(spans.to_numpy() / (np.timedelta64(1, "us") if self.dated else 1))

    @cached_property
    def gaps(self) -> Floats:
        """The time from the row before to each of `followers`."""
        return self.elapsed[self.followers] - self.elapsed[self.followers - 1]

    def span(self, amount: float) -> str:
        if not self.dated:
            return f"{amount:.6g}"
        return (
            str(pd.Timedelta(microseconds=amount)).removeprefix("0 days ").removesuffix(" 00:00:00")
        )

    def gap(self, which: int | np.integer) -> str:
        row = int(self.followers[which])
        before, after = (f"{self.stamps[r]} ({self.where(self.rows[r])})" for r in (row - 1, row))
        return f"from {before} to {after}"


def regular_grid(line: Timeline, frequency: str | None, notes: list[str]) -> Grid:
    if frequency:
        return _resampled(line, frequency)
    if not len(line.gaps):
        alone = tuple(line.stamps[row : row + 1] for row in line.firsts)
        return Grid(np.zeros_like(line.series), alone, None)
    usual = float(np.quantile(line.gaps, 0.5, method="lower"))
    _check_gaps(line, usual)
    if isinstance(line.stamps, pd.DatetimeIndex) and usual > 0.95 * _DAY:
        wall = line.stamps.tz_localize(None)
        if line.stamps.tz is not None and (wall - wall.normalize()).nunique() == 1:
            notes.append("steps are whole days, so local dates are used without their time zone")
            return regular_grid(replace(line, stamps=wall), None, notes)
        if grid := _monthly(line, wall, usual, notes) or _business_daily(line, wall, usual):
            return grid
    return _fixed(line, usual, notes)


def _check_gaps(line: Timeline, step: float) -> None:
    """Refuse a grid that would be nearly all empty, and a row or two with a mistyped date."""
    widest = int(line.gaps.argmax())
    row = line.followers[widest]
    first, last = line.firsts[line.series[row]], line.lasts[line.series[row]]
    rows, cut_off = last - first + 1, min(row - first, last + 1 - row)
    jump, onward = line.gaps[widest] - step, np.diff(line.rows[first : last + 1]) > 0
    lone = line.rows[first if row - first == cut_off else last]
    misplaced = rows > 20 and 0 < min(onward.sum(), (~onward).sum()) <= 2 * cut_off
    misplaced &= line.rows[first : last + 1].min() < lone < line.rows[first : last + 1].max()
    years = line.dated and jump > _YEAR / 2 and abs(math.remainder(jump, _YEAR)) < 3 * _DAY
    far = jump > step * (3 if misplaced or years else max(rows / 4, 100))
    stray = far and cut_off <= max(rows // 1000, 2)
    if stray or line.gaps.sum() / step > _MOST_STEPS_A_ROW * len(line.series) + 100:
        raise ValueError(
            f"time jumps {line.gap(widest)}, though rows are usually {line.span(step)} apart; "
            f"correct the stamp, keep the gaps with {option('frequency')}, or ignore the stamps "
            f"with {option('time', 'none')}"
        )


def _on_calendar(
    line: Timeline, dates: pd.DatetimeIndex, offset: pd.offsets.BaseOffset
) -> Grid | None:
    """The grid of every so many `offset`, if all dates lie on it."""
    every = pd.date_range(dates.min(), dates.max(), freq=offset)
    ordinal = every.get_indexer(dates).astype(np.int64)
    strides = ordinal[line.followers] - ordinal[line.followers - 1]
    if ordinal.min() < 0 or strides.min() < 1:
        return None
    stride = int(np.gcd.reduce(strides))
    starts, stops = ordinal[line.firsts], ordinal[line.lasts] + 1
    span = cache(lambda start, stop: every[start:stop:stride])  # series often share theirs
    times = tuple(map(span, starts.tolist(), stops.tolist(), strict=True))
    name = "MS" if type(offset) is pd.DateOffset else offset.rule_code
    return Grid(
        (ordinal - starts[line.series]) // stride, times, f"{stride}{name}" if stride > 1 else name
    )


def _monthly(
    line: Timeline, dates: pd.DatetimeIndex, usual: float, notes: list[str]
) -> Grid | None:
    months = usual / (30.44 * _DAY)
    if abs(months - max(round(months), 1)) > 0.15:
        return None
    for offset in (*map(to_offset, ("MS", "ME", "BMS", "BME")), pd.DateOffset(months=1)):
        if grid := _on_calendar(line, dates, offset):
            return grid
    if (line.gaps % usual == 0).all():  # every 28 or 30 days
        return None
    if grid := _on_calendar(line, dates.to_period("M").to_timestamp(), to_offset("MS")):
        notes.append("rows fall on varying days of the month; each is dated to the first")
    return grid


def _business_daily(line: Timeline, dates: pd.DatetimeIndex, usual: float) -> Grid | None:
    crosses_weekend = (np.diff(dates.day_of_week)[line.followers - 1] < 0).any()
    if usual != _DAY or dates.day_of_week.max() > 4 or not crosses_weekend:
        return None
    return _on_calendar(line, dates, to_offset("B"))


def _fixed(line: Timeline, usual: float, notes: list[str]) -> Grid:
    counts, exact = _step_counts(line, usual)
    total = np.zeros_like(line.series)
    total[line.followers] = counts
    total = total.cumsum()
    position = total - total[line.firsts[line.series]]
    mean = float(line.gaps.sum() / counts.sum())
    _check_gaps(line, mean)

    def drift(step: float) -> float:
        return float(np.abs(line.elapsed - position * step).max())

    if drift(mean) > mean:
        raise _irregular(line, usual, int(np.abs(line.gaps / mean - counts).argmax()))
    allowed = max(2 * drift(mean), mean * (_EXACT if exact else _MOST_JITTER))
    units = [_DAY, 3600 * _SECOND, 60 * _SECOND] if line.dated else []
    rounder = [round(mean / unit) * unit for unit in units] + [
        float(f"{mean:.{d}g}") for d in range(1, 16)
    ]
    step = next((step for step in rounder if step and drift(step) <= allowed), mean)
    starts, lengths = line.stamps[line.firsts], position[line.lasts] + 1
    if not exact:
        notes.append(
            f"time stamps stray from an even step of {line.span(step)} by up to "
            f"{line.span(drift(step))}; each row is moved onto it"
        )
    if not isinstance(starts, pd.DatetimeIndex):
        times = (number_index(start, step, n) for start, n in zip(starts, lengths, strict=True))
        return Grid(position, tuple(times), f"{step:.15g}")
    return _dated_grid(position, starts, lengths, step, 0 if exact else drift(step))


def _dated_grid(
    position: Integers, starts: pd.DatetimeIndex, lengths: Integers, step: float, jitter: float
) -> Grid:
    delta = pd.Timedelta(round(step * 1000), unit="ns")
    offset = (
        pd.offsets.Day(delta.days) if step % _DAY == 0 and starts.tz is None else to_offset(delta)
    )
    starts = starts.as_unit("us" if step.is_integer() and not starts.nanosecond.any() else "ns")
    if jitter:  # a series that starts at 09:59:58 was meant to start at ten
        wall = starts.tz_localize(None)
        shift = (wall.round(delta) - wall).to_numpy()
        starts = starts + shift * (np.abs(shift) <= np.timedelta64(round(jitter), "us"))

    @cache  # the series of a long table often share their dates
    def dates(start: pd.Timestamp, length: int) -> pd.DatetimeIndex:
        return pd.date_range(start, periods=length, freq=offset, unit=start.unit)

    return Grid(position, tuple(map(dates, starts, lengths.tolist(), strict=True)), offset.freqstr)


def _step_counts(line: Timeline, usual: float) -> tuple[Integers, bool]:
    """How many steps each gap spans, and whether they span them exactly."""
    steps = line.gaps / np.quantile(line.gaps, 0.1, method="lower")
    # Any stamps lie on the grid of their last digit, so single steps must also be common.
    common = steps.min() > 0.5 and (steps < 1.5).mean() >= _FEWEST_SINGLE_STEPS
    if common and np.abs(steps - steps.round()).max() < _EXACT:
        return steps.round().astype(np.int64), True
    steps = line.gaps / line.gaps[np.abs(line.gaps / usual - 1) < 0.5].mean()
    counts = steps.round().astype(np.int64)
    # After a pause a logger may start again in any phase, so only short gaps must fit.
    error = np.where(counts > 2, 0, np.abs(steps - np.maximum(counts, 1)))
    if error.max() > _MOST_JITTER:
        raise _irregular(line, usual, int(error.argmax()))
    return counts, False


def _irregular(line: Timeline, usual: float, which: int) -> ValueError:
    return ValueError(
        f"time stamps are irregular: usually {line.span(usual)} apart, but "
        f"{line.span(line.gaps[which])} {line.gap(which)}; average the rows onto a grid with "
        f"{option('frequency')}, or use their order with {option('time', 'none')}"
    )


def _resampled(line: Timeline, frequency: str) -> Grid:
    """Each row in the step that contains it, as in `pandas.DataFrame.resample`."""
    try:
        if line.dated:
            offset = to_offset(frequency)
            anchor = pd.Timestamp("2001-01-01") + offset
            step = (anchor + offset - anchor) / pd.Timedelta(microseconds=1)
        else:
            step = float(frequency)
    except ValueError, OverflowError:
        step = np.nan
    if not 0 < step < np.inf:
        example = "15min, h, D or MS" if line.dated else "0.5, since these times are plain numbers"
        raise ValueError(f"{option('frequency')}: {quoted(frequency)} is no step such as {example}")
    steps, most = int(line.gaps.sum() / step), max(1000 * len(line.series), 10**6)
    if steps > most:
        raise ValueError(
            f"{steps:,} steps of {frequency} pass the limit of {most:,} for {len(line.series):,} "
            f"rows; choose a longer step with {option('frequency')}"
        )
    check_size(len(line.firsts), int(line.elapsed.max() / step) + 1)
    if not line.dated:
        bins = np.floor(line.stamps.to_numpy() / step + 1e-6).astype(np.int64)
        starts = bins[line.firsts]
        spans = zip(starts, bins[line.lasts] + 1, strict=True)
        times = tuple(number_index(start * step, step, stop - start) for start, stop in spans)
        return Grid(bins - starts[line.series], times, f"{step:.15g}")
    counts = [
        pd.Series(0, index=line.stamps[first : last + 1]).resample(offset).count()
        for first, last in zip(line.firsts, line.lasts, strict=True)
    ]
    position = np.concatenate([np.repeat(np.arange(len(count)), count) for count in counts])
    return Grid(position, tuple(count.index for count in counts), offset.freqstr)
