"""A ridge model of the autoregression's errors, from all columns' past and the known inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, chunks, subsample
from prosar_eval.tasks.forecasting.linear import LinearForecasts
from prosar_eval.tasks.forecasting.panel import Panel
from prosar_eval.tasks.forecasting.seasons import calendars, harmonic_terms, main_cycles

# The spans of the trailing means that describe a column's recent moves; fewer for many columns.
_SPANS = (1, 2, 4, 8, 12, 18, 24, 48, 168)
_FEW_SPANS = (1, 2, 4, 8, 24, 168)
_FEW_COLUMNS = 4
# These bound the size of the regression, whatever the size of the data.
_MAX_COLUMNS = 24
_CORRECTED_LEADS = 168
_MAX_OUTPUTS = 4096
_KNOWN_VALUES = 192
_MAX_FORECASTS = 150_000
_MAX_ORIGINS = 20_000
_FEW_ROWS = 7  # a known input is taken relative to its mean over a season, or at least these rows
_PENALTY = 0.01
_HEADROOM = 1.3  # the members' weights sum to one, yet should be able to apply a whole correction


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

        self._panel, self.known = panel, np.ascontiguousarray(panel.known.T)
        self._usual = panel.trailing_mean(panel.known, max(panel.periods[0], _FEW_ROWS)).T
        reach = min(panel.horizon, _CORRECTED_LEADS)
        count = _KNOWN_VALUES // max(1, len(panel.known))
        self._offsets = np.unique(np.linspace(reach, 1 - reach, count).round().astype(int))

    def known_around(self, rows: Array) -> Array:
        """The known inputs around `rows`, less their recent means: (rows, features)."""
        places = rows[:, None] + np.maximum(self._offsets, -self._panel.time[rows, None])
        return np.reshape(self.known[places] - self._usual[rows, None], (len(rows), -1))

    def at(self, rows: Array, frequencies: Array) -> Array:
        """(rows, features). The moves' effects may vary with the cycles of these `frequencies`."""
        days = np.zeros(len(rows)) if self._panel.days is None else self._panel.days[rows]
        cycles = harmonic_terms(days, frequencies).astype(np.float32)
        moves = self.moves[rows, :, None] * cycles[:, None]
        return np.hstack([moves.reshape(len(rows), -1), self.known_around(rows)])


@dataclass(frozen=True)
class Correction:
    """A ridge regression of the errors on `Features`. `weights` is (features, targets, leads)."""

    frequencies: Array
    weights: Array

    @classmethod
    def fit(cls, panel: Panel, stop: Array, linear: LinearForecasts, features: Features) -> Self:
        frequencies = main_cycles(calendars(panel, stop)[-1])
        origins = panel.origins(np.minimum(_SPANS[-1], stop // 10), stop)
        limit = min(_MAX_ORIGINS, _MAX_FORECASTS // panel.channels)
        origins = origins[subsample(len(origins), limit)]
        size = features.at(panel.first[:1], frequencies).size
        steps = min(panel.horizon, _CORRECTED_LEADS, 1 + _MAX_OUTPUTS // panel.channels)
        gram, cross = np.zeros((size, size)), np.zeros((size, panel.channels * steps))
        for part in chunks(len(origins), panel.channels * 512):
            x = features.at(panel.rows(origins[part]), frequencies)
            errors = panel.future(origins[part], steps) - linear(origins[part], steps)
            gram += x.T @ x
            cross += x.T @ np.nan_to_num(errors, copy=False).reshape(len(x), -1)
        # Features are standardised. Errors further ahead overlap more, so fewer are independent.
        norms = np.sqrt(np.diag(gram) + 1e-4 * (len(origins) + 1))[:, None]
        independent = np.minimum(len(origins), stop.sum() / np.arange(1, steps + 1)).clip(1)
        spectrum, vectors = np.linalg.eigh(gram / norms / norms.T)
        loadings = (vectors.T @ (cross / norms)).reshape(size, -1, steps)
        loadings /= spectrum[:, None, None] + _PENALTY + size / independent
        weights = _HEADROOM * np.tensordot(vectors / norms, loadings, 1)
        return cls(frequencies, weights.astype(np.float32))

    def __call__(self, features: Features, rows: Array) -> Array:
        """(rows, targets, leads)."""
        return np.tensordot(features.at(rows, self.frequencies), self.weights, 1)
