"""Prediction intervals from the sizes of held-out errors."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from prosar_eval.tasks.arrays import Array, chunks, subsample
from prosar_eval.tasks.forecasting.panel import Origins, Panel, cut

_RECENT_STEPS = 336
_MAX_ERRORS, _MAX_ORIGINS, _MIN_ORIGINS = 20_000_000, 4000, 100


@dataclass(frozen=True)
class Intervals:
    """Half-widths, (channels, horizon), in units that follow each channel's recent roughness.

    `usual` is each channel's mean absolute change in the calibration rows.
    """

    radius: Array
    usual: Array

    @classmethod
    def calibrate(
        cls,
        forecast: Callable[[Origins], Array],
        panel: Panel,
        origins: Origins,
        horizon: int,
        coverage: float,
    ) -> Self:
        """`forecast` must not have been fitted on the rows after `origins`."""
        limit = np.clip(_MAX_ERRORS // (panel.channels * horizon), _MIN_ORIGINS, _MAX_ORIGINS)
        count, origins = len(origins), origins[subsample(len(origins), int(limit))]
        roughness = _roughness(panel, origins)
        usual = roughness.mean(axis=0)
        sizes = np.concatenate(
            [
                np.abs(forecast(origins[part]) - panel.future(origins[part], horizon))
                for part in chunks(len(origins), panel.channels * max(horizon, 512))
            ]
        )
        sizes /= _unit(roughness, usual)
        level = min(1.0, coverage * (count + 1) / count)  # Split conformal's finite-sample rule.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "All-NaN slice")  # Such a channel gets NaN bounds.
            radius = np.nanquantile(sizes, level, axis=0)
        return cls(uniform_filter1d(radius, 3, mode="nearest"), usual)

    def half_widths(self, panel: Panel, origins: Origins) -> Array:
        """(origins, channels, horizon)."""
        widths: Array = self.radius * _unit(_roughness(panel, origins), self.usual)
        return widths


def _roughness(panel: Panel, origins: Origins) -> Array:
    """The mean absolute change over the last steps: (origins, channels)."""
    parts = []
    for part in chunks(len(origins), panel.channels * _RECENT_STEPS):
        series, time = origins.series[part], origins.time[part]
        recent = cut(panel.filled, series, time - _RECENT_STEPS, _RECENT_STEPS + 1)
        parts.append(np.abs(np.diff(recent)).sum(axis=2) / time.clip(1, _RECENT_STEPS)[:, None])
    return np.concatenate(parts)


def _unit(roughness: Array, usual: Array) -> Array:
    """Mostly the recent roughness, but a calm spell cannot close the interval."""
    ratio = np.divide(roughness, usual, out=np.ones_like(roughness), where=usual > 0)
    unit: Array = 0.25 + 0.75 * ratio[..., None]
    return unit
