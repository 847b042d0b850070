"""What each step did for a label, found by occlusion."""

from collections.abc import Callable

import numpy as np

from prosar_eval.data import Dataset
from prosar_eval.tasks.arrays import Array, chunks
from prosar_eval.tasks.classification.head import Embedded, KernelHead
from prosar_eval.tasks.encoders import Encoder, embed_series

# Spans as (centre, width) in shares of a series: fifths and tenths, each overlapping by half.
_SPANS = np.array([(i / (2 * n), 1 / n) for n in (5, 10) for i in range(2 * n + 1)])
# A span's edge is blurred over a sixtieth of the series, which ranks the steps within a span too.
_EDGE_STEEPNESS = 60


def explain(head: KernelHead, encoder: Encoder, x: Array) -> Array:
    """By how much the best class's lead falls when a straight line replaces the steps near each.

    Parameters
    ----------
    x : (series, time, inputs), as the encoder takes them

    Returns
    -------
    (series, time)
        The loss of lead for a tenth of the series; 0 in padding.
    """

    def scores(series: Array) -> Array:
        return head.scores(encoder, Embedded(series, embed_series(encoder, series)))[0]

    parts = chunks(len(x), len(_SPANS) * x[0].size // 4)
    return np.concatenate([_occlusion(scores, np.asarray(x[part], dtype=float)) for part in parts])


def _occlusion(scores: Callable[[Array], Array], x: Array) -> Array:
    lengths, steps = Dataset(x).lengths[:, None], np.arange(x.shape[1])
    centre, width = _SPANS.T[..., None, None]
    start = np.floor((centre - width / 2) * lengths).clip(0, lengths - 1).astype(int)
    stop = np.ceil((centre + width / 2) * lengths).clip(start + 1, lengths).astype(int)
    variants = [x, *(_bridged(x, *span, lengths) for span in zip(start, stop, strict=True))]
    odds = scores(np.concatenate(variants)).reshape(len(variants), len(x), -1)
    best = np.arange(odds.shape[2]) == odds[0].argmax(axis=1)[:, None]
    lead = odds[:, best] - np.where(best, -np.inf, odds).max(axis=2)
    loss = (lead[0] - lead[1:])[..., None] / (10 * width)
    inside = np.minimum(steps + 0.5 - start, stop - steps - 0.5) * _EDGE_STEEPNESS / lengths
    weight = 1 + np.tanh(inside)
    mean = (loss * weight).sum(axis=0) / weight.sum(axis=0).clip(min=1e-9)
    return np.where(steps < lengths, mean, 0)


def _bridged(x: Array, start: Array, stop: Array, lengths: Array) -> Array:
    """Join the values on either side of each series' span by a line; gaps stay gaps."""
    rows, steps = np.arange(len(x))[:, None], np.arange(x.shape[1])
    left = np.where((start > 0)[..., None], x[rows, start - 1], np.nan)
    right = np.where((stop < lengths)[..., None], x[rows, stop % x.shape[1]], np.nan)
    level = np.nansum(x, axis=1, keepdims=True) / np.isfinite(x).sum(axis=1, keepdims=True).clip(1)
    left = np.where(np.isnan(left), np.where(np.isnan(right), level, right), left)
    right = np.where(np.isnan(right), left, right)
    line = left + (right - left) * ((steps - start + 1) / (stop - start + 1))[..., None]
    return np.where(((steps >= start) & (steps < stop))[..., None] & ~np.isnan(x), line, x)
