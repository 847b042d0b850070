"""The product's forecast: the linear blend plus ridge corrections of its errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, chunks, subsample
from prosar_eval.tasks.encoders import StepEmbeddings
from prosar_eval.tasks.forecasting.blend import Blend, BlendOnPanel, tuning_series
from prosar_eval.tasks.forecasting.features import HISTORY, Features
from prosar_eval.tasks.forecasting.panel import Origins, Panel
from prosar_eval.tasks.forecasting.stacking import add_up, error_products, trial_leads

_CORRECTED_LEADS = 168
_PENALTIES = (0.01, 0.3)
_MAX_FORECASTS, _MAX_ORIGINS, _MIN_ORIGINS = 300_000, 60_000, 300


@dataclass(frozen=True)
class Residuals:
    """A blend's errors, (origins, channels, leads), over its own rows and any held-out ones.

    They do not depend on the encoder, so several heads can share them.
    """

    blend: BlendOnPanel
    origins: Origins
    values: Array
    held_end: Array

    @classmethod
    def of(cls, blend: Blend, panel: Panel, held_end: Array) -> Self:
        stop = np.zeros_like(held_end)
        # Sampling from every series would mean embedding them all, so many long ones are thinned.
        series = tuning_series(held_end) if held_end.sum() > 4 * _MAX_ORIGINS else slice(None)
        stop[series] = held_end[series]
        origins = panel.origins(np.minimum(HISTORY, stop // 10), stop)
        limit = np.clip(_MAX_FORECASTS // panel.channels, _MIN_ORIGINS, _MAX_ORIGINS)
        origins = origins[subsample(len(origins), int(limit))]
        linear, steps = BlendOnPanel(blend, panel), min(blend.horizon, _CORRECTED_LEADS)
        values = np.empty((len(origins), panel.channels, steps), dtype=np.float32)
        for part in chunks(len(origins), panel.channels * 512):
            values[part] = panel.future(origins[part], steps) - linear(origins[part], steps)
        return cls(linear, origins, values, held_end)

    def before(self, stop: Array, leads: Array) -> Array:
        """The errors at `leads` whose targets come before `stop`, and 0 for the rest."""
        known = self.values.take(leads - 1, axis=2)
        late = self.origins.time[:, None] + leads >= stop[self.origins.series, None]
        np.copyto(known, 0, where=late[:, None] | np.isnan(known))
        return known


@dataclass(frozen=True)
class Head:
    """`corrections` has one array of weights for each kind of features."""

    blend: Blend
    features: Features
    corrections: tuple[Array, ...]

    @classmethod
    def fit(cls, residuals: Residuals, embeddings: StepEmbeddings, train_end: Array) -> Self:
        """Regress the blend's errors on each kind of features.

        Models fitted before `train_end` are weighted on the rows after it: an encoder may have
        memorised its training rows, so only later ones can tell its worth. The models are then
        refitted on all the rows that the blend was fitted on.
        """
        blend, origins = residuals.blend.fitted, residuals.origins
        _, channels, steps = residuals.values.shape
        held = origins.time >= train_end[origins.series]
        if held.all() or not held.any():
            raise ValueError(
                "the training rows, or the held-out rows after them, have no values: "
                "remove the empty stretch, or give more data"
            )
        embedding = embeddings.at(origins.series, origins.time)
        features = Features.fit(embedding[~held])
        kinds = features(residuals.blend, origins, embedding)

        leads = trial_leads(steps)
        early = residuals.before(train_end, leads)
        target = residuals.values[held].take(leads - 1, axis=2)
        trials = [target] + [
            _apply(x[held], weights, channels)
            for x in kinds
            for weights in _ridges(x, early, ~held)
        ]
        trials = [np.where(np.isnan(target), 0, trial).swapaxes(0, 1) for trial in trials]
        rows = int((residuals.held_end - train_end)[np.unique(origins.series)].sum())
        shares = add_up(error_products(np.stack(trials)), leads, steps, rows)

        known = residuals.before(blend.stop, np.arange(1, steps + 1))
        fitted = origins.time < blend.stop[origins.series]
        corrections = (
            np.einsum("pgfo,pgo->gfo", _ridges(x, known, fitted), _grouped(share, x.shape[1]))
            for x, share in zip(kinds, np.split(shares, len(kinds)), strict=True)
        )
        return cls(blend, features, tuple(corrections))

    def on(self, panel: Panel, embeddings: StepEmbeddings) -> Callable[[Origins], Array]:
        """A function from origins to (origins, channels, horizon). It reads no later row."""
        linear = BlendOnPanel(self.blend, panel)

        def forecast(origins: Origins) -> Array:
            values = linear(origins, self.blend.horizon)
            kinds = self.features(linear, origins, embeddings.at(origins.series, origins.time))
            corrected = values[..., :_CORRECTED_LEADS]
            for x, weights in zip(kinds, self.corrections, strict=True):
                corrected += _apply(x, weights, panel.channels)
            return values

        return forecast


def _grouped(values: Array, groups: int) -> Array:
    """(rows, channels, leads) as (rows, groups, outputs of a group)."""
    return values.reshape(len(values), groups, -1)


def _apply(x: Array, weights: Array, channels: int) -> Array:
    outputs: Array = (x.swapaxes(0, 1) @ weights).swapaxes(0, 1)
    return outputs.reshape(len(x), channels, -1)


def _ridges(x: Array, y: Array, rows: Array) -> Array:
    """(penalties, groups, features, outputs). `y` must be zero outside the marked `rows`."""
    used = (x if rows.all() else x[rows]).transpose(1, 2, 0)
    gram = (used @ used.swapaxes(1, 2)).astype(np.float64)
    cross = x.transpose(1, 2, 0) @ _grouped(y, x.shape[1]).swapaxes(0, 1)
    # A penalty in proportion to each feature's energy equals standardising the features.
    energy = (np.einsum("gff->gf", gram) + 1e-8 * used.shape[2])[..., None] * np.eye(x.shape[2])
    inverses = np.linalg.inv([gram + penalty * energy for penalty in _PENALTIES])
    weights: Array = inverses.astype(np.float32) @ cross
    return weights
