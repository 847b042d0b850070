"""Self-training: soft pseudo-labels move the boundaries between classes into the gaps."""

import numpy as np
from scipy.special import softmax

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.classification.kernel_ridge import (
    RidgeFit,
    left_out_scores,
    nystrom_map,
    shrinkage,
)

_ROUNDS = 10
# Scores lie near 0 and 1, so this makes a clear lead an almost hard pseudo-label.
_INVERSE_TEMPERATURE = 10.0
# Above the usual ridge penalty, so that a pseudo-label counts for less than a true label.
_PSEUDO_LABEL_PENALTY = 0.05
# Pseudo-labels are aligned only part of the way with the labels' class shares. All the way gains
# a little where those shares are right, and loses ten points and more where they are not.
_ALIGNMENT = 0.5
_ALIGNMENT_ROUNDS = 8


def self_trained_weights(kernel: Array, codes: Array, supervised: RidgeFit) -> Array:
    """Weights (series, classes) that turn kernel values against all the series into logits.

    Parameters
    ----------
    kernel : (series, series), the labelled ones first
    codes : their class numbers
    supervised : what they give alone
    """
    known, classes = len(codes), supervised.weights.shape[1]
    first_scores = scores = kernel[known:, :known] @ supervised.weights
    targets = np.eye(classes)[np.pad(codes, (0, len(scores)))]
    shares = targets[:known].mean(axis=0)

    # Weighted ridge regression, in which `solution @ targets` are the coefficients.
    to_features = nystrom_map(kernel)
    features = kernel @ to_features
    penalties = np.repeat([supervised.penalty, _PSEUDO_LABEL_PENALTY], [known, len(scores)])
    weighted = features.T / penalties
    solution = np.linalg.solve(weighted @ features + np.eye(len(weighted)), weighted)
    leverage = np.einsum("if,fi->i", features, solution)[known:]
    for _ in range(_ROUNDS):
        targets[known:] = _pseudo_labels(scores, shares)
        fitted = features[known:] @ (solution @ targets)
        # Each series is scored by the others, or it would only confirm its own pseudo-label.
        scores = left_out_scores(fitted, targets[known:], leverage=leverage)

    # Pseudo-labels are no new evidence, so they must not raise the confidence.
    inverse_temperature = supervised.inverse_temperature * shrinkage(fitted, first_scores)
    weights: Array = inverse_temperature * to_features @ (solution @ targets)
    return weights


def _pseudo_labels(scores: Array, shares: Array) -> Array:
    """Soft labels (series, classes), with distribution alignment towards the class `shares`."""
    bias = np.zeros(len(shares))
    labels: Array = softmax(_INVERSE_TEMPERATURE * scores, axis=1)
    for _ in range(_ALIGNMENT_ROUNDS):
        shortfall = np.log((shares + 1e-9) / (labels.mean(axis=0) + 1e-9))
        bias = _ALIGNMENT * (bias + shortfall)
        labels = softmax(_INVERSE_TEMPERATURE * scores + bias, axis=1)
    return labels
