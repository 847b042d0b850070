"""The forecasts that results are shown beside: `seasonal-naive`, `linear` and `last-value`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, chunks
from prosar_eval.tasks.forecasting.autoregression import stacked, window_products
from prosar_eval.tasks.forecasting.panel import Origins, Panel, typical_length

LOOKBACK = 336
PENALTIES = (0.1, 1.0, 10.0, 1e2, 1e3, 1e4, 1e5)
_SEASONS_SEARCHED = 4  # how far back a gap looks for a value at its phase


class SeasonalNaive:
    """Repeats the last season; with a `period` of 1, the last value.

    A gap takes its value from an earlier season, or else from the step before it.
    """

    def __init__(self, panel: Panel, period: int) -> None:
        self._panel, self._period = panel, period
        values = panel.values
        for _ in range(_SEASONS_SEARCHED if period > 1 else 0):
            values = np.where(np.isnan(values), panel.lag(values, period), values)
        self._values = np.where(np.isnan(values), panel.filled, values)

    def __call__(self, origins: Origins, steps: int) -> Array:
        """(origins, channels, steps)."""
        rows, period = self._panel.rows(origins), self._period
        season = self._panel.cut(self._values, origins, 1 - period, min(period, steps))
        young = np.flatnonzero(origins.time < min(period, self._panel.periods[0]) - 1)
        season[young] = self._panel.filled[:, rows[young], None].swapaxes(0, 1)
        return np.tile(season, -(-steps // period))[..., :steps]


@dataclass(frozen=True)
class WindowRidge:
    """`linear`: ridge on the last 336 values minus the last one, one model for all channels.

    With few rows, the look-back is a quarter of them. `weights` is (lookback, horizon), the
    intercept last.
    """

    weights: Array

    @classmethod
    def fit(cls, panel: Panel, stop: Array) -> Self:
        """Fit on the rows before `stop`. The penalty is the best on the last quarter of them."""
        lookback = int(np.clip(typical_length(stop) // 4, 1, LOOKBACK))
        # Each series counts in units of its own naive error.
        errors = np.nan_to_num(panel.naive_errors(stop), nan=1).mean(axis=0)
        scales = np.median(errors) / errors
        whole, early = (
            _change_products(panel.runs(panel.filled, 0, end), scales, lookback, panel.horizon)
            for end in (stop, stop * 3 // 4)
        )
        late = whole - early

        def solve(products: Array, penalty: float) -> Array:
            gram = products[:, :lookback] + np.diag([*[penalty] * (lookback - 1), 1e-3])
            return np.linalg.solve(gram, products[:, lookback:])

        def error(penalty: float) -> float:
            weights = solve(early, penalty)
            return float(np.sum(weights * (late[:, :lookback] @ weights - 2 * late[:, lookback:])))

        return cls(solve(whole, min(reversed(PENALTIES), key=error)).astype(np.float32))

    def __call__(self, panel: Panel, origins: Origins, steps: int) -> Array:
        """(origins, channels, steps)."""
        lookback = len(self.weights)
        forecast = np.empty((len(origins), panel.channels, steps), dtype=np.float32)
        for part in chunks(len(origins), panel.channels * lookback):
            window = panel.cut(panel.filled, origins[part], 1 - lookback, lookback)
            last = window[..., -1:].copy()
            window -= last
            window[..., -1] = 1
            change = window.reshape(-1, lookback) @ self.weights[:, :steps]
            forecast[part] = change.reshape(len(window), -1, steps) + last
        return forecast


def _change_products(runs: list[Array], scales: Array, lookback: int, horizon: int) -> Array:
    """`window_products` of windows less their last past value, in whose place a 1 then stands.

    Each run is multiplied by its scale.
    """
    width, last = lookback + horizon, lookback - 1
    scaled = [run * scale for run, scale in zip(runs, scales, strict=True)]
    products, sums = window_products(scaled, lookback, horizon), np.zeros(width)
    for run in stacked(run * scale for run, scale in zip(scaled, scales, strict=True)):
        if (windows := run.shape[1] - width + 1) > 0:
            totals = np.append(0, run.sum(axis=0).cumsum())
            sums += totals[windows:] - totals[:width]
    windows_each = np.array([len(run) * max(0, run.shape[1] - width + 1) for run in runs])
    count = windows_each @ scales**2
    products -= products[last].copy()
    products -= products[:, last, None].copy()
    products[last] = sums - sums[last]
    products[:, last] = products[last, :lookback]
    products[last, last] = count
    return products
