"""Ridge classification on kernel features, tuned and calibrated by closed-form leave-one-out."""

import numpy as np
from scipy.special import log_softmax

from prosar_eval.tasks.arrays import Array, subsample

# Kernels have a unit diagonal, so these need no scaling.
_PENALTIES = (1e-4, 1e-3, 1e-2, 0.1, 1.0)
_SHARPNESS = np.geomspace(1, 100, 21)
# With few labels, leave-one-out scores say little; both choices then stay near these values.
_USUAL_PENALTY, _USUAL_SHARPNESS = 1e-2, 6.0
_PRIOR_STRENGTH = 1.0
_MAX_JUDGES = 4000


def fit_weights(kernel: Array, landmarks: Array, codes: Array, classes: int) -> Array:
    """Weights that turn similarities to the landmarks into log-odds: (landmarks, classes).

    Parameters
    ----------
    kernel : (series, landmarks)
    landmarks : the rows of `kernel` that are the landmarks themselves. If they are all the rows,
        this is exact kernel ridge; otherwise it is Nystrom's approximation.
    codes : (series,) class numbers
    """
    square = kernel[landmarks]
    spectrum, vectors = np.linalg.eigh((square + square.T) / 2)
    kept = spectrum > 1e-7 * spectrum[-1]  # A kernel over DTW also has negative directions.
    whiten = vectors[:, kept] / np.sqrt(spectrum[kept])
    features = kernel @ whiten
    variances, axes = np.linalg.eigh(features.T @ features)
    targets = np.eye(classes)[codes]
    loadings = axes.T @ (features.T @ targets)

    # The only member of a class cannot be recognised once it is left out.
    judges = np.flatnonzero(np.bincount(codes)[codes] > 1)
    judges = judges[subsample(len(judges), _MAX_JUDGES)]
    rotated = features[judges] @ axes
    squared = rotated**2
    candidates = []
    for penalty in _PENALTIES:
        gain = 1 / (variances + penalty)
        leverage = (squared @ gain)[:, None]
        fitted = rotated @ (gain[:, None] * loadings)
        left_out = (fitted - leverage * targets[judges]) / (1 - leverage)
        loss, sharpness = _calibrate(left_out, codes[judges])
        candidates.append((loss + _surprise(penalty, _USUAL_PENALTY) / 10, penalty, sharpness))
    _, penalty, sharpness = min(candidates)
    weights: Array = whiten @ (axes @ (loadings / (variances + penalty)[:, None]))
    return sharpness * weights


def _surprise(value: float, usual: float) -> float:
    return _PRIOR_STRENGTH * float(np.log(value / usual)) ** 2 / 2


def _calibrate(scores: Array, codes: Array) -> tuple[float, float]:
    """The lowest log-loss of ``softmax(sharpness * scores)``, and that sharpness."""
    rows = np.arange(len(codes))
    return min(
        (
            _surprise(sharpness, _USUAL_SHARPNESS)
            - float(log_softmax(sharpness * scores, axis=1)[rows, codes].sum()),
            float(sharpness),
        )
        for sharpness in _SHARPNESS
    )
