"""The level that each channel is expected to have: by the clock, and by its own slow drift."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
import pandas as pd

from prosar_eval.data import Dataset
from prosar_eval.tasks.anomalies.calibration import for_series, with_median
from prosar_eval.tasks.anomalies.filters import by_channel, median, quantiles, repeated
from prosar_eval.tasks.anomalies.normal import FOLDS
from prosar_eval.tasks.arrays import Array

BLOCK = 32
"""The steps whose mean moves a tracked level once."""

_WEEK = 7 * 24
_PROFILE_ERROR = 0.75  # a profile is used if it leaves less than this share of the error
_SEGMENTS = 32  # of the normal rows, whose medians show whether a level drifts
_DRIFT_CORRELATION = 0.3  # about 3% of steady channels exceed it by chance
DRIFTING_GAIN = 0.5  # the weight of the newest block in a level that drifted in the normal rows
_STEADY_MEMORY = 0.25  # a steady level is an average over this share of the normal rows' length
_GATE_DEVIATIONS = 6.0  # median absolute deviations of the normal blocks: 4 standard ones
_GATE_RANGES = 1.5  # of their largest deviation, which is less for a cycle
_GATE_MOVES = 4.0  # for a drifting level: times the 90th percentile of its moves between blocks
_TREND_BLOCKS = 4  # and an uneven trend may stop, so the gate grows by this many blocks' rise
_LEAST_GATE = 0.1  # in spreads, for a channel without noise
_SKIPS_COUNTED = 16  # among so many earlier blocks, which a stream's recent rows still hold
_WANDER_GATES = 0.35  # the part of its gate that is usual for a drifting level


def week_hours(data: Dataset) -> Array | None:
    """Each step's hour of the week, (series, time), if the data has dates."""
    if data.times is None or not data.has_dates:
        return None
    times = pd.DatetimeIndex(data.times[0].append(list(data.times[1:])))
    hours = np.zeros(data.values.shape[:2], dtype=np.int16)
    inside = np.arange(data.values.shape[1]) < data.lengths[:, None]
    hours[inside] = times.day_of_week * 24 + times.hour
    return hours


@dataclass(frozen=True)
class WeeklyProfile:
    """The median at each hour of the week, without each fold in turn and with them all.

    `levels` is (folds + 1, 168, channels), and 0 for a channel that does not follow the clock.
    """

    levels: Array

    @classmethod
    def fit(
        cls, x: Array, lengths: Array, folds: Array, hours: Array | None, sample: tuple[Array, ...]
    ) -> Self:
        """Each channel takes no profile, a daily or a weekly one, by cross-validation."""
        flat = np.zeros((FOLDS + 1, _WEEK, x.shape[2]), dtype=np.float32)
        if hours is None:
            return cls(flat)
        rows = _without_trend(x, _trend(x, lengths)[1], lengths)[sample]
        rows = rows.reshape(-1, x.shape[2])
        folds, hours = folds[sample].ravel(), hours[sample].ravel()
        rows = rows - median(rows)
        daily, weekly = flat.copy(), flat.copy()
        for fold in range(FOLDS + 1):
            others, hour = pd.DataFrame(rows[folds != fold]), hours[folds != fold]
            by_day = others.groupby(hour % 24).median().reindex(np.arange(_WEEK) % 24)
            by_week = others.groupby(hour).median().reindex(np.arange(_WEEK))
            daily[fold] = by_day.fillna(0)
            weekly[fold] = np.where(by_week.isna(), daily[fold], by_week)
        candidates = np.array([flat, daily, weekly])
        largest = quantiles(np.abs(rows), 0.95)  # faults must not decide
        errors = np.nansum(np.abs(rows - candidates[:, folds, hours]).clip(max=largest), axis=1)
        errors[0] *= _PROFILE_ERROR
        return cls(np.choose(errors.argmin(axis=0), candidates))

    def residuals(self, x: Array, folds: Array, hours: Array | None) -> Array:
        """`x` less its profile; NaN where that would need dates and there are none."""
        if hours is None:
            return np.where(self.levels.any(axis=(0, 1)), np.nan, x)
        return np.asarray(x - by_channel(self.levels[folds, hours]))


@dataclass(frozen=True)
class LevelTracker:
    """Exponential smoothing with a validation gate: it follows slow drift, and never a jump.

    So a shift stays a deviation for as long as it lasts. Attributes are (series, channels).

    Attributes
    ----------
    centre, slope : the trend's level in the middle of the normal rows, and its rise a step
    gain : the weight of the newest block
    gate : a block whose mean is further than this from the level does not move it
    wander : the deviation that is usual for a level that drifts; 0 for a steady one
    """

    centre: Array
    slope: Array
    gain: Array
    gate: Array
    wander: Array

    @classmethod
    def fit(cls, x: Array, lengths: Array, tick: Array, *, pooled: bool) -> Self:
        """`tick` is each channel's `resolution`. Series that are `pooled` share one fixed level."""
        if pooled:
            centre = median(x.reshape(-1, x.shape[2]))[None]
            return cls(centre, *np.zeros((4, *centre.shape)))
        drifts, slope = _trend(x, lengths)
        means = _block_means(_without_trend(x, slope, lengths))
        centre = median(means, axis=1)
        usual, largest = quantiles(np.abs(means - centre[:, None]), [0.5, 0.98], axis=1)
        gate = np.fmax(np.fmin(_GATE_DEVIATIONS * usual, _GATE_RANGES * largest), _LEAST_GATE)
        move = quantiles(np.abs(np.diff(means, axis=1)), 0.9, axis=1)[0]
        drifting_gate = np.fmax(_GATE_MOVES * np.fmax(move, tick), _LEAST_GATE)
        drifting_gate += np.minimum(_TREND_BLOCKS * BLOCK * np.abs(slope), drifting_gate)
        steady_gain = BLOCK / (_STEADY_MEMORY * lengths[:, None].clip(1))
        return cls(
            centre=with_median(centre),
            slope=with_median(slope),
            gain=with_median(np.where(drifts, DRIFTING_GAIN, steady_gain.clip(0, DRIFTING_GAIN))),
            gate=with_median(np.where(drifts, drifting_gate, gate)),
            wander=with_median(np.where(drifts, _WANDER_GATES * drifting_gate, 0)),
        )

    def for_series(self, places: Array) -> Self:
        return type(self)(*for_series(np.array(astuple(self)), places))

    def start(self, x: Array, earliest: Array, latest: Array, rows: int) -> Array:
        """The level at the first step of `x`: as its first block has it, within what is plausible.

        That step lies from `earliest` to `latest` steps (series,) after the middle of the `rows`
        normal ones. The longer after them, the further a drifting level may have left its trend.
        """
        ends = self.centre + self.slope * np.array([earliest, latest])[..., None]
        slack = self.wander * (1 + np.abs(latest[:, None]) / rows)
        steps = np.arange(min(BLOCK, x.shape[1]))[:, None]
        first = median(x[:, :BLOCK] - self.slope[:, None] * steps, axis=1)
        first = np.where(np.isnan(first), ends[1], first)
        on_trend = first.clip(ends.min(axis=0), ends.max(axis=0))
        is_fault = np.abs(first - on_trend) > slack + self.gate
        return np.where(is_fault, on_trend, first.clip(on_trend - slack, on_trend + slack))

    def detrended(self, x: Array, start: Array) -> Array:
        """`x` less its trend from `start`, and so near the centre."""
        return np.asarray(x - self._line(start - self.centre, x.shape[1]))

    def levels(self, x: Array, start: Array, readings: Array) -> Array:
        """The level expected at each step of `x`, from the blocks before it.

        A block in which the `readings` never change is skipped, as a stuck sensor has no level.
        A drifting level moves on meanwhile, so its gate grows by what it could have followed.
        """
        line = self._line(start, x.shape[1])
        means, starts = _block_means(x - line), np.arange(0, x.shape[1], BLOCK)
        low, high = (end.reduceat(readings, starts, axis=1) for end in (np.fmin, np.fmax))
        means[low == high] = np.nan
        skipped = np.isnan(means).cumsum(axis=1) * (self.wander[:, None] > 0)
        skipped[:, _SKIPS_COUNTED:] -= skipped[:, :-_SKIPS_COUNTED]
        gates = self.gate[:, None] * (1 + DRIFTING_GAIN * skipped)
        offsets, offset = np.empty_like(means), np.zeros_like(means[:, 0])
        for block in range(len(starts)):
            offsets[:, block], error = offset, means[:, block] - offset
            np.add(offset, self.gain * error, out=offset, where=np.abs(error) < gates[:, block])
        line += repeated(offsets.astype(np.float32), BLOCK)[:, : x.shape[1]]
        return line

    def _line(self, start: Array, steps: int) -> Array:
        line = start[..., None] + self.slope[..., None] * np.arange(steps)
        return np.asarray(line, dtype=np.float32).swapaxes(1, 2)


def _trend(x: Array, lengths: Array) -> tuple[Array, Array]:
    """Whether each (series, channel) drifts, and then its slope by Siegel's repeated medians.

    It drifts if the medians of successive segments have a high rank autocorrelation.
    """
    width = max(1, x.shape[1] // _SEGMENTS)
    steps = np.arange(_SEGMENTS * width) * lengths[:, None] // (_SEGMENTS * width)
    sampled = x[np.arange(len(x))[:, None], steps]
    levels = median(sampled.reshape(len(x), _SEGMENTS, width, -1), axis=2)
    deviations = np.abs(levels - median(levels, axis=1)[:, None])
    levels[deviations > _GATE_DEVIATIONS * median(deviations, axis=1)[:, None]] = np.nan  # a fault
    rises = levels[:, :, None] - levels[:, None]
    ranks = np.nansum(np.sign(rises), axis=2)
    lagged = (ranks[:, 1:] * ranks[:, :-1]).sum(axis=1)
    drifts = lagged > _DRIFT_CORRELATION * (ranks**2).sum(axis=1)
    runs = np.subtract.outer(np.arange(_SEGMENTS), np.arange(_SEGMENTS))
    slopes = median(median(rises / np.where(runs, runs, np.nan)[..., None], axis=2), axis=1)
    return drifts, np.where(drifts, slopes * _SEGMENTS / np.maximum(lengths, 1)[:, None], 0)


def _without_trend(x: Array, slope: Array, lengths: Array) -> Array:
    """`x` less a line that is 0 in the middle of each series."""
    steps = np.arange(x.shape[1]) - lengths[:, None, None] / 2
    return np.asarray(x - (slope[..., None] * steps).swapaxes(1, 2), dtype=np.float32)


def _block_means(x: Array) -> Array:
    starts = np.arange(0, x.shape[1], BLOCK)
    counts = np.add.reduceat(np.isfinite(x), starts, axis=1, dtype=int)
    sums = np.add.reduceat(np.where(np.isnan(x), 0, x), starts, axis=1, dtype=np.float64)
    return np.asarray(sums / np.where(counts, counts, np.nan))
