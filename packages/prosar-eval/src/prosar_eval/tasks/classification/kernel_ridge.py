"""Ridge classification on kernel features, tuned and calibrated by closed-form leave-one-out."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from prosar_eval.tasks.arrays import Array, subsample

# Kernels have a unit diagonal, so the same ridge penalties suit all data.
_PENALTIES = (3e-5, 3e-4, 3e-3, 0.03, 0.3)
_INVERSE_TEMPERATURES = np.geomspace(1, 100, 21)
# With few labels, leave-one-out says little, so each choice has a log-normal prior around these.
_USUAL_PENALTY = 3e-3
_USUAL_INVERSE_TEMPERATURE = 6.0
# The penalties span four decades, so their prior is wider than the others.
_PENALTY_PRIOR_VARIANCE = 10.0
# More left-out series cost time and no longer change the choice.
_MOST_LEFT_OUT = 4000
# Enough for the squared hinge loss to settle.
_HINGE_ROUNDS = 30
# Relative to the largest. It also drops the negative eigenvalues that a kernel over DTW has.
_SMALLEST_EIGENVALUE = 1e-7


@dataclass(frozen=True, kw_only=True)
class RidgeFit:
    """A fitted classifier.

    Attributes
    ----------
    weights : (landmarks, classes)
        They turn kernel values into scores near 1 for the right class and near 0 for the others.
    penalty : the ridge penalty that was chosen
    inverse_temperature : the factor from scores to logits, as in temperature scaling
    """

    weights: Array
    penalty: float
    inverse_temperature: float


def nystrom_map(square: Array) -> Array:
    """The map from kernel values to features whose inner products give the kernel `square`."""
    eigenvalues, vectors = np.linalg.eigh((square + square.T) / 2)
    kept = eigenvalues > _SMALLEST_EIGENVALUE * eigenvalues[-1]
    to_features: Array = vectors[:, kept] / np.sqrt(eigenvalues[kept])
    return to_features


def fit_ridge(kernel: Array, landmarks: Array, codes: Array, classes: int) -> RidgeFit:
    """Regress one-hot labels on the kernel, with the penalty of least leave-one-out log-loss.

    Parameters
    ----------
    kernel : (series, landmarks)
    landmarks : the rows of `kernel` that are the landmarks themselves. If they are all the rows,
        this is exact kernel ridge; otherwise it is Nystrom's approximation.
    codes : (series,) class numbers
    """
    to_features = nystrom_map(kernel[landmarks])
    features = kernel @ to_features
    targets = np.eye(classes)[codes]
    # One eigendecomposition serves every penalty.
    variances, axes = np.linalg.eigh(features.T @ features)
    loadings = axes.T @ (features.T @ targets)

    rows = _rows_to_leave_out(codes)
    rotated = features[rows] @ axes
    squared = rotated**2
    candidates = []
    for penalty in _PENALTIES:
        gain = 1 / (variances + penalty)
        fitted = rotated @ (gain[:, None] * loadings)
        scores = left_out_scores(fitted, targets[rows], leverage=squared @ gain)
        loss, inverse_temperature = _calibrate(scores, codes[rows])
        loss += prior_loss(penalty, _USUAL_PENALTY) / _PENALTY_PRIOR_VARIANCE
        candidates.append((loss, penalty, inverse_temperature))
    _, penalty, inverse_temperature = min(candidates)

    inverse = (axes / (variances + penalty)) @ axes.T
    ridge_weights = inverse @ (features.T @ targets)
    hinge_weights = _fit_squared_hinge(features, inverse, targets)
    inverse_temperature *= shrinkage(features @ hinge_weights, features @ ridge_weights)
    return RidgeFit(
        weights=to_features @ hinge_weights,
        penalty=penalty,
        inverse_temperature=inverse_temperature,
    )


def left_out_scores(fitted: Array, targets: Array, *, leverage: Array) -> Array:
    """Each row's scores had it been left out of a linear fit, by the PRESS identity."""
    scores: Array = (fitted - leverage[:, None] * targets) / (1 - leverage[:, None])
    return scores


def left_out_loss(square: Array, codes: Array) -> float:
    """The leave-one-out log-loss of kernel ridge on `square` (series, series)."""
    eigenvalues, vectors = np.linalg.eigh((square + square.T) / 2)
    inverse = (vectors / (eigenvalues.clip(0) + _USUAL_PENALTY)) @ vectors.T
    targets, rows = np.eye(codes.max() + 1)[codes], _rows_to_leave_out(codes)
    scores = targets - inverse @ targets / np.diag(inverse)[:, None]
    return _calibrate(scores[rows], codes[rows])[0]


def prior_loss(value: float, usual: float) -> float:
    """Minus the log of a log-normal prior: the log-loss that `value` must save to beat `usual`."""
    return float(np.log(value / usual)) ** 2 / 2


def shrinkage(scores: Array, calibrated: Array) -> float:
    """The factor that leaves `scores` (series, classes) no more spread than `calibrated` ones."""
    spread, allowed = (float(each.std(axis=1).mean()) for each in (scores, calibrated))
    return allowed / spread if spread > allowed else 1.0


def _rows_to_leave_out(codes: Array) -> Array:
    """All but the only member of a class, which could not be recognised without itself."""
    rows = np.flatnonzero(np.bincount(codes)[codes] > 1)
    chosen: Array = rows[subsample(len(rows), _MOST_LEFT_OUT)]
    return chosen


def _fit_squared_hinge(features: Array, inverse: Array, targets: Array) -> Array:
    """Refit with targets that follow scores beyond 0 and 1, which minimises a squared hinge loss.

    Where there are more series than landmarks, this spends the landmarks on the hard ones.
    """
    moved = ahead = targets
    for number in range(_HINGE_ROUNDS):
        scores = features @ (inverse @ (features.T @ ahead))
        before, moved = moved, np.where(targets > 0, scores.clip(min=1), scores.clip(max=0))
        ahead = moved + number / (number + 3) * (moved - before)  # Nesterov's momentum
    weights: Array = inverse @ (features.T @ moved)
    return weights


def _calibrate(scores: Array, codes: Array) -> tuple[float, float]:
    """Temperature scaling: the least log-loss of ``softmax(factor * scores)``, and that factor."""

    def loss(factor: float) -> float:
        log_likelihood = log_softmax(factor * scores, axis=1)[np.arange(len(codes)), codes].sum()
        return prior_loss(factor, _USUAL_INVERSE_TEMPERATURE) - float(log_likelihood)

    return min((loss(factor), float(factor)) for factor in _INVERSE_TEMPERATURES)
