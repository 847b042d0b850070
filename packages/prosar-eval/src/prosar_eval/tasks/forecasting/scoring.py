"""Errors of forecasts over many origins, kept for each series and target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prosar_eval.tasks.arrays import Array, chunks
from prosar_eval.tasks.forecasting.panel import Origins, Panel

Predictor = Callable[[Origins], Array | Mapping[int, Array]]
"""Gives the forecasts from some origins, (origins, channels, leads), or one for each horizon."""


@dataclass(frozen=True)
class Errors:
    """Mean squared and mean absolute error on the standardised scale, and the mean MASE."""

    mse: float
    mae: float
    mase: float


def error_sums(error: Array, series: Array, count: int) -> Array:
    """Sum (origins, channels, leads), NaN if unknown, for each of `count` series.

    Returns (3, channels, series): squares, absolute values and counts. Overwrites `error`.
    """
    sizes = np.abs(error, out=error)
    known = np.full(sizes.shape[:2], sizes.shape[2])
    if np.isnan(absolute := np.einsum("ocl->oc", sizes)).any():
        known = (~np.isnan(sizes)).sum(axis=2)
        absolute = np.nan_to_num(sizes, copy=False).sum(axis=2)
    sums = np.zeros((count, 3, sizes.shape[1]))
    np.add.at(sums, series, np.stack([np.einsum("ocl,ocl->oc", sizes, sizes), absolute, known], 1))
    return sums.transpose(1, 2, 0)


def mean_errors(sums: Array, naive: Array, factor: Array | float = 1.0) -> Errors:
    """Of `error_sums`. `naive` is MASE's denominator, and `factor` turns each series' scale into
    the one that is reported; both are (channels, series)."""
    squared, absolute, count = sums
    if not (total := count.sum()):
        raise ValueError(
            "the held-out rows have no observed value to score a forecast on: "
            "use a shorter horizon or data with fewer gaps"
        )
    scaled = (absolute / count.clip(1) / naive)[(count > 0) & (naive > 0)]
    mase = scaled.mean() if len(scaled) else np.nan
    return Errors(
        *map(float, ((squared * factor**2).sum() / total, (absolute * factor).sum() / total, mase))
    )


def score(
    predictors: Mapping[str, Predictor], panel: Panel, origins: Origins, horizons: Sequence[int]
) -> dict[tuple[str, int], Array]:
    """`error_sums` by method and horizon, over the origins that have room for it."""
    series = len(panel.lengths)
    sums = {
        (name, h): np.zeros((3, panel.channels, series)) for name in predictors for h in horizons
    }
    for part in chunks(len(origins), panel.channels * max(*horizons, 512)):
        batch = origins[part]
        truth = panel.future(batch, max(horizons))
        for name, predict in predictors.items():
            forecasts = predict(batch)
            for horizon in horizons:
                forecast = forecasts[horizon] if isinstance(forecasts, Mapping) else forecasts
                error, fits = forecast[..., :horizon] - truth[..., :horizon], batch.room >= horizon
                error = error if fits.all() else error[fits]
                sums[name, horizon] += error_sums(error, batch.series[fits], series)
    return sums
