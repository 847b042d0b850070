"""Errors of forecasts over many origins, a batch at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prosar_eval.tasks.arrays import Array, chunks
from prosar_eval.tasks.forecasting.panel import Origins, Panel

Predictor = Callable[[Origins], Mapping[int, Array]]
"""Gives, for each horizon, the forecasts from some origins: (origins, channels, horizon)."""


@dataclass(frozen=True)
class Errors:
    """Mean squared and mean absolute error, on the standardised scale."""

    mse: float
    mae: float


def every_horizon(forecast: Callable[[Origins], Array], horizons: Sequence[int]) -> Predictor:
    """Serve each horizon with the first steps of one long forecast."""

    def predict(origins: Origins) -> dict[int, Array]:
        longest = forecast(origins)
        return {horizon: longest[..., :horizon] for horizon in horizons}

    return predict


def score(
    predictors: Mapping[str, Predictor], panel: Panel, origins: Origins, horizons: Sequence[int]
) -> dict[str, dict[int, Errors]]:
    """Errors by method and horizon, over the origins with room for it and the observed targets."""
    sums = {name: {horizon: np.zeros(3) for horizon in horizons} for name in predictors}
    for part in chunks(len(origins), panel.channels * max(*horizons, 512)):
        batch = origins[part]
        truth = panel.future(batch, max(horizons))
        for name, predict in predictors.items():
            for horizon, forecast in predict(batch).items():
                error = forecast - truth[..., :horizon]
                fits = batch.room >= horizon
                sums[name][horizon] += _sums(error if fits.all() else error[fits])
    return {
        name: {horizon: _means(total, horizon) for horizon, total in by_horizon.items()}
        for name, by_horizon in sums.items()
    }


def _sums(error: Array) -> tuple[float, float, int]:
    size = np.abs(error, out=error).ravel()
    if np.isnan(total := size.sum()):
        size = size[~np.isnan(size)]
        total = size.sum()
    return float(np.square(size, out=size).sum()), float(total), len(size)


def _means(sums: Array, horizon: int) -> Errors:
    squared, absolute, count = sums
    if not count:
        raise ValueError(
            f"the held-out rows have no observed value to score a horizon of {horizon} on: "
            "use a shorter horizon or data with fewer gaps"
        )
    return Errors(float(squared / count), float(absolute / count))
