"""What linear models of the normal rows expect: of the next step, and of the channels together."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from prosar_eval.data import Dataset
from prosar_eval.tasks.anomalies.filters import quantiles
from prosar_eval.tasks.anomalies.normal import FOLDS
from prosar_eval.tasks.arrays import Array

_LAGS, _ROWS_A_LAG = 16, 20
_PENALTY = 1e-3
_TRUSTED_ROWS = 16  # a regression is trusted no further than one on so many independent rows
_MOST_JOINT = 512
_CLIP = 5.0


@dataclass(frozen=True)
class Autoregression:
    """Each channel's next move from its last ones, by ridge: weights (channels, lags + 1)."""

    weights: Array
    drift: Array

    @classmethod
    def of(cls, x: Array) -> Self:
        moves = np.diff(x, axis=1)
        rows = moves.reshape(-1, x.shape[2])
        low, high = quantiles(rows, [0.005, 0.995])
        moves = moves.clip(2 * low - high, 2 * high - low)  # a spike would steer the whole fit
        drift = np.nansum(moves, axis=(0, 1)) / np.maximum(np.isfinite(rows).sum(axis=0), 1)
        lags = min(_LAGS, len(rows) // _ROWS_A_LAG, moves.shape[1] // 4)
        weights = np.ones((x.shape[2], lags + 1), dtype=np.float32)
        for channel, line in enumerate(np.moveaxis(moves - drift, 2, 0)):
            spans = sliding_window_view(line, lags + 1, axis=1).reshape(-1, lags + 1)
            spans = spans[np.isfinite(spans).all(axis=1)].astype(np.float64)
            gram = spans.T @ spans
            ridge = gram[:-1, :-1] + (_PENALTY * gram[-1, -1] + 1e-9) * np.eye(lags)
            weights[channel, :-1] = -np.linalg.solve(ridge, gram[:-1, -1])
        return cls(weights, drift.astype(np.float32))

    def errors(self, x: Array) -> Array:
        """Each step less its forecast; NaN without the steps before it."""
        taps = self.weights.shape[1]
        errors = np.full_like(x, np.nan)
        if x.shape[1] > taps:
            spans = sliding_window_view(np.diff(x, axis=1) - self.drift, taps, axis=1)
            errors[:, taps:] = np.einsum("stcl,cl->stc", spans, self.weights)
        return errors


@dataclass(frozen=True)
class JointValues:
    """The channels' mean and inverse covariance without each fold in turn, and with them all."""

    mean: Array
    precision: Array
    spread: Array

    @classmethod
    def of(cls, x: Array, folds: Array) -> Self:
        channels = x.shape[2] if 1 < x.shape[2] <= _MOST_JOINT else 0
        low, middle, high = quantiles(x.reshape(-1, x.shape[2])[:, :channels], [0.02, 0.5, 0.98])
        spread = np.fmax((high - low) / 4, 1)
        means, precisions = [], []
        for fold in range(FOLDS + 1):
            rows = x[(folds != fold) & np.isfinite(x).any(axis=2), :channels]
            rows = np.nan_to_num((rows - middle) / spread).clip(-_CLIP, _CLIP).astype(np.float64)
            mean = rows.mean(axis=0)
            covariance = (rows - mean).T @ (rows - mean) / len(rows)
            ridge = (_PENALTY / 10 + channels / len(rows) / 10) * np.fmax(
                covariance.diagonal(), 0.1
            )
            means.append(middle + mean * spread)
            precisions.append(np.linalg.inv(covariance + np.diag(ridge)))
        return cls(np.array(means, np.float32), np.array(precisions, np.float32), spread)

    def errors(self, x: Array, folds: Array) -> Array:
        """Each channel less what the others imply, in standard errors.

        The error grows where the others are missing or far from home, so a fault in one channel
        is not blamed on the rest.
        """
        errors = np.empty_like(x)
        for fold in np.unique(folds):
            rows, precision = folds == fold, self.precision[fold]
            values = (x[rows] - self.mean[fold]) / self.spread
            missing = np.isnan(values)
            values[missing] = 0
            pulls = values @ precision
            own = pulls / np.sqrt(precision.diagonal())
            others = (np.einsum("rc,rc->r", pulls, values)[:, None] - own**2).clip(0)
            doubt = others / _TRUSTED_ROWS + missing @ precision**2 / precision.diagonal()
            errors[rows] = np.where(missing, np.nan, own / np.sqrt(1 + doubt))
        return errors


def week_hours(data: Dataset) -> Array | None:
    """Each step's hour of the week, (series, time), if the data has dates."""
    if data.times is None or not data.has_dates:
        return None
    times = pd.DatetimeIndex(data.times[0].append(list(data.times[1:])))
    hours = np.zeros(data.values.shape[:2], dtype=np.int16)
    hours[np.arange(data.values.shape[1]) < data.lengths[:, None]] = (
        times.day_of_week * 24 + times.hour
    )
    return hours


@dataclass(frozen=True)
class WeeklyProfile:
    """The usual level at each hour of the week, without each fold in turn and with them all.

    `levels` is (folds + 1, 168, channels), and 0 for a channel that does not follow the clock.
    """

    levels: Array

    @classmethod
    def of(cls, x: Array, folds: Array, hours: Array | None) -> Self:
        shape = (FOLDS + 1, 7, 24, x.shape[2])
        sums, counts = np.zeros((2, FOLDS + 1, 7 * 24, x.shape[2]), dtype=np.float32)
        if hours is None:
            return cls(sums)
        x = x.clip(*quantiles(x.reshape(-1, x.shape[2]), [0.01, 0.99]))
        np.add.at(sums, (folds, hours), np.nan_to_num(x))
        np.add.at(counts, (folds, hours), np.isfinite(x).astype(np.float32))
        sums, counts = ((part.sum(axis=0) - part).reshape(shape) for part in (sums, counts))
        daily = sums.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True).clip(1)
        prior = counts.max(axis=(1, 2), keepdims=True) / 4 + 1
        levels = ((sums + prior * daily) / (counts + prior)).reshape(FOLDS + 1, 7 * 24, -1)
        left, whole = (np.nansum(part**2, axis=(0, 1)) for part in (x - levels[folds, hours], x))
        return cls(levels * (left < whole / 2))

    def errors(self, x: Array, folds: Array, hours: Array | None) -> Array:
        """`x` less its usual level; NaN where that would need dates and there are none."""
        if hours is None:
            return np.where(self.levels.any(axis=(0, 1)), np.nan, x)
        return np.asarray(x - self.levels[folds, hours])
