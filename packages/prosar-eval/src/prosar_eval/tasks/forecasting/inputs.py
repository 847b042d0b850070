"""What other columns add to a linear forecast: known inputs' effects, and all columns' past."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, chunks, subsample
from prosar_eval.tasks.forecasting.linear import LinearForecasts
from prosar_eval.tasks.forecasting.panel import Panel
from prosar_eval.tasks.forecasting.seasons import calendars, harmonic_terms, main_cycles

_PRIOR_ROWS = 30
_SPANS, _FEW_SPANS = (1, 2, 4, 8, 12, 18, 24, 48, 168), (1, 2, 4, 8, 24, 168)
_FEW_COLUMNS, _MAX_COLUMNS = 4, 24
_CORRECTED_LEADS, _MAX_OUTPUTS = 168, 4096
_PLAN_VALUES, _FEW_ROWS = 192, 7
_MAX_FORECASTS, _MAX_ORIGINS = 150_000, 20_000
_PENALTY = 0.01
_HEADROOM = 1.3  # Stacking weights sum to one yet should be able to apply a whole correction.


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


class Features:
    """What a model of one channel cannot see. Of very many columns, a sample counts.

    `moves` (rows, features) is how each column has lately moved.
    """

    def __init__(self, panel: Panel, residuals: Array) -> None:
        others = panel.carry_forward(panel.others)
        lines = np.vstack([residuals, others])
        lines = lines[subsample(len(lines), _MAX_COLUMNS)]
        spans = _SPANS if len(lines) <= _FEW_COLUMNS else _FEW_SPANS
        means = np.array(
            [panel.trailing_sum(lines, span) / (panel.time + 1).clip(max=span) for span in spans],
            dtype=np.float32,
        )
        # Differences between means stay in range when a series' level drifts.
        self.moves = np.diff(means, axis=0).reshape(-1, len(panel.time)).T.copy()
        self._levels = means[[0, spans.index(24)]].reshape(-1, len(panel.time)).T.clip(-4, 4)
        self._state = np.vstack([panel.filled, others])[subsample(len(lines), _MAX_COLUMNS // 2)].T

        self._panel, self.known = panel, np.ascontiguousarray(panel.known.T)
        self._usual = panel.trailing_mean(panel.known, max(panel.periods[0], _FEW_ROWS)).T
        reach = min(panel.horizon, _CORRECTED_LEADS)
        count = _PLAN_VALUES // max(1, len(panel.known))
        self._offsets = np.unique(np.linspace(reach, 1 - reach, count).round().astype(int))

    def plans(self, rows: Array) -> Array:
        """The known inputs around `rows`, less their recent means: (rows, features)."""
        places = rows[:, None] + np.maximum(self._offsets, -self._panel.time[rows, None])
        return np.reshape(self.known[places] - self._usual[rows, None], (len(rows), -1))

    def at(self, rows: Array, frequencies: Array) -> tuple[Array, int]:
        """(rows, features), and how many of the first are free of the columns' levels."""
        days = np.zeros(len(rows)) if self._panel.days is None else self._panel.days[rows]
        clock, levels = harmonic_terms(days, frequencies).astype(np.float32), self._levels[rows]
        plain = np.hstack([_products(self.moves[rows], clock), self.plans(rows)])
        pairs = _products(np.tanh(levels), np.tanh(self._state[rows]))
        return np.hstack([plain, _products(levels, clock[:, :3]), pairs]), plain.shape[1]


@dataclass(frozen=True)
class Correction:
    """Two ridge models of the linear model's errors, on `Features` without and with the levels.

    `weights` is (features, 2, targets, leads).
    """

    frequencies: Array
    weights: Array

    @classmethod
    def fit(cls, panel: Panel, stop: Array, linear: LinearForecasts, features: Features) -> Self:
        frequencies = main_cycles(calendars(panel, stop)[-1])
        origins = panel.origins(np.minimum(_SPANS[-1], stop // 10), stop)
        origins = origins[
            subsample(len(origins), min(_MAX_ORIGINS, _MAX_FORECASTS // panel.channels))
        ]
        example, plain = features.at(panel.first[:1], frequencies)
        size, steps = (
            example.size,
            min(panel.horizon, _CORRECTED_LEADS, 1 + _MAX_OUTPUTS // panel.channels),
        )
        gram, cross = np.zeros((size, size)), np.zeros((size, panel.channels * steps))
        for part in chunks(len(origins), panel.channels * 512):
            x = features.at(panel.rows(origins[part]), frequencies)[0]
            errors = panel.future(origins[part], steps) - linear(origins[part], steps)
            gram += x.T @ x
            cross += x.T @ np.nan_to_num(errors, copy=False).reshape(len(x), -1)
        # Features are standardised. Errors further ahead overlap more, so fewer are independent.
        norms = np.sqrt(np.diag(gram) + 1e-4 * (len(origins) + 1))[:, None]
        gram, cross = gram / norms / norms.T, cross / norms
        independent = np.minimum(len(origins), stop.sum() / np.arange(1, steps + 1)).clip(1)
        weights = np.zeros((size, 2, panel.channels, steps), dtype=np.float32)
        for model, used in enumerate((plain, size)):
            spectrum, vectors = np.linalg.eigh(gram[:used, :used])
            loadings = (vectors.T @ cross[:used]).reshape(used, -1, steps)
            loadings /= spectrum[:, None, None] + _PENALTY + used / independent
            weights[:used, model] = np.tensordot(vectors / norms[:used], loadings, 1)
        return cls(frequencies, _HEADROOM * weights)

    def __call__(self, features: Features, rows: Array) -> Array:
        """(2, rows, targets, leads)."""
        return np.tensordot(features.at(rows, self.frequencies)[0], self.weights, 1).swapaxes(0, 1)


def _products(a: Array, b: Array) -> Array:
    return np.reshape(a[:, :, None] * b[:, None], (len(a), -1))
