"""What other columns add to a linear forecast: known inputs' effects, and all columns' past."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, chunks, subsample
from prosar_eval.tasks.forecasting.linear import LinearForecasts
from prosar_eval.tasks.forecasting.panel import Origins, Panel
from prosar_eval.tasks.forecasting.seasons import calendars, harmonic_terms, short_cycle

_PRIOR_ROWS = 30
_SPANS, _FEW_SPANS = (1, 2, 4, 8, 12, 18, 24, 48, 168), (1, 2, 4, 8, 24, 168)
_FEW_COLUMNS, _MAX_COLUMNS = 4, 24
_CORRECTED_LEADS = 168
_MAX_FORECASTS, _MAX_ORIGINS = 200_000, 30_000
_PENALTY = 0.02


def fit_effects(panel: Panel, stop: Array) -> Array:
    """Each target's slopes on the known inputs: (series + 1, targets, inputs), all series' last.

    They are fitted to changes, as shared trends and seasons would pass for effects. Each series'
    own are shrunk towards those of all.
    """
    slopes = np.zeros((len(stop) + 1, panel.channels, len(panel.known)))
    if not len(panel.known):
        return slopes
    period = max(p for p in (1, *panel.periods) if p == 1 or 8 * p <= stop.max())
    lines = np.vstack([panel.values, panel.known]).astype(np.float64)
    lines = np.where(panel.before(stop), lines - panel.lag(lines, period), np.nan)
    identity = np.eye(len(panel.known))
    for target, changes in enumerate(lines[: panel.channels]):
        pair = np.vstack([changes, lines[panel.channels :]])
        # Least squares suits independent errors, so their persistence is taken out as well.
        earlier = panel.lag(pair, 1)
        memory = np.nansum(changes * earlier[0]) / (np.nansum(changes**2) + 1e-12)
        pair -= memory.clip(0, 0.9) * earlier
        pair[:, np.isnan(pair[0])] = 0
        products = np.stack([run @ run.T for run in panel.runs(pair, 0, stop)])
        grams, crosses, total = products[:, 1:, 1:], products[:, 1:, :1], products.sum(axis=0)
        noise = total[0, 0] / max(1, np.count_nonzero(pair[0])) + 1e-6
        shared = np.linalg.solve(total[1:, 1:] + noise * identity, total[1:, :1])
        prior = np.diag(np.diag(total)[1:] * _PRIOR_ROWS / stop.sum()) + noise * identity
        own = np.linalg.solve(grams + prior, crosses + prior @ shared)
        slopes[:, target] = np.vstack([own[..., 0], shared.T])
    return slopes


def effects(panel: Panel, slopes: Array) -> Array:
    """The known inputs' part in each target, (targets, rows), from (series, targets, inputs)."""
    total = np.zeros_like(panel.values)
    for index, line in enumerate(panel.known):
        total += slopes[panel.series, :, index].T * line
    return total


class Moves:
    """How each column has lately moved. Of very many, a sample counts."""

    def __init__(self, panel: Panel, residuals: Array) -> None:
        lines = np.vstack([residuals, panel.carry_forward(panel.others)])
        lines = lines[subsample(len(lines), _MAX_COLUMNS)]
        spans = _SPANS if len(lines) <= _FEW_COLUMNS else _FEW_SPANS
        means = [
            panel.trailing_sum(lines, span) / (panel.time + 1).clip(max=span) for span in spans
        ]
        # Differences between means stay in range when a series' level drifts.
        moves = np.diff(np.array(means, dtype=np.float32), axis=0).reshape(-1, len(panel.time))
        self.by_row = np.ascontiguousarray(moves.T)


@dataclass(frozen=True)
class Correction:
    """A ridge model of the linear model's errors, on all columns' moves times the time of day.

    `weights` is (features, targets, leads).
    """

    frequencies: Array
    weights: Array

    @classmethod
    def fit(cls, panel: Panel, stop: Array, linear: LinearForecasts, moves: Moves) -> Self:
        frequencies = short_cycle(calendars(panel, stop)[-1], 2)
        origins = panel.origins(np.minimum(_SPANS[-1], stop // 10), stop)
        limit = min(_MAX_ORIGINS, _MAX_FORECASTS // panel.channels)
        origins, steps = (
            origins[subsample(len(origins), limit)],
            min(panel.horizon, _CORRECTED_LEADS),
        )
        size = moves.by_row.shape[1] * (1 + 2 * len(frequencies))
        gram, cross = np.zeros((size, size)), np.zeros((size, panel.channels * steps))
        for part in chunks(len(origins), panel.channels * 512):
            x = _features(panel, moves, origins[part], frequencies)
            errors = panel.future(origins[part], steps) - linear(origins[part], steps)
            gram += x.T @ x
            cross += x.T @ np.nan_to_num(errors, copy=False).reshape(len(x), -1)
        # A penalty in proportion to each feature's energy equals standardising the features.
        penalty = _PENALTY + size / max(1, len(origins))
        gram[np.diag_indices(size)] += penalty * np.diag(gram) + 1e-6 * (len(origins) + 1)
        weights = np.linalg.solve(gram, cross).astype(np.float32)
        return cls(frequencies, weights.reshape(size, -1, steps))

    def __call__(self, panel: Panel, moves: Moves, origins: Origins) -> Array:
        """(origins, targets, leads)."""
        return np.tensordot(_features(panel, moves, origins, self.frequencies), self.weights, 1)


def _features(panel: Panel, moves: Moves, origins: Origins, frequencies: Array) -> Array:
    rows = panel.rows(origins)
    days = np.zeros(len(rows)) if panel.days is None else panel.days[rows]
    clock = harmonic_terms(days, frequencies).astype(np.float32)
    products: Array = moves.by_row[rows, :, None] * clock[:, None]
    return products.reshape(len(rows), -1)
