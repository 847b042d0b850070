"""What a linear map of one channel cannot see: the inputs of the forecast's corrections."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, Scaling, chunks
from prosar_eval.tasks.forecasting.blend import BlendOnPanel
from prosar_eval.tasks.forecasting.panel import Origins, cut

HISTORY = 168
_FINE_SPANS = (1, 2, 4, 8, 12, 18, 24, 48, HISTORY)
_MEDIUM_SPANS = (1, 2, 4, 8, 24, HISTORY)
_COARSE_SPANS = (1, 4, 24, HISTORY)
_GATES = 48
_REACH = 4
_MAX_MIXED_CHANNELS = 24


@dataclass(frozen=True)
class Features:
    """`axes` projects the standardised embedding on its leading principal components."""

    scaling: Scaling
    axes: Array

    @classmethod
    def fit(cls, embedding: Array) -> Self:
        scaling = Scaling.of(embedding)
        scaled = scaling.apply(embedding)
        variances, axes = np.linalg.eigh((scaled.T @ scaled).astype(np.float64) / len(scaled))
        whitening = axes / np.sqrt(variances.clip(0) + 1e-3)
        return cls(scaling, whitening[:, -_GATES:].astype(np.float32))

    def __call__(self, blend: BlendOnPanel, origins: Origins, embedding: Array) -> list[Array]:
        """Several kinds of features, each (origins, groups, features).

        One group serves all channels; otherwise each channel has its own. The kinds are the
        embedding, a channel's recent moves times the embedding, its moves times the time of day,
        and all channels' moves times the time of day.
        """
        # Clipping keeps data unlike the training rows from being extrapolated twice over.
        scaled = self.scaling.apply(embedding).clip(-_REACH, _REACH)
        gates = (scaled @ self.axes).clip(-_REACH, _REACH)
        means = _recent_means(blend.anomalies, origins)
        kinds = [
            scaled[:, None],
            _products(_moves(means, _COARSE_SPANS), gates),
            _products(_moves(means, _FINE_SPANS), blend.clock(origins, harmonics=3)),
        ]
        if 1 < means.shape[1] <= _MAX_MIXED_CHANNELS:
            together = _moves(means, _MEDIUM_SPANS).reshape(len(origins), 1, -1)
            kinds.append(_products(together, blend.clock(origins, harmonics=2)))
        return kinds


def _recent_means(anomalies: Array, origins: Origins) -> Array:
    """The mean over each of the fine spans: (origins, channels, spans)."""
    spans = np.array(_FINE_SPANS, dtype=np.float32)
    averaging = (np.arange(HISTORY, 0, -1)[:, None] <= spans) / spans
    return np.concatenate(
        [
            cut(anomalies, origins.series[part], origins.time[part] - HISTORY + 1, HISTORY)
            @ averaging
            for part in chunks(len(origins), anomalies.shape[1] * HISTORY)
        ]
    )


def _moves(means: Array, spans: tuple[int, ...]) -> Array:
    """Differences between means, which stay in range when a series' level drifts."""
    return np.diff(means[..., np.searchsorted(_FINE_SPANS, spans)])


def _products(moves: Array, gates: Array) -> Array:
    products: Array = moves[..., None] * gates[:, None, None]
    return products.reshape(*moves.shape[:2], -1)
