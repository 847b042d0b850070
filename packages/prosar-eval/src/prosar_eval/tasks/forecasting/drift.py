"""The level that forecasts revert to, once a series has left the mean of its fitted rows.

Cross-validation cannot learn this: within the fitted rows, anomalies always do revert to zero.
"""

import numpy as np

from prosar_eval.tasks.arrays import Array

_LOOKBACKS = 4


def usual_drift(runs: list[Array], lookback: int) -> Array:
    """The mean square of the long trailing mean of (channels, time) runs of anomalies."""
    span = _LOOKBACKS * lookback
    means = np.concatenate([_trailing_mean(run, span)[:, span - 1 :] for run in runs], axis=1)
    usual: Array = np.square(means).sum(axis=1) / max(1, means.shape[1])
    return usual


def lasting_level(anomalies: Array, lookback: int, usual: Array) -> Array:
    """That mean at each step of (series, channels, time), shrunk where it is no more than usual."""
    mean = _trailing_mean(anomalies, _LOOKBACKS * lookback)
    square = np.square(mean)
    mean *= square / (square + usual[:, None] + 1e-12)
    return mean


def _trailing_mean(values: Array, span: int) -> Array:
    """Steps before the first count as zero."""
    sums = values.cumsum(axis=-1, dtype=np.float64)
    sums[..., span:] -= sums[..., :-span]
    means: Array = (sums / span).astype(np.float32)
    return means
