"""Ridge autoregressions on one set of cycles, judged by blocked cross-validation."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from prosar_eval.tasks.arrays import Array, subsample
from prosar_eval.tasks.forecasting.autoregression import fit_maps, window_products
from prosar_eval.tasks.forecasting.panel import Origins, Panel
from prosar_eval.tasks.forecasting.seasons import Seasons
from prosar_eval.tasks.forecasting.stacking import trial_leads

MAX_SEPARATE_CHANNELS = 24  # more channels share one map, to bound the time
_FOLDS = 5
_PENALTIES = (0.01, 1.0, 30.0, 3e2, 3e3, 3e4, 3e5)
_USUAL_PENALTY = 3e3  # where the search starts
_TRIAL_FORECASTS = 3000  # in each fold; neighbouring origins err alike
_MIN_TRIAL_ORIGINS = 20


def past(panel: Panel, residuals: Array, origins: Origins, lookback: int) -> Array:
    """The windows that end at `origins`, as (channels, origins, lookback)."""
    return panel.cut(residuals, origins, 1 - lookback, lookback).swapaxes(0, 1)


def _window_count(runs: list[Array], width: int) -> int:
    return sum(len(run) * max(0, run.shape[1] - width + 1) for run in runs)


def fit_autoregressions(
    runs: list[Array], lookback: int, leads: Array, penalty: float
) -> list[Array]:
    """Maps for (channels, time) runs of residuals, each (channels or 1, lookback, leads).

    Two are shared by the channels; if the channels are few, two more are fitted to each.
    """
    channels, horizon = len(runs[0]), int(leads[-1])
    windows = _window_count(runs, lookback + horizon)
    separate = []
    if 1 < channels <= MAX_SEPARATE_CHANNELS:
        total = np.zeros((lookback, lookback + horizon))
        for channel in range(channels):
            products = window_products((run[channel, None] for run in runs), lookback, horizon)
            separate.append(fit_maps(products, windows // channels, penalty, leads))
            total += products
    else:
        total = window_products(runs, lookback, horizon)
    shared = fit_maps(total, windows, penalty, leads)[:, None]
    return [*shared, *(np.stack(separate, axis=1) if separate else ())]


@dataclass(frozen=True)
class _Fold:
    """Forecasts to make in one held-out block, and the runs of residuals on either side of it."""

    runs: list[Array]
    past: Array
    target: Array


def cross_validate(
    panel: Panel, stop: Array, frequencies: Array, lookback: int, horizon: int
) -> tuple[float, Array]:
    """Hold out each of five blocks of the rows before `stop`, cycles and maps alike.

    Returns the best penalty, and its errors as (models, channels, origins, trial leads).
    """
    leads = trial_leads(horizon)
    seasons = Seasons(panel, frequencies)
    edges = np.linspace(np.minimum(lookback, stop), stop, _FOLDS + 1).astype(int)
    folds = []
    for start, end in pairwise(edges):
        origins = panel.origins(np.maximum(start - horizon, lookback - 1), end)
        limit = max(_MIN_TRIAL_ORIGINS, _TRIAL_FORECASTS // panel.channels)
        if len(origins := origins[subsample(len(origins), limit)]):
            folds.append(_fold(panel, seasons, origins, (start, end, stop), lookback, leads))
    if not folds:
        count = len(fit_autoregressions([panel.values[:, :0]], lookback, leads, _USUAL_PENALTY))
        return _USUAL_PENALTY, np.zeros((count, panel.channels, 1, len(leads)))
    penalty = _best_penalty(folds, lookback, leads)
    errors = [
        [
            fold.past @ map_ - fold.target
            for map_ in fit_autoregressions(fold.runs, lookback, leads, penalty)
        ]
        for fold in folds
    ]
    return penalty, np.concatenate(errors, axis=2)


def _fold(
    panel: Panel,
    seasons: Seasons,
    origins: Origins,
    bounds: tuple[Array, Array, Array],
    lookback: int,
    leads: Array,
) -> _Fold:
    start, end, stop = bounds
    fitted = panel.before(start) | (panel.before(stop) & ~panel.before(end))
    cycles, residuals = seasons.split(seasons.fit(fitted))
    runs = panel.runs(residuals, 0, start) + panel.runs(residuals, end, stop)
    rows = panel.rows(origins)[:, None] + leads
    target = np.where((panel.before(end) & ~fitted)[rows], panel.values[:, rows], np.nan)
    return _Fold(runs, past(panel, residuals, origins, lookback), target - cycles[:, rows])


def _best_penalty(folds: list[_Fold], lookback: int, leads: Array) -> float:
    """Walk from the usual penalty for as long as the shared level-following map improves."""
    products = [window_products(fold.runs, lookback, int(leads[-1])) for fold in folds]

    @cache
    def error(index: int) -> float:
        if not 0 <= index < len(_PENALTIES):
            return np.inf
        total = 0.0
        for fold, sums in zip(folds, products, strict=True):
            windows = _window_count(fold.runs, sums.shape[1])
            anchored = fit_maps(sums, windows, _PENALTIES[index], leads)[1]
            total += float(np.nansum((fold.past @ anchored - fold.target) ** 2))
        return total

    best = _PENALTIES.index(_USUAL_PENALTY)
    while (better := min(best, best + 1, best - 1, key=error)) != best:
        best = better
    return _PENALTIES[best]
