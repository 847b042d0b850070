"""The forecasts that need no encoder: `last-value` and `linear`."""

from collections.abc import Sequence

import numpy as np

from prosar_eval.tasks.arrays import Array, subsample
from prosar_eval.tasks.forecasting.panel import Origins, Panel, cut
from prosar_eval.tasks.forecasting.ridge import MAX_SAMPLES, Samples, fit_ridges
from prosar_eval.tasks.forecasting.scoring import Predictor, every_horizon

LOOKBACK = 336
PENALTIES = (1.0, 10.0, 1e2, 1e3, 1e4, 1e5)


def training_origins(panel: Panel, train_end: Array, context: int) -> Origins:
    """Training rows past the first `context`, or past the first quarter of a short series."""
    return panel.origins(np.minimum(context, train_end // 4), train_end)


def last_value(panel: Panel, horizons: Sequence[int]) -> Predictor:
    def forecast(origins: Origins) -> Array:
        last = panel.filled[origins.series, :, origins.time, None]
        return np.broadcast_to(last, (len(origins), panel.channels, max(horizons)))

    return every_horizon(forecast, horizons)


def linear(
    panel: Panel, train_end: Array, validation_end: Array, horizons: Sequence[int]
) -> Predictor:
    """Ridge on the last 336 values minus the last one, one model for all channels.

    With few training rows, the look-back is a quarter of them.
    """
    lookback = int(np.clip(train_end.max() // 4, 1, LOOKBACK))
    lines = panel.filled.reshape(-1, 1, panel.filled.shape[2])

    def past(line: Array, time: Array) -> Array:
        window = cut(lines, line, time - lookback + 1, lookback)[:, 0]
        window -= lines[line, :, time]
        return window

    def samples(origins: Origins) -> Samples:
        origin, channel = np.divmod(
            subsample(len(origins) * panel.channels, MAX_SAMPLES), panel.channels
        )
        line, time = origins.series[origin] * panel.channels + channel, origins.time[origin]

        def targets(rows: Array, horizon: int) -> Array:
            future = cut(lines, line[rows], time[rows] + 1, horizon)
            future -= lines[line[rows], :, time[rows], None]
            return future

        return Samples(past(line, time), origins.room[origin], targets)

    train = samples(training_origins(panel, train_end, lookback - 1))
    validation = samples(panel.origins(train_end, validation_end))
    models = fit_ridges(train, validation, horizons, PENALTIES)

    def predict(origins: Origins) -> dict[int, Array]:
        line = np.add.outer(origins.series * panel.channels, np.arange(panel.channels)).ravel()
        features = past(line, origins.time.repeat(panel.channels))
        last = panel.filled[origins.series, :, origins.time, None]
        return {
            horizon: model.predict(features).reshape(len(origins), -1, horizon) + last
            for horizon, model in models.items()
        }

    return predict
