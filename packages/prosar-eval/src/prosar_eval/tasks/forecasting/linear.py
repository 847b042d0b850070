"""The regression: ridge autoregressions, averaged with weights from blocked cross-validation.

Each removes one set of calendar cycles, forecasts the residuals with a linear map, and adds the
cycles back at the target times.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, subsample
from prosar_eval.tasks.forecasting.cross_validation import (
    MAX_SEPARATE_CHANNELS,
    cross_validate,
    fit_autoregressions,
    past,
)
from prosar_eval.tasks.forecasting.panel import Origins, Panel, typical_length
from prosar_eval.tasks.forecasting.seasons import Seasons, calendars
from prosar_eval.tasks.forecasting.stacking import average, error_products, trial_leads

_MAX_LOOKBACK = 720  # a month of hours; the cost grows with its cube
_MAX_TUNING_SERIES = 48  # enough to choose a penalty and a few weights
_DRIFT_LOOKBACKS = 4  # the level that forecasts revert to is a mean over this many look-backs


@dataclass(frozen=True)
class CycleModel:
    """All autoregressions on one set of cycles, merged.

    `coefficients` is (series, channels, terms), `maps` (channels or 1, lookback, horizon),
    `shares` (channels or 1, horizon) and `usual_drift` (channels,).
    """

    frequencies: Array
    coefficients: Array
    maps: Array
    shares: Array
    usual_drift: Array


@dataclass(frozen=True)
class LinearModel:
    """The sum of its `parts`."""

    parts: tuple[CycleModel, ...]

    @classmethod
    def fit(cls, panel: Panel, stop: Array) -> Self:
        """Fit on the rows before `stop`, (series,)."""
        horizon, lookback = panel.horizon, int(np.clip(typical_length(stop) // 6, 1, _MAX_LOOKBACK))
        sets, sample = calendars(panel, stop), _tuning_series(stop)
        tuning = panel.take(sample), stop[sample]
        trials = [cross_validate(*tuning, frequencies, lookback, horizon) for frequencies in sets]
        products = error_products(np.concatenate([errors for _, errors in trials]))
        if panel.channels > MAX_SEPARATE_CHANNELS:
            products = products.sum(axis=0, keepdims=True)
        weights = average(products, trial_leads(horizon), horizon, int(stop[sample].sum()))

        parts, span = [], _DRIFT_LOOKBACKS * lookback
        settled = panel.before(stop) & (panel.time >= span - 1)
        for frequencies, (penalty, _), shares in zip(
            sets, trials, np.split(weights, len(sets)), strict=True
        ):
            seasons = Seasons(panel, frequencies)
            coefficients = seasons.fit(panel.before(stop))
            residuals = seasons.split(coefficients)[1]
            runs = panel.runs(residuals, 0, stop)
            maps = fit_autoregressions(runs, lookback, np.arange(1, horizon + 1), penalty)
            merged = sum(map_ * share[:, None] for map_, share in zip(maps, shares, strict=True))
            drift = panel.trailing_sum(residuals, span)[:, settled] / span
            usual = np.square(drift).sum(axis=1) / max(1, drift.shape[1])
            parts.append(
                CycleModel(frequencies, coefficients, np.asarray(merged), shares.sum(axis=0), usual)
            )
        return cls(tuple(parts))

    def for_series(self, panel: Panel, fitted: Array) -> Self:
        """The same maps for other rows. `fitted` is each series' place among those fitted on, or
        -1 for one that must take its mean and cycles from `panel`."""
        parts = []
        for part in self.parts:
            coefficients, new = part.coefficients[fitted], np.flatnonzero(fitted < 0)
            if len(new):
                own = panel.take(new)
                coefficients[new] = Seasons(own, part.frequencies).fit(own.before(own.lengths))
            parts.append(replace(part, coefficients=coefficients))
        return type(self)(tuple(parts))


class LinearForecasts:
    """A fitted linear model with the series that it forecasts."""

    def __init__(self, model: LinearModel, panel: Panel) -> None:
        self._model, self._panel = model, panel
        self._splits = []
        for part in model.parts:
            cycles, self.residuals = Seasons(panel, part.frequencies).split(part.coefficients)
            # Within the fitted rows residuals always revert to zero, so cross-validation cannot
            # see a level that moves for good. Forecasts revert to it, if it is larger than usual.
            span = _DRIFT_LOOKBACKS * part.maps.shape[1]
            level = panel.trailing_sum(self.residuals, span) / span
            level *= level**2 / (level**2 + part.usual_drift[:, None] + 1e-12)
            self._splits.append((cycles, self.residuals, level))

    def __call__(self, origins: Origins, steps: int) -> Array:
        """(origins, channels, steps)."""
        panel = self._panel
        total = np.zeros((len(origins), panel.channels, steps), dtype=np.float32)
        for part, (cycles, residuals, levels) in zip(self._model.parts, self._splits, strict=True):
            level = levels[:, panel.rows(origins), None]
            windows = past(panel, residuals, origins, part.maps.shape[1])
            windows -= level
            total += (windows @ part.maps[..., :steps]).swapaxes(0, 1)
            ahead = panel.cut(cycles, origins, 1, steps)
            ahead += level.swapaxes(0, 1)
            ahead *= part.shares[:, :steps]
            total += ahead
        return total


def _tuning_series(stop: Array) -> Array:
    """The series that choose weights: a sample of the longer ones, if there are many."""
    if len(stop) <= _MAX_TUNING_SERIES:
        return np.arange(len(stop))
    longer = np.flatnonzero(stop >= min(np.median(stop), typical_length(stop)))
    sample = longer[subsample(len(longer), _MAX_TUNING_SERIES)]
    return np.union1d(sample[1:], stop.argmax())
