"""Ridge classification on kernel features, tuned and calibrated by closed-form leave-one-out."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from prosar_eval.tasks.arrays import Array, subsample

# Kernels have a unit diagonal, so these need no scaling.
_PENALTIES = (3e-5, 3e-4, 3e-3, 0.03, 0.3)
_SHARPNESS = np.geomspace(1, 100, 21)
# With few labels, leave-one-out scores say little; both choices then stay near these values.
_USUAL_PENALTY, _USUAL_SHARPNESS = 3e-3, 6.0
_PRIOR_STRENGTH = 1.0
_MAX_JUDGES = 4000
_MARGIN_ROUNDS = 30


@dataclass(frozen=True)
class Fit:
    """`weights` (landmarks, classes) turn similarities into scores near 0 and 1, which
    `sharpness` turns into log-odds."""

    weights: Array
    penalty: float
    sharpness: float


def whitening(square: Array) -> Array:
    """A map from similarities to features whose products give the kernel `square` back."""
    spectrum, vectors = np.linalg.eigh((square + square.T) / 2)
    kept = spectrum > 1e-7 * spectrum[-1]  # A kernel over DTW also has negative directions.
    whiten: Array = vectors[:, kept] / np.sqrt(spectrum[kept])
    return whiten


def fit_ridge(kernel: Array, landmarks: Array, codes: Array, classes: int) -> Fit:
    """Fit with the best penalty.

    Parameters
    ----------
    kernel : (series, landmarks)
    landmarks : the rows of `kernel` that are the landmarks themselves. If they are all the rows,
        this is exact kernel ridge; otherwise it is Nystrom's approximation.
    codes : (series,) class numbers
    """
    whiten = whitening(kernel[landmarks])
    features = kernel @ whiten
    variances, axes = np.linalg.eigh(features.T @ features)
    targets = np.eye(classes)[codes]
    loadings = axes.T @ (features.T @ targets)

    judges = _judges(codes)
    rotated = features[judges] @ axes
    squared = rotated**2
    candidates = []
    for penalty in _PENALTIES:
        gain = 1 / (variances + penalty)
        leverage = (squared @ gain)[:, None]
        fitted = rotated @ (gain[:, None] * loadings)
        left_out = (fitted - leverage * targets[judges]) / (1 - leverage)
        loss, sharpness = _calibrate(left_out, codes[judges])
        candidates.append((loss + surprise(penalty, _USUAL_PENALTY) / 10, penalty, sharpness))
    _, penalty, sharpness = min(candidates)
    inverse = (axes / (variances + penalty)) @ axes.T
    plain, refit = inverse @ (features.T @ targets), _fit_margins(features, inverse, targets)
    sharpness *= restraint(features @ refit, features @ plain)
    return Fit(whiten @ refit, penalty, sharpness)


def left_out_loss(square: Array, codes: Array) -> float:
    """How badly the kernel `square` (series, series) predicts each label from the others."""
    spectrum, vectors = np.linalg.eigh((square + square.T) / 2)
    inverse = (vectors / (spectrum.clip(0) + _USUAL_PENALTY)) @ vectors.T
    targets, judges = np.eye(codes.max() + 1)[codes], _judges(codes)
    left_out = targets - inverse @ targets / np.diag(inverse)[:, None]
    return _calibrate(left_out[judges], codes[judges])[0]


def _judges(codes: Array) -> Array:
    """The series to leave out. The only member of a class could not then be recognised."""
    judges = np.flatnonzero(np.bincount(codes)[codes] > 1)
    chosen: Array = judges[subsample(len(judges), _MAX_JUDGES)]
    return chosen


def restraint(scores: Array, calibrated: Array) -> float:
    """The factor that makes `scores` (series, classes) no bolder than `calibrated` ones."""
    boldness, allowed = (float(s.std(axis=1).mean()) for s in (scores, calibrated))
    return allowed / boldness if boldness > allowed else 1.0


def _fit_margins(features: Array, inverse: Array, targets: Array) -> Array:
    """Refit with targets that follow scores beyond 0 and 1, as a squared hinge loss would.

    Where there are more series than landmarks, this spends the landmarks on the hard ones.
    """
    moved = ahead = targets
    for number in range(_MARGIN_ROUNDS):
        scores = features @ (inverse @ (features.T @ ahead))
        before, moved = moved, np.where(targets > 0, scores.clip(min=1), scores.clip(max=0))
        ahead = moved + number / (number + 3) * (moved - before)  # Nesterov's momentum
    weights: Array = inverse @ (features.T @ moved)
    return weights


def surprise(value: float, usual: float) -> float:
    """The log-loss that a choice must save to be preferred to the usual one."""
    return _PRIOR_STRENGTH * float(np.log(value / usual)) ** 2 / 2


def _calibrate(scores: Array, codes: Array) -> tuple[float, float]:
    """The lowest log-loss of ``softmax(sharpness * scores)``, and that sharpness."""
    rows = np.arange(len(codes))
    return min(
        (
            surprise(sharpness, _USUAL_SHARPNESS)
            - float(log_softmax(sharpness * scores, axis=1)[rows, codes].sum()),
            float(sharpness),
        )
        for sharpness in _SHARPNESS
    )
