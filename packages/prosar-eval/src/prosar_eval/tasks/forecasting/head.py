"""The product's forecast: the linear blend, corrected from the embedding and the other channels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, Scaling, chunks, subsample
from prosar_eval.tasks.encoders import StepEmbeddings
from prosar_eval.tasks.forecasting.blend import Blend, tuning_series
from prosar_eval.tasks.forecasting.panel import Origins, Panel, cut
from prosar_eval.tasks.forecasting.stacking import error_products, stack

_CORRECTED_LEADS = 168
_PENALTIES = (0.01, 0.3)
_SPANS = np.array([1, 2, 4, 8, 24, 72, 168])
_MAX_MIXED_CHANNELS = 48
_MAX_RESIDUALS, _MAX_ORIGINS, _MIN_ORIGINS = 50_000_000, 60_000, 500
_TRIAL_LEADS = 40


@dataclass(frozen=True)
class _Correction:
    """`weights` is (features, channels, leads)."""

    scaling: Scaling
    weights: Array

    def __call__(self, features: Array) -> Array:
        return np.tensordot(self.scaling.apply(features), self.weights, axes=1)


@dataclass(frozen=True)
class Head:
    """One correction for each kind of feature, in the order of `_features`."""

    blend: Blend
    corrections: tuple[_Correction, ...]

    @classmethod
    def fit(
        cls,
        blend: Blend,
        panel: Panel,
        embeddings: StepEmbeddings,
        train_end: Array,
        held_end: Array,
    ) -> Self:
        """Regress the blend's errors on the features.

        Ridge models fitted before `train_end` are weighted, against making no correction, on the
        rows from there to `held_end`. An encoder may have memorised its training rows, so only
        those later rows can tell its worth. The models are then refitted on all the blend's rows.
        """
        steps = min(blend.horizon, _CORRECTED_LEADS)
        origins = _sample(panel, held_end, steps)
        held = origins.time >= train_end[origins.series]
        if held.all() or not held.any():
            return cls(blend, ())
        residuals = _residuals(blend, panel, origins, steps)
        leads = np.unique(np.geomspace(1, steps, _TRIAL_LEADS).round().astype(int))
        trial = residuals[..., leads - 1]
        target = trial[held]
        early = _before(trial, origins, leads, train_end)
        known = _before(residuals, origins, np.arange(1, steps + 1), blend.stop)
        fitted = origins.time < blend.stop[origins.series]

        features = _features(panel, embeddings, origins)
        scalings = [Scaling.of(kind[fitted]) for kind in features]
        features = [scaling.apply(kind) for scaling, kind in zip(scalings, features, strict=True)]
        errors = [-target] + [
            np.tensordot(x[held], weights, axes=1) - target
            for x in features
            for weights in _ridges(x, early, ~held)
        ]
        products = error_products(np.stack(errors).swapaxes(1, 2))
        prior = np.eye(len(errors))[0]
        rows = int((held_end - train_end)[np.unique(origins.series)].sum())
        shares = np.split(stack(products, leads, steps, rows, prior)[1:], len(features))
        corrections = (
            _Correction(scaling, np.einsum("pfcl,pcl->fcl", _ridges(x, known, fitted), share))
            for scaling, x, share in zip(scalings, features, shares, strict=True)
        )
        return cls(blend, tuple(corrections))

    def on(self, panel: Panel, embeddings: StepEmbeddings) -> Callable[[Origins], Array]:
        """A function from origins to (origins, channels, horizon). It reads no later row."""
        linear = self.blend.on(panel)

        def forecast(origins: Origins) -> Array:
            values = linear(origins, self.blend.horizon)
            features = _features(panel, embeddings, origins)
            for correction, kind in zip(self.corrections, features, strict=False):
                values[..., :_CORRECTED_LEADS] += correction(kind)
            return values

        return forecast


def _sample(panel: Panel, stop: Array, steps: int) -> Origins:
    chosen = np.zeros_like(stop)
    # Short series are cheap to embed, so all of them take part.
    series = tuning_series(stop) if stop.sum() > 4 * _MAX_ORIGINS else slice(None)
    chosen[series] = stop[series]
    origins = panel.origins(np.minimum(_SPANS[-1], stop // 10), chosen)
    limit = np.clip(_MAX_RESIDUALS // (panel.channels * steps), _MIN_ORIGINS, _MAX_ORIGINS)
    return origins[subsample(len(origins), int(limit))]


def _residuals(blend: Blend, panel: Panel, origins: Origins, steps: int) -> Array:
    linear = blend.on(panel)
    residuals = np.empty((len(origins), panel.channels, steps), dtype=np.float32)
    for part in chunks(len(origins), panel.channels * 512):
        residuals[part] = panel.future(origins[part], steps) - linear(origins[part], steps)
    return residuals


def _before(residuals: Array, origins: Origins, leads: Array, stop: Array) -> Array:
    """Zero, in place, the residuals that are unknown or whose target is not before `stop`."""
    late = origins.time[:, None] + leads >= stop[origins.series, None]
    np.copyto(residuals, 0, where=late[:, None] | np.isnan(residuals))
    return residuals


def _features(panel: Panel, embeddings: StepEmbeddings, origins: Origins) -> list[Array]:
    """The embedding and, for a few channels, how each one's recent means differ."""
    features = [embeddings.at(origins.series, origins.time)]
    if 1 < panel.channels <= _MAX_MIXED_CHANNELS:
        longest = _SPANS[-1]
        means = (np.arange(longest, 0, -1)[:, None] <= _SPANS) / _SPANS
        contrasts = np.diff(means, axis=1).astype(np.float32)
        recent = [
            cut(panel.filled, origins.series[part], origins.time[part] - longest + 1, longest)
            @ contrasts
            for part in chunks(len(origins), panel.channels * longest)
        ]
        features.append(np.concatenate(recent).reshape(len(origins), -1))
    return features


def _ridges(x: Array, y: Array, rows: Array) -> Array:
    """(penalties, features, channels, leads). `y` must be zero outside the marked `rows`."""
    used = x[rows].astype(np.float64)
    spectrum, vectors = np.linalg.eigh(used.T @ used)
    cross = x.T @ y.reshape(len(y), -1)
    inverses = [(vectors / (spectrum + share * len(used))) @ vectors.T for share in _PENALTIES]
    weights: Array = np.array(inverses, dtype=np.float32) @ cross
    return weights.reshape(len(_PENALTIES), x.shape[1], *y.shape[1:])
