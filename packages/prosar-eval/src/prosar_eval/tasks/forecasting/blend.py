"""The forecaster's linear part: experts averaged with weights from blocked cross-validation.

An expert removes one set of calendar cycles, forecasts the anomalies that remain with a linear
map, and adds the cycles back at the target times.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, subsample
from prosar_eval.tasks.forecasting.drift import lasting_level, usual_drift
from prosar_eval.tasks.forecasting.experts import (
    MAX_SEPARATE_CHANNELS,
    cross_validate,
    fit_experts,
    past,
)
from prosar_eval.tasks.forecasting.panel import Origins, Panel, cut
from prosar_eval.tasks.forecasting.seasons import Seasons, calendars, harmonic_terms, short_cycle
from prosar_eval.tasks.forecasting.stacking import average, error_products, trial_leads

_MAX_LOOKBACK = 720
_MAX_TUNING_SERIES = 48


@dataclass(frozen=True)
class _View:
    """All experts on one set of cycles, merged.

    `maps` is (channels or 1, lookback, horizon), `shares` is (channels or 1, horizon) and
    `usual_drift` is (channels,).
    """

    frequencies: Array
    coefficients: Array
    maps: Array
    shares: Array
    usual_drift: Array


@dataclass(frozen=True)
class Blend:
    """Fitted on the rows before `stop`, (series,)."""

    views: tuple[_View, ...]
    stop: Array
    horizon: int

    @classmethod
    def fit(cls, panel: Panel, stop: Array, horizon: int) -> Self:
        lookback = int(np.clip(np.median(stop) // 6, 1, _MAX_LOOKBACK))
        sets, sample = calendars(panel, stop), tuning_series(stop)
        tuning = panel.take(sample), stop[sample]
        trials = [cross_validate(*tuning, frequencies, lookback, horizon) for frequencies in sets]
        products = error_products(np.concatenate([errors for _, errors in trials]))
        if panel.channels > MAX_SEPARATE_CHANNELS:
            products = products.sum(axis=0, keepdims=True)
        weights = average(products, trial_leads(horizon), horizon, int(stop[sample].sum()))

        views = []
        for frequencies, (stiffness, _), shares in zip(
            sets, trials, np.split(weights, len(sets)), strict=True
        ):
            seasons = Seasons(panel, frequencies, horizon)
            coefficients = seasons.fit(panel.before(stop))
            anomalies = seasons.split(coefficients).anomalies
            runs = [lines[:, :end] for lines, end in zip(anomalies, stop, strict=True)]
            maps = fit_experts(runs, lookback, np.arange(1, horizon + 1), stiffness)
            merged = sum(map_ * share[:, None] for map_, share in zip(maps, shares, strict=True))
            usual = usual_drift(runs, lookback)
            views.append(
                _View(frequencies, coefficients, np.asarray(merged), shares.sum(axis=0), usual)
            )
        return cls(tuple(views), stop, horizon)

    def for_other_series(self, panel: Panel) -> Self:
        """The same maps, with means and cycles taken from all rows of `panel`."""
        known = panel.before(panel.lengths)
        views = (
            replace(view, coefficients=Seasons(panel, view.frequencies, self.horizon).fit(known))
            for view in self.views
        )
        return replace(self, views=tuple(views))


class BlendOnPanel:
    """A fitted blend with the series that it forecasts."""

    def __init__(self, fitted: Blend, panel: Panel) -> None:
        self.fitted, self._panel = fitted, panel
        self._splits = [
            Seasons(panel, view.frequencies, fitted.horizon).split(view.coefficients)
            for view in fitted.views
        ]
        self._levels = [
            lasting_level(split.anomalies, view.maps.shape[1], view.usual_drift)
            for view, split in zip(fitted.views, self._splits, strict=True)
        ]

    @property
    def anomalies(self) -> Array:
        """The panel less its finest set of cycles: (series, channels, time)."""
        return self._splits[-1].anomalies

    def clock(self, origins: Origins, *, harmonics: int) -> Array:
        """A constant and waves of the time of day, or else of the weekday: (origins, terms)."""
        frequencies = short_cycle(self.fitted.views[-1].frequencies, harmonics)
        days = self._panel.days
        now = np.zeros(len(origins)) if days is None else days[origins.series, origins.time]
        return harmonic_terms(now, frequencies).astype(np.float32)

    def __call__(self, origins: Origins, steps: int) -> Array:
        """(origins, channels, steps)."""
        total = np.zeros((len(origins), self._panel.channels, steps), dtype=np.float32)
        for view, split, levels in zip(self.fitted.views, self._splits, self._levels, strict=True):
            level = levels[origins.series, :, origins.time, None]
            windows = past(split.anomalies, origins, view.maps.shape[1])
            windows -= level.swapaxes(0, 1)
            total += (windows @ view.maps[..., :steps]).swapaxes(0, 1)
            cycles = cut(split.cycles, origins.series, origins.time + 1, steps)
            cycles += level
            cycles *= view.shares[:, :steps]
            total += cycles
        return total


def tuning_series(stop: Array) -> Array:
    """The series that choose weights: a sample of the longer half, if there are many."""
    if len(stop) <= _MAX_TUNING_SERIES:
        return np.arange(len(stop))
    longer = np.flatnonzero(stop >= np.median(stop))
    sample: Array = longer[subsample(len(longer), _MAX_TUNING_SERIES)]
    return sample
