"""The forecaster's linear part: experts weighted by blocked cross-validation.

An expert removes one set of calendar cycles, forecasts the anomalies that remain with a linear
map, and adds the cycles back at the target times. Maps revert to the mean or follow the level,
and are shared by the channels or fitted to each.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, subsample
from prosar_eval.tasks.forecasting.autoregression import fit_maps, window_products
from prosar_eval.tasks.forecasting.panel import Origins, Panel, cut
from prosar_eval.tasks.forecasting.seasons import Seasons, Split, calendars
from prosar_eval.tasks.forecasting.stacking import error_products, stack

MAX_LOOKBACK = 720
MAX_TUNING_SERIES = 48
_FOLDS = 5
_STIFFNESS = (0.1, 1.0, 10.0, 1e2, 1e3, 1e4, 3e4, 1e5)
_MAX_SEPARATE_CHANNELS = 24
_TRIAL_LEADS, _TRIAL_FORECASTS, _MIN_TRIAL_ORIGINS = 40, 4000, 50


@dataclass(frozen=True)
class _View:
    """All experts on one set of cycles, merged.

    `maps` is (channels or 1, lookback, horizon) and `shares` is (channels or 1, horizon).
    """

    frequencies: Array
    coefficients: Array
    maps: Array
    shares: Array


@dataclass(frozen=True)
class Blend:
    """Fitted on the rows before `stop`, (series,)."""

    views: tuple[_View, ...]
    stop: Array
    horizon: int

    @classmethod
    def fit(cls, panel: Panel, stop: Array, horizon: int) -> Self:
        lookback = int(np.clip(np.median(stop) // 6, 1, MAX_LOOKBACK))
        sets = calendars(panel, stop)
        sample = tuning_series(stop)
        validation = _CrossValidation(panel.take(sample), stop[sample], lookback, horizon)
        stiffness = validation.best_stiffness(sets[0])
        weights = validation.weights(sets, stiffness)
        known = np.arange(panel.values.shape[2]) < stop[:, None]
        views = []
        for frequencies, shares in zip(sets, np.split(weights, len(sets)), strict=True):
            seasons = Seasons(panel, frequencies, horizon)
            coefficients = seasons.fit(known)
            anomalies = seasons.split(coefficients).anomalies
            runs = [lines[:, :end] for lines, end in zip(anomalies, stop, strict=True)]
            maps = _experts(runs, lookback, horizon, stiffness, np.arange(1, horizon + 1))
            merged = sum(map_ * share[:, None] for map_, share in zip(maps, shares, strict=True))
            views.append(_View(frequencies, coefficients, np.asarray(merged), shares.sum(axis=0)))
        return cls(tuple(views), stop, horizon)

    def for_other_series(self, panel: Panel) -> Self:
        """The same maps, with means and cycles taken from all rows of `panel`."""
        known = np.arange(panel.values.shape[2]) < panel.lengths[:, None]
        views = (
            replace(view, coefficients=Seasons(panel, view.frequencies, self.horizon).fit(known))
            for view in self.views
        )
        return replace(self, views=tuple(views))

    def on(self, panel: Panel) -> Callable[[Origins, int], Array]:
        """A function from origins and a number of steps to (origins, channels, steps)."""
        splits = [
            Seasons(panel, view.frequencies, self.horizon).split(view.coefficients)
            for view in self.views
        ]

        def forecast(origins: Origins, steps: int) -> Array:
            total = np.zeros((len(origins), panel.channels, steps), dtype=np.float32)
            for view, split in zip(self.views, splits, strict=True):
                past = _past(split, origins, view.maps.shape[1])
                total += (past @ view.maps[..., :steps]).swapaxes(0, 1)
                cycles = cut(split.cycles, origins.series, origins.time + 1, steps)
                cycles *= view.shares[:, :steps]
                total += cycles
            return total

        return forecast


def tuning_series(stop: Array) -> Array:
    """The series that choose weights: a sample of the longer half, if there are many."""
    if len(stop) <= MAX_TUNING_SERIES:
        return np.arange(len(stop))
    longer = np.flatnonzero(stop >= np.median(stop))
    sample: Array = longer[subsample(len(longer), MAX_TUNING_SERIES)]
    return sample


def _past(split: Split, origins: Origins, lookback: int) -> Array:
    """(channels, origins, lookback), ready to multiply by one map a channel."""
    windows = cut(split.anomalies, origins.series, origins.time - lookback + 1, lookback)
    return windows.swapaxes(0, 1)


def _window_count(runs: list[Array], width: int) -> int:
    return sum(max(0, run.shape[1] - width + 1) for run in runs)


def _experts(
    runs: list[Array], lookback: int, horizon: int, stiffness: float, leads: Array
) -> list[Array]:
    """Maps for (channels, time) runs of anomalies, each (channels or 1, lookback, leads)."""
    channels, windows = len(runs[0]), _window_count(runs, lookback + horizon)
    if not 1 < channels <= _MAX_SEPARATE_CHANNELS:
        products = window_products(runs, lookback, horizon)
        return list(fit_maps(products, windows * channels, stiffness, leads)[:, None])
    total, separate = np.zeros((lookback, lookback + horizon)), []
    for channel in range(channels):
        products = window_products((run[channel, None] for run in runs), lookback, horizon)
        separate.append(fit_maps(products, windows, stiffness, leads))
        total += products
    shared = fit_maps(total, windows * channels, stiffness, leads)
    return [*shared[:, None], *np.stack(separate, axis=1)]


@dataclass(frozen=True)
class _Fold:
    """One held-out block, with cycles fitted outside it and the runs on either side of it."""

    runs: list[Array]
    past: Array
    target: Array

    def errors(self, maps: list[Array]) -> Array:
        return np.stack([self.past @ map_ - self.target for map_ in maps])


class _CrossValidation:
    """Holds out each of five blocks of time in turn, and forecasts a sample of its steps."""

    def __init__(self, panel: Panel, stop: Array, lookback: int, horizon: int) -> None:
        self._panel, self._stop, self._lookback, self._horizon = panel, stop, lookback, horizon
        self._leads = np.unique(np.geomspace(1, horizon, _TRIAL_LEADS).round().astype(int))
        self._edges = np.linspace(np.minimum(lookback, stop), stop, _FOLDS + 1).astype(int)

    def best_stiffness(self, frequencies: Array) -> float:
        squared = np.zeros((len(_STIFFNESS), len(self._leads)))
        for fold in self._folds(frequencies):
            products = window_products(fold.runs, self._lookback, self._horizon)
            windows = _window_count(fold.runs, products.shape[1]) * self._panel.channels
            for index, stiffness in enumerate(_STIFFNESS):
                anchored = fit_maps(products, windows, stiffness, self._leads)[1]
                squared[index] += np.nansum(fold.errors([anchored]) ** 2, axis=(0, 1, 2))
        # Leads are spaced in log time, so plain sums favour neither the near nor the far ones.
        return _STIFFNESS[int(squared.sum(axis=1).argmin())]

    def weights(self, sets: list[Array], stiffness: float) -> Array:
        """(experts, channels or 1, horizon), with the experts in the order of `sets`."""
        shape = (self._lookback, self._horizon, stiffness, self._leads)
        products = sum(
            error_products(np.concatenate([f.errors(_experts(f.runs, *shape)) for f in folds]))
            for folds in zip(*map(self._folds, sets), strict=True)
        )
        if not isinstance(products, np.ndarray):
            raise ValueError("too few observed rows to fit a forecaster: give more data")
        if self._panel.channels > _MAX_SEPARATE_CHANNELS:
            products = products.sum(axis=0, keepdims=True)
        even = np.full(products.shape[-1], 1 / products.shape[-1])
        return stack(products, self._leads, self._horizon, int(self._stop.sum()), even)

    def _folds(self, frequencies: Array) -> Iterator[_Fold]:
        panel, steps = self._panel, np.arange(self._panel.values.shape[2])
        seasons = Seasons(panel, frequencies, self._horizon)
        for start, end in zip(self._edges[:-1], self._edges[1:], strict=True):
            origins = panel.origins(np.maximum(start - self._horizon, self._lookback - 1), end)
            if not len(origins):
                continue
            limit = max(_MIN_TRIAL_ORIGINS, _TRIAL_FORECASTS // panel.channels)
            origins = origins[subsample(len(origins), limit)]
            held = (steps >= start[:, None]) & (steps < end[:, None])
            split = seasons.split(seasons.fit(~held & (steps < self._stop[:, None])))
            runs = [
                run
                for lines, a, b, stop in zip(split.anomalies, start, end, self._stop, strict=True)
                for run in (lines[:, :a], lines[:, b:stop])
            ]
            series, times = origins.series[:, None], origins.time[:, None] + self._leads
            inside = (times >= start[series]) & (times < end[series])
            times = times.clip(max=steps[-1])
            target = panel.values[series, :, times] - split.cycles[series, :, times]
            target[~inside] = np.nan
            yield _Fold(runs, _past(split, origins, self._lookback), target.transpose(2, 0, 1))
